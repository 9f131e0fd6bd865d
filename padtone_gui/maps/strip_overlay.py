"""Turns a causal map into what the strip shows."""

import numpy as np

from padtone_engine.core.tokens import Position
from padtone_engine.statistics.effects import CausalMap
from padtone_gui.common.theme import DIVERGING
from padtone_gui.strip.painting import StripOverlay


def effect_overlay(found: CausalMap, measure: str, scale_end: float) -> tuple[StripOverlay, str]:
    """A row's effect is the mean of the cells that hold it, and the strongest along any other axis."""
    effects = np.moveaxis(found.effects(measure), list(found.plan.axes).index("tokens"), 0)
    by_row: dict[Position, list[float]] = {}
    for tick, values in zip(found.plan.axes["tokens"], effects.reshape(len(effects), -1), strict=True):
        for position in () if np.isnan(values).all() else tick.positions:
            by_row.setdefault(position, []).append(values[np.nanargmax(np.abs(values))])
    means = {position: sum(values) / len(values) for position, values in by_row.items()}
    colours = (
        DIVERGING.map(np.clip(np.array(list(means.values())) / scale_end / 2 + 0.5, 0, 1), "qcolor") if means else []
    )
    strongest = ", where it is strongest" if effects.ndim > 1 else ""
    overlay = StripOverlay(
        shades=dict(zip(means, colours, strict=True)),
        tips={position: f"Effect {value:.2f}" for position, value in means.items()},
    )
    return (
        overlay,
        f"Coloured by effect{strongest}, on the map's scale: white 0, dark red {scale_end:g}." if means else "",
    )
