"""An image with all that is known about it, and the progress towards one."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto

from PIL.Image import Image

from padtone_engine.core.attention import Attention
from padtone_engine.core.frozen import Frozen
from padtone_engine.core.options import Options
from padtone_engine.core.request import Request
from padtone_engine.core.tokens import Tokens


class Provenance(Frozen):
    created: str
    seconds: float
    hardware: str
    placement: str
    versions: dict[str, str]
    blanked: bool = False  # by the checkpoint's safety checker: the image is black and must not be scored
    batch: int = 1  # how many runs shared a call of the denoiser, which changes rounding


@dataclass(frozen=True)
class Result:
    options: Options
    request: Request
    tokens: Tokens
    image: Image
    provenance: Provenance
    reused: bool = False  # read from the workspace, not computed
    attention: Attention | None = None  # if it was asked for


class Phase(Enum):
    """The kinds of stage that a program has to tell apart."""

    DOWNLOADING = auto()
    GENERATING = auto()
    OTHER = auto()


@dataclass(frozen=True)
class Progress:
    stage: str  # for people to read; a program looks at `phase`
    # The share of the image or download that is done. None in a stage that reports only its start, such as loading.
    done: float | None = None
    is_warning: bool = False  # the stage is a problem that the work goes on in spite of
    phase: Phase = Phase.OTHER

    @classmethod
    def generating(cls, done: float) -> "Progress":
        return cls("Generating", done, phase=Phase.GENERATING)

    @classmethod
    def downloading(cls, total_bytes: int, done: float) -> "Progress":
        return cls(f"Downloading {total_bytes / 1e9:.1f} GB", done, phase=Phase.DOWNLOADING)

    @property
    def is_interruptible(self) -> bool:
        """Work stops only at a report. A load makes no more of them, and a download can stall between two."""
        return self.done is not None and self.phase is not Phase.DOWNLOADING


OnProgress = Callable[[Progress], None]


def ignore(progress: Progress) -> None:
    """The default `on_progress`."""
