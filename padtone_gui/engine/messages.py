"""Jobs that go to a child process, and the events that come back."""

from dataclasses import dataclass
from pathlib import Path

from padtone_engine.spec.options import Length, Options
from padtone_engine.spec.profile import Profile
from padtone_engine.spec.result import Result
from padtone_engine.spec.tokens import Tokens
from padtone_engine.workspace.store import HistoryEntry


@dataclass(frozen=True)
class Describe:
    model: str
    prompt: str
    length: Length


@dataclass(frozen=True)
class Described:
    profile: Profile
    tokens: Tokens
    download_bytes: int | None  # None: the weights are here


@dataclass(frozen=True)
class Generate:
    workspace: Path
    cells: tuple[Options, ...]


@dataclass(frozen=True)
class Generated:
    cell: Options
    outcome: Result | str  # or why there is none


@dataclass(frozen=True)
class Check:
    """Answered with one Verdict per law."""

    options: Options


@dataclass(frozen=True)
class ReadHistory:
    workspace: Path
    limit: int


@dataclass(frozen=True)
class History:
    entries: list[HistoryEntry]


@dataclass(frozen=True)
class OpenEntry:
    """Answered with the stored Result."""

    workspace: Path
    entry: HistoryEntry


@dataclass(frozen=True)
class ExportGrid:
    columns: list[list[Result]]
    path: Path


@dataclass(frozen=True)
class SaveImage:
    result: Result
    path: Path


@dataclass(frozen=True)
class Saved:
    path: Path


@dataclass(frozen=True)
class Failed:
    message: str
    fatal: bool = False  # the process is replaced


@dataclass(frozen=True)
class Idle:
    """The child has started, or its job has ended."""


@dataclass(frozen=True)
class Interrupt:
    """Tells the child to drop its job."""


@dataclass(frozen=True)
class Event:
    job: object
    content: object
