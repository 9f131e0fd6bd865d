"""A causal map as a chart, a table and files."""

import json
import math
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from padtone_engine.core.measures import SCORES
from padtone_engine.export.charts import Maps, Number, Panel, Table
from padtone_engine.export.labels import numbered, quoted
from padtone_engine.export.of_study import number, plain
from padtone_engine.export.recipe import conditions_without_folders, image_bytes, without_folders
from padtone_engine.export.saving import FIGURE_SUFFIXES
from padtone_engine.export.tables import table_bytes
from padtone_engine.planning.sweep import FIRST_CELL, FULL, OTHER_END
from padtone_engine.statistics.effects import CausalMap, CellEstimates, Effects
from padtone_engine.statistics.estimates import Estimate
from padtone_engine.wording.descriptions import label
from padtone_engine.wording.measures import SCORE_NAMES, describe_measure
from padtone_engine.wording.names import model_label
from padtone_engine.wording.phrases import counted
from padtone_engine.wording.settings import describe_settings
from padtone_engine.workspace.gallery import Filter, find_items, read_tiles
from padtone_engine.workspace.ledger import Ledger
from padtone_engine.workspace.store import Workspace

_SCALE_STEPS = (1, 1.5, 2, 3, 4, 5, 6, 8, 10)
_LEAST_16_BIT_DRAFT_SCALE = 0.2  # rounding gives about 0.01, which must stay dark
_FLOORS_IN_A_SCALE = 4  # so that rounding alone never gets a strong colour


def effect_map(found: CausalMap, measures: str | Sequence[str], *, simultaneous: bool = False) -> Maps:
    """One panel for each measure, on one scale that fits them. The first axis runs across."""
    names, sweep = [measures] if isinstance(measures, str) else list(measures), found.plan.sweep
    effects = [found.by_measure[name] for name in names]
    in_shares = not sweep.is_over_prompts or all(one.has_scale for one in effects)
    shown = [one.shares if in_shares else one.changes for one in effects]
    panels = [
        _panel(name if len(names) > 1 else "", own, estimates, simultaneous=simultaneous)
        for name, own, estimates in zip(names, effects, shown, strict=True)
    ]
    top, floor = _scale_end(shown), max(np.nan_to_num([one.floor for one in shown]))
    notes = [
        *(f"{_measure_note(found, name)}{_ends_note(own)}" for name, own in zip(names, effects, strict=True)),
        "" if in_shares else "Base and donor do not clearly differ, so cells show the change from the base run.",
        f"The scale runs from −{top:g} to {top:g}.",
        _interval_note(found, effects, floor, simultaneous=simultaneous),
        "Grey cells have no value." if any(np.isnan(panel.values).any() for panel in panels) else "",
        agreement_note(found, names[0]),
        _settings_note(found) + ("" if found.is_finished else " Unfinished."),
    ]
    problems = [problem for name in names if (problem := _problem(found, name))]
    return Maps(
        title=_title(found),
        panels=panels,
        low=-top,
        high=top,
        bar_label="base 0, donor 1" if in_shares else "change from the base run",
        **_axes(found),
        note=problems[0] if len(problems) == len(names) else " ".join(filter(None, notes)),
    )


def draft_map(found: CausalMap) -> Maps:
    """Its colours are not an exact map's, so that neither is taken for the other."""
    is_coarse = found.variant.weights.dtype != "float32"
    largest = max(float(np.nan_to_num(found.drafts).max()), _LEAST_16_BIT_DRAFT_SCALE * is_coarse)
    values, top = np.atleast_2d(found.drafts.T), _round_up(largest)
    notes = [
        "A draft says where to look, and is no result. Each cell runs only the first denoiser call that it patches.",
        "Its value is the mean absolute change in the predicted final latents, over that between donor and base.",
        f"The scale runs from 0 to {top:g}." + " In 16 bits, rounding alone gives faint cells a value." * is_coarse,
        _settings_note(found) + ("" if found.is_drafted else " Unfinished."),
    ]
    panels, title = [Panel(name="", values=values)], f"Draft: {_title(found)}"
    return Maps(title=title, panels=panels, high=top, bar_label="draft", note=" ".join(notes), **_axes(found))


def agreement_note(found: CausalMap, measure: str) -> str:
    if (own := found.agreement(measure)) is None:
        return ""
    cells = counted(own.cells, "exact cell")
    return f"The draft's rank correlation with {cells}, by {measure}, is {own.correlation:z.2f}."


def draft_table(found: CausalMap) -> Table:
    axes, chart = _tick_labels(found), draft_map(found)
    rows = [[*_ticks_of(cell, axes), plain(_or_none(found.drafts[cell]))] for cell in sorted(found.plan.cells)]
    return Table(title=chart.title, header=[*axes, "draft"], rows=rows, note=chart.note)  # type: ignore[arg-type]


def effect_table(found: CausalMap, *, simultaneous: bool = False) -> Table:
    axes, own = _tick_labels(found), [measure.name for measure in found.plan.sweep.measures]
    effects = {name: found.by_measure[name] for name in ("clip_image", "clip_text", "pixels", *own)}
    columns = {name: one.shares for name, one in effects.items()}
    columns |= {f"{name} (change)": one.changes for name, one in effects.items()}
    counts = {f"{_unit(found)}s": effects["pixels"].counts} | {
        f"{name} ({_unit(found)}s)": effects[name].counts for name in own
    }
    rows: list[list[str | Number]] = [
        [
            *_ticks_of(cell, axes),
            *(number(_estimate(one, cell, simultaneous=simultaneous)) for one in columns.values()),
            *(plain(int(one[cell]), "{:,}") for one in counts.values()),
        ]
        for cell in sorted(found.plan.cells)
    ]
    notes = [
        f"0 is the base run and 1 the donor, with {_intervals(found, simultaneous=simultaneous)}.",
        "A change is from the base run, in the measure's units. Where base and donor are alike there is no share.",
        f"Scorer: {found.scorer.label}.",
        *(f"{_measure_note(found, name)}." for name in own),
        _settings_note(found) + ("" if found.is_finished else " Unfinished."),
    ]
    return Table(title=_title(found), header=[*axes, *columns, *counts], rows=rows, note=" ".join(notes))


def sweep_files(
    found: CausalMap, measures: Sequence[str], workspace: Workspace, folder: Path, *, simultaneous: bool = False
) -> dict[Path, bytes]:
    """The map has a panel for each of `measures`, and a cell's `effect` is by the first. With none, it is the draft."""
    from padtone_engine.export.plotting import chart_bytes

    plan, effects = found.plan, found.by_measure if measures else {}
    chart = effect_map(found, measures, simultaneous=simultaneous) if measures else draft_map(found)
    table = effect_table(found, simultaneous=simultaneous) if measures else draft_table(found)
    names = {FULL: "full", OTHER_END: "other"}
    names |= {arm: "-".join(map(str, cell)) for arm, cell in enumerate(plan.cells, FIRST_CELL)}
    conditions = conditions_without_folders(list(map(plan.condition_of, range(len(plan.study.arms)))))
    unclear = {name: own.unclear(own.best, simultaneous=simultaneous) for name, own in effects.items()}

    def ranged(estimates: CellEstimates, cell: tuple[int, ...]) -> dict[str, Any]:
        return _estimate(estimates, cell, simultaneous=simultaneous).model_dump(include={"value", "low", "high"})

    def described(cell: tuple[int, ...], arm: int) -> dict[str, Any]:
        first = ranged(effects[measures[0]].shares, cell) if measures else dict.fromkeys(("value", "low", "high"))
        return {
            "index": cell,
            "condition": conditions[arm].model_dump(exclude_defaults=True),
            "draft": _or_none(found.drafts[cell]),
            "effect": first["value"],
            "low": first["low"],
            "high": first["high"],
            "effects": {name: _or_none(own.shares.values[cell]) for name, own in effects.items()},
            "measures": {
                name: {
                    "effect": ranged(own.shares, cell),
                    "change": ranged(own.changes, cell),
                    "clear": not (unclear[name][cell] or math.isnan(own.best.values[cell])),
                    "n": int(own.counts[cell]),
                }
                for name, own in effects.items()
            },
            "image": f"images/{names[arm]}.png" if measures and arm in found.keys else None,
        }

    summary = {
        "options": without_folders(plan.sweep.options).model_dump(exclude_none=True),
        "seeds": plan.sweep.seeds,
        "prompts": plan.prompts,
        "prompt_set": (plan.sweep.prompts_name or found.record.prompt_set) if plan.sweep.is_over_prompts else None,
        "seed_from": plan.sweep.seed_from,
        "axes": _tick_labels(found),
        "measure": measures[0] if measures else "draft",
        "scorer": found.scorer.label,
        "intervals": _intervals(found, simultaneous=simultaneous),
        "measures": {
            name: {"description": _measure_note(found, name)}
            | {
                key: _or_none(value)
                for key, value in (("base", own.base), ("donor", own.donor), ("floor", own.shares.floor))
            }
            for name, own in effects.items()
        },
        "cells": [
            described(cell, arm)
            for cell, arm in sorted(zip(plan.cells, range(FIRST_CELL, len(conditions)), strict=True))
        ],
    }
    ledger = Ledger(workspace, plan.study.name)
    firsts = {arm: find_items(ledger, Filter(condition=arm, state="done"))[:1].tolist() for arm in names if measures}
    tiles = read_tiles(ledger, 0, [item for items in firsts.values() for item in items])
    return {
        folder / "sweep.json": json.dumps(summary, indent=1).encode(),
        folder / "sweep.csv": table_bytes(table, ".csv"),
        **{folder / f"sweep{suffix}": chart_bytes(chart, suffix) for suffix in FIGURE_SUFFIXES},
        **{
            folder / "images" / f"{names[arm]}.png": image_bytes(result)
            for arm, items in firsts.items()
            for tile in (tiles[item] for item in items)
            if (result := workspace.find(tile.key or "", tile.options))
        },
    }


def _panel(name: str, effects: Effects, estimates: CellEstimates, *, simultaneous: bool) -> Panel:
    values, low, high = (
        np.atleast_2d(one.T) for one in (estimates.values, *estimates.interval(simultaneous=simultaneous))
    )
    unclear = np.atleast_2d(effects.unclear(estimates, simultaneous=simultaneous).T)
    return Panel(name=name, values=values, low=low, high=high, unclear=unclear)


def _axes(found: CausalMap) -> dict[str, Any]:
    axes = [_shortened(name, ticks) for name, ticks in _tick_labels(found).items()]
    (across, x_ticks), (down, y_ticks) = axes[0], axes[1] if axes[1:] else ("", [])
    return {"x_label": across, "y_label": down, "x_ticks": x_ticks, "y_ticks": y_ticks}


def _ticks_of(cell: tuple[int, ...], axes: dict[str, list[str]]) -> list[str]:
    return [ticks[index] for ticks, index in zip(axes.values(), cell, strict=True)]


def _scale_end(shown: Sequence[CellEstimates]) -> float:
    sizes = [np.nan_to_num(np.append(np.abs(one.values), _FLOORS_IN_A_SCALE * one.floor)).max() for one in shown]
    return _round_up(max(sizes))


def _round_up(largest: float) -> float:
    if largest == 0:
        return 1.0
    power = 10 ** math.floor(math.log10(largest))
    # A cell that passes a round number by a hair should not cost the others a third of their colour.
    return float(f"{next(step for step in _SCALE_STEPS if step * power * 1.02 >= largest) * power:.3g}")


def _estimate(estimates: CellEstimates, cell: tuple[int, ...], *, simultaneous: bool) -> Estimate:
    value, low, high = (
        _or_none(one[cell]) for one in (estimates.values, *estimates.interval(simultaneous=simultaneous))
    )
    return Estimate(value=value, low=low, high=high)


def _title(found: CausalMap) -> str:
    plan, options, part = found.plan, found.plan.sweep.options, found.plan.sweep.intervention
    span = part.span
    if "tokens" in plan.axes:
        span = "each cell" if span == "all" else f"each cell of {span}"
    subject = counted(plan.prompts, "prompt") if plan.sweep.is_over_prompts else quoted(options.prompt)
    return f"{subject}, {model_label(options.model)}: {label(options.model_copy(update={part.direction: span}))}"


def _tick_labels(found: CausalMap) -> dict[str, list[str]]:
    """A prompt may hold a word twice."""
    return {name: numbered([tick.label for tick in ticks]) for name, ticks in found.plan.axes.items()}


def _shortened(axis: str, ticks: list[str]) -> tuple[str, list[str]]:
    """An axis of nothing but pads says so once."""
    pads = [found[1] for tick in ticks if (found := re.fullmatch(r"pads\[([\d:]+)\]", tick))]
    return ("pads", pads) if len(pads) == len(ticks) else (axis, ticks)


def _problem(found: CausalMap, measure: str) -> str:
    """A library's error text may name any folder, so a figure never quotes one."""
    if found.scorer.problem and found.scorer.problem in found.problem(measure):
        return "The scorer could not be loaded. Pixel distance needs none."
    return found.problem(measure)


def _measure_note(found: CausalMap, name: str) -> str:
    if name in SCORES:
        return f"By {SCORE_NAMES[name]}" + ("" if name == "pixels" else f" ({found.scorer.label})")
    own = zip(found.plan.sweep.measures, found.variant.instruments, strict=True)
    return next(f"{name}: {describe_measure(measure, source.label)}" for measure, source in own if measure.name == name)


def _ends_note(effects: Effects) -> str:
    return "." if math.isnan(effects.base) else f"; base {effects.base:z.3g}, donor {effects.donor:z.3g}."


def _unit(found: CausalMap) -> str:
    return "prompt" if found.plan.sweep.is_over_prompts else "seed"


def _intervals(found: CausalMap, *, simultaneous: bool) -> str:
    cells = counted(len(found.plan.cells), "cell")
    scope = f"simultaneous over {cells}" if simultaneous else f"for each of {cells} alone"
    return f"95% intervals over {_unit(found)}s, {scope}"


def _interval_note(found: CausalMap, effects: Sequence[Effects], floor: float, *, simultaneous: bool) -> str:
    if max(one.counts.max() for one in effects) < 3:
        return f"Hatched cells lie within the rounding floor of {floor:.2g}. Intervals need 3 {_unit(found)}s."
    counts = np.concatenate([one.counts[one.counts > 0] for one in effects])
    amount = " to ".join(f"{count:,}" for count in dict.fromkeys((counts.min(), counts.max())))
    uneven = f" Cells have {amount} {_unit(found)}s." if counts.min() < max(counts.max(), found.plan.prompts) else ""
    return (
        f"Hatched cells cannot be told from zero or from the rounding floor of {floor:.2g}, "
        f"by {_intervals(found, simultaneous=simultaneous)}.{uneven}"
    )


def _settings_note(found: CausalMap) -> str:
    sweep, variant = found.plan.sweep, found.variant
    record = found.record
    facts = [
        f"{record.sample if sweep.is_over_prompts else counted(sweep.seeds, 'seed')} from {record.study.seed}",
        *([f"prompts of {sweep.prompts_name or record.prompt_set}"] if sweep.is_over_prompts else []),
        *describe_settings(variant.options, variant.settings, variant.weights),
    ]
    note = f"{', '.join(facts)}."
    if sweep.cumulative:
        note += " Each cell also patches all earlier blocks or steps."
    return note


def _or_none(value: float) -> float | None:
    return None if math.isnan(value) else float(value)
