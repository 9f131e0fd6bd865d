"""A labelled comparison grid: conditions as columns, and seeds or prompts as rows."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np

from padtone_engine.core.attention import Floats
from padtone_engine.core.errors import PadtoneError
from padtone_engine.core.measures import Region
from padtone_engine.core.result import Result
from padtone_engine.core.spans import select
from padtone_engine.export.answers import Answers
from padtone_engine.export.charts import OVERLAY_OPACITY
from padtone_engine.export.labels import wrapped, wrapped_labels
from padtone_engine.export.recipe import Recipe, conditions_without_folders
from padtone_engine.export.saving import PAPER_FONT_POINTS, PAPER_WIDTHS, figure_bytes, styled
from padtone_engine.statistics.attention import AttentionView
from padtone_engine.statistics.scores import Scores
from padtone_engine.wording.descriptions import subtitle, title
from padtone_engine.wording.miniature_strip import LIGHT_COLOURS, miniature_strip
from padtone_engine.wording.names import model_label
from padtone_engine.wording.notes import prompt_notes, span_notes
from padtone_engine.wording.settings import settings_summary

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MAX_IMAGES = 1024
_MIN_CELL = 256
_MOST_COLUMNS = {"one-column": 5, "two-column": 9, "full": 16}
_PAGE_PIXELS = 40_000_000
_PAGE_INCHES = 8.0
_TEXT, _MUTED = "#202124", "#5F6368"


@dataclass(frozen=True)
class Grid:
    columns: Sequence[Sequence[Result]]  # each holds one condition's results, in the same order of rows
    titles: Sequence[str] = ()  # in place of the conditions' own
    heading: str | None = None  # in place of the prompt
    width: str = "full"
    scores: Mapping[str, Scores] = field(default_factory=dict)  # by the results' keys
    scorer: str = ""
    overlay: str | None = None  # the span whose attention lies over the images, which must then have it
    answers: Answers | None = None

    @property
    def all_text(self) -> str:
        first = (column[0].options for column in self.columns)
        return "".join(
            [
                self.heading or "",
                *self.titles,
                *(title(one) + subtitle(one) for one in first),
                *(row.options.prompt for row in self.columns[0]),
                self.answers.caption if self.answers else "",
                *(reply.note or "" for reply in (self.answers.replies.values() if self.answers else ())),
            ]
        )


def grid_bytes(grid: Grid, suffix: str) -> list[bytes]:
    """One PDF, or one file a page. Every image keeps all its pixels."""
    with styled():
        return figure_bytes(list(draw_pages(grid)), suffix, Recipe.of(grid.columns).text)


def draw_pages(grid: Grid) -> Iterator["Figure"]:
    results = [result for column in grid.columns for result in column]
    if not 0 < len(results) <= MAX_IMAGES:
        raise PadtoneError(f"A grid holds from 1 to {MAX_IMAGES:,} images, and this one has {len(results):,}.")
    rows_agree = all(
        len({(one.options.prompt, one.options.seed) for one in row}) == 1 for row in zip(*grid.columns, strict=True)
    )
    if len(set(map(_shared_settings, results))) > 1 or not rows_agree:
        raise PadtoneError("These images come from different weights, prompts or settings, so they make no one grid.")
    count, rows = len(grid.columns), len(grid.columns[0])
    across = -(-count // -(-count // _MOST_COLUMNS[grid.width]))
    layout = _Layout(grid, across)
    for top, left in product(range(0, rows, layout.rows_a_page), range(0, count, across)):
        yield layout.page(range(left, min(left + across, count)), range(top, min(top + layout.rows_a_page, rows)))


class _Layout:
    """Measures in pixels, from the top left."""

    def __init__(self, grid: Grid, across: int) -> None:
        self._grid, self._first = grid, grid.columns[0][0]
        self._has_many_prompts = len({row.options.prompt for row in grid.columns[0]}) > 1
        zoom = -(-_MIN_CELL // self._first.image.width)
        self._cell = self._first.image.width * zoom, self._first.image.height * zoom
        margin_ems = 11.0 if self._has_many_prompts else 2.0
        inches = PAPER_WIDTHS.get(grid.width)
        page_ems = inches * 72 / PAPER_FONT_POINTS if inches else 0
        self._em = em = (
            across * self._cell[0] / (page_ems - margin_ems - 0.35 * across) if inches else self._cell[0] / 16
        )
        self._gap, self._left = round(0.35 * em), round(margin_ems * em)
        self._width = self._left + across * (self._cell[0] + self._gap)
        self._dpi = self._width / inches if inches else 72 * em / 12
        self._answers = _answer_labels(grid, self._cell[0] / (0.85 * em))
        self._answer_room = _height(self._answers.values(), 0.85 * em) if self._answers else 0
        self._pitch = self._cell[1] + self._gap + self._answer_room + (round(2.2 * em) if grid.scores else 0)
        self.rows_a_page = max(
            1, int((_PAGE_INCHES * self._dpi - 12 * em if inches else _PAGE_PIXELS / self._width) // self._pitch)
        )
        self._maps, self._top = _overlays(grid)
        # Labels are shortened against those of all pages.
        conditions = conditions_without_folders([column[0].options.condition for column in grid.columns])
        self._titles = wrapped_labels(grid.titles or list(map(title, conditions)), self._cell[0] / em / 1.1, 6)
        self._subtitles = wrapped_labels(list(map(subtitle, conditions)), self._cell[0] / (0.8 * em), 6)
        prompts = [row.options.prompt for row in grid.columns[0]]
        self._prompts = wrapped_labels(prompts, self._left / (0.8 * em) - 1, max(1, int(self._cell[1] / em) - 1))

    def page(self, columns: range, rows: range) -> "Figure":
        from matplotlib.figure import Figure

        grid, em, (cell_width, cell_height) = self._grid, self._em, self._cell
        titles, subtitles = ({index: texts[index] for index in columns} for texts in (self._titles, self._subtitles))
        usual = "" if self._has_many_prompts else f"“{self._first.options.prompt}”"
        heading = wrapped(usual if grid.heading is None else grid.heading, (self._width - self._left) / em, 24)
        caption = wrapped(self._caption(rows), (self._width - self._left) / (0.75 * em), 24)
        titles_top = 0.4 * em + (_height([heading], em) + 0.3 * em if heading else 0)
        subtitles_top = titles_top + _height(titles.values(), em)
        strip_top = subtitles_top + _height(subtitles.values(), 0.8 * em)
        top = round(strip_top + 0.9 * em)
        bottom = top + len(rows) * self._pitch + (round(2.2 * em) if self._maps else 0)
        self._height = round(bottom + _height([caption], 0.75 * em) + 0.6 * em)
        # A hair more, so that rounding cannot cost the canvas a pixel.
        self._figure = Figure(
            figsize=((self._width + 1e-6) / self._dpi, (self._height + 1e-6) / self._dpi), dpi=self._dpi
        )
        # One set of axes for all images, since each set takes 20 ms to make.
        self._page = self._figure.add_axes((0, 0, 1, 1), xlim=(0, self._width), ylim=(self._height, 0))
        self._page.set_axis_off()

        self._write(self._left, 0.4 * em, heading, 1)
        self._write(self._left, bottom + 0.2 * em, caption, 0.75, color=_MUTED)
        for place, row in enumerate(rows):
            options, middle = grid.columns[0][row].options, top + place * self._pitch + cell_height / 2
            if self._has_many_prompts:
                text = f"{self._prompts[row]}\nseed {options.seed}"
                self._write(self._left - self._gap, middle, text, 0.8, ha="right", va="center")
            else:
                self._write(
                    self._left / 2,
                    middle,
                    wrapped(f"seed {options.seed}", cell_height / (0.8 * em), 2),
                    0.8,
                    rotation=90,
                    ha="center",
                    va="center",
                )
        for offset, index in enumerate(columns):
            x = self._left + offset * (cell_width + self._gap)
            self._write(x + cell_width / 2, titles_top, titles[index], 1, ha="center", fontweight="bold")
            self._write(x + cell_width / 2, subtitles_top, subtitles[index], 0.8, ha="center", color=_MUTED)
            self._strip(x, strip_top + 0.1 * em, grid.columns[index][rows.start])
            for place, row in enumerate(rows):
                self._image(x, top + place * self._pitch, grid.columns[index][row])
        if self._maps:
            self._colour_bar(bottom - 2 * em)
        return self._figure

    def _image(self, x: float, y: float, result: Result) -> None:
        (width, height), key = self._cell, result.request.key
        if result.provenance.blanked:
            self._write(x + width / 2, y + height / 2, "blanked by the\nsafety checker", 0.8, ha="center", va="center")
            return
        if key in self._maps:
            self._show(x, y, width, height, np.asarray(result.image.convert("L").convert("RGB")))
            self._show(x, y, width, height, self._maps[key], vmin=0, vmax=self._top, alpha=OVERLAY_OPACITY)
        else:
            self._show(x, y, width, height, np.asarray(result.image))
        if self._grid.answers and self._grid.answers.region:
            self._outline(x, y, self._grid.answers.region)
        under = y + height + 0.2 * self._em
        if key in self._answers:
            self._write(x + width / 2, under, self._answers[key], 0.85, ha="center")
            under += _height([self._answers[key]], 0.85 * self._em)
        if scores := self._grid.scores.get(key):
            lines = [
                f"{name} {value:.2f}"
                for name, value in zip(("CLIP", "to full"), scores, strict=True)
                if value is not None
            ]
            self._write(x + width / 2, under, "\n".join(lines), 0.75, ha="center", color=_MUTED)

    def _outline(self, x: float, y: float, region: Region) -> None:
        """Black and white, so that it shows on any image."""
        from matplotlib.patches import Rectangle

        (width, height), (left, top, right, bottom) = self._cell, region
        box = (x + left * width, y + top * height), (right - left) * width, (bottom - top) * height
        points = 0.1 * self._em * 72 / self._dpi
        for colour, dashes in (("black", "-"), ("white", "--")):
            self._page.add_artist(Rectangle(*box, fill=False, edgecolor=colour, linestyle=dashes, linewidth=points))

    def _strip(self, x: float, y: float, result: Result) -> None:
        from matplotlib.patches import Rectangle

        width, height = self._cell[0], 0.5 * self._em
        for bar in miniature_strip(result.request.patch, result.tokens):
            left, bottom, across, up = self._box(
                x + bar.x * width, y + bar.y * height, bar.width * width, bar.height * height
            )
            patch = Rectangle((left, bottom), across, up, transform=self._figure.transFigure, linewidth=0)
            patch.set(facecolor=LIGHT_COLOURS[bar.role], edgecolor="white", hatch="////" if bar.role == "clean" else "")
            self._figure.add_artist(patch)

    def _colour_bar(self, y: float) -> None:
        width = min(20 * self._em, self._width - self._left - self._gap)
        self._show(self._left, y, width, 0.6 * self._em, np.linspace(0, 1, 256)[None])
        self._write(self._left, y + 0.8 * self._em, "0", 0.75)
        self._write(self._left + width, y + 0.8 * self._em, f"{self._top:.3g}", 0.75, ha="right")

    def _show(self, x: float, y: float, width: float, height: float, values: Any, **style: Any) -> None:
        self._page.imshow(values, extent=(x, x + width, y + height, y), aspect="auto", interpolation="none", **style)

    def _write(self, x: float, y: float, text: str, ems: float, **style: Any) -> None:
        size = ems * self._em * 72 / self._dpi
        self._figure.text(
            x / self._width, 1 - y / self._height, text, fontsize=size, **{"va": "top", "color": _TEXT, **style}
        )

    def _box(self, x: float, y: float, width: float, height: float) -> tuple[float, float, float, float]:
        return x / self._width, 1 - (y + height) / self._height, width / self._width, height / self._height

    def _caption(self, rows: range) -> str:
        first, grid, weights = self._first, self._grid, self._first.request.weights
        facts = [model_label(first.options.model), *settings_summary(first), f"{weights.device}, {weights.dtype}"]
        whose = "the top prompt's" if self._has_many_prompts else "the text"
        pooled = ", then the pooled vector" if first.tokens.pooled else ""
        sentences = [
            " · ".join(facts) + ".",
            f"Bars show {whose} rows{pooled}: prompt blue, pads orange, replaced hatched.",
        ]
        if grid.answers:
            sentences.append(grid.answers.caption)
        if grid.scores:
            sentences.append(f"Scores: {grid.scorer}.")
        if self._maps:
            sentences.append(
                f"Colour: the probability with which a patch attends to the rows of {grid.overlay}, patched or not."
            )
        for place, row in enumerate(rows, 1):
            prefix = f"Row {place}: " if self._has_many_prompts else ""
            for column in grid.columns:
                result = column[row]
                if result.options.padding is None:
                    sentences += [prefix + note for note in prompt_notes(first.options.model, result.tokens)]
                sentences += [prefix + note for note in span_notes(result.options, result.request.patch, result.tokens)]
        return " ".join(filter(None, dict.fromkeys(sentences)))


def _answer_labels(grid: Grid, ems: float) -> dict[str, str]:
    labels = {}
    for key in (result.request.key for column in grid.columns for result in column):
        if grid.answers and key in grid.answers.replies:
            text, probability = grid.answers.texts(key)
            whole = wrapped(f"{text} {probability}", ems)
            labels[key] = whole if whole.count("\n") < 4 else f"{wrapped(text, ems, 3)}\n{probability}"
    return labels


def _overlays(grid: Grid) -> tuple[dict[str, Floats], float]:
    maps = {}
    for result in (result for column in grid.columns for result in column) if grid.overlay else ():
        if result.attention is None:
            raise PadtoneError("An image of this grid has no attention maps yet.")
        view = AttentionView(result, result.attention)
        maps[result.request.key] = view.map_of(view.rows_of(select(grid.overlay or "", result.tokens)))
    return maps, max((float(values.max()) for values in maps.values()), default=0) or 1.0


def _shared_settings(result: Result) -> object:
    request = result.request
    return (
        request.weights,
        result.options.length,
        request.settings.model_copy(update={"seed": 0, "prompt": "", "lengths": ()}),
    )


def _height(texts: Iterable[str], size: float) -> int:
    return round(1.3 * size * max(text.count("\n") + 1 for text in texts))
