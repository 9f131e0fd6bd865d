"""A study's own measures and paired differences, as plots and a table."""

from collections.abc import Sequence

import numpy as np

from padtone_engine.export.charts import Intervals, Number, Series, Table
from padtone_engine.export.of_study import (
    INTERVALS,
    comparison_note,
    condition_labels,
    legend_note,
    number,
    plain,
    sample_note,
)
from padtone_engine.statistics.estimates import Estimate
from padtone_engine.statistics.report import Report, Row
from padtone_engine.wording.measures import describe_measure

CLIP_SCORE = "clip_text"  # it can be plotted like a measure
_SPREAD = 0.5  # of the room between two conditions


def measure_names(report: Report) -> list[str]:
    return [measure.name for measure in report.record.study.measures]


def measure_intervals(
    report: Report, place: int, names: Sequence[str], *, changes: bool, category: str | None = None
) -> Intervals:
    """Each condition's means, or its paired differences from the reference, with one colour for each measure."""
    summary = report.summaries[place]
    rows = [row for row in summary.by_category if row.category == category] or list(summary.rows)
    shown = [at for at, row in enumerate(rows) if not (changes and row.condition == row.against)]
    everything, labels = [*measure_names(report), CLIP_SCORE], condition_labels(summary)
    series = []
    for index, name in enumerate(names):
        estimates = [_estimate(rows[at], name, changes=changes) for at in shown]
        x = np.arange(len(shown)) + _SPREAD * ((index + 0.5) / len(names) - 0.5)
        y, low, high = np.array([(one.value, one.low, one.high) for one in estimates], float).reshape(-1, 3).T
        title = "CLIP score" if name == CLIP_SCORE else name
        series.append(Series(title, everything.index(name), x, y, low, high, [rows[at].condition for at in shown]))
    what = series[0].name if len(series) == 1 else "Measures"
    if changes:
        what += f", change from {rows[0].against}"
    scale = _scale(report, names[0])
    notes = (
        measures_note(report, names, [place]),
        comparison_note(report, by_category=bool(category)) if changes else f"{INTERVALS}.",
        legend_note(report),
        sample_note(report, category),
        _gaps_note(rows, names),
    )
    return Intervals(
        title=f"{what}: {rows[0].model}" + (f", {category}" if category else ""),
        series=series,
        y_label=f"Δ {scale}" if changes else scale,
        ticks=[(x, labels[at]) for x, at in enumerate(shown)],
        has_legend=len(series) > 1,
        rule=0 if changes else None,
        spanning=(0,) if changes else (0, 1) if scale == "probability" else (),
        note=" ".join(filter(None, notes)),
    )


def measures_table(report: Report, rows: Sequence[Row] | None = None) -> Table | None:
    if not report.record.study.measures:
        return None
    rows = report.rows if rows is None else rows
    by_category = any(row.category for row in rows)
    cells: list[list[str | Number]] = [
        [
            row.model,
            *([row.category or ""] if by_category else []),
            name,
            row.condition,
            plain(row.measures[name].n, "{:,}"),
            number(row.measures[name]),
            Number(None, "") if row.condition == row.against else number(row.changes[name]),
            *(plain(count, "{:,}") for count in (row.measures[name].skipped, row.measures[name].failed)),
            row.measured_by[name],
        ]
        for name in measure_names(report)
        for row in rows
    ]
    header = ["Model", *(["Category"] if by_category else []), "Measure", "Condition", "n", "Mean"]
    header += [f"Δ from {rows[0].against}", "Skipped", "Failed", "Taken by"]
    notes = (
        measures_note(report, measure_names(report), range(len(report.summaries))),
        f"Means have {INTERVALS}.",
        comparison_note(report, by_category=by_category),
        legend_note(report),
        sample_note(report),
    )
    return Table(title=f"{report.name}, measures", header=header, rows=cells, note=" ".join(filter(None, notes)))


def measures_note(report: Report, names: Sequence[str], places: Sequence[int]) -> str:
    """What each is, and who took it."""
    variants, said = [report.record.variants[place] for place in places], []
    for index, measure in enumerate(report.record.study.measures):
        if measure.name in names:
            labels = " or ".join(dict.fromkeys(variant.instruments[index].label for variant in variants))
            said.append(f"{measure.name}: {describe_measure(measure, labels)}.")
    if CLIP_SCORE in names:
        said.append(f"Scored by {variants[0].sources.clip_scale}.")
    return " ".join(said)


def _estimate(row: Row, name: str, *, changes: bool) -> Estimate:
    if name == CLIP_SCORE:
        return row.clip_change if changes else row.clip_text
    return (row.changes if changes else row.measures)[name]


def _scale(report: Report, name: str) -> str:
    measure = next((one for one in report.record.study.measures if one.name == name), None)
    if measure is None:
        return "raw cosine"
    return {"question": "probability", "text": "cosine", "distance": "distance", "function": "value"}[measure.kind]


def _gaps_note(rows: Sequence[Row], names: Sequence[str]) -> str:
    own = [row.measures[name] for row in rows for name in names if name != CLIP_SCORE]
    skipped, failed = sum(one.skipped for one in own), sum(one.failed for one in own)
    return (
        f"Left out: {skipped:,} values that do not suit their prompts, and {failed:,} that failed."
        if skipped or failed
        else ""
    )
