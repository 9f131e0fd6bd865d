"""The miniature token strip that heads a column, in the window and in figures."""

from itertools import groupby
from typing import Literal, NamedTuple

from padtone_engine.core.positions import cleaned_positions
from padtone_engine.core.request import Patch
from padtone_engine.core.tokens import POOLED, Position, Tokens

Role = Literal["prompt", "pads", "clean"]
DARK_COLOURS: dict[Role, str] = {"prompt": "#56B4E9", "pads": "#E69F00", "clean": "#70747A"}
LIGHT_COLOURS: dict[Role, str] = {"prompt": "#0072B2", "pads": "#D55E00", "clean": "#8A8F98"}
_ROWS_END = 0.92
_POOLED_START = 0.94
_THINNEST = 0.012  # so that one row among hundreds still shows


class Bar(NamedTuple):
    """A rectangle within the unit square, from its top left."""

    x: float
    y: float
    width: float
    height: float
    role: Role


def miniature_strip(patch: Patch | None, tokens: Tokens) -> list[Bar]:
    """The rows as the denoiser sees them, then the pooled vector. Lanes that share rows are stacked.

    Paint them in the order given, which puts the thin ones on top.
    """
    cleaned = cleaned_positions(patch, tokens)
    row_width = (_ROWS_END if tokens.pooled else 1) / tokens.rows
    bars = []
    for lane in tokens.lanes:
        sharing, start = tokens.sharing(lane), lane.first_row
        roles: list[Role] = [
            "clean" if Position(lane.name, row) in cleaned else "pads" if row in lane.pads else "prompt"
            for row in range(len(lane.ids))
        ]
        for role, group in groupby(roles):
            count, height = len(list(group)), 1 / len(sharing)
            bars.append(
                Bar(start * row_width, sharing.index(lane) * height, max(count * row_width, _THINNEST), height, role)
            )
            start += count
    if tokens.pooled:
        bars.append(Bar(_POOLED_START, 0, 1 - _POOLED_START, 1, "clean" if POOLED in cleaned else "prompt"))
    return sorted(bars, key=lambda bar: -bar.width)
