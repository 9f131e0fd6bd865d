"""One row for each image of a study, as a pandas frame, CSV or Parquet."""

import operator
import re
from collections.abc import Sequence
from io import BytesIO
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from padtone_engine.core.measures import IMAGE_COLUMNS, SCORES
from padtone_engine.export.tables import not_a_formula
from padtone_engine.statistics.values import ValueReader
from padtone_engine.workspace.gallery import Filter
from padtone_engine.workspace.ledger import Ledger, chosen_ledgers
from padtone_engine.workspace.store import Workspace

if TYPE_CHECKING:
    from pandas import DataFrame

IMAGE_TABLE_SUFFIXES = (".csv", ".parquet")
_NUMBER = re.compile(r"-\d*\.?\d+(e[-+]?\d+)?")
_TEST = re.compile(r"(.{1,200}?)\s*(<=|>=|<|>|=)\s*(.+)")
_COMPARISONS = {"<=": operator.le, ">=": operator.ge, "<": operator.lt, ">": operator.gt, "=": operator.eq}


def image_table(workspace: str | Path, study: str | None = None) -> "DataFrame":
    """Of one study, or of every study in the workspace."""
    return images_frame(chosen_ledgers(Workspace(workspace, create=False), study)).reset_index(drop=True)


def images_frame(ledgers: Sequence[Ledger]) -> "DataFrame":
    """Its index is each image's variant and item, by which the window opens it."""
    import pandas

    measures = list(dict.fromkeys(one.name for ledger in ledgers for one in ledger.record.study.measures))
    frames = [_frame(ledger, place, measures) for ledger in ledgers for place in range(len(ledger.record.variants))]
    whole = pandas.concat(frames)
    last = ["seed", "image", *measures, *SCORES]
    return whole[[*(name for name in whole if name not in last), *last]]


def image_table_bytes(frame: "DataFrame", suffix: str) -> bytes:
    if suffix.lower() == ".parquet":
        frame.to_parquet(buffer := BytesIO(), index=False)
        return buffer.getvalue()
    safe = frame.copy()
    for name in safe.select_dtypes(exclude="number"):
        safe[name] = safe[name].map(
            lambda text: text if _NUMBER.fullmatch(text) else not_a_formula(text), na_action="ignore"
        )
    # Excel reads a CSV file as UTF-8 only if it starts with a byte-order mark.
    return safe.rename(columns=not_a_formula).to_csv(index=False, lineterminator="\r\n").encode("utf-8-sig")


def matching_rows(frame: "DataFrame", chosen: Filter, condition: str | None) -> "DataFrame":
    """The filter's text is a test such as `colour < 0.5`, or else is looked for in the prompt and its fields."""
    import pandas

    wanted = np.array(frame.index.get_level_values(0) == chosen.variant)
    for name, value in (("condition", condition), ("category", chosen.category), ("prompt", chosen.prompt)):
        if value is not None and name in frame:
            wanted &= (frame[name] == value).to_numpy()
    frame = frame[wanted]
    if not chosen.text.strip():
        return frame
    if (test := _TEST.fullmatch(chosen.text.strip())) and test[1] in frame:
        column, number = frame[test[1]], pandas.to_numeric(test[3], errors="coerce")
        if np.isnan(number):
            return frame[column.astype(str).str.casefold() == test[3].casefold()] if test[2] == "=" else frame[:0]
        return frame[np.asarray(_COMPARISONS[test[2]](pandas.to_numeric(column, errors="coerce"), number))]
    texts = frame.drop(columns=["study", "model", "condition", "image"]).select_dtypes(exclude="number")
    found = [column.str.contains(chosen.text, case=False, regex=False, na=False) for _, column in texts.items()]
    return frame[np.any(found, axis=0)]


def sorted_rows(frame: "DataFrame", column: str, *, descending: bool) -> "DataFrame":
    """A field that holds only numbers is sorted as numbers."""
    import pandas

    values = frame[column].reset_index(drop=True)
    if values.dtype.kind not in "fi":
        numbers = pandas.to_numeric(values, errors="coerce")
        values = numbers if numbers.notna().equals(values.fillna("") != "") else values.str.casefold()
    return frame.iloc[values.sort_values(ascending=not descending, kind="stable").index]


def _frame(ledger: Ledger, place: int, measures: list[str]) -> "DataFrame":
    import pandas

    variant, reader, workspace = ledger.record.variants[place], ValueReader(ledger, place), ledger.workspace
    values, arms = reader.read(), ledger.record.study.arms
    # Two conditions that are the same share their images, and each gets its rows.
    images = [np.flatnonzero(values.arms == arm) for arm in variant.arms]
    conditions, chosen = np.repeat(np.arange(len(arms)), list(map(len, images))), np.concatenate(images)
    order = np.lexsort((conditions, values.pairs[chosen]))
    conditions, chosen = conditions[order], chosen[order]
    prompts = pandas.DataFrame([one.values for one in reader.prompts.values()], list(reader.prompts))
    prompts = prompts.rename(columns=_field_columns(list(prompts.columns), measures)).loc[values.prompts[chosen]]
    columns = {
        "study": ledger.name,
        "model": variant.label,
        "condition": np.array([arm.label for arm in arms], object)[conditions],
        **{str(name): column.array for name, column in prompts.items()},
        "seed": values.seeds[chosen],
        "image": [workspace.image_name(values.keys[image]) for image in chosen],
        **{name: column[chosen] for name, column in values.columns.items()},
    }
    index = pandas.MultiIndex.from_arrays([np.full(len(chosen), place), values.items[chosen]])
    return pandas.DataFrame(columns, index)


def _field_columns(fields: list[str], measures: list[str]) -> dict[str, str]:
    """A field that is called like a measure or another column gives way."""
    taken = {*IMAGE_COLUMNS, *SCORES, *measures} - {"prompt", "category"}
    names = {}
    for field in (name for name in fields if name in taken):
        names[field] = f"field_{field}"
        while names[field] in (*taken, *fields):
            names[field] += "_"
    return names
