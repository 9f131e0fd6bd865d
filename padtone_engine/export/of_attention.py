"""The attention views as charts."""

import numpy as np

from padtone_engine.core.errors import PadtoneError
from padtone_engine.export.charts import Bars, Maps, Panel, Series
from padtone_engine.export.labels import quoted
from padtone_engine.export.recipe import conditions_without_folders
from padtone_engine.statistics.attention import SCALE_NAMES, AttentionView, Part, Scale
from padtone_engine.wording.descriptions import label
from padtone_engine.wording.names import model_label

_PARTS: dict[Part, str] = {"start": "start token", "prompt": "prompt", "end": "end token", "pads": "pads"}
_BAR = "attention probability"


def overlay(view: AttentionView, rows: list[int], scale: Scale) -> Maps:
    panel = Panel(name=view.name_of(rows), values=view.map_of(rows), under=view.result.image)
    return Maps(title=_title(view), panels=[panel], high=view.top(scale, rows), bar_label=_BAR, note=_note(view, scale))


def sheet(view: AttentionView, scale: Scale) -> Maps:
    """The paper's Figure 7. A group of pads shows its mean, so that it is on the scale of one token."""
    groups = view.sheet()
    maps = [view.map_of(rows) / len(rows) for _, rows in groups]
    if scale == "own":
        maps = [values / (values.max() or 1) for values in maps]
    panels = [Panel(name=name, values=values) for (name, _), values in zip(groups, maps, strict=True)]
    high, bar = (1.0, "share of each map's largest value") if scale == "own" else (view.top(scale, [0]), _BAR)
    return Maps(
        title=_title(view),
        panels=panels,
        high=high,
        bar_label=bar,
        note=f"{_note(view, scale)} A group of pads shows its mean.",
    )


def share_bars(view: AttentionView) -> Bars:
    """The paper's Figure 6."""
    is_pad, is_patched = view.parts == "pads", np.isin(np.arange(len(view.parts)), list(view.stand_ins))
    kinds = (
        ("prompt", "prompt", ~is_pad & ~is_patched),
        ("pads", "pads", is_pad & ~is_patched),
        ("replaced rows", "clean", is_patched),
    )
    series = [
        Series(name, colour_key, np.flatnonzero(rows).astype(float), view.shares[rows])
        for name, colour_key, rows in kinds
        if rows.any()
    ]
    return Bars(
        title=_title(view),
        series=series,
        x_label="row",
        y_label="mean attention probability",
        has_legend=True,
        note=_note(view, None),
    )


def site_shares(view: AttentionView) -> Maps:
    panels = [Panel(name=name, values=view.share_by_site(part)) for part, name in _PARTS.items() if part in view.parts]
    blocks, steps = panels[0].values.shape
    return Maps(
        title=_title(view),
        panels=panels,
        high=max(float(np.nanmax(panel.values)) for panel in panels) or 1.0,
        bar_label="share of the image's attention"
        if view.attention.focus.flow == "image-to-text"
        else "attention to a patch, summed over rows",
        x_label="step",
        y_label="block",
        x_ticks=list(map(str, range(steps))),
        y_ticks=list(map(str, range(blocks))),
        note=f"{_note(view, None)} Rows are grouped by their place in the prompt, patched or not.",
    )


def side_by_side(first: AttentionView, second: AttentionView, rows: list[int], scale: Scale) -> tuple[Maps, Maps]:
    """The two on one scale, and the first minus the second."""
    if (
        len(
            {
                (view.result.options.prompt, view.result.options.seed, view.result.request.weights)
                for view in (first, second)
            }
        )
        > 1
    ):
        raise PadtoneError("Only images of one model, prompt and seed can be compared. Choose one from the grid.")
    if first.maps.shape != second.maps.shape:
        raise PadtoneError("These two have different rows or sizes, so their maps cannot be compared.")
    views = first, second
    conditions = conditions_without_folders([view.result.options.condition for view in views])
    panels = [
        Panel(name=f"{label(condition)}: {view.name_of(rows)}", values=view.map_of(rows), under=view.result.image)
        for view, condition in zip(views, conditions, strict=True)
    ]
    title, difference = quoted(first.result.options.prompt), panels[0].values - panels[1].values
    reach, both = float(np.abs(difference).max()) or 1.0, _note(first, scale).replace("this map's own", "the two maps'")
    return (
        Maps(title=title, panels=panels, high=max(view.top(scale, rows) for view in views), bar_label=_BAR, note=both),
        Maps(
            title=title,
            panels=[Panel(name="first minus second", values=difference)],
            low=-reach,
            high=reach,
            bar_label="difference",
            note=f"{panels[0].name} minus {panels[1].name}. {_note(first, None)}",
        ),
    )


def _title(view: AttentionView) -> str:
    options = view.result.options
    return f"{quoted(options.prompt)}, {label(options)}, {model_label(options.model)}, seed {options.seed}"


def _note(view: AttentionView, scale: Scale | None) -> str:
    focus = view.attention.focus
    sites = {"block": focus.block, "step": view.step, "head": focus.head}
    where = ", ".join(f"all {name}s" if index is None else f"{name} {index}" for name, index in sites.items())
    return f"{focus.flow.capitalize()} attention, {where}; softmax over all keys." + (
        f" {SCALE_NAMES[scale]}." if scale else ""
    )
