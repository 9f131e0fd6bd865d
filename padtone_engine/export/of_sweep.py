"""A causal map as a chart, a table and files."""

import json
import math
from pathlib import Path

import numpy as np

from padtone_engine.export.charts import Maps, Number, Panel, Table
from padtone_engine.export.labels import numbered, quoted
from padtone_engine.export.of_study import plain
from padtone_engine.export.recipe import conditions_without_folders, image_bytes, without_folders
from padtone_engine.export.saving import FIGURE_SUFFIXES
from padtone_engine.export.tables import table_bytes
from padtone_engine.statistics.effects import MEASURE_NAMES, CausalMap, Measure
from padtone_engine.wording.descriptions import label
from padtone_engine.wording.names import model_label
from padtone_engine.wording.settings import describe_settings
from padtone_engine.workspace.store import Workspace


def effect_map(found: CausalMap, measure: Measure) -> Maps:
    """The first axis runs across. The scale is always -1 to 1, so that a faint effect looks faint."""
    options, axes = found.plan.sweep.options, list(_tick_labels(found).items())
    (across, x_ticks), (down, y_ticks) = axes[0], axes[1] if axes[1:] else ("", [])
    scorer = "" if measure == "pixels" else f" ({found.scorer.label})"
    part = found.plan.sweep.intervention
    span = part.span
    if "tokens" in found.plan.axes:
        span = "each cell" if span == "all" else f"each cell of {span}"
    what = label(options.model_copy(update={part.direction: span}))
    values = np.atleast_2d(found.effects(measure).T)
    note = f"By {MEASURE_NAMES[measure]}{scorer}. {_settings_note(found)}"
    if np.isnan(values).any():
        note += " Grey cells have no value."
    return Maps(
        title=f"{quoted(options.prompt)}, {model_label(options.model)}: {what}",
        panels=[Panel(name="", values=values)],
        low=-1.0,
        high=1.0,
        bar_label="effect: base 0, donor 1",
        x_label=across,
        y_label=down,
        x_ticks=x_ticks,
        y_ticks=y_ticks,
        note=_problem(found, measure) or note,
    )


def effect_table(found: CausalMap) -> Table:
    effects, axes = {measure: found.effects(measure) for measure in MEASURE_NAMES}, _tick_labels(found)
    rows: list[list[str | Number]] = [
        [
            *(ticks[index] for ticks, index in zip(axes.values(), cell, strict=True)),
            *(plain(_or_none(values[cell])) for values in effects.values()),
        ]
        for cell in sorted(found.plan.cells)
    ]
    return Table(
        title=effect_map(found, "pixels").title,
        header=[*axes, *effects],
        rows=rows,
        note=f"0 is the base run and 1 the donor. Scorer: {found.scorer.label}. {_settings_note(found)}",
    )


def sweep_files(found: CausalMap, measure: Measure, workspace: Workspace, folder: Path) -> dict[Path, bytes]:
    from padtone_engine.export.plotting import chart_bytes

    plan, chart, effects = found.plan, effect_map(found, measure), {name: found.effects(name) for name in MEASURE_NAMES}
    names = ["full", "other", *("-".join(map(str, cell)) for cell in plan.cells)]
    conditions = conditions_without_folders([arm.condition for arm in plan.study.arms])
    cells = [
        {
            "index": cell,
            "condition": conditions[arm].model_dump(exclude_defaults=True),
            "effect": _or_none(effects[measure][cell]),
            "effects": {name: _or_none(values[cell]) for name, values in effects.items()},
            "image": f"images/{names[arm]}.png" if arm in found.keys else None,
        }
        for cell, arm in sorted(zip(plan.cells, range(2, len(names)), strict=True))
    ]
    summary = {
        "options": without_folders(plan.sweep.options).model_dump(exclude_none=True),
        "seeds": plan.sweep.seeds,
        "axes": _tick_labels(found),
        "measure": measure,
        "scorer": found.scorer.label,
        "cells": cells,
    }
    return {
        folder / "sweep.json": json.dumps(summary, indent=1).encode(),
        folder / "sweep.csv": table_bytes(effect_table(found), ".csv"),
        **{folder / f"sweep{suffix}": chart_bytes(chart, suffix) for suffix in FIGURE_SUFFIXES},
        **{
            folder / "images" / f"{names[arm]}.png": image_bytes(result)
            for arm, key in found.keys.items()
            if (result := workspace.find(key, found.options_of(arm)))
        },
    }


def _tick_labels(found: CausalMap) -> dict[str, list[str]]:
    """A prompt may hold a word twice."""
    return {name: numbered([tick.label for tick in ticks]) for name, ticks in found.plan.axes.items()}


def _problem(found: CausalMap, measure: Measure) -> str:
    """A library's error text may name any folder, so a figure never quotes one."""
    if measure != "pixels" and found.scorer.problem:
        return "The scorer could not be loaded. Pixel distance needs none."
    return found.problem(measure)


def _settings_note(found: CausalMap) -> str:
    sweep, variant = found.plan.sweep, found.variant
    facts = [
        f"{sweep.seeds} seed{'s' if sweep.seeds > 1 else ''} from {sweep.options.seed}",
        *describe_settings(variant.options, variant.settings, variant.weights),
    ]
    note = f"{', '.join(facts)}."
    if sweep.cumulative:
        note += " Each cell also patches all earlier blocks or steps."
    return note


def _or_none(value: float) -> float | None:
    return None if math.isnan(value) else float(value)
