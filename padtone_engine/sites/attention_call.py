"""Hands a block's attention to our own function, with its final queries and keys, on any family."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count
from threading import Lock, get_ident, local
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.functional import scaled_dot_product_attention

from padtone_engine.models.private_names import fused_attention
from padtone_engine.sites import onednn

# Takes queries, keys and values as (batch, heads, rows, features), a mask and a scale.
Attend = Callable[[Tensor, Tensor, Tensor, Tensor | None, float | None], Tensor]
_SWAPPING = Lock()
_WAITING = local()


def attend(query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, scale: float | None) -> Tensor:
    return scaled_dot_product_attention(query, key, value, mask, scale=scale)


def attend_with_totals(
    query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, scale: float | None, *, fast: bool
) -> tuple[Tensor, Tensor | None]:
    """The same kernel as `attend` would run, and the log of each softmax's denominator if that kernel has it."""
    if fast and onednn.is_worth_it(key, mask):
        totals = torch.empty(query.shape[:3])
        return onednn.attention(query, key, value, scale, totals), totals
    can_fuse = mask is None and query.device.type in ("cpu", "cuda") and query.shape[-1] % 8 == 0
    fused = fused_attention(query, key, value, scale) if can_fuse else None
    return fused or (attend(query, key, value, mask, scale), None)


@contextmanager
def handing(handler: Attend, number: int = 0) -> Iterator[None]:
    """`handler` replaces the attention of this number that this thread sends through `routed` in this scope."""
    waiting = _WAITING.handlers = {number: handler}
    try:
        yield
    finally:
        del _WAITING.handlers
    if waiting:
        raise RuntimeError("A block did not use torch's own attention, so it can be neither read nor masked.")


def routed(number: int, usual: Callable[..., Tensor], *args: Any, **kwargs: Any) -> Tensor:
    handler: Attend | None = getattr(_WAITING, "handlers", {}).pop(number, None)
    return handler(*onednn.attention_arguments(*args, **kwargs)) if handler else usual(*args, **kwargs)


@contextmanager
def tapping(handler: Attend, number: int = 0) -> Iterator[None]:
    """`handler` replaces one of this thread's attentions in this scope. Only one of a block's involves the text.

    A TorchFunctionMode would see each of the block's other calls too, which slows a small model by a quarter.
    """
    with _SWAPPING, handing(handler, number):
        usual, thread, numbers = functional.scaled_dot_product_attention, get_ident(), count()

        def tapped(*args: Any, **kwargs: Any) -> Tensor:
            return routed(next(numbers), usual, *args, **kwargs) if get_ident() == thread else usual(*args, **kwargs)

        try:
            functional.scaled_dot_product_attention = tapped
            yield
        finally:
            functional.scaled_dot_product_attention = usual
