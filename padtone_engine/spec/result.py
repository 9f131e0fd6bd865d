"""An image with all that is known about it, and the progress towards one."""

from dataclasses import dataclass

from PIL.Image import Image

from padtone_engine.spec.frozen import Frozen
from padtone_engine.spec.options import Options
from padtone_engine.spec.request import Request
from padtone_engine.spec.tokens import Tokens


class Provenance(Frozen):
    created: str
    seconds: float
    hardware: str
    versions: dict[str, str]


@dataclass(frozen=True)
class Result:
    options: Options
    request: Request
    tokens: Tokens
    image: Image
    provenance: Provenance
    reused: bool = False  # read from the workspace, not computed


@dataclass(frozen=True)
class Progress:
    stage: str
    # The share of the image that is done. None while a model is fetched or loaded, which reports only its start.
    done: float | None = None
