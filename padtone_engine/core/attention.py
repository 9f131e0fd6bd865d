"""Where an image's patches and its text rows attend to each other."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import NonNegativeInt

from padtone_engine.core.typed import Typed

MAX_DETAIL_BYTES = 512 * 10**6
Flow = Literal["image-to-text", "text-to-image"]
Floats = NDArray[np.float32]


class Focus(Typed):
    """What to capture. The default, the mean over everything, is the one that a workspace keeps."""

    flow: Flow = "image-to-text"
    block: NonNegativeInt | None = None
    head: NonNegativeInt | None = None
    steps: tuple[NonNegativeInt, NonNegativeInt] | None = None  # half-open; each gets a map of its own


@dataclass(frozen=True, eq=False)
class Attention:
    """Probabilities from a softmax over all keys, averaged and never renormalised."""

    focus: Focus
    maps: Floats  # [row, y, x]
    shares: Floats  # [block, step, row]: a map's mean over patches, NaN outside the focus
    heads: tuple[int, ...]  # of each block
    by_step: Floats | None = None  # [step in the focus, row, y, x]

    @cached_property
    def step_peaks(self) -> Floats:
        """Each row's largest value at any step."""
        peaks: Floats = (self.maps[None] if self.by_step is None else self.by_step).max((0, 2, 3))
        return peaks
