"""Finds the header and the prompts among rows of cells."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from padtone_engine.spec.prompt_files.names import (
    CATEGORY_NAMES,
    MAX_CANDIDATES,
    Match,
    ambiguous,
    could_be_name,
    folded,
    has_letters,
    match,
)

# The header is looked for in this many rows that are not blank.
HEAD_ROWS = 30


class Entry(NamedTuple):
    place: str
    prompt: str
    category: str = ""


class Row(NamedTuple):
    number: int
    cells: list[str]
    source: str = ""

    @property
    def filled(self) -> list[str]:
        return [cell for cell in self.cells if cell]

    def cell(self, index: int | None) -> str:
        return self.cells[index] if index is not None and index < len(self.cells) else ""


@dataclass(frozen=True)
class Layout:
    header: Row | None
    prompt: int
    category: int | None = None

    def body(self, rows: Iterable[Row]) -> Iterator[Row]:
        """The rows below the header, without its repeats in files that were joined."""
        for row in rows:
            if not self.header or (row.number > self.header.number and row.filled != self.header.filled):
                yield row

    def entry(self, row: Row, place: str) -> Entry:
        return Entry(place, row.cell(self.prompt), row.cell(self.category))


def find_header(head: list[Row], column: str | None) -> Row | None:
    """The row that names the prompt column. What is above it is titles."""
    chosen = None if _position(column) else column
    header, has_gap = None, False
    for index, row in enumerate(head):
        best = max(match(cell, chosen) for cell in row.cells)
        follows_gap = index > 0 and row.number > head[index - 1].number + 1
        has_gap = has_gap or (follows_gap and head[index - 1] is header)
        if not best or (header and row.filled == header.filled):
            continue
        all_names = _could_be_header(row)
        is_widest = all(len(above.filled) < len(row.filled) for above in head[:index])
        if header:
            # A title can hold the word too, as in "Prompts, second draft".
            is_exact = any(match(cell, chosen) is Match.EXACT for cell in header.cells)
            is_settled = is_exact and len(header.filled) > 1 and not has_gap and not is_widest
            is_next = head[index - 1] is header
            if not is_settled and all_names and (is_widest or (best is Match.EXACT and (is_next or follows_gap))):
                header, has_gap = row, False
        # "Text" is also a category and a prompt, so it takes more than the word to make a header.
        elif best is Match.EXACT or (all_names and (is_widest or follows_gap)):
            header = row
    return header or (_header_of_other_names(head) if chosen is None else None)


def find_layout(head: list[Row], column: str | None) -> Layout:
    header, position = find_header(head, column), _position(column)
    if position:
        width = max(len(row.cells) for row in head)
        if position > width:
            raise ambiguous(f"There is no column {position}.", candidates(head))
        return Layout(header, position - 1, _category(header, position - 1))
    if header is None and column is None and _is_bare_list(head):
        return Layout(None, head[0].cells.index(head[0].filled[0]))
    matches = [match(cell, column) for cell in header.cells] if header else [Match.NONE]
    if header is None or not (best := max(matches)):
        cause = "No column is named 'prompt'." if column is None else f"There is no column {column!r:.80}."
        advice = "A name makes its row the header; a number reads every row. For a prompt a line, use a .txt file."
        raise ambiguous(cause, candidates(head), "" if find_header(head, None) else advice)
    indexes = [index for index, found in enumerate(matches) if found == best]
    if len(indexes) > 1:
        raise ambiguous("Several columns could hold the prompts.", _labels(header, indexes))
    if column is None and _is_title(header, head):
        raise ambiguous(f"{header.cells[0]!r} could be a header or a title.", [header.cells[0], *candidates(head)])
    return Layout(header, indexes[0], _category(header, indexes[0]))


def candidates(head: list[Row]) -> list[str]:
    """The columns that hold text, by name where a row could be a header and by number where there may be none."""
    header = find_header(head, None)
    is_known = header is not None and not _is_title(header, head)
    top = header if header and is_known else max(head, key=lambda row: len(row.filled))
    below = [row for row in head if row.number > top.number] or [top]
    columns = range(min(max(len(row.cells) for row in head), MAX_CANDIDATES))
    indexes = [index for index in columns if any(has_letters(row.cell(index)) for row in below)] or [0]
    names = _labels(top, indexes) if is_known or _could_be_header(top) else []
    return names if is_known else list(dict.fromkeys([*names, *(str(index + 1) for index in indexes)]))


def _position(column: str | None) -> int | None:
    return int(column) if column and re.fullmatch(r"[1-9][0-9]{0,5}", column) else None


def _labels(header: Row, indexes: list[int]) -> list[str]:
    counts = Counter(map(folded, header.cells))
    names = [(header.cell(index), str(index + 1)) for index in indexes]
    return [name if has_letters(name) and counts[folded(name)] == 1 else number for name, number in names]


def _category(header: Row | None, prompt: int) -> int | None:
    columns = {folded(cell): index for index, cell in enumerate(header.cells) if index != prompt} if header else {}
    return next((columns[name] for name in CATEGORY_NAMES if name in columns), None)


def _could_be_header(row: Row) -> bool:
    return all(map(could_be_name, row.filled))


def _header_of_other_names(head: list[Row]) -> Row | None:
    """A header such as `id, idea`, which does not say where the prompts are but is no prompt itself."""
    top = max(head, key=lambda row: len(row.filled), default=None)
    if top and len(top.filled) > 1 and _could_be_header(top) and {"id", "category"} & set(map(folded, top.cells)):
        return top
    return None


def _is_title(header: Row, head: list[Row]) -> bool:
    below = [row for row in head if row.number > header.number and row.filled != header.filled]
    return header.filled == header.cells[:1] and bool(below) and all(len(row.filled) > 1 for row in below)


def _is_bare_list(head: list[Row]) -> bool:
    """One column whose first cell reads as a prompt, and so is neither a header nor a title."""
    if len({index for row in head for index, cell in enumerate(row.cells) if cell}) > 1:
        return False
    first = head[0].filled[0]
    if re.search(r"(?i)\b(prompts?|captions?)\b", first) or not has_letters(first):
        return False
    stands_apart = len(head) > 2 and head[1].number - head[0].number > head[2].number - head[1].number
    return not could_be_name(first) and not stands_apart
