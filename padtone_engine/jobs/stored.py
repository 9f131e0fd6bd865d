"""Jobs that read or delete what a workspace holds."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from padtone_engine.core.conditions import Condition
from padtone_engine.core.errors import PadtoneError
from padtone_engine.core.options import Options
from padtone_engine.export.image_table import images_frame
from padtone_engine.export.of_audit import example_columns
from padtone_engine.export.recipe import read_recipe
from padtone_engine.jobs.protocol import SimpleJob
from padtone_engine.jobs.replies import AttentionMaps, LocatedRecipe, PromptScores, StoredAudit, StoredResult, Studies
from padtone_engine.planning.study import Kind, Study
from padtone_engine.statistics.audit import read_audit
from padtone_engine.statistics.comparisons import Comparison
from padtone_engine.statistics.report import Report, read_report, scores_by_prompt
from padtone_engine.workspace import upkeep
from padtone_engine.workspace.gallery import Filter, Tile, find_items, read_tiles
from padtone_engine.workspace.ledger import Ledger, study_names
from padtone_engine.workspace.store import HistoryEntry, Workspace

if TYPE_CHECKING:
    from pandas import DataFrame


@dataclass(frozen=True)
class ReadHistory(SimpleJob[list[HistoryEntry]]):
    workspace: Path
    limit: int

    def reply(self) -> list[HistoryEntry]:
        return Workspace(self.workspace).history(self.limit)


@dataclass(frozen=True)
class ReadResult(SimpleJob[StoredResult]):
    workspace: Path
    key: str
    options: Options
    full_key: str | None

    def reply(self) -> StoredResult:
        workspace = Workspace(self.workspace)
        if (result := workspace.find(self.key, self.options)) is None:
            raise PadtoneError("This image is lost or damaged, or came from a misread model. Generate makes it again.")
        full = workspace.find(self.full_key, self.options.under(Condition())) if self.full_key else None
        return StoredResult(result, full)


@dataclass(frozen=True)
class ReadAttention(SimpleJob[AttentionMaps]):
    workspace: Path
    key: str

    def reply(self) -> AttentionMaps:
        return AttentionMaps(self.key, Workspace(self.workspace).attention(self.key))


@dataclass(frozen=True)
class ReadStudies(SimpleJob[Studies]):
    workspace: Path
    name: str | None  # of the one to report on; by default, the one that was started last

    def reply(self) -> Studies:
        workspace = Workspace(self.workspace)
        names = study_names(workspace)
        name = names[-1] if self.name is None and names else self.name
        return Studies(names, read_report(Ledger(workspace, name)) if name and name in names else None)


@dataclass(frozen=True)
class ReadComparison(SimpleJob[Report]):
    workspace: Path
    name: str
    comparison: Comparison

    def reply(self) -> Report:
        return read_report(Ledger(Workspace(self.workspace), self.name), self.comparison)


@dataclass(frozen=True)
class ReadImageTable(SimpleJob["DataFrame"]):
    workspace: Path
    name: str

    def reply(self) -> "DataFrame":
        return images_frame([Ledger(Workspace(self.workspace), self.name)])


@dataclass(frozen=True)
class ReadStudyDefinition(SimpleJob[Study]):
    workspace: Path
    name: str

    def reply(self) -> Study:
        return Ledger(Workspace(self.workspace), self.name).definition()


@dataclass(frozen=True)
class ReadPromptScores(SimpleJob[PromptScores]):
    workspace: Path
    name: str
    variant: int

    def reply(self) -> PromptScores:
        means = scores_by_prompt(Ledger(Workspace(self.workspace), self.name), self.variant)
        return PromptScores(self.name, self.variant, means)


@dataclass(frozen=True)
class FindGalleryItems(SimpleJob[NDArray[np.int64]]):
    workspace: Path
    name: str
    chosen: Filter

    def reply(self) -> NDArray[np.int64]:
        return find_items(Ledger(Workspace(self.workspace), self.name), self.chosen)


@dataclass(frozen=True)
class ReadGalleryTiles(SimpleJob[dict[int, Tile]]):
    workspace: Path
    name: str
    variant: int
    items: tuple[int, ...]

    def reply(self) -> dict[int, Tile]:
        return read_tiles(Ledger(Workspace(self.workspace), self.name), self.variant, self.items)


@dataclass(frozen=True)
class ReadAudit(SimpleJob[StoredAudit | None]):
    workspace: Path
    name: str

    def reply(self) -> StoredAudit | None:
        workspace = Workspace(self.workspace)
        if self.name not in study_names(workspace, ("audit",)):
            return None
        ledger = Ledger(workspace, self.name)
        return StoredAudit(read_audit(ledger), example_columns(ledger), ledger.record)


@dataclass(frozen=True)
class LocateRecipe(SimpleJob[LocatedRecipe]):
    """Reads an exported figure's recipe, and looks for its files among those that the workspace has used."""

    workspace: Path
    figure: Path

    def reply(self) -> LocatedRecipe:
        recipe, workspace = read_recipe(self.figure), Workspace(self.workspace)
        options, missing = recipe.located(workspace)
        return LocatedRecipe(recipe, options, missing, recipe.weights.fingerprint in workspace.known_files()[0])


@dataclass(frozen=True)
class MeasureDiskUse(SimpleJob[dict[str, int]]):
    workspace: Path

    def reply(self) -> dict[str, int]:
        return upkeep.disk_use(Workspace(self.workspace))


@dataclass(frozen=True)
class ListStudies(SimpleJob[list[str]]):
    workspace: Path
    kinds: tuple[Kind, ...] = ("study", "audit", "sweep")

    def reply(self) -> list[str]:
        return study_names(Workspace(self.workspace), self.kinds)


@dataclass(frozen=True)
class DeleteHistory(SimpleJob[None]):
    workspace: Path
    entry: HistoryEntry | None  # None: all of it

    def reply(self) -> None:
        upkeep.delete_history(Workspace(self.workspace), self.entry)


@dataclass(frozen=True)
class DeleteStudies(SimpleJob[None]):
    workspace: Path
    names: tuple[str, ...]

    def reply(self) -> None:
        for name in self.names:
            upkeep.delete_study(Workspace(self.workspace), name)
