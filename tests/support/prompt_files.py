"""Writes and reads prompt files for tests."""

import io
import re
import zipfile

import openpyxl

from padtone_engine.prompts.files import (
    read_prompts,
)


def texts(path, column=None):
    return [prompt.prompt for prompt in read_prompts(path, column)]


def book(**sheets):
    document = openpyxl.Workbook()
    document.remove(document.active)
    for name, rows in sheets.items():
        sheet = document.create_sheet(name)
        sheet.sheet_state = "hidden" if name == "hidden" else "visible"
        for row in rows:
            sheet.append(row)
    document.save(content := io.BytesIO())
    return content.getvalue()


def edited(content, old, new):
    with zipfile.ZipFile(io.BytesIO(content)) as source, zipfile.ZipFile(result := io.BytesIO(), "w") as target:
        for name in source.namelist():
            target.writestr(name, re.sub(old, new, source.read(name)))
    return result.getvalue()


def short(value):
    return "workbook" if isinstance(value, bytes) else str(value)[:50]


def noted(path, column=None):
    prompts = read_prompts(path, column, notes := [])
    assert all(note.startswith(f"{path.name}: ") for note in notes)
    return [one.prompt for one in prompts], [note.removeprefix(f"{path.name}: ") for note in notes]
