"""The difference between two images as one signed number per pixel."""

import numpy as np
from numpy.typing import NDArray
from PIL.Image import Image


def signed_difference(image: Image, reference: Image) -> NDArray[np.int16]:
    """The channel that differs most, from -255 to 255. A mean over channels would hide red turning blue."""
    channels = np.asarray(image, np.int16) - np.asarray(reference, np.int16)
    red, green, blue = channels.transpose(2, 0, 1)
    high, low = np.maximum(np.maximum(red, green), blue), np.minimum(np.minimum(red, green), blue)
    return np.asarray(np.where(high >= -low, high, low))
