"""A model's JSON configuration, which checks each value as it is read."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from padtone_engine.core.errors import PadtoneError


def _is_count(value: object) -> bool:
    return isinstance(value, int | float) and value >= 0 and value % 1 == 0


def _is_list_of(value: object, fits: Callable[[object], bool]) -> bool:
    return isinstance(value, list) and bool(value) and all(map(fits, value))


_Kind = tuple[str, Callable[[Any], bool]]
_COUNT: _Kind = "a whole number", _is_count
_COUNTS: _Kind = "a list of whole numbers", lambda value: _is_list_of(value, _is_count)
_ONE_OR_MORE_COUNTS: _Kind = "a whole number or a list of them", lambda value: _is_count(value) or _COUNTS[1](value)
_NAME: _Kind = "a name", lambda value: isinstance(value, str)
_NAMES: _Kind = "a list of names", lambda value: _is_list_of(value, _NAME[1])

# The keys that Padtone computes with. The libraries judge the others.
_KINDS: dict[str, _Kind] = {
    "_class_name": _NAME,
    "model_type": _NAME,
    "force_zeros_for_empty_prompt": ("true or false", lambda value: value in (True, False)),
    "model_max_length": _COUNT,
    "num_layers": _COUNT,
    "num_single_layers": _COUNT,
    "patch_size": _COUNT,
    "pos_embed_max_size": ("a whole number", lambda value: value is None or _is_count(value)),
    "sample_size": _COUNT,
    "block_out_channels": _COUNTS,
    "in_dim": _COUNT,
}
_UNET_KINDS: dict[str, _Kind] = _KINDS | {
    "sample_size": _ONE_OR_MORE_COUNTS,
    "down_block_types": _NAMES,
    "mid_block_type": ("a name", lambda value: value is None or isinstance(value, str)),
    "up_block_types": _NAMES,
    "layers_per_block": _ONE_OR_MORE_COUNTS,
    "transformer_layers_per_block": _ONE_OR_MORE_COUNTS,
}
_ONE_PER_UNET_LEVEL = ("up_block_types", "layers_per_block", "transformer_layers_per_block")


class Config(dict[str, Any]):
    """Asking for a value that is missing or of the wrong kind raises a PadtoneError that names the file and key."""

    def __init__(self, path: Path, *, is_unet: bool = False) -> None:
        try:
            values = json.loads(path.read_bytes())
        except (OSError, ValueError) as error:
            raise PadtoneError(f"Cannot read {path}: {getattr(error, 'strerror', None) or error}.") from error
        if not isinstance(values, dict):
            raise PadtoneError(f"Cannot read {path}: it holds no JSON object.")
        super().__init__(values)
        self._path, self._kinds = path, _UNET_KINDS if is_unet else _KINDS

    def __getitem__(self, key: str) -> Any:
        if key not in self:
            raise PadtoneError(f"Cannot read {self._path}: it lacks {key!r}.")
        value = super().__getitem__(key)
        if key in self._kinds:
            kind, fits = self._kinds[key]
            if not fits(value):
                raise PadtoneError(f"Cannot read {self._path}: {key!r} must be {kind}, not {json.dumps(value):.80}.")
            if key in _ONE_PER_UNET_LEVEL and isinstance(value, list):
                levels = len(self["down_block_types"])
                if len(value) != levels:
                    raise PadtoneError(f"Cannot read {self._path}: {key!r} must have {levels} entries, one per level.")
        return value

    def get(self, key: str, default: Any = None) -> Any:
        return self[key] if key in self else default  # noqa: SIM401


class AbsentConfig(dict[str, Any]):
    """That of a component which the model lacks."""

    def __init__(self, model: str, component: str) -> None:
        self._problem = f"{model} lacks its {component}."

    def __missing__(self, key: str) -> Any:
        raise PadtoneError(self._problem)
