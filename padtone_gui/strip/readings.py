"""Turns attention and causal maps into what the strip shows."""

import numpy as np

from padtone_engine.core.tokens import Position
from padtone_engine.statistics.attention import AttentionView
from padtone_engine.statistics.effects import CausalMap, Measure
from padtone_engine.wording.descriptions import label
from padtone_gui.common.theme import DIVERGING, VIRIDIS
from padtone_gui.strip.painting import Readings


def attention_readings(view: AttentionView, patch: tuple[int, int] | None) -> tuple[Readings, str]:
    """Bars for each row's share, and shades for what one patch attends to. Start and end tokens set neither scale."""
    tokens, options, (_, height, width) = view.result.tokens, view.result.options, view.maps.shape
    rows = {Position(lane.name, row): lane.first_row + row for lane in tokens.lanes for row in range(len(lane.ids))}
    shares, whose = view.shares.tolist(), f"{label(options)}, seed {options.seed}"
    bars = (view.shares / (view.shares.max(initial=0, where=~view.is_sink) or 1)).tolist()
    tips = {position: f"Mean attention {shares[row]:.3g} in {whose}" for position, row in rows.items()}
    # The strip marks the selection, which need not be the inspected image's.
    legend = f"The bars show the attention of the inspected image: {whose}."
    if patch is None or patch[0] >= height or patch[1] >= width:
        return Readings(bars, tips=tips), legend
    values = view.maps[:, patch[0], patch[1]]
    top = float(values.max(initial=0, where=~view.is_sink)) or 1.0
    colours = VIRIDIS.map(np.minimum(values / top, 1), "qcolor")
    tips = {position: f"{tips[position]}\nAt this patch: {values[row]:.3g}" for position, row in rows.items()}
    legend += (
        f" Shades are for its patch {patch[1]}, {patch[0]}: purple 0, yellow {top:.3g} or more. "
        f"Click the patch again to clear."
    )
    return Readings(bars, {position: colours[row] for position, row in rows.items()}, tips), legend


def effect_readings(found: CausalMap, measure: Measure) -> tuple[Readings, str]:
    """A row's effect is the mean of the cells that hold it, and the strongest along any other axis."""
    effects = np.moveaxis(found.effects(measure), list(found.plan.axes).index("tokens"), 0)
    by_row: dict[Position, list[float]] = {}
    for tick, values in zip(found.plan.axes["tokens"], effects.reshape(len(effects), -1), strict=True):
        for position in () if np.isnan(values).all() else tick.positions:
            by_row.setdefault(position, []).append(values[np.nanargmax(np.abs(values))])
    means = {position: sum(values) / len(values) for position, values in by_row.items()}
    colours = DIVERGING.map(np.clip(np.array(list(means.values())) / 2 + 0.5, 0, 1), "qcolor") if means else []
    strongest = ", where it is strongest" * (effects.ndim > 1)
    readings = Readings(
        shades=dict(zip(means, colours, strict=True)),
        tips={position: f"Effect {value:.2f}" for position, value in means.items()},
    )
    return readings, f"Coloured by effect{strongest}, on the map's scale: white 0, dark red 1." * bool(means)
