"""Writes tables as CSV, tab-separated text and LaTeX, in which the user's text stays text."""

import csv
import re
from io import StringIO

from padtone_engine.export.charts import Number, Table
from padtone_engine.export.latex import latex

TABLE_SUFFIXES = (".csv", ".tex")


def table_bytes(table: Table, suffix: str) -> bytes:
    """Excel reads a CSV file as UTF-8 only if it starts with a byte-order mark."""
    return latex(table).encode() if suffix.lower() == ".tex" else delimited(table, ",").encode("utf-8-sig")


def delimited(table: Table, delimiter: str) -> str:
    """A number is written in full, and its interval in two more columns."""
    has_range = [
        any(isinstance(cell, Number) and cell.low is not None for cell in column)
        for column in zip(table.header, *table.rows, strict=True)
    ]
    header = [
        name + end
        for name, ranged in zip(table.header, has_range, strict=True)
        for end in (("", " low", " high") if ranged else ("",))
    ]
    text = StringIO()
    writer = csv.writer(text, delimiter=delimiter)
    writer.writerow(map(not_a_formula, header))
    for row in table.rows:
        cells = (
            (cell.value, cell.low, cell.high) if isinstance(cell, Number) else (not_a_formula(cell), None, None)
            for cell in row
        )
        writer.writerow(
            value for values, ranged in zip(cells, has_range, strict=True) for value in values[: 3 if ranged else 1]
        )
    return text.getvalue()


def not_a_formula(text: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    return f"'{text}" if re.match(r"\s*[=+\-@]|[\t\r]", text) else text
