"""Draws charts with matplotlib."""

import math
from collections.abc import Sequence
from itertools import cycle
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import PatchCollection
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from matplotlib.ticker import MaxNLocator

from padtone_engine.export.charts import (
    HATCH_COLOUR,
    OVERLAY_OPACITY,
    Bars,
    Chart,
    Intervals,
    Lines,
    Maps,
    Panel,
    Plot,
    colour_of,
)
from padtone_engine.export.labels import wrapped, wrapped_labels
from padtone_engine.export.saving import PAPER_FONT_POINTS, PAPER_WIDTHS, figure_bytes, styled
from padtone_engine.wording.phrases import one_line

_DPI = 300
_MUTED = "#5F6368"
_LINE = 1.3 * PAPER_FONT_POINTS / 72  # inches


def chart_bytes(chart: Chart, suffix: str, width: str = "two-column") -> bytes:
    inches = PAPER_WIDTHS[width]
    ems = inches * 72 / PAPER_FONT_POINTS
    title, note = wrapped(chart.title, ems / 1.25), wrapped(chart.note, ems / 0.85)
    with styled(
        **{
            "font.size": PAPER_FONT_POINTS,
            "axes.linewidth": 0.5,
            "hatch.linewidth": 0.4 if isinstance(chart, Maps) else 1.0,
            "axes.titlesize": "medium",
            "xtick.major.width": 0.5,
            "ytick.major.width": 0.5,
        }
    ):
        figure = Figure(dpi=_DPI, layout="constrained")
        body = _draw_maps(figure, chart, inches) if isinstance(chart, Maps) else _draw_plot(figure, chart, inches)
        figure.suptitle(title, fontweight="bold")
        figure.supxlabel(note, color=_MUTED, fontsize="small")
        figure.set_size_inches(inches, body + _LINE * (3 + (title + note).count("\n")))
        return figure_bytes([figure], suffix)[0]


def _draw_plot(figure: Figure, plot: Plot, inches: float) -> float:
    axes, handles = figure.subplots(), list[Any]()
    markers = cycle("os^Dv")  # so that series stay apart in grey
    for series in plot.series:
        colour, has_range = colour_of(series.colour_key, dark=False), series.low is not None and series.high is not None
        if isinstance(plot, Bars):
            handles.append(
                axes.bar(
                    series.x,
                    series.y,
                    plot.width,
                    color=colour,
                    edgecolor="white",
                    linewidth=0,
                    hatch="////" if series.colour_key == "clean" else "",
                )
            )
            if has_range:
                axes.vlines(
                    series.x,
                    np.asarray(series.low),
                    np.asarray(series.high),
                    color="#777777" if series.colour_key == "full" else "black",
                    linewidth=0.9,
                )
        elif isinstance(plot, Lines):
            handles += axes.plot(
                series.x, series.y, color=colour, linewidth=1, marker="o" if plot.ticks else "", markersize=3
            )
            if has_range:
                axes.fill_between(
                    series.x, np.asarray(series.low), np.asarray(series.high), color=colour, alpha=0.2, linewidth=0
                )
        elif isinstance(plot, Intervals):
            handles += axes.plot(series.x, series.y, color=colour, linestyle="", marker=next(markers), markersize=3.5)
            axes.vlines(series.x, np.asarray(series.low), np.asarray(series.high), color=colour, linewidth=1)
            axes.set_xlim(-0.5, max(len(plot.ticks), 1) - 0.5)
        else:
            handles.append(axes.scatter(series.x, series.y, 4, colour, alpha=0.6, linewidths=0))
    axes.update_datalim([(0, y) for y in plot.spanning], updatex=False)
    if plot.rule is not None:
        axes.axhline(plot.rule, color=_MUTED, linestyle="--", linewidth=0.7)
    axes.autoscale_view()
    axes.set(xlabel=plot.x_label, ylabel=wrapped(plot.y_label, 18))
    axes.spines[["top", "right"]].set_visible(False)
    axes.locator_params("x", integer=True)
    tall = _label_x(axes, plot.ticks, inches - 0.6) if plot.ticks else 0
    legend_lines = 0.0
    if plot.has_legend and plot.series:
        names = wrapped_labels([series.name for series in plot.series], 20, 3)
        columns = max(1, int(inches / (0.5 + 0.062 * min(31, max(map(len, names))))))
        legend_lines = -(-len(names) // columns) * (1.6 + max(name.count("\n") for name in names))
        # Given with their handles, names that start with an underscore are shown too.
        legend = axes.legend(
            handles, ["-"] * len(names), loc="lower left", bbox_to_anchor=(0, 1), ncols=columns, frameon=False
        )
        for text, name in zip(legend.get_texts(), names, strict=True):
            text.set_text(name)
    return min(2.3, 0.6 * inches) + tall + _LINE * legend_lines


def _draw_maps(figure: Figure, maps: Maps, inches: float) -> float:
    count, (height, width) = len(maps.panels), maps.panels[0].values.shape
    columns = count if maps.x_ticks else min(count, round(inches / 0.95))
    rows, room = -(-count // columns), (inches - 0.8) / columns
    grid, tall = figure.subplots(rows, columns, squeeze=False, sharey=True), 0.0
    colours = colormaps[maps.colours].with_extremes(bad="#BBBBBB")
    names = wrapped_labels([panel.name for panel in maps.panels], room * 72 / PAPER_FONT_POINTS, 2)
    for axes, panel, name in zip(grid.flat, maps.panels, names, strict=False):
        extent = (-0.5, width - 0.5, height - 0.5, -0.5)
        if panel.under:
            axes.imshow(panel.under.convert("L"), "gray", vmin=0, vmax=255, extent=extent, interpolation="none")
        opacity, aspect = OVERLAY_OPACITY if panel.under else 1, "auto" if maps.x_ticks else "equal"
        axes.imshow(
            panel.values,
            colours,
            vmin=maps.low,
            vmax=maps.high,
            alpha=opacity,
            aspect=aspect,
            extent=extent,
            interpolation="none",
        )
        if panel.unclear is not None:
            cells = [Rectangle((x - 0.5, y - 0.5), 1, 1) for y, x in np.argwhere(panel.unclear)]
            axes.add_collection(
                PatchCollection(cells, hatch="/////", facecolor="none", edgecolor=HATCH_COLOUR, linewidth=0)
            )
        axes.set_title(name, pad=2)
        if maps.x_ticks:
            tall = _label_x(axes, list(enumerate(maps.x_ticks)), room)
            every = math.ceil(height / 36)
            axes.set_yticks(range(0, len(maps.y_ticks), every), list(map(one_line, maps.y_ticks[::every])))
            axes.set(xlabel=maps.x_label, ylabel=maps.y_label if axes is grid[0, 0] else "")
    for axes in grid.flat[count if maps.x_ticks else 0 :]:
        axes.set_axis_off()
    bar = figure.colorbar(_scale(maps), ax=grid, extend=_clipping(maps.panels, maps), aspect=12 * rows**0.5, pad=0.02)
    bar.set_label(wrapped(maps.bar_label, 14))
    bar.locator = MaxNLocator(4)
    return (
        max(1.3, min(0.16 * height + 0.4, 4.0)) + tall
        if maps.x_ticks
        else max(1.3, rows * (room * height / width + 2.2 * _LINE))
    )


def _scale(maps: Maps) -> ScalarMappable:
    return ScalarMappable(Normalize(maps.low, maps.high), maps.colours)


def _clipping(panels: Sequence[Panel], maps: Maps) -> str:
    """The bar ends in an arrow where values pass it."""
    values = np.array([panel.values for panel in panels])
    below, above = bool((values < maps.low).any()), bool((values > maps.high).any())
    if below:
        return "both" if above else "min"
    return "max" if above else "neither"


def _label_x(axes: Axes, ticks: Sequence[tuple[float, str]], inches: float) -> float:
    """Wraps, turns or thins out the labels to fit, and gives the height that they take."""
    ems = inches * 72 / PAPER_FONT_POINTS / len(ticks)
    if 0.64 * max(len(word) for _, text in ticks for word in [*text.split(), ""]) <= ems:
        texts = wrapped_labels([text for _, text in ticks], ems, 6)
        axes.set_xticks([x for x, _ in ticks], texts)
        return _LINE * max(text.count("\n") for text in texts)
    shown = ticks[:: math.ceil(1.3 / ems)]
    texts = wrapped_labels([text for _, text in shown], 16, min(3, max(1, int(ems / 1.4))))
    axes.set_xticks([x for x, _ in shown], texts, rotation=90, multialignment="right")
    return 0.06 * min(25, max(len(text) for _, text in shown))
