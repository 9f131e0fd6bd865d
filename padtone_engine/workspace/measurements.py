"""The stored values of measures. Each belongs to an image and to all that was asked, whatever the measure is called."""

import json
from collections.abc import Iterable
from typing import NamedTuple

from padtone_engine.core.fields import Values
from padtone_engine.core.measures import Measure
from padtone_engine.core.scorers import Source
from padtone_engine.workspace.index import digest
from padtone_engine.workspace.store import Workspace


class Slot(NamedTuple):
    """Where one value is kept."""

    key: str
    asked: str
    reference: str = ""  # the full run's key, for a distance


class Measurement(NamedTuple):
    value: float | None
    note: str | None = None  # why there is no value, or a judge's own reply


class Asked(NamedTuple):
    """One measure for one prompt."""

    id: str
    measure: Measure  # with its fields filled in
    values: Values

    def slot(self, key: str, full_key: str) -> Slot:
        return Slot(key, self.id, full_key if self.measure.distance else "")


def ask(measure: Measure, source: Source, values: Values) -> Asked | None:
    """None if the prompt lacks what the measure needs. `source` is its judge, scorer, network or function."""
    if (own := measure.filled(values)) is None:
        return None
    texts = own.question, own.wanted_answer, own.text, sorted(own.against)
    parts = source.id, own.kind, texts, own.region, sorted(values.items()) if own.function else ()
    return Asked(digest(json.dumps(parts))[:32], own, values)


def read_measurements(workspace: Workspace, keys: Iterable[str]) -> dict[Slot, Measurement]:
    with workspace.index() as index:
        rows = index.execute(
            "SELECT key, asked, reference, value, note FROM measurements WHERE key IN (SELECT value FROM json_each(?))",
            (json.dumps(list(keys)),),
        )
        return {Slot(key, asked, reference): Measurement(value, note) for key, asked, reference, value, note in rows}


def add_measurements(workspace: Workspace, found: dict[Slot, Measurement]) -> None:
    with workspace.index() as index:
        rows = ((*slot, *measurement) for slot, measurement in found.items())
        index.executemany("INSERT OR REPLACE INTO measurements VALUES (?, ?, ?, ?, ?)", rows)
