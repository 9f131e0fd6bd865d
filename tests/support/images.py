import numpy as np


def gap(first, second):
    """The largest difference between two images, from 0 to 255."""
    assert first.size == second.size
    return int(np.abs(np.asarray(first, int) - np.asarray(second, int)).max())
