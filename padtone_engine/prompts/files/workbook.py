"""Excel workbooks."""

import re
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date, time, timedelta
from decimal import Decimal
from io import BytesIO
from itertools import chain, islice
from typing import Any

from padtone_engine.core.errors import PadtoneError
from padtone_engine.prompts.files.findings import Findings, NotText
from padtone_engine.prompts.files.limits import HEAD_ROWS, MAX_UNPACKED_BYTES, MAX_VALUES, require_within
from padtone_engine.prompts.files.names import ambiguous, match
from padtone_engine.prompts.files.table import Row, Table, candidates, filled_rows, find_header


def read_workbook(content: bytes, column: str | None) -> Findings:
    # openpyxl warns of styles and extensions that it drops.
    with warnings.catch_warnings(action="ignore"):
        sheets = _visible_sheets(content)
        heads = {name: head for name, rows in sheets.items() if (head := list(islice(rows, HEAD_ROWS)))}
        name, column = _choose_sheet(heads, column)
        table = Table(chain(heads[name], sheets[name]), column)
    if lost := next((row for row in table.body if isinstance(row.cells.get(table.prompt), NotText)), None):
        raise PadtoneError(f"The prompt in {lost.place} is {lost.cells[table.prompt]}.")
    return table.findings({})._replace(unused={"sheets": [other for other in heads if other != name]})


def _choose_sheet(heads: dict[str, list[Row]], column: str | None) -> tuple[str, str | None]:
    named = {}
    for name, head in heads.items():
        if column and column[: len(name) + 1].casefold() == f"{name}!".casefold():
            return name, column[len(name) + 1 :]
        if (header := find_header(head, column)) and (cells := [cell for cell in header.texts if match(cell, column)]):
            named[name] = cells
    choices = named or {name: candidates(head) for name, head in heads.items()}
    if len(choices) == 1:
        return next(iter(choices)), column
    cause = "Several sheets could hold the prompts." if named else f"No sheet has a column {column or 'prompt'!r:.80}."
    labels = [f"{name}!{cell}" for name, cells in choices.items() for cell in cells]
    raise ambiguous(cause, labels) if labels else PadtoneError("The file has no prompts.")


def _visible_sheets(content: bytes) -> dict[str, Iterator[Row]]:
    import openpyxl

    with _damage_explained():
        unpacked = sum(member.file_size for member in zipfile.ZipFile(BytesIO(content)).infolist())
        require_within(unpacked, MAX_UNPACKED_BYTES, "bytes when unpacked")
        typed = openpyxl.load_workbook(BytesIO(content), read_only=True, keep_links=False)
        shown = openpyxl.load_workbook(BytesIO(content), read_only=True, keep_links=False, data_only=True)
        visible = [(sheet, shown[sheet.title]) for sheet in typed.worksheets if sheet.sheet_state == "visible"]
    return {formulas.title: filled_rows(_rows(formulas, values)) for formulas, values in visible}


@contextmanager
def _damage_explained() -> Iterator[None]:
    """A damaged workbook fails in the zip, XML or openpyxl layer, each with errors of its own."""
    try:
        yield
    except PadtoneError:
        raise
    except Exception as error:
        raise PadtoneError("The file is damaged, has a password or is no workbook. Save it again as .xlsx.") from error


def _rows(typed: Any, shown: Any) -> Iterator[Row]:
    # Some programs declare a wrong size, which would cut the sheet short.
    typed.reset_dimensions()
    shown.reset_dimensions()
    with _damage_explained():
        # Lazy, so a sheet with no formulas is parsed once.
        results, count = enumerate(shown.iter_rows(), 1), 0
        for number, cells in enumerate(typed.iter_rows(), 1):
            require_within(count := count + max(len(cells), 1), MAX_VALUES, "cells in a sheet")
            has_formula = any(cell.data_type == "f" for cell in cells)
            values = next(row for at, row in results if at == number) if has_formula else cells
            texts = {at: text for at, text in enumerate(map(_text, cells, values)) if text}
            yield Row(f"row {number} of sheet {typed.title!r}", texts, len(cells))


def _text(typed: Any, shown: Any) -> str:
    value = shown.value
    if typed.data_type == "f" and value is None and shown.data_type == "n":
        # A formula that no spreadsheet has computed is text that a script wrote, unless it refers to other cells.
        if isinstance(typed.value, str) and not re.search(r"\b[A-Z]{1,3}\$?\d+\b", typed.value):
            return typed.value.strip()
        return NotText("a formula with no saved result. Open the workbook in a spreadsheet and save it")
    if shown.data_type == "e":
        return NotText(f"the error {value}. Format the cell as text and type the prompt again")
    if isinstance(value, date | time | timedelta):
        return NotText("a date or time. Format the cell as text and type the prompt again")
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int | float):
        return f"{value * 100:.15g}%" if "%" in shown.number_format else _number(value)
    return re.sub(r"(?:_x000D_|\r)\n?", "\n", value or "").strip()


def _number(value: float) -> str:
    """A whole number, such as a seed, keeps all its digits. A fraction has the 15 that a spreadsheet shows."""
    if isinstance(value, int):
        return str(value)
    return f"{Decimal(repr(value)):.0f}" if value.is_integer() and abs(value) < 1e21 else f"{value:.15g}"
