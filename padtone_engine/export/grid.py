"""A labelled comparison grid: conditions as columns, seeds as rows."""

import textwrap
import warnings
from collections.abc import Sequence
from functools import cache

from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.font_manager import fontManager
from matplotlib.patches import Rectangle
from matplotlib.text import Text
from PIL import Image

from padtone_engine.spec.errors import PadtoneError
from padtone_engine.spec.miniature import LIGHT_COLOURS, miniature_strip
from padtone_engine.spec.result import Result
from padtone_engine.spec.wording import model_label, prompt_notes, settings_summary, subtitle, title

MAX_PIXELS = 100_000_000
_MIN_CELL = 256
_FALLBACK_FONTS = ("Noto Sans CJK JP", "Microsoft YaHei", "Hiragino Sans", "Arial Unicode MS", "Segoe UI Emoji")


def draw_grid(columns: Sequence[Sequence[Result]]) -> Image.Image:
    """Each column holds one condition's results, in the same order of seeds. No image pixel is lost or blended."""
    first = columns[0][0]
    if len({_shared(result) for column in columns for result in column}) > 1:
        raise PadtoneError("These images come from different weights, prompts or settings, so they make no one grid.")
    zoom = -(-_MIN_CELL // first.image.width)
    cell_width, cell_height = first.image.width * zoom, first.image.height * zoom
    em = cell_width // 16
    gap, left = em // 2, 2 * em + em // 2
    width = left + len(columns) * (cell_width + gap)
    titles = [_wrapped(title(column[0].options), cell_width / em) for column in columns]
    subtitles = [_wrapped(subtitle(column[0].options), cell_width / (0.8 * em)) for column in columns]
    prompt = _wrapped(f"“{first.options.prompt}”", (width - left) / em)
    caption = _wrapped(_caption(first), (width - left) / (0.75 * em))
    titles_top = em + _height([prompt], em) + em // 2
    subtitles_top = titles_top + _height(titles, em)
    strip_top = subtitles_top + _height(subtitles, 0.8 * em) + gap // 2
    top = strip_top + em
    bottom = top + len(columns[0]) * (cell_height + gap)
    height = bottom + _height([caption], 0.75 * em) + em
    if width * height > MAX_PIXELS:
        raise PadtoneError(f"The grid would be {width}x{height} pixels; the limit is {MAX_PIXELS:,}. Use fewer seeds.")

    # At 72 dots an inch, a point is a pixel.
    figure = Figure(figsize=(width / 72, height / 72), dpi=72)

    def write(x: float, y: float, text: str, size: float, **style: object) -> None:
        label = Text(x, height - y, text, fontsize=size, fontfamily=_fonts(), parse_math=False, transform=None)
        label.update({"va": "top", "color": "#202124", **style})
        figure.add_artist(label)

    write(left, em, prompt, em)
    write(left, bottom + gap, caption, 0.75 * em, color="#5F6368")
    for row, result in enumerate(columns[0]):
        middle = top + row * (cell_height + gap) + cell_height / 2
        write(left / 2, middle, f"seed {result.options.seed}", 0.8 * em, rotation=90, ha="center", va="center")
    for index, column in enumerate(columns):
        x = left + index * (cell_width + gap)
        write(x + cell_width / 2, titles_top, titles[index], em, ha="center", fontweight="bold")
        write(x + cell_width / 2, subtitles_top, subtitles[index], 0.8 * em, ha="center", color="#5F6368")
        for bar in miniature_strip(column[0].request.patch, column[0].tokens):
            corner = (x + bar.x * cell_width, height - strip_top - (bar.y + bar.height) * gap)
            patch = Rectangle(corner, bar.width * cell_width, bar.height * gap, transform=None, linewidth=0)
            patch.set(facecolor=LIGHT_COLOURS[bar.role], edgecolor="white", hatch="////" * (bar.role == "clean"))
            figure.add_artist(patch)
        for row, result in enumerate(column):
            if result.provenance.blanked:
                middle = top + row * (cell_height + gap) + cell_height / 2
                write(x + cell_width / 2, middle, "blanked by the\nsafety checker", em, ha="center", va="center")

    canvas = FigureCanvasAgg(figure)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        pixels, size = canvas.print_to_buffer()  # type: ignore[no-untyped-call]
    sheet = Image.frombytes("RGBA", size, pixels).convert("RGB")
    for index, column in enumerate(columns):
        for row, result in enumerate(column):
            if not result.provenance.blanked:
                cell = result.image.resize((cell_width, cell_height), Image.Resampling.NEAREST)
                sheet.paste(cell, (left + index * (cell_width + gap), top + row * (cell_height + gap)))
    return sheet


def _shared(result: Result) -> object:
    request = result.request
    return request.model_copy(update={"patch": None, "settings": request.settings.model_copy(update={"seed": 0})})


def _caption(result: Result) -> str:
    weights = result.request.weights
    facts = [model_label(result.options.model), *settings_summary(result), f"{weights.device}, {weights.dtype}"]
    pooled = ", then the pooled vector" * bool(result.tokens.pooled)
    legend = f"Bars show the text rows{pooled}: prompt blue, pads orange, clean hatched."
    return " ".join([" · ".join(facts) + ".", legend, *prompt_notes(result.options.model, result.tokens)])


def _wrapped(text: str, ems: float) -> str:
    letter_ems = 1.0 if any(ord(letter) >= 0x2E80 for letter in text) else 0.66
    return textwrap.fill(text, int(ems / letter_ems))


def _height(texts: list[str], size: float) -> int:
    return round(1.4 * size * max(text.count("\n") + 1 for text in texts))


@cache
def _fonts() -> list[str]:
    return ["DejaVu Sans", *(name for name in _FALLBACK_FONTS if name in fontManager.get_font_names())]
