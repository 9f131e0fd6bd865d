"""Names of models and files, without the folders above them."""

import os
import re
from pathlib import PureWindowsPath


def model_label(model: str) -> str:
    """A model's name without the folders above it, which may hold the user's name."""
    return "@".join(file_name(part) if _is_path(part) else part for part in model_parts(model))


def model_parts(model: str) -> list[str]:
    """A single file has one base, as in `FILE@BASE`, and LaVi-Bridge has two. A path may itself hold an @."""
    if "@" not in model or os.path.exists(model):  # noqa: PTH110
        return [model]
    if single := re.fullmatch(r"(.*\.safetensors)@(.+)", model, re.IGNORECASE | re.DOTALL):
        return [single[1], *model_parts(single[2])]
    return model.rsplit("@", 2) if model.count("@") > 1 else [model]


def file_name(path: str) -> str:
    """Without its folders, also where another system wrote the path."""
    return PureWindowsPath(path).name or path


def _is_path(name: str) -> bool:
    """Any other name is the catalogue's or the hub's, whose ids have no @ and at most three parts."""
    path = PureWindowsPath(name)
    is_typed_so = name.startswith((".", "~")) or name.lower().endswith(".safetensors") or "@" in name
    return bool(path.anchor) or len(path.parts) > 3 or is_typed_so or os.path.exists(name)  # noqa: PTH110
