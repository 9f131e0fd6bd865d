"""Tells an earlier export's files by their names and contents, where no list of them lies beside them."""

import html
import json
import re
from pathlib import Path
from typing import Literal

from padtone_engine.export.metadata import Metadata, read_metadata
from padtone_engine.export.recipe import RECIPE_MARK
from padtone_engine.export.saving import FIGURE_SUFFIXES, page_mark

FolderKind = Literal["report", "sweep"]
_REPORT_PAGE = re.compile(r'<!DOCTYPE html><html lang="en">.*?<h1>(.*?)</h1>.*<h2>Method</h2>.*Padding Tone', re.DOTALL)
_REPORT_FILE = re.compile(
    r"(results|beside-the-paper|by-category|audit)\.(csv|tex)"
    r"|(clip-scores|lora-scales|recovered|(kid|prompts|examples)(-\d+)?(-page-\d+)?)\.(png|pdf|svg)"
)
_SWEEP_FILE = re.compile(r"sweep\.(csv|png|pdf|svg)|(full|other|\d+(-\d+)?)\.png")
_TABLE_START = re.compile(
    r"\ufeff(Model,(Category,)?Condition,n,|Level,Pads are,|[a-z,]+,clip_image,clip_(text|image low),)"
    r"|\\begin\{table\*\}\n\\centering\n\\resizebox\{\\ifdim"
)
_SECONDS_BETWEEN_PAGES = 2
_SECONDS_FOR_A_FOLDER = 60


def later_pages(path: Path) -> list[Path]:
    """The pages from the second on of an earlier figure of this name."""
    name = re.compile(rf"{re.escape(path.stem)}-([2-9]|[1-9]\d+){re.escape(path.suffix)}")
    if path.suffix.lower() not in (".png", ".svg"):
        return []
    pages = {int(found[1]): file for file in path.parent.glob("*-*") if (found := name.fullmatch(file.name))}
    marked = [file for page, file in sorted(pages.items()) if _metadata(file).source == page_mark(page)]
    return marked or _unmarked_pages(path, pages)


def unlisted_files(folder: Path, kind: FolderKind) -> list[Path]:
    if kind == "sweep":
        return _sweep_files(folder)
    # Several studies had a folder each.
    subfolders = [one for one in sorted(folder.glob("[1-9]*-*")) if _is_study_folder(one)]
    return [file for one in (folder, *(subfolders if len(subfolders) > 1 else ())) for file in _report_files(one)]


def study_folder(place: int, study: str) -> str:
    return f"{place}-{re.sub(r'[^A-Za-z0-9]+', '-', study).strip('-'):.60}"


def _unmarked_pages(first: Path, pages: dict[int, Path]) -> list[Path]:
    """Pages of one figure share its recipe, and were written together. A second export of it was not."""
    own, found = _metadata(first), [first]
    if own.source or not own.description or not own.description.startswith(RECIPE_MARK):
        return []
    while (page := pages.get(len(found) + 1)) and _metadata(page) == own:
        if abs(_seconds_between(found[-1], page)) > _SECONDS_BETWEEN_PAGES or page.read_bytes() == first.read_bytes():
            break
        found.append(page)
    return found[1:]


def _is_study_folder(folder: Path) -> bool:
    place, study = folder.name.partition("-")[0], _study_in(folder)
    if study is None or not place.isdecimal() or any(folder.glob(".padtone-*")):
        return False
    return folder.name == study_folder(int(place), study)


def _study_in(folder: Path) -> str | None:
    page = folder / "report.html"
    found = _REPORT_PAGE.match(page.read_text("utf-8", "replace")) if page.is_file() else None
    return html.unescape(found[1]) if found else None


def _report_files(folder: Path) -> list[Path]:
    if _study_in(folder) is None:
        return []
    page = folder / "report.html"
    parts = [file for file in sorted(folder.iterdir()) if _REPORT_FILE.fullmatch(file.name) and _is_padtones(file)]
    # The page is written last, so a file that is much newer has been edited.
    return [page, *(file for file in parts if _seconds_between(page, file) <= _SECONDS_FOR_A_FOLDER)]


def _sweep_files(folder: Path) -> list[Path]:
    summary = folder / "sweep.json"
    try:
        images = {cell["image"] for cell in json.loads(summary.read_bytes())["cells"]}
    except (OSError, ValueError, LookupError, TypeError):
        return []
    images |= {"images/full.png", "images/other.png"}
    named = [*folder.glob("sweep.*"), *(file for file in folder.glob("images/*") if f"images/{file.name}" in images)]
    return [summary, *(file for file in sorted(named) if _SWEEP_FILE.fullmatch(file.name) and _is_padtones(file))]


def _is_padtones(file: Path) -> bool:
    """A plot has a description that is empty, where other programs' plots have none."""
    if file.suffix in FIGURE_SUFFIXES:
        description = _metadata(file).description
        return description is not None and (not description or description.startswith(RECIPE_MARK))
    return file.is_file() and bool(_TABLE_START.match(file.read_text("utf-8", "replace")))


def _metadata(file: Path) -> Metadata:
    try:
        return read_metadata(file)
    except OSError:
        return Metadata()


def _seconds_between(earlier: Path, later: Path) -> float:
    return later.stat().st_mtime - earlier.stat().st_mtime
