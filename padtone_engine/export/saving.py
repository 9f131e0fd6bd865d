"""Turns matplotlib figures into files' bytes, with real text."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from io import BytesIO
from typing import TYPE_CHECKING, Any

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


def page_mark(page: int) -> str:
    """In a file's metadata, it tells a figure's page from another file of the same name."""
    return f"Padtone, page {page}"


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
        for page, (figure, file) in enumerate(zip(figures, files, strict=True), 1):
            figure.savefig(file, format=kind, metadata={"Description": note, "Source": page_mark(page)})
    return [file.getvalue() for file in files]
