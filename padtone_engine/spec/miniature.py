"""The miniature token strip that heads a column, in the window and in figures."""

from itertools import groupby
from typing import Literal

from padtone_engine.spec.plan import cleaned_positions
from padtone_engine.spec.request import Patch
from padtone_engine.spec.tokens import POOLED, Position, Tokens

Role = Literal["prompt", "pads", "clean"]
DARK_COLOURS: dict[Role, str] = {"prompt": "#56B4E9", "pads": "#E69F00", "clean": "#70747A"}
LIGHT_COLOURS: dict[Role, str] = {"prompt": "#0072B2", "pads": "#D55E00", "clean": "#8A8F98"}
_ROWS_END = 0.92
_POOLED_START = 0.94


def miniature_strip(patch: Patch | None, tokens: Tokens) -> list[tuple[float, float, Role]]:
    """Bars from 0 to 1: the rows, then the pooled vector."""
    cleaned = cleaned_positions(patch, tokens)
    roles: list[Role] = [
        "clean" if Position(lane.name, row) in cleaned else "pads" if row in lane.pads else "prompt"
        for lane in tokens.lanes
        for row in range(len(lane.ids))
    ]
    bars, start = [], 0.0
    for role, group in groupby(roles):
        stop = start + _ROWS_END * len(list(group)) / len(roles)
        bars.append((start, stop, role))
        start = stop
    return [*bars, (_POOLED_START, 1.0, "clean" if POOLED in cleaned else "prompt")]
