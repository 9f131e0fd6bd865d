"""Hands a block's attention to our own function, with its final queries and keys, on any family."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import Lock, get_ident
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
def tapping(handler: Attend) -> Iterator[None]:
    """`handler` replaces this thread's first attention in this scope. A block's later ones never involve the text.

    A TorchFunctionMode would see each of the block's other calls too, which slows a small model by a quarter.
    """
    with _SWAPPING:
        usual, waiting = functional.scaled_dot_product_attention, {get_ident()}

        def tapped(*args: Any, **kwargs: Any) -> Tensor:
            if get_ident() not in waiting:
                return usual(*args, **kwargs)
            waiting.clear()
            return handler(*onednn.attention_arguments(*args, **kwargs))

        try:
            functional.scaled_dot_product_attention = tapped
            yield
        finally:
            functional.scaled_dot_product_attention = usual
    if waiting:
        raise RuntimeError("A block did not use torch's own attention, so it can be neither read nor masked.")
