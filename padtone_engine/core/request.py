"""All that decides an image. Its hash is the key of every cache and of the workspace."""

import hashlib
import json
from typing import Any, Literal

from pydantic import SerializerFunctionWrapHandler, model_serializer

from padtone_engine.core.conditions import Direction, Fill
from padtone_engine.core.frozen import Frozen
from padtone_engine.core.levels import Level
from padtone_engine.core.settings import Dtype, Quantize
from padtone_engine.core.tokens import Clean

# Raise this when a fix changes images, so that stored ones are not served for it.
METHOD_VERSION = 1
# The fast paths that round differently from the plain one.
Rounding = Literal["onednn", "compiled"]


class Patch(Frozen):
    """Rows to copy from the donor run into the base run, and where. The windows are half-open."""

    direction: Direction
    level: Level
    rows: str
    clean: Clean
    blocks: tuple[int, int] | None = None
    during: tuple[int, int] | None = None
    fill: Fill | None = None
    swap: str | None = None
    # Only the first patch of a condition has these.
    also: "tuple[Patch, ...] | None" = None
    mean_of: str | None = None  # the hash of the prompts

    @property
    def parts(self) -> "tuple[Patch, ...]":
        return self, *(self.also or ())


class Settings(Frozen):
    """What the full run and the clean run share, with the model's defaults filled in."""

    prompt: str
    seed: int
    steps: int
    width: int
    height: int
    guidance: float | None
    lengths: tuple[int, ...]  # of each lane
    negative: str | None = None  # None: there is no negative branch, or it gets zeros
    sampler: str | None = None


class Weights(Frozen):
    """The model as it runs."""

    fingerprint: str
    device: str
    dtype: Dtype
    quantize: Quantize | None = None
    loras: tuple[tuple[str, float], ...] = ()  # each file's hash and scale
    alpha: float | None = None
    decode_tile: int | None = None  # a tile's side in pixels, where the device has no room to decode the image whole
    rounding: Rounding | None = None

    def rounded(self, rounding: Rounding | None) -> "Weights":
        return self.model_copy(update={"rounding": rounding})

    @model_serializer(mode="wrap")
    def _as_stored(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        """Stored text is compared, so a field that came later is left out while it is None."""
        return {name: value for name, value in dump(self).items() if value is not None or name in ("quantize", "alpha")}


class EditCode(Frozen):
    """A plug-in's edit as it runs."""

    name: str
    digest: str  # of the plug-in's file, and of the files that the edit says it reads


class Request(Frozen):
    method: int = METHOD_VERSION
    weights: Weights
    settings: Settings
    patch: Patch | None
    edit: EditCode | None = None

    @property
    def key(self) -> str:
        # Leaving None out lets a later field default to None without changing any stored key.
        text = json.dumps(self.model_dump(mode="json", exclude_none=True), sort_keys=True)
        return hashlib.sha256(text.encode()).hexdigest()

    @model_serializer(mode="wrap")
    def _as_stored(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        """The history groups requests by their text, so one without an edit does not mention it."""
        fields: dict[str, Any] = dump(self)
        if self.edit is None:
            fields.pop("edit", None)
        return fields
