"""Which of a file's other columns become fields, and what each is called."""

import re
from collections import Counter
from collections.abc import Hashable
from itertools import count

from padtone_engine.core.errors import PadtoneError
from padtone_engine.core.fields import MAX_FIELDS
from padtone_engine.core.settings import MAX_PROMPT_CHARACTERS, check_prompt
from padtone_engine.prompts.files.findings import Entry, Findings, NotText, listed
from padtone_engine.prompts.files.limits import MAX_FILE_BYTES, MAX_NAME_CHARACTERS, MAX_VALUES
from padtone_engine.prompts.prompt import Prompt


def field_names(found: Findings, entries: list[Entry]) -> tuple[dict[Hashable, str], list[str]]:
    """The name of each column that becomes a field of these entries, and notes on those left out or renamed."""
    kept, left_out = _sorted_out(found, entries)
    headers = {column: found.columns[column] for column in kept}
    names = _distinct(headers)
    notes = [f"Unused {found.kind}, since {why}: {listed(own)}." for why, own in left_out.items()]
    if renamed := [column for column in kept if names[column] != headers[column]]:
        old, new = (listed([side[column] for column in renamed]) for side in (headers, names))
        notes.append(
            f"Renamed {found.kind}, since a field needs a short name of its own without braces: {old} as {new}."
        )
    return names, notes


def _sorted_out(found: Findings, entries: list[Entry]) -> tuple[list[Hashable], dict[str, list[str]]]:
    """A column with one bad value is left out whole: an empty value in its place would skip a prompt unseen."""
    faults: dict[Hashable, str] = {}
    sizes = Counter[Hashable]()
    # The prompts of one JSON record share their values, which are read once.
    sharers = Counter(id(entry.fields) for entry in entries)
    for entry in entries:
        times = sharers.pop(id(entry.fields), 0)
        for column, value in entry.fields.items() if times else ():
            sizes[column] += times * len(value)
            # A workbook's cells share their text too, so a small file can hold a great deal to check.
            if column not in faults and sizes[column] <= MAX_FILE_BYTES and (fault := _fault(value)):
                faults[column] = f"a value at {entry.place} is {fault}"
    # Every prompt has every field, however few values the file holds.
    room, characters = min(MAX_FIELDS, MAX_VALUES // len(entries)), MAX_FILE_BYTES
    kept: list[Hashable] = []
    left_out: dict[str, list[str]] = {}
    for column, header in found.columns.items():
        if len(kept) == room:
            why = f"each of these prompts can have at most {room} fields"
        elif sizes[column] > characters:
            why = f"the fields would hold over {MAX_FILE_BYTES:,} characters"
        elif column in faults and len(left_out) >= 20:
            why = "some of their values cannot be read"
        else:
            why = faults.get(column, "")
        if why:
            left_out.setdefault(why, []).append(header)
        else:
            kept.append(column)
            characters -= sizes[column]
    return kept, left_out


def _fault(value: str) -> str:
    if isinstance(value, NotText):
        return value.what
    if len(value) > MAX_PROMPT_CHARACTERS:
        return f"longer than {MAX_PROMPT_CHARACTERS:,} characters"
    try:
        check_prompt(value)
    except PadtoneError:
        return "not valid Unicode text"
    return ""


def _distinct(headers: dict[Hashable, str]) -> dict[Hashable, str]:
    """A header that needs no change keeps its name, whatever the others are changed to."""
    names: dict[Hashable, str] = {}
    taken = set(Prompt.model_fields)
    for column in sorted(headers, key=lambda column: _plain(headers[column]) != headers[column]):
        if (name := _plain(headers[column])) not in taken:
            taken.add(names.setdefault(column, name))
    for column, header in headers.items():
        if column not in names:
            names[column] = next(name for n in count(2) if (name := f"{_plain(header)} {n}") not in taken)
            taken.add(names[column])
    return {column: names[column] for column in headers}


def _plain(header: str) -> str:
    """What can be typed between braces."""
    bare = re.sub("[{}]", "", header)[:MAX_NAME_CHARACTERS]
    return "".join(letter if letter.isprintable() else " " for letter in bare).strip() or "unnamed"
