"""Plain lists, and text whose cells are separated by commas, semicolons, tabs or bars."""

import csv
import io
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

from padtone_engine.spec.errors import PadtoneError
from padtone_engine.spec.prompt_files.names import Match, match
from padtone_engine.spec.prompt_files.table import HEAD_ROWS, Entry, Layout, Row, find_header, find_layout

_DELIMITERS = {"\t": "tab", ",": "comma", ";": "semicolon", "|": "bar"}
# The csv module needs a delimiter even for one column. No text holds this control character.
_ONE_COLUMN = "\x1f"
_SAMPLE_CHARACTERS = 500_000
_QUOTING = 'Put quotes around the whole cell and double the quotes inside it, as in "a sign, reading ""stop""".'


def list_entries(text: str, column: str | None) -> Iterator[Entry]:
    """A prompt a line, unless the text is a table, as a spreadsheet's .txt is."""
    if column is not None or _is_table(text):
        yield from table_entries(text, column)
        return
    lines = ((number, line.strip()) for number, line in enumerate(io.StringIO(text), 1) if not line.isspace())
    for index, (number, line) in enumerate(lines):
        if index > 0 or match(line) is not Match.EXACT:
            yield Entry(f"line {number}", line)


def table_entries(text: str, column: str | None, usual: str = "\t") -> Iterator[Entry]:
    delimiter = _find_delimiter(text, column, usual)
    is_quoted = (delimiter != "\t" and (delimiter, usual) != (_ONE_COLUMN, "\t")) or _tabs_are_quoted(text)
    head = list(islice(_rows(text, delimiter, is_quoted), HEAD_ROWS))
    if not head:
        return
    layout = find_layout(head, column)
    body = list(layout.body(head))
    top = layout.header or head[0]
    if not layout.header or layout.prompt >= len(top.cells):
        top = max(head, key=lambda row: len(row.cells))
    width = len(top.cells)
    if body and all(len(row.cells) > width and not any(row.cells[width:]) for row in body):
        width = min(len(row.cells) for row in body)
    is_spaced = (layout.header and ", " in top.source) or all(_runs_on(row, layout) for row in body)
    for row in layout.body(_rows(text, delimiter, is_quoted)):
        if row.number >= top.number and not layout.prompt < len(row.cells) <= width:
            raise PadtoneError(
                f"Line {row.number} has {len(row.cells)} cell{'s' * (len(row.cells) > 1)}, but line {top.number} has "
                f"{len(top.cells)}. Put quotes around a prompt that holds a {_DELIMITERS.get(delimiter, 'comma')} or "
                "a line break. For a prompt a line, use a .txt file."
            )
        if delimiter == "," and not is_spaced and _runs_on(row, layout):
            raise PadtoneError(
                f"The prompt on line {row.number} may go on after its comma: {row.source.strip()!r:.80}. Put quotes "
                "around the whole prompt."
            )
        yield layout.entry(row, f"line {row.number}")


def _runs_on(row: Row, layout: Layout) -> bool:
    """Whether the comma that ends the prompt has a space after it, as commas in a sentence do."""
    prompt, after = row.cell(layout.prompt), row.cell(layout.prompt + 1)
    return bool(prompt and after) and f"{prompt}, {after}" in row.source


def _rows(text: str, delimiter: str, is_quoted: bool = True, strict: bool = True) -> Iterator[Row]:
    """The rows that are not blank."""
    source: list[str] = []

    def lines() -> Iterator[str]:
        for line in io.StringIO(text):
            source.append(line)
            yield line

    quote = '"' if is_quoted else None
    reader = csv.reader(lines(), delimiter=delimiter, quotechar=quote, skipinitialspace=True, strict=strict)
    number = 1
    try:
        for cells in reader:
            if any(stripped := [cell.strip() for cell in cells]):
                yield Row(number, stripped, "".join(source))
            number = reader.line_num + 1
            source.clear()
    except csv.Error as error:
        if "field limit" in str(error):
            raise PadtoneError(f"Line {number} has a cell that is too long, or a quote that never closes.") from None
        raise PadtoneError(f"Line {number} has a quote that does not close at its cell's end. {_QUOTING}") from None


def _head(text: str, delimiter: str) -> list[Row]:
    sample = text.lstrip("\n")[:_SAMPLE_CHARACTERS]
    head: list[Row] = []
    with suppress(PadtoneError):  # The real reading reports it, unless this delimiter is the cause.
        for row in islice(_rows(sample, delimiter, strict=False), HEAD_ROWS):
            head.append(row)
    return head


def _find_delimiter(text: str, column: str | None, usual: str) -> str:
    """The one that splits the header, else the one that splits every row alike."""
    heads = {delimiter: _head(text, delimiter) for delimiter in (usual, *_DELIMITERS)}
    headers = {delimiter: find_header(head, column) or find_header(head, None) for delimiter, head in heads.items()}
    fits = {
        delimiter: sum(len(row.cells) == len(header.cells) for row in heads[delimiter])
        for delimiter, header in headers.items()
        if header and len(header.cells) > 1
    }
    if fits:
        return max(fits, key=fits.__getitem__)
    if column and any(header and match(header.cells[0], column) for header in headers.values()):
        return _ONE_COLUMN
    for delimiter, head in heads.items():
        header = headers[delimiter]
        body = [row for row in head if row.number > header.number] if header else head[len(head) // 2 :]
        # Under a header of one cell, a comma with a space after it is part of the prompt.
        is_prose = (header or delimiter != usual) and any(f"{delimiter} " in row.source for row in body)
        if len({len(row.cells) for row in body}) == 1 and len(body[0].cells) > 1 and not is_prose:
            return delimiter
    return _ONE_COLUMN if any(headers.values()) else usual


def _is_table(text: str) -> bool:
    for delimiter in _DELIMITERS:
        head = _head(text, delimiter)
        header = find_header(head, None)
        if delimiter == "\t":
            if (header and len(header.filled) > 1) or (head and all(len(row.filled) > 1 for row in head)):
                return True
        elif header and header is head[0] and len(header.filled) > 1 and Match.EXACT in map(match, header.cells):
            return True
    return False


def _tabs_are_quoted(text: str) -> bool:
    """Spreadsheets quote cells between tabs as CSV does. Benchmarks do not, so their quotes belong to the prompts."""
    cells = [cell.strip() for line in io.StringIO(text) if '"' in line for cell in line.split("\t") if '"' in cell]
    wrapped = [cell[1:-1] for cell in cells if _is_wrapped(cell)]
    if any('""' in inside or match(inside) for inside in wrapped):
        return True
    if any('"' in cell.strip('"').replace('""', "") for cell in cells):
        return False
    if any("," in inside or ";" in inside for inside in wrapped):
        return True
    # A cell that holds a line break or a tab leaves its quote open and the lines uneven.
    is_open = any(cell.startswith('"') and not _is_wrapped(cell) for cell in cells)
    widths = {line.count("\t") for line in io.StringIO(text) if not line.isspace()}
    return is_open and (len(widths) > 1 or widths == {0})


def _is_wrapped(cell: str) -> bool:
    return len(cell) > 1 and cell[0] == cell[-1] == '"' and '"' not in cell[1:-1].replace('""', "")
