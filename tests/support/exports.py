"""Reads exported files as their readers would."""

import re
import shlex
from base64 import b64decode, urlsafe_b64decode
from io import BytesIO
from xml.etree import ElementTree
from zipfile import ZipFile

from PIL import Image
from pypdf import PdfReader
from typer.testing import CliRunner

from padtone_engine.cli.main import app


def run(line):
    """Runs a command in this process."""
    done = CliRunner().invoke(app, shlex.split(line), catch_exceptions=False)
    assert done.exit_code == 0, done.stderr
    return done


def svg_text(svg):
    return " ".join(
        "".join(node.itertext()) for node in ElementTree.fromstring(svg).iter("{http://www.w3.org/2000/svg}text")
    )


def drawings_in(page):
    return [b64decode(packed) for packed in re.findall(rb"data:image/svg\+xml;base64,([^\"]+)", page)]


def all_text(content):
    """A file's bytes, and all that is packed inside them, without white space, which a line break may have added."""
    parts = [content]
    if content.startswith(b"\x89PNG"):
        parts += [text.encode() for text in Image.open(BytesIO(content)).text.values()]
    elif content.startswith(b"%PDF"):
        document = PdfReader(BytesIO(content))
        parts += [str(document.metadata).encode(), *(page.extract_text().encode() for page in document.pages)]
    elif content.startswith(b"PK"):
        archive = ZipFile(BytesIO(content))
        parts += [archive.read(name).replace(b"\0", b"") for name in archive.namelist()]  # numpy's text is UTF-32
    elif content.startswith(b"<?xml"):
        parts.append(svg_text(content).encode())
    parts += [all_text(drawing).encode() for drawing in drawings_in(content)]
    for packed in re.findall(rb"padtone-recipe:1:([\w-]+)", b" ".join(parts)):
        parts.append(urlsafe_b64decode(packed + b"A" * (-len(packed) % 4)))
    return "".join(b" ".join(parts).decode(errors="replace").split())


def files_in(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}
