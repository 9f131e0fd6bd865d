"""Plain lists, and text whose cells are separated by commas, semicolons, tabs or bars."""

import csv
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

from padtone_engine.core.errors import PadtoneError
from padtone_engine.prompts.files.findings import Entry, Findings
from padtone_engine.prompts.files.limits import HEAD_ROWS, MAX_PROMPTS
from padtone_engine.prompts.files.names import EXACT, match
from padtone_engine.prompts.files.table import Row, Table, filled_rows, find_header
from padtone_engine.wording.phrases import counted

_DELIMITERS = {"\t": "tab", ",": "comma", ";": "semicolon", "|": "bar"}
_ONE_COLUMN = "\x1f"  # The csv module needs a delimiter even for one column, and no text holds this one.
_OTHER_FORMATS = {
    r"(^|\s)--prompt[\s=]": "holds command-line options, as in AUTOMATIC1111's prompt files. Keep only the prompts",
    r'^\[("|$)|"prompts?" *:': "is JSON. Give the file a name that ends in .json",
}


def read_lines(text: str, column: str | None) -> Findings:
    """A prompt a line, unless the text is a table, as a spreadsheet's .txt is."""
    lines = text.split("\n")
    if column or any(_is_table(_head(lines, delimiter), delimiter) for delimiter in _DELIMITERS):
        return read_delimited(text, column, "\t")
    filled = (Entry(f"line {number}", line.strip()) for number, line in enumerate(lines, 1) if line.strip())
    entries = list(islice(filled, MAX_PROMPTS + 2))
    for pattern, advice in _OTHER_FORMATS.items():
        if other := next((entry for entry in entries if re.search(pattern, entry.text)), None):
            raise PadtoneError(f"{other.place.capitalize()} {advice}.")
    return Findings(entries[1:] if entries and match(entries[0].text) == EXACT else entries, {})


def read_delimited(text: str, column: str | None, usual: str) -> Findings:
    delimiter = _find_delimiter(lines := text.split("\n"), column, usual)
    is_quoted = (usual if delimiter == _ONE_COLUMN else delimiter) != "\t" or _tabs_are_quoted(lines)
    table, notes = Table(filled_rows(_rows(lines, delimiter, is_quoted)), column), {}
    top, at = table.header or max(table.body[:HEAD_ROWS], key=lambda row: row.width), table.prompt
    # Some programs end every row but the header with a separator.
    ended_widths = (row.width if max(row.cells) < top.width else 0 for row in table.body)
    width = max(top.width, at + 1, min(ended_widths, default=0))
    advice = f"Put quotes around a prompt that holds a {_DELIMITERS.get(delimiter, 'comma')} or a line break."
    last_name, has_spaces = max(top.cells), table.header and ", " in top.source
    for row in table.body[0 if table.header else table.body.index(top) :]:
        prompt, after, fault = row.cells.get(at, ""), row.cells.get(at + 1, ""), ""
        # A comma in a sentence has a space after it, and so do all the commas of some files.
        if prompt and after and f"{prompt}, {after}" in row.source and not (has_spaces or f", {prompt}" in row.source):
            notes[row.place] = "A prompt without quotes ends at its comma"
            if not table.header or at + 1 not in top.cells or row.width <= last_name:
                fault = f"may go on after its comma: {row.source!r:.80}"
        if not at < row.width <= width or max(row.cells) > max(top.width - 1, at):
            fault = f"has {counted(row.width, 'cell')}, but {top.place} has {top.width}"
        if fault:
            raise PadtoneError(f"{row.place.capitalize()} {fault}. {advice} For a prompt a line, use a .txt file.")
    return table.findings(notes)


def _rows(lines: list[str], delimiter: str, is_quoted: bool = True, strict: bool = True) -> Iterator[Row]:
    ended, quote, start = (f"{line}\n" for line in lines), '"' if is_quoted else None, 0
    reader = csv.reader(ended, delimiter=delimiter, quotechar=quote, skipinitialspace=True, strict=strict)
    try:
        for cells in reader:
            texts = {at: text for at, cell in enumerate(cells) if (text := cell.strip())}
            yield Row(f"line {start + 1}", texts, len(cells), lines[start])
            start = reader.line_num
    except csv.Error:
        raise PadtoneError(
            f"Line {start + 1} has a quote that does not close at its cell's end, or a cell that is too long. Put "
            'quotes around the whole cell and double the quotes inside it, as in "a sign, reading ""stop""".'
        ) from None


def _head(lines: list[str], delimiter: str) -> list[Row]:
    head: list[Row] = []
    with suppress(PadtoneError):  # The real reading reports it, unless this delimiter is the cause.
        head.extend(islice(filled_rows(_rows(lines, delimiter, strict=False)), HEAD_ROWS))
    return head


def _find_delimiter(lines: list[str], column: str | None, usual: str) -> str:
    """The one that splits the header, else the one that splits every row alike."""
    ranks = {usual: (0, 0)}
    for delimiter in (usual, *_DELIMITERS):
        head = _head(lines, delimiter)
        header = find_header(head, column) or find_header(head, None)
        body = head[head.index(header) + 1 :] if header else head[len(head) // 2 :]
        widths = [row.width for row in body]
        if header and header.width > 1:
            ranks[delimiter] = (4, widths.count(header.width))
        elif len(set(widths)) == 1 and widths[0] > 1 and not any(f"{delimiter} " in row.source for row in body):
            ranks[delimiter] = (2, 0)
        if header and header.width == 1:
            ranks[_ONE_COLUMN] = (3 if column and match(header.cells[0], column) else 1, 0)
    return max(ranks, key=ranks.__getitem__)


def _is_table(head: list[Row], delimiter: str) -> bool:
    if (header := find_header(head, None)) and max(header.cells) > 0:
        is_usual = (header is head[0] or header.follows_gap) and EXACT in map(match, header.texts)
        return is_usual or delimiter == "\t"
    return delimiter == "\t" and min((len(row.cells) for row in head), default=0) > 1


def _tabs_are_quoted(lines: list[str]) -> bool:
    """Spreadsheets quote cells between tabs as CSV does. Benchmarks do not, so their quotes belong to the prompts."""
    cells = [cell.strip() for line in lines if '"' in line for cell in line.split("\t") if '"' in cell]
    wrapped = {cell for cell in cells if re.fullmatch(r'"([^"]|"")*+"', cell)}
    if any('""' in cell or match(cell) for cell in wrapped):
        return True
    if any('"' in cell.strip('"').replace('""', "") for cell in cells):
        return False
    # A cell that holds a line break or a tab leaves its quote open and the lines uneven.
    is_open = any(cell.startswith('"') and cell not in wrapped for cell in cells)
    widths = {line.count("\t") for line in lines if line.strip()}
    return any(re.search("[,;]", cell) for cell in wrapped) or (is_open and (len(widths) > 1 or widths == {0}))
