"""Turns matplotlib figures into files, with real text, and never overwrites one unasked."""

import re
import textwrap
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path
from typing import TYPE_CHECKING, Any
from unicodedata import east_asian_width

from padtone_engine.spec.errors import PadtoneError
from padtone_engine.workspace.files import write_atomically

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FIGURE_SUFFIXES = (".png", ".pdf", ".svg")
# In inches, as in the ACL and most other two-column styles.
PAPER_WIDTHS = {"one-column": 3.25, "two-column": 6.75}
PAPER_FONT_POINTS = 7
_STYLE = {
    "pdf.fonttype": 42,
    "svg.fonttype": "none",
    "text.parse_math": False,
    "text.usetex": False,
    "axes.formatter.use_mathtext": False,
}


def check_target(path: Path, suffixes: Sequence[str], *, force: bool) -> None:
    try:
        if path.suffix.lower() not in suffixes or path.is_dir():
            raise PadtoneError(f"The output must be a {' or '.join(suffixes)} file, and {path} is none.")
        if path.exists() and not force:
            raise PadtoneError(f"{path} exists. Add --force to overwrite it.")
    except OSError as error:
        raise PadtoneError(f"Cannot write {path}: {error.strerror}.") from error


def write_files(files: Mapping[Path, bytes], *, force: bool) -> None:
    """If any of them exists, none is written."""
    for path in files:
        check_target(path, [path.suffix.lower()], force=force)
    for path, content in files.items():
        write_atomically(path, content)


def page_paths(path: Path, pages: int) -> list[Path]:
    return [path, *(path.with_stem(f"{path.stem}-{page}") for page in range(2, pages + 1))]


@contextmanager
def styled(**more: Any) -> Iterator[None]:
    """The user's own matplotlib settings do not reach a figure."""
    import matplotlib.style

    with matplotlib.style.context(["default", _STYLE | more]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield


def figure_bytes(figures: Sequence["Figure"], suffix: str, note: str = "") -> list[bytes]:
    """One PDF, or one file a page. `note` is kept as plain text in each file's metadata."""
    from matplotlib.backends.backend_pdf import PdfPages
    from matplotlib.text import Text

    from padtone_engine.export.fonts import families_for

    kind, files = suffix.lower()[1:], [BytesIO() for _ in figures]
    with styled():
        for text in (text for figure in figures for text in figure.findobj(Text)):
            text.set_fontfamily(families_for(text.get_text()))
        if kind == "pdf":
            with PdfPages(files[0], metadata={"Keywords": note}) as pdf:
                for figure in figures:
                    pdf.savefig(figure)
            return [files[0].getvalue()]
        for figure, file in zip(figures, files, strict=True):
            figure.savefig(file, format=kind, metadata={"Description": note})
    return [file.getvalue() for file in files]


def printable(text: str) -> str:
    """XML cannot hold control characters."""
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f\ufffe\uffff]", " ", text)


def wrapped(text: str, ems: float, most_lines: int = 12) -> str:
    letter_ems = 1.0 if any(east_asian_width(letter) in "WF" for letter in text) else 0.64
    return textwrap.fill(printable(text), max(4, int(ems / letter_ems)), max_lines=most_lines, placeholder="…")
