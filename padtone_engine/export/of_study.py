"""A study's plots and tables, with the paper's values beside a preset's."""

import tomllib
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np

from padtone_engine.core.resources import RESOURCES
from padtone_engine.export.charts import Bars, Dots, Lines, Number, Series, Table, Values, colour_keys
from padtone_engine.planning.study_files import PRESETS, read_study
from padtone_engine.statistics.estimates import Estimate
from padtone_engine.statistics.report import Report, Row, Summary
from padtone_engine.wording.descriptions import label
from padtone_engine.wording.phrases import counted

INTERVALS = "95% intervals over prompts"
_MEASURES = {"clip_text": "CLIP score", "clip_image": "CLIP to full", "kid": "KID"}


def number(estimate: Estimate) -> Number:
    return Number(estimate.value, str(estimate), estimate.low, estimate.high)


def plain(value: float | None, pattern: str = "{:z.3f}") -> Number:
    return Number(value, "" if value is None else pattern.format(value))


def results_table(report: Report, rows: Sequence[Row] | None = None) -> Table:
    rows = report.rows if rows is None else rows
    by_category = any(row.category for row in rows)
    header = [
        "Model",
        *(["Category"] if by_category else []),
        "Condition",
        "n",
        "CLIP score",
        "sd",
        "Δ CLIP score",
        "CLIP to full",
        "KID",
        "Prompt-aware KID",
    ]
    header += [*([] if by_category else ["Standard KID"]), "Skipped", "Failed", "Scorer", "KID features"]
    cells = [
        [
            row.model,
            *([row.category or ""] if by_category else []),
            row.condition,
            plain(row.n, "{:,}"),
            number(row.clip_text),
            plain(row.clip_text.sd),
            *map(number, (row.clip_change, row.clip_image, row.kid, row.prompt_kid)),
            *([] if by_category else [plain(row.standard_kid)]),
            *(plain(count, "{:,}") for count in (row.skipped, row.failed)),
            row.scorer,
            row.kid_features,
        ]
        for row in rows
    ]
    note = (
        f"CLIP values are raw cosines and KID is unscaled, with {INTERVALS}. n counts images; "
        f"{comparison_note(report, by_category=by_category)} {legend_note(report)} {sample_note(report)}"
    )
    title = f"{report.name}, by category" if by_category else report.name
    return Table(title=title, header=header, rows=cells, note=note)  # type: ignore[arg-type]


def category_table(report: Report) -> Table | None:
    rows = [row for summary in report.summaries for row in summary.by_category]
    return results_table(report, rows) if rows else None


def paper_table(report: Report) -> Table | None:
    """The user's rows, then the paper's."""
    published = _published(report)
    if not published:
        return None
    papers = [
        (f"{model} (paper)", name, values)
        for model, own in published.get("models", {}).items()
        for name, values in own.items()
    ]
    measures = [measure for measure in _MEASURES if any(measure in values for _, _, values in papers)] or [
        "clip_text",
        "clip_image",
    ]
    keys = [key for measure in measures for key in ([measure] if measure == "kid" else [measure, f"{measure}_sd"])]
    ours = [(row.model, row.condition, {"n": row.n} | _values(row)) for row in report.rows]
    rows: list[list[str | Number]] = [
        [
            model,
            name,
            plain(values.get("n"), "{:,}"),
            *(plain(values.get(key)) if key.endswith("_sd") else plain(values.get(key), pattern) for key in keys),
        ]
        # The paper gives its means to two digits.
        for entries, pattern in ((ours, "{:z.3f}"), (papers, "{:.2f}"))
        for model, name, values in entries
    ]
    header = ["Model", "Condition", "n", *(_MEASURES.get(key, "sd") for key in keys)]
    return Table(
        title=f"{report.name}, beside the paper",
        header=header,
        rows=rows,
        note=f"{legend_note(report)} {_scorers_note(report)} {sample_note(report)} {published['note']}".strip(),
    )


def score_bars(report: Report, place: int | None = None, category: str | None = None) -> Bars:
    """One variant's conditions, or with no `place` every variant's and the paper's, as in its Figure 4."""
    arms, summaries = report.record.study.arms, report.summaries if place is None else [report.summaries[place]]
    groups = {
        summary.rows[0].model: [
            row.clip_text for row in (summary.by_category if category else summary.rows) if row.category == category
        ]
        or [Estimate()] * len(arms)
        for summary in summaries
    }
    for model, conditions in _published(report).get("models", {}).items() if place is None else ():
        groups[f"{model} (paper)"] = [Estimate(value=conditions.get(arm.label, {}).get("clip_text")) for arm in arms]
    series = [
        _series(
            arm.label,
            colour,
            np.arange(len(groups)) * (len(arms) + 1.0) + index,
            [group[index] for group in groups.values()],
        )
        for index, (arm, colour) in enumerate(zip(arms, colour_keys(arms), strict=True))
    ]
    ticks = [(index * (len(arms) + 1) + (len(arms) - 1) / 2, name) for index, name in enumerate(groups)]
    scales = {summary.sources.clip_scale for summary in summaries}
    title = f"CLIP score, {category}" if category else "CLIP score"
    if len(groups) == 1:
        title += f": {ticks[0][1]}"
    papers_note = _published(report).get("note", "") if place is None else ""
    return Bars(
        title=title,
        series=series,
        y_label=scales.pop() if len(scales) == 1 and len(groups) == len(summaries) else "raw cosine",
        ticks=ticks if len(groups) > 1 else list(enumerate(condition_labels(summaries[0]))),
        has_legend=len(groups) > 1,
        width=0.9 if len(groups) > 1 else 0.7,
        note=f"{_scorers_note(report)} {INTERVALS}. {sample_note(report, category)} {papers_note}".strip(),
    )


def scale_lines(report: Report) -> Lines | None:
    """The paper's Figure 5: one line for each LoRA scale."""
    if not report.record.study.lora_scales:
        return None
    names = [arm.label for arm in report.record.study.arms]
    series = [
        _series(
            summary.rows[0].model, index, np.arange(len(names), dtype=float), [row.clip_text for row in summary.rows]
        )
        for index, summary in enumerate(report.summaries)
    ]
    note = f"{_scorers_note(report)} {INTERVALS}. {sample_note(report)}"
    return Lines(
        title="CLIP score by LoRA scale",
        series=series,
        y_label="raw cosine",
        ticks=list(enumerate(names)),
        has_legend=True,
        note=note,
    )


def kid_lines(report: Report, place: int) -> Lines:
    arms, summary = report.record.study.arms, report.summaries[place]
    curves = zip(arms, colour_keys(arms), summary.kid_curves, strict=True)
    longest = max((curve[-1][0] for curve in summary.kid_curves if curve), default=0)
    series = [
        Series(arm.label, colour, *_without_early_points(np.array(curve), longest).T)
        for arm, colour, curve in list(curves)[1:]
        if curve
    ]
    note = f"KID on {summary.sources.kid_scale}: the paired estimator over different prompts, with {INTERVALS}."
    note += f" {sample_note(report)}"
    title = f"KID against full: {summary.rows[0].model}"
    return Lines(
        title=title, series=series, x_label="images", y_label=summary.sources.kid_scale, has_legend=True, note=note
    )


def prompt_dots(report: Report, place: int, means: Sequence[Mapping[str, float]]) -> Dots:
    arms, summary = report.record.study.arms, report.summaries[place]
    # The golden ratio spreads the dots evenly, and keeps each where it is as more arrive.
    series = [
        Series(
            arm.label,
            colour,
            index + 0.6 * (np.arange(len(own)) * 0.618034 % 1 - 0.5),
            np.array(list(own.values())),
            keys=list(own),
        )
        for index, (arm, colour, own) in enumerate(zip(arms, colour_keys(arms), means, strict=True))
    ]
    ticks, note = list(enumerate(arm.label for arm in arms)), f"Each dot is one prompt's mean. {sample_note(report)}"
    return Dots(
        title=f"CLIP score of each prompt: {summary.rows[0].model}",
        series=series,
        y_label=summary.sources.clip_scale,
        ticks=ticks,
        note=note,
    )


def _values(row: Row) -> dict[str, Any]:
    """Under the names that the published values have."""
    estimates: dict[str, Estimate] = {measure: getattr(row, measure) for measure in _MEASURES}
    return {name: one.value for name, one in estimates.items()} | {
        f"{name}_sd": one.sd for name, one in estimates.items()
    }


def _without_early_points(curve: Values, longest: float) -> Values:
    """The first few images' band is so wide that it would flatten the rest."""
    later: Values = curve[curve[:, 0] >= min(longest / 6, curve[-1, 0] / 2)]
    return later


def condition_labels(summary: Summary) -> list[str]:
    """A condition that leaves prompts out says so, since its mean is then of other prompts than its neighbours'."""
    return [
        f"{row.condition} ({counted(row.prompts, 'prompt')})" if row.skipped else row.condition for row in summary.rows
    ]


def _series(name: str, colour: str | int, x: Values, estimates: Sequence[Estimate]) -> Series:
    return Series(name, colour, x, *np.array([(one.value, one.low, one.high) for one in estimates], float).T)


def comparison_note(report: Report, *, by_category: bool = False) -> str:
    summary = report.summaries[0]
    count = report.comparisons * (len(summary.by_category) // len(summary.rows) if by_category else 1)
    reference = "the full run" if report.comparison.against is None else f"“{report.comparison.against}”"
    scope = "hold together (Bonferroni)" if report.comparison.simultaneous else "hold for each alone"
    return (
        f"Δ is the paired difference from {reference}. "
        f"The study makes {counted(count, 'such comparison')}, and the 95% intervals {scope}."
    )


def legend_note(report: Report) -> str:
    """What the conditions' own names stand for."""
    named = [f"{arm.label}: {label(arm)}" for arm in report.record.study.arms if arm.name and not arm.is_full]
    return f"{'; '.join(named)}." if named else ""


def _scorers_note(report: Report) -> str:
    sources = {summary.rows[0].model: summary.sources for summary in report.summaries}
    names = {
        model: f"{own.clip_scale}; KID on {own.kid_scale}" if own.kid.id else own.clip_scale
        for model, own in sources.items()
    }
    if len(set(names.values())) == 1:
        return f"Scored by {next(iter(names.values()))}."
    return (
        "Scores of different scorers are not comparable: "
        + ", ".join(f"{model} by {name}" for model, name in names.items())
        + "."
    )


def sample_note(report: Report, category: str | None = None) -> str:
    record = report.record
    counts = [row.prompts for summary in report.summaries for row in summary.by_category if row.category == category]
    note = (
        f"{counted(max(counts), 'prompt')} × {counted(record.study.seeds, 'seed')}." if counts else f"{record.sample}."
    )
    if any(row.skipped for row in report.rows):
        note += " Some conditions leave out prompts that lack their span."
    if report.finished < record.images:
        note += f" Unfinished: {report.finished:,} of {record.images:,} images."
    elif report.awaited:
        note += f" Unfinished: {counted(report.awaited, 'value')} still to be taken."
    return note


def _published(report: Report) -> dict[str, Any]:
    """The paper's values stand only beside the paper's conditions."""
    study = report.record.study
    if study.preset not in PRESETS:
        return {}
    own = {arm.label: arm.condition for arm in study.arms}
    is_theirs = all(
        own.get(arm.label, arm.condition) == arm.condition for arm in read_study(study.preset, model="any").arms
    )
    values: dict[str, Any] = _all_published().get(study.preset, {}) if is_theirs else {}
    return values


@cache
def _all_published() -> dict[str, Any]:
    return tomllib.loads((RESOURCES / "published.toml").read_text(encoding="utf-8"))
