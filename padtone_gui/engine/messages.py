"""Jobs that go to a child process, and the events that come back."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from uuid import UUID, uuid4

from PIL.Image import Image

from padtone_engine.core.attention import Focus
from padtone_engine.core.options import Length, Options
from padtone_engine.core.profile import Profile
from padtone_engine.core.result import Result
from padtone_engine.core.scorers import Sources
from padtone_engine.core.tokens import Tokens
from padtone_engine.planning.study import Study
from padtone_engine.planning.sweep import Sweep
from padtone_engine.statistics.scores import Scores
from padtone_engine.workspace.store import HistoryEntry


@dataclass(frozen=True)
class Describe:
    model: str
    prompt: str
    length: Length
    swaps: tuple[str, ...] = ()


@dataclass(frozen=True)
class Described:
    profile: Profile
    tokens: Tokens
    download_bytes: int | None  # None: the weights are here


@dataclass(frozen=True)
class Generate:
    workspace: Path
    cells: tuple[Options, ...]
    attends: bool = False  # capture attention even where that rules out a shortcut


@dataclass(frozen=True)
class Generated:
    cell: Options
    outcome: Result | str  # or why there is none


@dataclass(frozen=True)
class Previewed:
    cell: Options
    image: Image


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
class Attend:
    """Answered with each request's key and Attention."""

    workspace: Path
    wanted: tuple[tuple[Options, str], ...]
    focus: Focus


@dataclass(frozen=True, eq=False)
class RunStudy:
    """Answered with the study's name once it has begun."""

    workspace: Path
    study: Study
    ticket: UUID = field(default_factory=uuid4)  # the same after an interruption


@dataclass(frozen=True, eq=False)
class RunSweep:
    """Answered with a CausalMap from time to time."""

    workspace: Path
    sweep: Sweep
    ticket: UUID = field(default_factory=uuid4)


@dataclass(frozen=True)
class RunAudit:
    """Answered with the Audit."""

    workspace: Path
    options: Options
    scorer: str | None
    prompts: str | None


@dataclass(frozen=True)
class Score:
    """Answered with Scored."""

    workspace: Path
    scorer: str
    pairs: tuple[tuple[Result, Result | None], ...]


@dataclass(frozen=True)
class Scored:
    sources: Sources
    scores: dict[str, Scores]


@dataclass(frozen=True)
class Ask:
    """Answered with what the function returns."""

    function: Callable[..., object]
    arguments: tuple[object, ...]


@dataclass(frozen=True)
class LacksBase:
    """The answer to `Describe` for a single file whose base the user has to name."""

    message: str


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
