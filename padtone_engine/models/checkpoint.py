"""A model on disk, and all that can be known of it without loading its weights."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

from padtone_engine.models.adapter import Adapter
from padtone_engine.models.fingerprint import FileStamp, fingerprint, stamp_files
from padtone_engine.models.flux import Flux
from padtone_engine.models.locating import locate
from padtone_engine.models.tokenizing import cut_lane, load_tokenizer, natural_length
from padtone_engine.spec.catalogue import catalogue_entry
from padtone_engine.spec.errors import PadtoneError
from padtone_engine.spec.options import Length, Options, check_prompt
from padtone_engine.spec.plan import plan_patch, plan_settings
from padtone_engine.spec.request import Patch, Settings
from padtone_engine.spec.tokens import Tokens

FAMILIES: tuple[type[Adapter], ...] = (Flux,)


class Checkpoint:
    """One state of a model's files. `open_checkpoint` gives a new one when they change."""

    def __init__(self, model: str, folder: Path, hub_id: str | None, stamps: tuple[FileStamp, ...]) -> None:
        entry = catalogue_entry(model)
        # A name that means the same from any working directory.
        self.name = model if hub_id or (entry and entry.folder) else str(folder)
        self.folder, self.hub_id, self._stamps = folder, hub_id, stamps
        self.index = self._config("model_index.json")
        self.family = self._family()
        self.profile = self.family.profile(self._config)
        if entry and entry.steps:
            self.profile = self.profile.model_copy(update={"steps": entry.steps})
        self._tokenizers = {
            part: load_tokenizer(folder / part, self.index[part][1])
            for part in (*self.family.lanes.values(), self.family.pooled_lane[1])
        }

    @cached_property
    def fingerprint(self) -> str:
        return fingerprint(self.folder, self._stamps)

    @property
    def has_fingerprint(self) -> bool:
        """If not, getting it may mean reading every file."""
        return "fingerprint" in vars(self)

    @property
    def size_bytes(self) -> int:
        return sum(stamp.size for stamp in self._stamps)

    @cached_property
    def needs_download(self) -> bool:
        return self.hub_id is not None and not all(map(self._has_weights, self.family.networks))

    def tokenize(self, prompt: str, length: Length = None) -> Tokens:
        check_prompt(prompt)
        most = self.profile.max_length
        lanes = []
        for name, part in self.family.lanes.items():
            tokenizer = self._tokenizers[part]
            rows = self.profile.length if length is None else length
            rows = min(natural_length(tokenizer, prompt), most) if rows == "prompt" else rows
            if not 1 <= rows <= most:
                raise PadtoneError(f"This model cannot take the length {rows}: it must be from 1 to {most}.")
            lanes.append(cut_lane(name, tokenizer, prompt, rows))
        name, part = self.family.pooled_lane
        pooled = cut_lane(name, self._tokenizers[part], prompt, self._tokenizers[part].model_max_length)
        return Tokens(prompt=prompt, lanes=tuple(lanes), pooled=pooled)

    def plan(self, options: Options) -> tuple[Tokens, Settings, Patch | None]:
        tokens = self.tokenize(options.prompt, options.length)
        settings = plan_settings(options, self.profile, tokens)
        return tokens, settings, plan_patch(options, self.profile, tokens, settings.steps)

    def _config(self, name: str) -> dict[str, Any]:
        with _reading(self.folder / name):
            return dict(json.loads((self.folder / name).read_bytes()))

    def _family(self) -> type[Adapter]:
        family = next((family for family in FAMILIES if family.pipeline_class == self.index["_class_name"]), None)
        if family is None:
            supported = ", ".join(family.pipeline_class for family in FAMILIES)
            raise PadtoneError(f"{self.name} is a {self.index['_class_name']}. Padtone supports: {supported}.")
        for part, source in self.index.items():
            if isinstance(source, list) and source[0] not in ("diffusers", "transformers", None):
                raise PadtoneError(f"{self.name} needs its own code for {part}, and Padtone runs no checkpoint's code.")
        return family

    def _has_weights(self, network: str) -> bool:
        names = {Path(stamp.name).name for stamp in self._stamps if stamp.name.startswith(f"{network}/")}
        for name in names:
            if name.endswith(".index.json"):
                return set(self._config(f"{network}/{name}")["weight_map"].values()) <= names
        return any(name.endswith((".safetensors", ".bin")) and "-of-" not in name for name in names)


def open_checkpoint(model: str) -> Checkpoint:
    with _reading(model):
        folder, hub_id = locate(model)
    if not (folder / "model_index.json").exists():
        raise PadtoneError(f"{model} is not a diffusers pipeline: it has no model_index.json.")
    with _reading(folder):
        return _cached_checkpoint(model, folder, hub_id, stamp_files(folder))


def tokenize(model: str, prompt: str, length: Length = None) -> Tokens:
    """Cut `prompt` as `model` does. This needs no weights."""
    return open_checkpoint(model).tokenize(prompt, length)


_cached_checkpoint = lru_cache(maxsize=4)(Checkpoint)


@contextmanager
def _reading(source: object) -> Iterator[None]:
    try:
        yield
    except KeyError as error:
        raise PadtoneError(f"Cannot read the model {source}: its configuration lacks {error}.") from error
    except (OSError, ValueError, TypeError) as error:
        raise PadtoneError(f"Cannot read {source}: {getattr(error, 'strerror', None) or error}.") from error
