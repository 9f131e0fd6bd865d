"""Writes a file whole or not at all."""

import os
from io import BytesIO
from pathlib import Path
from uuid import uuid4

from PIL.Image import Image
from PIL.PngImagePlugin import PngInfo

from padtone_engine.core.errors import PadtoneError


def typed_path(text: str | Path) -> Path:
    """With `~` expanded. `Path.expanduser` would raise for an unknown user."""
    try:
        return Path(os.path.expanduser(text))  # noqa: PTH111
    except ValueError:  # a character that no user's name can hold
        return Path(text)


def write_atomically(path: Path, content: bytes) -> None:
    partial = path.with_name(f".{uuid4().hex}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with partial.open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise PadtoneError(f"Cannot write {path}: {error.strerror}.") from error


def png_bytes(image: Image, info: PngInfo | None = None) -> bytes:
    buffer = BytesIO()
    image.save(buffer, "PNG", compress_level=3, pnginfo=info)
    return buffer.getvalue()
