"""What a PNG, PDF or SVG file says about itself, read as each format stores it."""

import re
from pathlib import Path
from typing import BinaryIO, NamedTuple
from xml.etree import ElementTree

from PIL.PngImagePlugin import PngImageFile

_DUBLIN_CORE = "{http://purl.org/dc/elements/1.1/}"


class Metadata(NamedTuple):
    """None stands for a field that the file lacks."""

    description: str | None = None
    source: str | None = None


def read_metadata(path: Path) -> Metadata:
    """The content decides the format. A damaged file, or one of another format, has no metadata."""
    with path.open("rb") as file:
        read = {b"\x89PNG": _of_png, b"%PDF": _of_pdf}.get(file.read(4), _of_svg)
        file.seek(0)
        try:
            return read(file)
        except Exception:  # each library has errors of its own for a damaged file
            return Metadata()


def _of_png(file: BinaryIO) -> Metadata:
    image = PngImageFile(file)
    # Some editors move text behind the pixels, which must then be decoded to reach it.
    texts = image.info if "Description" in image.info else image.text
    return Metadata(texts.get("Description"), texts.get("Source"))


def _of_pdf(file: BinaryIO) -> Metadata:
    """Matplotlib stores the keywords unpacked, and a recipe has no bracket. An editor appends its changes."""
    found = re.findall(rb"/Keywords\s*\(([^()]*)\)", file.read())
    return Metadata(found[-1].decode("latin-1") if found else None)


def _of_svg(file: BinaryIO) -> Metadata:
    texts = {}
    for _, element in ElementTree.iterparse(file):
        texts[element.tag] = (element.text or "").strip()
        if element.tag.endswith("}metadata"):
            break
    return Metadata(texts.get(f"{_DUBLIN_CORE}description"), texts.get(f"{_DUBLIN_CORE}source"))
