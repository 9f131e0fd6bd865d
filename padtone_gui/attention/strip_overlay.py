"""Turns attention into what the strip shows."""

import numpy as np

from padtone_engine.core.tokens import Position
from padtone_engine.statistics.attention import AttentionView
from padtone_engine.wording.descriptions import label
from padtone_gui.common.theme import VIRIDIS
from padtone_gui.strip.painting import StripOverlay


def attention_overlay(view: AttentionView, patch: tuple[int, int] | None) -> tuple[StripOverlay, str]:
    """Bars for each row's share, and shades for what one patch attends to. Start and end tokens set neither scale."""
    tokens, options, (_, height, width) = view.result.tokens, view.result.options, view.maps.shape
    rows = {Position(lane.name, row): lane.first_row + row for lane in tokens.lanes for row in range(len(lane.ids))}
    shares, whose = view.shares.tolist(), f"{label(options)}, seed {options.seed}"
    bars = (view.shares / (view.shares.max(initial=0, where=~view.is_sink) or 1)).tolist()
    tips = {position: f"Mean attention {shares[row]:.3g} in {whose}" for position, row in rows.items()}
    # The strip marks the selection, which need not be the inspected image's.
    legend = f"The bars show the attention of the inspected image: {whose}."
    if patch is None or patch[0] >= height or patch[1] >= width:
        return StripOverlay(bars, tips=tips), legend
    values = view.maps[:, patch[0], patch[1]]
    top = float(values.max(initial=0, where=~view.is_sink)) or 1.0
    colours = VIRIDIS.map(np.minimum(values / top, 1), "qcolor")
    tips = {position: f"{tips[position]}\nAt this patch: {values[row]:.3g}" for position, row in rows.items()}
    legend += (
        f" Shades are for its patch {patch[1]}, {patch[0]}: purple 0, yellow {top:.3g} or more. "
        f"Click the patch again to clear."
    )
    return StripOverlay(bars, {position: colours[row] for position, row in rows.items()}, tips), legend
