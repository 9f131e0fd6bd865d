"""Lets offloaded weights use their copies on the GPU for a while."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from torch import Tensor


@contextmanager
def lent(weights: Sequence[Tensor], copies: Sequence[Tensor]) -> Iterator[None]:
    """Each gets its own data back, even if the call is cancelled or has cast it from float8."""
    own = [weight.data for weight in weights]
    try:
        for weight, copy in zip(weights, copies, strict=True):
            weight.data = copy
        yield
    finally:
        for weight, data in zip(weights, own, strict=True):
            weight.data = data
