"""What panels ask of the reader and the analyst. Each function runs in that process."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from io import BytesIO
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from padtone_engine.core.attention import Attention
from padtone_engine.core.errors import PadtoneError
from padtone_engine.core.options import Condition, Options
from padtone_engine.core.result import Result
from padtone_engine.export.grid import Grid
from padtone_engine.export.of_audit import example_columns
from padtone_engine.export.pages import Part, part_bytes, report_page
from padtone_engine.export.recipe import Recipe, image_bytes, read_recipe
from padtone_engine.export.recognising import later_pages
from padtone_engine.export.study_file import study_bytes
from padtone_engine.export.writing import check_lone_page, write_pages
from padtone_engine.planning.study import Study
from padtone_engine.planning.sweep import Sweep
from padtone_engine.prompts.files import AmbiguousColumnError
from padtone_engine.statistics.audit import Audit, read_audit
from padtone_engine.statistics.report import Report, read_report, scores_by_prompt
from padtone_engine.workspace import upkeep
from padtone_engine.workspace.gallery import Filter, Tile, find_items, read_tiles
from padtone_engine.workspace.ledger import Ledger, StudyRecord, study_names
from padtone_engine.workspace.store import HistoryEntry, Workspace

_PREVIEW_SIDE = 2000


@dataclass(frozen=True)
class Studies:
    names: list[str]
    report: Report | None


@dataclass(frozen=True)
class Drawn:
    png: bytes  # the first page
    pages: int
    warning: str


def stored_result(workspace: Path, key: str, options: Options, full_key: str | None) -> tuple[Result, Result | None]:
    opened = Workspace(workspace)
    if (result := opened.find(key, options)) is None:
        raise PadtoneError("This image is lost or damaged, or came from a misread model. Generate makes it again.")
    return result, opened.find(full_key, options.under(Condition())) if full_key else None


def stored_attention(workspace: Path, key: str) -> tuple[str, Attention | None]:
    return key, Workspace(workspace).attention(key)


def studies(workspace: Path, name: str | None) -> Studies:
    """With no name, the report is of the study that was started last."""
    opened = Workspace(workspace)
    names = study_names(opened)
    name = names[-1] if name is None and names else name
    return Studies(names, read_report(Ledger(opened, name)) if name and name in names else None)


def definition(workspace: Path, name: str) -> Study:
    return Ledger(Workspace(workspace), name).definition()


def prompt_means(workspace: Path, name: str, place: int) -> tuple[str, int, list[dict[str, float]]]:
    return name, place, scores_by_prompt(Ledger(Workspace(workspace), name), place)


def gallery_items(workspace: Path, name: str, chosen: Filter) -> NDArray[np.int64]:
    return find_items(Ledger(Workspace(workspace), name), chosen)


def gallery_tiles(workspace: Path, name: str, place: int, items: Sequence[int]) -> dict[int, Tile]:
    return read_tiles(Ledger(Workspace(workspace), name), place, items)


def stored_audit(workspace: Path, name: str) -> tuple[Audit, list[list[Result]], StudyRecord] | None:
    opened = Workspace(workspace)
    if name not in study_names(opened, ("audit",)):
        return None
    ledger = Ledger(opened, name)
    return read_audit(ledger), example_columns(ledger), ledger.record


def study_preview(workspace: Path, study: Study) -> object:
    """A Preview, or the columns to choose from."""
    from padtone_engine.studies.preview import preview_study

    try:
        return preview_study(study, Workspace(workspace))
    except AmbiguousColumnError as error:
        return error.candidates


def sweep_cost(workspace: Path, sweep: Sweep) -> str:
    from padtone_engine.studies.preview import plan_for, preview_study

    plan = plan_for(sweep)
    return f"{len(plan.cells):,} cells: {preview_study(plan.study, Workspace(workspace)).cost}"


def recipe_in(workspace: Path, path: Path) -> tuple[Recipe, Options, list[str], bool]:
    """Last, whether its weights have been used in this workspace."""
    recipe, opened = read_recipe(path), Workspace(workspace)
    return recipe, *recipe.located(opened), recipe.weights.fingerprint in opened.known_files()[0]


def drawn(workspace: Path, part: Part, width: str, whole: bool = False) -> Drawn:
    from padtone_engine.export.fonts import font_warning

    pages = _pages(workspace, part, ".png", width)
    with Image.open(BytesIO(pages[0])) as image:
        if not whole and max(image.size) > _PREVIEW_SIDE:
            image.thumbnail((_PREVIEW_SIDE, _PREVIEW_SIDE))
            image.save(smaller := BytesIO(), "PNG", compress_level=1)
            pages[0] = smaller.getvalue()
    return Drawn(pages[0], len(pages), font_warning(part.all_text if isinstance(part, Grid) else part.title))


def save_part(workspace: Path, part: Part, width: str, path: Path) -> Path:
    return _save(path, _pages(workspace, part, path.suffix, width))


def save_image(result: Result, path: Path) -> Path:
    return _save(path, [image_bytes(result)])


def save_study(study: Study, path: Path) -> Path:
    return _save(path, [study_bytes(study, path.parent)])


def save_report(workspace: Path, name: str, path: Path) -> Path:
    check_lone_page(path)
    return _save(path, [report_page(Ledger(Workspace(workspace), name))])


def disk_use(workspace: Path) -> dict[str, int]:
    return upkeep.disk_use(Workspace(workspace))


def stored_studies(workspace: Path) -> list[str]:
    return study_names(Workspace(workspace), ("study", "audit", "sweep"))


def delete_history(workspace: Path, entry: HistoryEntry | None) -> None:
    upkeep.delete_history(Workspace(workspace), entry)


def delete_studies(workspace: Path, names: Sequence[str]) -> None:
    for name in names:
        upkeep.delete_study(Workspace(workspace), name)


def _save(path: Path, pages: Sequence[bytes]) -> Path:
    """If `path` exists, the user has agreed to replace it, and with it the figure whose first page it is."""
    if (earlier := later_pages(path)) and not path.exists():
        raise PadtoneError(f"{earlier[0].name} is a page of an earlier figure of this name. Choose another name.")
    return write_pages(path, pages, force=True)[0]


def _pages(workspace: Path, part: Part, suffix: str, width: str) -> list[bytes]:
    if isinstance(part, Grid) and part.overlay:
        opened = Workspace(workspace)
        part = replace(
            part,
            columns=[
                [replace(one, attention=opened.attention(one.request.key)) for one in column] for column in part.columns
            ],
        )
    return part_bytes(part, suffix, width)
