"""An audit as a table, a chart and example images."""

import numpy as np

from padtone_engine.core.result import Result
from padtone_engine.export.charts import Bars, Number, Series, Table
from padtone_engine.export.of_study import number
from padtone_engine.planning.audit import ERROR_RATE, FIFTHS, LOOKS, THRESHOLD
from padtone_engine.statistics.audit import Audit
from padtone_engine.workspace.gallery import Filter, find_items, read_tiles
from padtone_engine.workspace.ledger import Ledger

_EXAMPLES = 3
_MOST_COLUMNS = 9


def audit_table(audit: Audit) -> Table:
    rows: list[list[str | Number]] = [
        [level, found.verdict, number(found.recovered), number(found.lost), _reach(found.reach)]
        for level, found in audit.findings.items()
    ]
    header = ["Level", "Pads are", "Recovered by pads alone", "Lost without pads", "Reach into the pads"]
    note = (
        f"Shares of the gap in CLIP score ({audit.scorer}) between clean and full, on {audit.prompts} prompts "
        f"of {audit.prompt_set}. "
        f"Pads are used if the interval of what they recover lies above {THRESHOLD}, ignored if below, and "
        f"otherwise unclear. "
        f"The intervals are {1 - ERROR_RATE:.1%} ones, so that looking after {', '.join(map(str, LOOKS))} prompts "
        "at both levels keeps the error rate within 5%."
    )
    return Table(title=f"{audit.model}: {audit.conclusion}", header=header, rows=rows, note=note)


def audit_bars(audit: Audit) -> Bars:
    names = [
        "all",
        *(f"{place + 1}/5" for place in range(len(FIFTHS)) if any(found.fifths for found in audit.findings.values())),
    ]
    series = []
    for index, (level, found) in enumerate(audit.findings.items()):
        values = np.array([(one.value, one.low, one.high) for one in (found.recovered, *found.fifths)], float)
        series.append(Series(level, index, np.arange(len(values)) + 0.4 * index - 0.2, *values.T))
    return Bars(
        title=f"Recovered from the pads: {audit.model}",
        series=series,
        x_label="pads kept",
        y_label="share of the gap",
        ticks=list(enumerate(names)),
        has_legend=True,
        spanning=(0, 1),
        rule=THRESHOLD,
        width=0.38,
        note=audit_table(audit).note,
    )


def example_arms(ledger: Ledger) -> list[int]:
    """The places among the study's arms of those that its examples show."""
    is_audit = ledger.record.kind == "audit"
    places = [place for place, arm in enumerate(ledger.record.study.arms) if not (is_audit and arm.keep in FIFTHS)]
    return places[:_MOST_COLUMNS]


def example_columns(ledger: Ledger, place: int = 0) -> list[list[Result]]:
    """The first prompts that have every condition, at the first seed. They are not picked for their looks."""
    arms = example_arms(ledger)
    rows = []
    for prompt in list(ledger.prompts().values())[: 10 * _EXAMPLES]:
        items = [
            item for arm in arms for item in find_items(ledger, Filter(place, arm, prompt=prompt.prompt))[:1].tolist()
        ]
        tiles = read_tiles(ledger, place, items)
        found = [
            result
            for item in items
            if (key := tiles[item].key) and (result := ledger.workspace.find(key, tiles[item].options))
        ]
        if len(found) == len(arms) and len({result.options.seed for result in found}) == 1:
            rows.append(found)
        if len(rows) == _EXAMPLES:
            break
    return [list(column) for column in zip(*rows, strict=True)]


def _reach(percent: int | None) -> str:
    return "not measured" if percent is None else f"to {percent}%" if percent else "no fifth alone"
