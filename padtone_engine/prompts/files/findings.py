"""What a reader finds in a file, and the notes on what is left out or may be misread."""

import re
from collections.abc import Hashable, Mapping
from types import MappingProxyType
from typing import Any, NamedTuple

TOTAL = r"^((grand |sub)?totals?|(sum|count|average):)([\W\d]|prompts|rows)*$"
# Such text may be meant, so it stays in the prompt.
_MARKS = {
    "Options or markup are read as part of the prompt": r"(^|\s)--[a-z]|<lora:|</\w+>|&\w+;|\*\*\w",
    "A no-break space or an invisible character is read as part of the prompt": r"[\0\t\x1b\xa0\xad\u200b\ufeff]",
    "A list's numbers, bullets or quotes are read as part of the prompt": r'^((\d+[.)]|[-*•])\s|["“][^"”]*["”],?$)',
    "A heading, total or remark is read as a prompt": rf"^(#|//|prompts?$|(negative prompt|source|notes?):)|{TOTAL}",
}


class NotText(str):
    """Stands for a cell whose text is lost. It says what the cell is and then what to do."""

    @property
    def what(self) -> str:
        return self.partition(". ")[0]


class Entry(NamedTuple):
    place: str
    text: str
    category: str = ""
    note: str = ""
    is_left_out: bool = False
    fields: Mapping[Any, str] = MappingProxyType({})  # by column; an empty one may be absent


class Findings(NamedTuple):
    entries: list[Entry]
    unused: dict[str, list[str]]  # by their kind: keys or sheets
    columns: Mapping[Hashable, str] = MappingProxyType({})  # the headers of those that can become fields
    kind: str = "columns"  # what the file's format calls them

    def notes(self) -> list[str]:
        """One sentence for each kind of finding, however many rows it is about."""
        notes = [f"Unused {kind}: {listed(names)}." for kind, names in self.unused.items() if names]
        marks = {note: re.compile(pattern, re.IGNORECASE) for note, pattern in _MARKS.items()}
        noted: dict[str, list[Entry]] = {}
        for entry in self.entries:
            own = entry.note if (text := entry.text.strip()) else "Left out, since its prompt is empty"
            for note in filter(None, [own, *(note for note in marks if not own and marks[note].search(text))]):
                noted.setdefault(note, []).append(entry)
        for note, (first, *others) in noted.items():
            excerpt = f" ({listed([first.text])})" if first.text.strip() else ""
            more = f" and {len(others):,} more" if others else ""
            notes.append(f"{note}: {first.place}{excerpt}{more}.")
        return notes


def listed(names: list[str]) -> str:
    shown = ", ".join(repr(name if len(name) <= 60 else f"{name[:59]}…") for name in names[:20])
    return f"{shown} and {len(names) - 20:,} more" if len(names) > 20 else shown
