"""An image with all that is known about it, and the progress towards one."""

from collections.abc import Callable
from dataclasses import dataclass

from PIL.Image import Image

from padtone_engine.core.attention import Attention
from padtone_engine.core.frozen import Frozen
from padtone_engine.core.options import Options
from padtone_engine.core.request import Request
from padtone_engine.core.tokens import Tokens

GENERATING, DOWNLOADING = "Generating", "Downloading"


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


@dataclass(frozen=True)
class Progress:
    stage: str
    # The share of the image or download that is done. None in a stage that reports only its start, such as loading.
    done: float | None = None
    is_warning: bool = False  # the stage is a problem that the work goes on in spite of


OnProgress = Callable[[Progress], None]


def ignore(progress: Progress) -> None:
    """The default `on_progress`."""
