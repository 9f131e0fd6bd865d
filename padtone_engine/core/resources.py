"""Where the shipped files are: inside the package in a wheel, beside it in a checkout."""

from pathlib import Path

_PACKAGE = Path(__file__).resolve().parents[1]
RESOURCES = _PACKAGE / "resources" if (_PACKAGE / "resources").is_dir() else _PACKAGE.parent / "resources"
PACKAGING = RESOURCES / "packaging" if (RESOURCES / "packaging").is_dir() else RESOURCES.parent / "packaging"
