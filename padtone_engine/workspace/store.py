"""A folder of results: an SQLite index and one PNG file per request. Several processes may share it."""

import json
import sqlite3
from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from zipfile import BadZipFile

import numpy as np
from PIL import Image, ImageOps
from platformdirs import user_data_path

from padtone_engine.core.attention import Attention, Floats, Focus
from padtone_engine.core.errors import PadtoneError
from padtone_engine.core.options import Options
from padtone_engine.core.request import Request, Weights
from padtone_engine.core.result import Provenance, Result
from padtone_engine.core.settings import parse_lora
from padtone_engine.core.tokens import Tokens
from padtone_engine.workspace.files import png_bytes, typed_path, write_atomically
from padtone_engine.workspace.index import INDEX_NAME, bring_up_to_date, digest, parsed, transaction

_THUMBNAIL = 128


@dataclass(frozen=True)
class HistoryEntry:
    """The images that were asked for with the same options, and differ only in seed. `key` is the newest one's."""

    options: Options
    seeds: tuple[int, ...]
    key: str
    thumbnail: bytes
    keys: frozenset[str]


def default_folder() -> Path:
    return user_data_path("padtone", appauthor=False) / "workspace"


def text_key(text: str) -> str:
    """What a text's features are stored under. An image's are under its request's key."""
    return f"text {digest(text)}"


class Workspace:
    def __init__(self, folder: str | Path | None = None, *, create: bool = True) -> None:
        self.folder = (default_folder() if folder is None else typed_path(folder)).absolute()
        try:
            if not (create or (self.folder / INDEX_NAME).is_file()):
                raise PadtoneError(f"{self.folder} is no workspace: it has no {INDEX_NAME}.")
            self.folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise PadtoneError(f"Cannot use {self.folder} as a workspace folder: {error.strerror}.") from error
        bring_up_to_date(self.folder)

    def index(self) -> AbstractContextManager[sqlite3.Connection]:
        return transaction(self.folder)

    def image_path(self, key: str) -> Path:
        return self.folder / self.image_name(key)

    @staticmethod
    def image_name(key: str) -> str:
        """Its path within the workspace."""
        return f"images/{key[:2]}/{key}.png"

    def attention_path(self, key: str) -> Path:
        return self.folder / "attention" / key[:2] / f"{key}.npz"

    def image(self, key: str) -> Image.Image | None:
        """None if its file is lost or damaged."""
        content = self.png(key)
        return None if content is None else Image.open(BytesIO(content), formats=["PNG"]).convert("RGB")

    def png(self, key: str) -> bytes | None:
        """None if the file is lost or fails its checksums, which decoding alone would not look at."""
        try:
            content = self.image_path(key).read_bytes()
            Image.open(BytesIO(content), formats=["PNG"]).verify()
        except (OSError, SyntaxError, ValueError):
            return None
        return content

    def find(self, key: str, options: Options, *, attention: bool = False) -> Result | None:
        """The stored result, under the wording of `options`. One whose file is lost or damaged counts as absent."""
        if (image := self.image(key)) is None:
            return None
        with self.index() as index:
            row = index.execute(
                """SELECT request, token_sets.tokens, provenance FROM results
                   JOIN token_sets ON digest = results.tokens WHERE key = ? AND NOT withdrawn""",
                (key,),
            ).fetchone()
        if row is None:
            return None
        request, tokens = parsed(Request, row[0]), parsed(Tokens, row[1])
        maps = self.attention(key) if attention else None
        return Result(options, request, tokens, image, parsed(Provenance, row[2]), True, maps)

    def add(self, *results: Result, in_history: bool = True) -> set[str]:
        """Store new results, and note that stored ones were asked for. Files go first, so no row lacks one.

        Gives the keys that it stored. An image that is already here stays, since scores may have been taken of it.
        """
        made = {result.request.key: result for result in results if not result.reused}
        new = {key: result for key, result in made.items() if not self.find(key, result.options)}
        thumbnails = {}
        for key, result in new.items():
            write_atomically(self.image_path(key), png := png_bytes(result.image))
            thumbnails[key] = png if max(result.image.size) <= _THUMBNAIL else _thumbnail(result.image)
        with self.index() as index:
            for key, result in new.items():
                tokens, provenance = result.tokens.model_dump_json(), result.provenance.model_dump_json()
                row = key, result.request.model_dump_json(), digest(tokens), provenance, thumbnails[key]
                index.execute("INSERT OR IGNORE INTO token_sets VALUES (?, ?)", (digest(tokens), tokens))
                if earlier := index.execute("SELECT thumbnail FROM results WHERE key = ?", (key,)).fetchone():
                    _note_remade(index, key, is_same=earlier[0] == thumbnails[key])
                index.execute("INSERT OR REPLACE INTO results VALUES (?, ?, ?, ?, ?, 0)", row)
            for result in results if in_history else ():
                options = result.options.model_dump_json(exclude={"seed"}, exclude_none=True)
                asked = options, result.options.seed, result.request.key
                index.execute("INSERT OR IGNORE INTO history (options, seed, key) VALUES (?, ?, ?)", asked)
        return set(new)

    def attention(self, key: str) -> Attention | None:
        try:
            with self.attention_path(key).open("rb") as file, np.load(file) as arrays:
                return Attention(Focus(), arrays["maps"], arrays["shares"], tuple(arrays["heads"].tolist()))
        except (OSError, ValueError, EOFError, KeyError, BadZipFile):
            return None

    def add_attention(self, key: str, attention: Attention) -> None:
        buffer = BytesIO()
        np.savez(buffer, maps=attention.maps, shares=attention.shares, heads=attention.heads)
        write_atomically(self.attention_path(key), buffer.getvalue())

    def features(self, extractor: str, keys: Iterable[str]) -> dict[str, Floats]:
        """Those that are stored."""
        with self.index() as index:
            rows = index.execute(
                "SELECT key, vector FROM features WHERE extractor = ? AND key IN (SELECT value FROM json_each(?))",
                (extractor, json.dumps(list(keys))),
            ).fetchall()
        return {key: np.frombuffer(vector, "<f4") for key, vector in rows}

    def add_features(self, by_extractor: Mapping[str, Mapping[str, Floats]]) -> None:
        rows = [
            (name, key, vector.astype("<f4").tobytes())
            for name, vectors in by_extractor.items()
            for key, vector in vectors.items()
        ]
        with self.index() as index:
            index.executemany("INSERT OR IGNORE INTO features VALUES (?, ?, ?)", rows)

    def history(self, limit: int = 100) -> list[HistoryEntry]:
        """The newest entries first."""
        with self.index() as index:
            rows = index.execute(
                """SELECT options, seed, seeds, key, thumbnail, keys FROM (
                       SELECT options, seed, key, max(id) AS newest, group_concat(seed) AS seeds,
                           group_concat(key) AS keys
                       FROM history CROSS JOIN results USING (key)
                       GROUP BY options, json_remove(request, '$.settings.seed') ORDER BY newest DESC LIMIT ?
                   ) JOIN results USING (key) ORDER BY newest DESC""",
                (limit,),
            ).fetchall()
        return [
            HistoryEntry(
                parsed(Options, options).model_copy(update={"seed": seed}),
                tuple(sorted(map(int, seeds.split(",")))),
                key,
                thumbnail,
                frozenset(keys.split(",")),
            )
            for options, seed, seeds, key, thumbnail, keys in rows
        ]

    def known_files(self) -> tuple[dict[str, str], dict[str, str]]:
        """The models and the LoRAs that have been used here, by their hashes, as they were last named."""
        with self.index() as index:
            rows = index.execute(
                """SELECT json_extract(value, '$.options'), json_extract(value, '$.weights')
                   FROM studies, json_each(record, '$.variants')
                   UNION ALL SELECT * FROM (SELECT options, json_extract(request, '$.weights')
                                            FROM history CROSS JOIN results USING (key) ORDER BY id)"""
            ).fetchall()
        used = [(parsed(Options, options), parsed(Weights, weights)) for options, weights in rows]
        loras = {
            file: parse_lora(lora)[0]
            for options, weights in used
            for (file, _), lora in zip(weights.loras, options.lora, strict=True)
        }
        return {weights.fingerprint: options.model for options, weights in used}, loras


def _note_remade(index: sqlite3.Connection, key: str, *, is_same: bool) -> None:
    """A lost image counts again in every study. Another batch or GPU may have changed it, and so all its scores."""
    index.execute("UPDATE items SET state = 'done', reason = NULL WHERE key = ?", (key,))
    if not is_same:
        index.execute("DELETE FROM features WHERE key = ?", (key,))
        index.execute("DELETE FROM measurements WHERE key = :key OR reference = :key", {"key": key})
        index.execute(
            """DELETE FROM scores WHERE item IN (
                   SELECT id FROM items WHERE key = :key
                   UNION SELECT pair.id FROM items AS full CROSS JOIN studies
                   CROSS JOIN json_each(record, '$.variants') AS variant
                   CROSS JOIN json_each(variant.value, '$.arms') AS chosen
                   CROSS JOIN items AS pair
                   WHERE full.key = :key AND full.arm = json_extract(variant.value, '$.arms[0]')
                   AND pair.arm = chosen.value AND pair.prompt = full.prompt AND pair.replicate = full.replicate
               )""",
            {"key": key},
        )


def _thumbnail(image: Image.Image) -> bytes:
    buffer = BytesIO()
    ImageOps.contain(image, (_THUMBNAIL, _THUMBNAIL)).save(buffer, "JPEG", quality=88)
    return buffer.getvalue()
