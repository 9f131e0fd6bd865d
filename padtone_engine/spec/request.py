"""All that decides an image. Its hash is the key of every cache and of the workspace."""

import hashlib
import json

from padtone_engine.spec.frozen import Frozen
from padtone_engine.spec.options import Direction, Dtype, Level
from padtone_engine.spec.tokens import Clean

# Raise this when a fix changes images, so that stored ones are not served for it.
METHOD_VERSION = 1


class Patch(Frozen):
    """Rows to copy from the donor run into the base run, and where. The windows are half-open."""

    direction: Direction
    level: Level
    rows: str
    clean: Clean
    blocks: tuple[int, int] | None = None
    during: tuple[int, int] | None = None


class Settings(Frozen):
    """What the full run and the clean run share, with the model's defaults filled in."""

    prompt: str
    seed: int
    steps: int
    width: int
    height: int
    guidance: float | None
    length: int


class Request(Frozen):
    method: int = METHOD_VERSION
    weights: str
    device: str
    dtype: Dtype
    settings: Settings
    patch: Patch | None

    @property
    def key(self) -> str:
        # Leaving None out lets a later field default to None without changing any stored key.
        text = json.dumps(self.model_dump(mode="json", exclude_none=True), sort_keys=True)
        return hashlib.sha256(text.encode()).hexdigest()
