"""Plots and tables as data. The window draws them with pyqtgraph and exports draw them with matplotlib."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

import numpy as np
from numpy.typing import NDArray
from PIL.Image import Image

from padtone_engine.core.conditions import Condition
from padtone_engine.wording.miniature_strip import DARK_COLOURS, LIGHT_COLOURS, Role

Values = NDArray[np.floating]
_FULL = {True: "#F0F0F0", False: "#202124"}
# These stay apart from each other and from the roles' colours under colour blindness.
_OTHERS = {
    True: ("#3FC9A0", "#E08FC0", "#F0E442", "#A79BF0", "#C98B6B", "#9CC46A", "#F07070"),
    False: ("#009E73", "#CC79A7", "#A89A00", "#5B48B8", "#7A4A2E", "#5E8A2B", "#A8203A"),
}


def colour_of(name: str | int, *, dark: bool) -> str:
    """The colour of a role, or of the nth series that has none."""
    if isinstance(name, int):
        return _OTHERS[dark][name % len(_OTHERS[dark])]
    return _FULL[dark] if name == "full" else (DARK_COLOURS if dark else LIGHT_COLOURS)[cast(Role, name)]


def colour_keys(conditions: Sequence[Condition]) -> list[str | int]:
    """The first condition of each of the paper's kinds gets its role's colour."""
    chosen: list[str | int] = []
    for condition in conditions:
        role = (
            "full"
            if condition.is_full
            else {"prompt": "prompt", "pads": "pads", "none": "clean"}.get(condition.keep or "")
        )
        chosen.append(role if role and role not in chosen else sum(isinstance(one, int) for one in chosen))
    return chosen


@dataclass(frozen=True)
class Series:
    name: str
    colour_key: str | int  # for `colour_of`
    x: Values
    y: Values  # NaN where there is no value
    low: Values | None = None
    high: Values | None = None
    keys: Sequence[str] = ()  # what each point stands for


@dataclass(frozen=True, kw_only=True)
class Titled:
    title: str
    note: str = ""


@dataclass(frozen=True, kw_only=True)
class Plot(Titled):
    series: Sequence[Series]
    y_label: str
    x_label: str = ""
    ticks: Sequence[tuple[float, str]] = ()
    has_legend: bool = False
    spanning: Sequence[float] = ()  # values that the y axis must show
    rule: float | None = None  # a dashed line across


@dataclass(frozen=True, kw_only=True)
class Bars(Plot):
    width: float = 0.8


class Lines(Plot):
    """With a band between low and high."""


class Dots(Plot):
    pass


class Intervals(Plot):
    """A dot with a line from low to high."""


@dataclass(frozen=True, kw_only=True)
class Panel:
    name: str
    values: Values  # [y, x], NaN where there is no value
    under: Image | None = None
    low: Values | None = None
    high: Values | None = None
    unclear: NDArray[np.bool_] | None = None  # the cells that are hatched


@dataclass(frozen=True, kw_only=True)
class Maps(Titled):
    """Panels on one colour scale, which is diverging if it reaches below 0."""

    panels: Sequence[Panel]
    low: float = 0.0
    high: float
    bar_label: str
    # With ticks the panels are heat maps, and without them they are pictures.
    x_label: str = ""
    y_label: str = ""
    x_ticks: Sequence[str] = ()
    y_ticks: Sequence[str] = ()

    @property
    def colours(self) -> str:
        return "RdBu_r" if self.low < 0 else "viridis"


@dataclass(frozen=True)
class Number:
    value: float | None
    text: str
    low: float | None = None
    high: float | None = None


@dataclass(frozen=True, kw_only=True)
class Table(Titled):
    header: Sequence[str]
    rows: Sequence[Sequence[str | Number]]


def cell_text(cell: str | Number) -> str:
    return cell.text if isinstance(cell, Number) else cell


Chart = Plot | Maps
OVERLAY_OPACITY = 0.72
HATCH_COLOUR = "#8A8F98"
