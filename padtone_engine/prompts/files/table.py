"""Finds the header and the prompts among rows of cells."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice, pairwise
from typing import NamedTuple

from padtone_engine.core.errors import PadtoneError
from padtone_engine.prompts.files.findings import TOTAL, Entry, Findings, NotText
from padtone_engine.prompts.files.limits import FOOT_ROWS, HEAD_ROWS, MAX_PROMPTS, require_within
from padtone_engine.prompts.files.names import EXACT, ambiguous, category_name, folded, has_letters, is_name, match

_NUMBER = re.compile(r"[1-9][0-9]{0,5}")


class Row(NamedTuple):
    place: str
    cells: dict[int, str]  # those that are not empty, by column
    width: int = 0
    source: str = ""
    follows_gap: bool = False

    @property
    def texts(self) -> list[str]:
        return list(self.cells.values())


def filled_rows(rows: Iterable[Row]) -> Iterator[Row]:
    pairs = pairwise(chain([Row("", {})], rows))
    return (row._replace(follows_gap=not above.cells) for above, row in pairs if row.cells)


class Table:
    """Rows that are not blank, parted into titles, a header, the body and a foot."""

    def __init__(self, filled: Iterable[Row], column: str | None) -> None:
        if not (rows := list(islice(filled, 2 * MAX_PROMPTS + 2))):  # Not every row has a prompt.
            raise PadtoneError("The file has no prompts.")
        require_within(len(rows) // 2, MAX_PROMPTS, "prompts")
        self.header = header = find_header(rows[:HEAD_ROWS], column)
        self.prompt = _prompt_column(rows[:HEAD_ROWS], header, column)
        start, names = (rows.index(header), header.texts) if header else (0, [])
        # Files that were joined have a header each. In a single column, "Text" under "text" is a prompt.
        usual = list(map(folded, names)) if len(names) > 1 else []
        body = [row for row in rows[start:] if row.texts != names and list(map(folded, row.texts)) != usual]
        self._titles, known = rows[:start], set(usual)
        if other := next((r for r in body if len(known & {*map(folded, r.texts)}) > 1 and _names_only(r)), None):
            raise PadtoneError(f"The header at {other.place} differs from the first. Give each table its own file.")
        end = _foot_start(body)
        self.body, self._foot = body[:end], body[end:]

    def findings(self, notes: dict[str, str]) -> Findings:
        """`notes` are by the place of their row."""
        names = self.header.cells if self.header else {}
        others = {name: at for at, name in names.items() if at != self.prompt}
        category = others.get(category_name(others) or "", -1)
        entries = [
            Entry(place, cells.get(self.prompt, ""), cells.get(category, ""), notes.get(place, ""), fields=cells)
            for place, cells, *_ in self.body
        ]
        for rows, why in ((self._titles, "above the header"), (self._foot, "a total or remark below the table")):
            note = f"Left out, since it is {why}"
            entries += (Entry(row.place, " ".join(row.texts), note=note, is_left_out=True) for row in rows)
        used = {self.prompt, category} if folded(names.get(category, "")) == "category" else {self.prompt}
        columns = sorted({*names, *(at for row in self.body for at in row.cells)} - used)
        headers = {at: name for at, name in names.items() if not isinstance(name, NotText)}
        return Findings(entries, {}, {at: headers.get(at, f"column {at + 1}") for at in columns})


def find_header(head: list[Row], column: str | None) -> Row | None:
    """Titles and prompts can hold a column's name too, so of the rows that do, this is the most like a header."""
    chosen, ranks = None if _NUMBER.fullmatch(column or "") else column, {}
    for index, row in enumerate(head):
        best, above = max(match(cell, chosen) for cell in row.texts), head[:index]
        opens = row.follows_gap or all(max(other.cells) < max(row.cells) for other in above)
        # A header such as `id,idea` does not say where the prompts are, but is no prompt itself.
        has_usual = best or (len(row.cells) > 1 and not chosen and {"id", "category"} & {*map(folded, row.texts)})
        is_new = all(other.texts != row.texts for other in above)
        if is_new and (best == EXACT or (_names_only(row) and opens and has_usual)):
            ranks[index] = (_names_only(row), best)

    def is_title(index: int) -> bool:
        """One cell above rows of several, or a row right above a better header."""
        row, below = head[index], head[index + 1 :]
        is_lone = not chosen and [*row.cells] == [0] and 2 * sum(len(other.cells) > 1 for other in below) > len(below)
        is_narrow = not below or len(row.cells) < max(len(below[0].cells), 2)
        # A column of spans can hold "prompt" too, in the row right below the header.
        is_sure = "prompt" in map(folded, row.texts) and _names_only(row) and ranks[index][1] == EXACT
        return is_lone or (index + 1 in ranks and (is_narrow or (ranks[index + 1] >= ranks[index] and not is_sure)))

    rivals = [index for index in ranks if not is_title(index)]
    return head[max(rivals, key=lambda index: (ranks[index], len(head[index].cells)))] if rivals else None


def candidates(head: list[Row]) -> list[str]:
    """The columns that hold text, by name where a row could be a header and by number where there may be none."""
    top = (header := find_header(head, None)) or max(head, key=lambda row: len(row.cells))
    below = head[head.index(top) + 1 :] or [top]
    texts = sorted({at for row in below for at, cell in row.cells.items() if has_letters(cell)}) or [0]
    titles = [row.cells[0] for row in head if [*row.cells] == [0] and match(row.cells[0])]
    labels = _labels(top, texts) if header or _names_only(top) else []
    return labels if header else [*titles, *labels, *(str(at + 1) for at in texts)]


def _prompt_column(head: list[Row], header: Row | None, column: str | None) -> int:
    if column and _NUMBER.fullmatch(column) and int(column) <= max(row.width for row in head):
        return int(column) - 1
    matches = {at: match(cell, column) for at, cell in header.cells.items()} if header else {}
    if header and (best := max(matches.values())):
        if len(rivals := [at for at in matches if matches[at] == best]) > 1:
            raise ambiguous("Several columns could hold the prompts.", _labels(header, rivals))
        return rivals[0]
    # One column needs no header if its first cell reads as a prompt, and so is neither a header nor a title.
    (at, first), *_ = head[0].cells.items()
    is_title = re.search(r"(?i)\b(prompt|caption)s?\b", first) or [r.follows_gap for r in head[1:3]] == [True, False]
    if not (column or is_title or is_name(first)) and has_letters(first) and all([*row.cells] == [at] for row in head):
        return at
    advice = "A name makes its row the header; a number reads every row. For a prompt a line, use a .txt file."
    cause = f"There is no column {column!r:.80}." if column else "No header says which column holds the prompts."
    raise ambiguous(cause, candidates(head), "" if find_header(head, None) else advice)


def _foot_start(body: list[Row]) -> int:
    """A foot is totals, or a few lone cells below a blank row in a table whose rows all have several."""
    end = len(body)
    for start in reversed(range(1, end)[-FOOT_ROWS:]):
        is_total = start + 1 == end and re.match(TOTAL, " ".join(body[start].texts), re.IGNORECASE)
        is_apart = body[start].follows_gap and not body[start - 1].follows_gap
        is_remark = all(len(row.cells) == 1 and not re.match("(?i)an? ", row.texts[0]) for row in body[start:end])
        if is_total or (is_apart and is_remark and all(len(row.cells) > 1 for row in body[:start])):
            end = start
    return end


def _names_only(row: Row) -> bool:
    return all(map(is_name, row.texts))


def _labels(header: Row, columns: list[int]) -> list[str]:
    names, shown = list(map(folded, header.texts)), {at: header.cells.get(at, "") for at in columns[:30]}
    return [name if has_letters(name) and names.count(folded(name)) == 1 else str(at + 1) for at, name in shown.items()]
