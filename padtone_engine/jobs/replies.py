"""The replies that are more than one of the engine's own values."""

from dataclasses import dataclass
from typing import NamedTuple

from PIL.Image import Image

from padtone_engine.core.attention import Attention
from padtone_engine.core.options import Options
from padtone_engine.core.profile import Profile
from padtone_engine.core.result import Result
from padtone_engine.core.scorers import Sources
from padtone_engine.core.tokens import Tokens
from padtone_engine.export.recipe import Recipe
from padtone_engine.statistics.audit import Audit
from padtone_engine.statistics.report import Report
from padtone_engine.statistics.scores import Scores
from padtone_engine.workspace.ledger import StudyRecord


@dataclass(frozen=True)
class Described:
    profile: Profile
    tokens: Tokens
    download_bytes: int | None  # None: the weights are here


@dataclass(frozen=True)
class LacksBase:
    """The model is a single file whose base the user has to name."""

    message: str


@dataclass(frozen=True)
class ColumnChoice:
    """Several columns of the prompt file could hold the prompts."""

    candidates: tuple[str, ...]


@dataclass(frozen=True)
class SweepCost:
    text: str
    notes: tuple[str, ...]  # on a map over prompts; the strip has those of one prompt


@dataclass(frozen=True)
class Generated:
    cell: Options
    outcome: Result | str  # or why there is none


@dataclass(frozen=True)
class Previewed:
    cell: Options
    image: Image


@dataclass(frozen=True)
class AttentionMaps:
    key: str  # of the image's request
    attention: Attention | None  # None: none are stored


@dataclass(frozen=True)
class PluginLoaded:
    edits: tuple[str, ...]
    measures: tuple[str, ...]


@dataclass(frozen=True)
class Scored:
    sources: Sources
    scores: dict[str, Scores]


class StoredResult(NamedTuple):
    result: Result
    full: Result | None


@dataclass(frozen=True)
class Studies:
    names: list[str]
    report: Report | None


@dataclass(frozen=True)
class PromptScores:
    study: str
    variant: int
    means: list[dict[str, float]]  # for each condition, by prompt


@dataclass(frozen=True)
class StoredAudit:
    audit: Audit
    examples: list[list[Result]]  # columns of a grid
    record: StudyRecord


@dataclass(frozen=True)
class LocatedRecipe:
    recipe: Recipe
    options: Options  # with the paths that this workspace knows
    missing: list[str]  # the files that it does not know
    is_known: bool  # its weights have been used in this workspace


@dataclass(frozen=True)
class Drawn:
    png: bytes  # the first page
    pages: int
    warning: str
