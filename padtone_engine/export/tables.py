"""Writes tables as CSV, tab-separated text and LaTeX, in which the user's text stays text."""

import csv
import re
from collections.abc import Sequence
from io import StringIO

from padtone_engine.export.charts import Number, Table

TABLE_SUFFIXES = (".csv", ".tex")
_LATEX = {
    **{letter: f"\\{letter}" for letter in "&%$#_{}"},
    **{letter: f"{{{letter}}}" for letter in "[]*"},  # after a line's end they would be read as its options
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': "''",
    "α": r"$\alpha$",
    "Δ": r"$\Delta$",
}


def table_bytes(table: Table, suffix: str) -> bytes:
    """Excel reads a CSV file as UTF-8 only if it starts with a byte-order mark."""
    return latex(table).encode() if suffix.lower() == ".tex" else delimited(table, ",").encode("utf-8-sig")


def cell_text(cell: str | Number) -> str:
    return cell.text if isinstance(cell, Number) else cell


def delimited(table: Table, delimiter: str) -> str:
    """A number is written in full, and its interval in two more columns."""
    has_range = [
        any(isinstance(cell, Number) and cell.low is not None for cell in column)
        for column in zip(table.header, *table.rows, strict=True)
    ]
    header = [
        name + end
        for name, ranged in zip(table.header, has_range, strict=True)
        for end in ("", " low", " high")[: 1 + 2 * ranged]
    ]
    text = StringIO()
    writer = csv.writer(text, delimiter=delimiter)
    writer.writerow(map(_inert, header))
    for row in table.rows:
        cells = (
            (cell.value, cell.low, cell.high) if isinstance(cell, Number) else (_inert(cell), None, None)
            for cell in row
        )
        writer.writerow(
            value for values, ranged in zip(cells, has_range, strict=True) for value in values[: 1 + 2 * ranged]
        )
    return text.getvalue()


def latex(table: Table) -> str:
    """It needs the booktabs and graphicx packages."""

    def line(cells: Sequence[str | Number]) -> str:
        return " & ".join(_escaped(cell_text(cell)) for cell in cells) + r" \\"

    sides = "".join(
        "r" if any(isinstance(cell, Number) for cell in column) else "l"
        for column in zip(table.header, *table.rows, strict=True)
    )
    return "\n".join(
        [
            r"\begin{table*}",
            r"\centering",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            rf"\begin{{tabular}}{{{sides}}}",
            r"\toprule",
            line(table.header),
            r"\midrule",
            *map(line, table.rows),
            r"\bottomrule",
            r"\end{tabular}}",
            rf"\caption{{{_escaped(f'{table.title}. {table.note}')}}}",
            "\\end{table*}\n",
        ]
    )


def _inert(text: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    return f"'{text}" if re.match(r"\s*[=+\-@]|[\t\r]", text) else text


def _escaped(text: str) -> str:
    return " ".join(re.sub(r"[\x00-\x1f\x7f]", " ", text).split()).translate(str.maketrans(_LATEX))
