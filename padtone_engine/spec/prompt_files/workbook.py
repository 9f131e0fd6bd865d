"""Excel workbooks."""

import re
import warnings
import zipfile
from collections.abc import Iterator
from datetime import date, time, timedelta
from io import BytesIO
from itertools import islice
from typing import Any

from padtone_engine.spec.errors import PadtoneError
from padtone_engine.spec.prompt_files.limits import MAX_PROMPTS, MAX_UNPACKED_BYTES, MAX_VALUES, over_limit
from padtone_engine.spec.prompt_files.names import ambiguous, match
from padtone_engine.spec.prompt_files.table import HEAD_ROWS, Entry, Row, candidates, find_header, find_layout

Sheets = dict[str, list[Row]]


class _NotText(str):
    """Stands for a cell whose text is lost. That is an error only among the prompts."""


def workbook_entries(content: bytes, column: str | None) -> Iterator[Entry]:
    heads = _read(content, None, HEAD_ROWS)
    if not heads:
        return
    name, column = _choose_sheet(heads, column)
    layout = find_layout(heads[name], column)
    for row in layout.body(_read(content, name, None)[name]):
        entry = layout.entry(row, f"row {row.number} of sheet {name!r}")
        if isinstance(entry.prompt, _NotText):
            raise PadtoneError(f"The prompt in {entry.place} is {entry.prompt}.")
        yield entry


def _choose_sheet(heads: Sheets, column: str | None) -> tuple[str, str | None]:
    for name in heads:
        if column and column[: len(name) + 1].casefold() == f"{name}!".casefold():
            return name, column[len(name) + 1 :]
    headers = {name: find_header(head, column) for name, head in heads.items()}
    named = {
        name: cells
        for name, header in headers.items()
        if header and (cells := [cell for cell in header.cells if match(cell, column)])
    }
    if len(named or heads) == 1:
        return next(iter(named or heads)), column
    choices = named or {name: candidates(head) for name, head in heads.items()}
    labels = (f"{name}!{cell}" for name, cells in choices.items() for cell in cells)
    missing = f"No sheet has a column {column or 'prompt'!r:.80}."
    raise ambiguous("Several sheets could hold the prompts." if named else missing, labels)


def _read(content: bytes, only: str | None, most_rows: int | None) -> Sheets:
    """The rows that are not blank, of each visible sheet that has any."""
    import openpyxl

    try:
        with zipfile.ZipFile(BytesIO(content)) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
                raise over_limit(MAX_UNPACKED_BYTES, "bytes when unpacked")
        # openpyxl warns of styles and extensions that it drops.
        with warnings.catch_warnings(action="ignore"):
            typed, shown = (
                openpyxl.load_workbook(BytesIO(content), read_only=True, data_only=data_only, keep_links=False)
                for data_only in (False, True)
            )
            names = [sheet.title for sheet in typed.worksheets if sheet.sheet_state == "visible"]
            return {
                name: rows
                for name in ([only] if only else names)
                if (rows := list(islice(_rows(typed[name], shown[name]), most_rows)))
            }
    except PadtoneError:
        raise
    # A damaged workbook fails in the zip, XML or openpyxl layer, each with errors of its own.
    except Exception as error:
        raise PadtoneError("The file is damaged, has a password or is no workbook. Save it again as .xlsx.") from error


def _rows(typed: Any, shown: Any) -> Iterator[Row]:
    # Some programs declare a wrong size, which would cut the sheet short.
    typed.reset_dimensions()
    shown.reset_dimensions()
    # Lazy, so a sheet with no formulas is parsed once.
    results = enumerate(shown.iter_rows(), 1)
    cell_count = row_count = 0
    for number, cells in enumerate(typed.iter_rows(), 1):
        cell_count += max(len(cells), 1)
        if cell_count > MAX_VALUES:
            raise over_limit(MAX_VALUES, "cells in a sheet")
        has_formula = any(cell.data_type == "f" for cell in cells)
        values = next(row for at, row in results if at == number) if has_formula else cells
        if any(texts := [_text(cell, value) for cell, value in zip(cells, values, strict=True)]):
            row_count += 1
            if row_count > MAX_PROMPTS + HEAD_ROWS:
                raise over_limit(MAX_PROMPTS, "prompts")
            yield Row(number, texts)


def _text(typed: Any, shown: Any) -> str:
    value = shown.value
    if typed.data_type == "f" and value is None and shown.data_type == "n":
        # A formula that no spreadsheet has computed is text that a script wrote, unless it refers to other cells.
        if isinstance(typed.value, str) and not re.search(r"\b[A-Z]{1,3}\$?\d+\b", typed.value):
            return typed.value.strip()
        return _NotText("a formula with no saved result. Open the workbook in a spreadsheet and save it")
    if shown.data_type == "e":
        return _NotText(f"the error {value}. Format the cell as text and type the prompt again")
    if isinstance(value, date | time | timedelta):
        return _NotText("a date or time. Format the cell as text and type the prompt again")
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int | float):
        return f"{value * 100:.15g}%" if "%" in shown.number_format else f"{value:.15g}"
    return re.sub(r"(?:_x000D_|\r)\n?", "\n", value or "").strip()
