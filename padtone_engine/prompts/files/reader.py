"""From a path to checked prompts."""

import re
from collections.abc import Hashable
from pathlib import Path

from padtone_engine.core.errors import PadtoneError
from padtone_engine.core.settings import check_prompt
from padtone_engine.prompts.files.columns import field_names
from padtone_engine.prompts.files.delimited import read_delimited, read_lines
from padtone_engine.prompts.files.findings import Entry, Findings
from padtone_engine.prompts.files.limits import MAX_FILE_BYTES, MAX_PROMPTS, require_within
from padtone_engine.prompts.files.nested import read_json
from padtone_engine.prompts.files.workbook import read_workbook
from padtone_engine.prompts.prompt import Prompt

SUFFIXES: tuple[str, ...] = (".txt", ".csv", ".tsv", ".json", ".jsonl", ".ndjson", ".xlsx")


def read_prompts(path: Path, column: str | None = None, notes: list[str] | None = None) -> list[Prompt]:
    """The file's prompts in order. What is left out or may be misread is added to `notes`."""
    try:
        found = _read(path, (column or "").strip() or None)
        entries = [entry for entry in found.entries if entry.text.strip() and not entry.is_left_out]
        require_within(len(entries), MAX_PROMPTS, "prompts")
        if not entries:
            raise PadtoneError("The file has no prompts.")
        names, about_fields = field_names(found, entries)
        prompts = [_checked(entry, names) for entry in entries]
        if notes is not None:
            notes += (_about(path, note) for note in (*about_fields, *found.notes()))
        return prompts
    except PadtoneError as error:
        error.args = (_about(path, str(error)),)
        raise


def _about(path: Path, message: str) -> str:
    # Names and excerpts come from the file, and may hold half a surrogate pair that cannot be printed.
    return f"{path.name}: {message}".encode(errors="backslashreplace").decode()


def _read(path: Path, column: str | None) -> Findings:
    suffix = path.suffix.lower()
    if suffix not in SUFFIXES:
        raise PadtoneError(f"A prompt file's name ends in one of {', '.join(SUFFIXES)}. Save it as one of these.")
    try:
        require_within(path.stat().st_size, MAX_FILE_BYTES, "bytes")
        if not path.is_file():
            raise PadtoneError("This is not a file.")
        content = path.read_bytes() if suffix == ".xlsx" else path.read_bytes().decode("utf-8-sig")
    except UnicodeDecodeError:
        raise PadtoneError("The file is not UTF-8 text. Save it as UTF-8; in Excel, choose 'CSV UTF-8'.") from None
    except (OSError, ValueError) as error:
        raise PadtoneError(f"Cannot read {path}: {getattr(error, 'strerror', error)}.") from None
    if isinstance(content, bytes):
        return read_workbook(content, column)
    if "\0" in content:
        raise PadtoneError("The file holds a NUL character, as UTF-16 text does. Save it as UTF-8.")
    # On Windows, a script that uses Python's csv module often ends its lines with two carriage returns.
    text = re.sub(r"\r?\r\n|\r", "\n", content)
    # Each part of a joined file keeps its byte-order mark, and Markdown keeps its fence and the rule of a table.
    text = re.sub(r"(?m)^(\ufeff|```\w* *$|\|[ :]*---[-:| ]*$)", "", text)
    if suffix in (".csv", ".tsv"):
        return read_delimited(text, column, "," if suffix == ".csv" else "\t")
    return read_lines(text, column) if suffix == ".txt" else read_json(text, column)


def _checked(entry: Entry, names: dict[Hashable, str]) -> Prompt:
    fields = {name: entry.fields.get(column, "") for column, name in names.items()}
    try:
        text, category = check_prompt(entry.text.strip()), check_prompt(entry.category.strip())
        return Prompt.model_validate({"prompt": text, "category": category or None} | fields)
    except PadtoneError as error:
        raise PadtoneError(f"At {entry.place}: {error}") from None
