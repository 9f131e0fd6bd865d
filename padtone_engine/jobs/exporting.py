"""Jobs that draw a figure or write a file. Those that write reply with the file's path."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from io import BytesIO
from pathlib import Path
from typing import TYPE_CHECKING

from PIL import Image

from padtone_engine.core.errors import PadtoneError
from padtone_engine.core.result import Result
from padtone_engine.export.grid import Grid
from padtone_engine.export.image_table import image_table_bytes
from padtone_engine.export.pages import Part, part_bytes, report_page
from padtone_engine.export.recipe import image_bytes
from padtone_engine.export.recognising import later_pages
from padtone_engine.export.study_file import study_bytes
from padtone_engine.export.writing import check_lone_page, write_pages
from padtone_engine.jobs.protocol import SimpleJob
from padtone_engine.jobs.replies import Drawn
from padtone_engine.planning.study import Study
from padtone_engine.statistics.comparisons import Comparison
from padtone_engine.workspace.ledger import Ledger
from padtone_engine.workspace.store import Workspace

if TYPE_CHECKING:
    from pandas import DataFrame

_PREVIEW_SIDE = 2000


@dataclass(frozen=True)
class DrawFigure(SimpleJob[Drawn]):
    workspace: Path
    part: Part
    width: str
    full_size: bool = False

    def reply(self) -> Drawn:
        from padtone_engine.export.fonts import font_warning  # it imports matplotlib, which the window does not need

        pages = _pages(self.workspace, self.part, ".png", self.width)
        with Image.open(BytesIO(pages[0])) as image:
            if not self.full_size and max(image.size) > _PREVIEW_SIDE:
                image.thumbnail((_PREVIEW_SIDE, _PREVIEW_SIDE))
                image.save(smaller := BytesIO(), "PNG", compress_level=1)
                pages[0] = smaller.getvalue()
        text = self.part.all_text if isinstance(self.part, Grid) else self.part.title
        return Drawn(pages[0], len(pages), font_warning(text))


@dataclass(frozen=True)
class SavePart(SimpleJob[Path]):
    """A grid, a chart or a table."""

    workspace: Path
    part: Part
    width: str
    path: Path

    def reply(self) -> Path:
        return _save(self.path, _pages(self.workspace, self.part, self.path.suffix, self.width))


@dataclass(frozen=True)
class SaveImage(SimpleJob[Path]):
    result: Result
    path: Path

    def reply(self) -> Path:
        return _save(self.path, [image_bytes(self.result)])


@dataclass(frozen=True)
class SaveStudy(SimpleJob[Path]):
    study: Study
    path: Path

    def reply(self) -> Path:
        return _save(self.path, [study_bytes(self.study, self.path.parent)])


@dataclass(frozen=True, eq=False)
class SaveImageTable(SimpleJob[Path]):
    frame: "DataFrame"
    path: Path

    def reply(self) -> Path:
        return _save(self.path, [image_table_bytes(self.frame, self.path.suffix)])


@dataclass(frozen=True)
class SaveReport(SimpleJob[Path]):
    workspace: Path
    name: str
    path: Path
    comparison: Comparison | None = None

    def reply(self) -> Path:
        check_lone_page(self.path)
        return _save(self.path, [report_page(Ledger(Workspace(self.workspace), self.name), self.comparison)])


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
