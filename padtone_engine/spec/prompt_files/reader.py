"""From a path to checked prompts."""

import re
from collections.abc import Iterator
from io import BytesIO, TextIOWrapper
from itertools import islice
from pathlib import Path

from padtone_engine.spec.errors import PadtoneError
from padtone_engine.spec.frozen import Frozen
from padtone_engine.spec.options import check_prompt
from padtone_engine.spec.prompt_files.delimited import list_entries, table_entries
from padtone_engine.spec.prompt_files.limits import MAX_FILE_BYTES, MAX_PROMPTS, over_limit
from padtone_engine.spec.prompt_files.nested import json_entries
from padtone_engine.spec.prompt_files.table import Entry
from padtone_engine.spec.prompt_files.workbook import workbook_entries

SUFFIXES: tuple[str, ...] = (".txt", ".csv", ".tsv", ".json", ".jsonl", ".ndjson", ".xlsx")
_NOT_UTF8 = "The file is not UTF-8 text. Save it as UTF-8; in Excel, choose the type 'CSV UTF-8' or .xlsx."


class Prompt(Frozen):
    prompt: str
    category: str | None = None


def read_prompts(path: Path, column: str | None = None) -> list[Prompt]:
    """The file's prompts in order. `column` is a column's or key's name in any letter case, or a column's number."""
    try:
        filled = (entry for entry in _entries(path, (column or "").strip() or None) if entry.prompt.strip())
        entries = list(islice(filled, MAX_PROMPTS + 1))
        if len(entries) > MAX_PROMPTS:
            raise over_limit(MAX_PROMPTS, "prompts")
        if not entries:
            raise PadtoneError("The file has no prompts.")
        return [_checked(entry) for entry in entries]
    except PadtoneError as error:
        # Names and excerpts come from the file, and may hold half a surrogate pair that cannot be printed.
        error.args = (f"{path.name}: {error}".encode(errors="backslashreplace").decode(),)
        raise


def _entries(path: Path, column: str | None) -> Iterator[Entry]:
    suffix = path.suffix.lower()
    if suffix not in SUFFIXES:
        raise PadtoneError(f"A prompt file's name ends in one of {', '.join(SUFFIXES)}. Save it as one of these.")
    content = _content(path)
    if suffix == ".xlsx":
        return workbook_entries(content, column)
    try:
        text = TextIOWrapper(BytesIO(content), encoding="utf-8-sig").read()
    except UnicodeDecodeError:
        raise PadtoneError(_NOT_UTF8) from None
    if "\0" in text:
        raise PadtoneError(_NOT_UTF8)
    # Files that were joined keep a byte-order mark at the start of each part.
    text = text.replace("\n\ufeff", "\n")
    # A list pasted from a chat keeps its code fence.
    text = re.sub(r"(?m)^```\w*$", "", text)
    if suffix == ".txt":
        return list_entries(text, column)
    if suffix in (".csv", ".tsv"):
        return table_entries(text, column, "," if suffix == ".csv" else "\t")
    return json_entries(text, column)


def _content(path: Path) -> bytes:
    try:
        if path.exists() and not path.is_file():
            raise PadtoneError("This is not a file.")
        if path.stat().st_size > MAX_FILE_BYTES:
            raise over_limit(MAX_FILE_BYTES, "bytes")
        return path.read_bytes()
    except (OSError, ValueError) as error:
        raise PadtoneError(f"Cannot read {path}: {getattr(error, 'strerror', error)}.") from None


def _checked(entry: Entry) -> Prompt:
    try:
        prompt = check_prompt(entry.prompt.strip())
        return Prompt(prompt=prompt, category=check_prompt(entry.category.strip()) or None)
    except PadtoneError as error:
        raise PadtoneError(f"At {entry.place}: {error}") from None
