"""One image's scores."""

from typing import NamedTuple

import numpy as np
from PIL import ImageChops, ImageStat
from PIL.Image import Image

from padtone_engine.core.attention import Floats


class Scores(NamedTuple):
    clip_text: float | None
    clip_image: float | None  # against the full run's image


def cosine(first: Floats | None, second: Floats | None) -> float | None:
    if first is None or second is None:
        return None
    a, b = first.astype(np.float64), second.astype(np.float64)
    return float(a @ b / np.sqrt((a @ a) * (b @ b)))


def pixel_distance(image: Image, other: Image) -> float:
    """The mean absolute difference, from 0 to 1."""
    return float(np.mean(ImageStat.Stat(ImageChops.difference(image, other)).mean) / 255)
