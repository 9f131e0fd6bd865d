"""A folder of results: an SQLite index and one PNG file per request. Several processes may share it."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from PIL import Image, ImageOps
from platformdirs import user_data_path

from padtone_engine.spec.errors import PadtoneError
from padtone_engine.spec.options import Options
from padtone_engine.spec.request import Request
from padtone_engine.spec.result import Provenance, Result
from padtone_engine.spec.tokens import Tokens
from padtone_engine.workspace.files import png_bytes, typed_path, write_atomically

FORMAT_VERSION = 1
INDEX_NAME = "padtone.sqlite"
_THUMBNAIL = (96, 96)
_SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS results (
    key TEXT PRIMARY KEY,
    request TEXT NOT NULL,
    tokens TEXT NOT NULL,
    provenance TEXT NOT NULL,
    thumbnail BLOB NOT NULL
);
CREATE TABLE IF NOT EXISTS history (
    id INTEGER PRIMARY KEY,
    options TEXT NOT NULL,
    seed INTEGER NOT NULL,
    key TEXT NOT NULL REFERENCES results,
    UNIQUE (options, seed, key)
);
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""


@dataclass(frozen=True)
class HistoryEntry:
    """The images that were asked for with the same options and weights. `key` is the newest one's."""

    options: Options
    seeds: tuple[int, ...]
    key: str
    thumbnail: bytes


def default_folder() -> Path:
    return user_data_path("padtone", appauthor=False) / "workspace"


class Workspace:
    def __init__(self, folder: str | Path | None = None) -> None:
        self.folder = (default_folder() if folder is None else typed_path(folder)).absolute()
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise PadtoneError(f"Cannot use {self.folder} as a workspace folder: {error.strerror}.") from error
        with self._index() as index:
            (version,) = index.execute("PRAGMA user_version").fetchone()
            if version == 0:
                index.executescript(_SCHEMA)
            elif version > FORMAT_VERSION:
                raise PadtoneError(
                    f"The workspace {self.folder} has format {version}, and this Padtone reads up to "
                    f"{FORMAT_VERSION}. Upgrade Padtone, or choose another workspace."
                )

    def image_path(self, key: str) -> Path:
        return self.folder / "images" / key[:2] / f"{key}.png"

    def find(self, key: str, options: Options) -> Result | None:
        """The stored result, under the wording of `options`. One whose file is lost or damaged counts as absent."""
        with self._index() as index:
            row = index.execute("SELECT request, tokens, provenance FROM results WHERE key = ?", (key,)).fetchone()
        if row is None:
            return None
        request = Request.model_validate_json(row[0])
        try:
            with Image.open(self.image_path(key), formats=["PNG"]) as file:
                image = file.convert("RGB")
        except OSError:
            return None
        tokens, provenance = Tokens.model_validate_json(row[1]), Provenance.model_validate_json(row[2])
        return Result(options, request, tokens, image, provenance, reused=True)

    def add(self, result: Result) -> None:
        """Store a new result, or note that a stored one was asked for. The file goes first, so no row lacks one."""
        key = result.request.key
        asked = (result.options.model_dump_json(exclude={"seed"}, exclude_none=True), result.options.seed, key)
        if not result.reused:
            write_atomically(self.image_path(key), png_bytes(result.image))
        with self._index() as index:
            if not result.reused:
                records = [part.model_dump_json() for part in (result.request, result.tokens, result.provenance)]
                small = ImageOps.contain(result.image, _THUMBNAIL) if max(result.image.size) > 96 else result.image
                index.execute(
                    "INSERT OR REPLACE INTO results VALUES (?, ?, ?, ?, ?)", (key, *records, png_bytes(small))
                )
            index.execute("INSERT OR IGNORE INTO history (options, seed, key) VALUES (?, ?, ?)", asked)

    def history(self, limit: int = 100) -> list[HistoryEntry]:
        """The newest entries first."""
        with self._index() as index:
            rows = index.execute(
                """SELECT options, seed, seeds, key, thumbnail FROM (
                       SELECT options, seed, key, max(id) AS newest, group_concat(DISTINCT seed) AS seeds
                       FROM history JOIN results USING (key)
                       GROUP BY options, json_extract(request, '$.weights') ORDER BY newest DESC LIMIT ?
                   ) JOIN results USING (key) ORDER BY newest DESC""",
                (limit,),
            ).fetchall()
        return [
            HistoryEntry(
                Options.model_validate_json(options).model_copy(update={"seed": seed}),
                tuple(sorted(map(int, seeds.split(",")))),
                key,
                thumbnail,
            )
            for options, seed, seeds, key, thumbnail in rows
        ]

    @contextmanager
    def _index(self) -> Iterator[sqlite3.Connection]:
        """One transaction. The journal is SQLite's default, because WAL fails on network folders."""
        try:
            with closing(sqlite3.connect(self.folder / INDEX_NAME, timeout=30)) as index, index:
                yield index
        except sqlite3.DatabaseError as error:
            raise PadtoneError(f"Cannot use the workspace index {self.folder / INDEX_NAME}: {error}.") from error
