"""Large matrix products through oneDNN, for processors where that beats torch's usual library."""

import math
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import linear, scaled_dot_product_attention
from torch.overrides import TorchFunctionMode

from padtone_engine.core.errors import PadtoneError
from padtone_engine.models.private_names import onednn_linear

_LEAST_MULTIPLICATIONS = 2**22
_LEAST_KEYS = 512
_QUERIES_AT_ONCE = 256  # so that their logits stay in the cache


def fast_products(wanted: bool) -> AbstractContextManager[Any]:
    return _FastProducts() if wanted else nullcontext()


def attention_arguments(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
    **unknown: Any,
) -> tuple[Tensor, Tensor, Tensor, Tensor | None, float | None]:
    """A call of torch's attention in one plain form: keys for every head, and a mask to add for every image."""
    if unknown or dropout_p:
        name = next(iter(unknown), "dropout_p")
        raise PadtoneError(
            f"This model's attention takes {name}, which Padtone cannot follow when it reads or masks it."
        )
    if enable_gqa:
        key, value = (part.repeat_interleave(query.shape[1] // part.shape[1], 1) for part in (key, value))
    mask = attn_mask
    if mask is not None and mask.dtype == torch.bool:
        mask = query.new_zeros(mask.shape).masked_fill_(~mask, -math.inf)
    if is_causal:
        later = query.new_full((query.shape[2], key.shape[2]), -math.inf).triu_(1)
        mask = later if mask is None else mask + later
    if mask is not None:
        mask = mask.expand(torch.broadcast_shapes(mask.shape, (len(query), 1, 1, key.shape[2])))
    return query, key, value, mask, scale


def is_worth_it(key: Tensor, mask: Tensor | None) -> bool:
    return mask is None and key.shape[2] >= _LEAST_KEYS


def attention(query: Tensor, key: Tensor, value: Tensor, scale: float | None, totals: Tensor | None = None) -> Tensor:
    """Logits and softmax are in float32, as in torch's kernel. `totals` gets the log of each denominator."""
    output = query.new_empty(query.transpose(1, 2).shape).transpose(1, 2)
    for entry in range(len(query)):
        for head in range(query.shape[1]):
            queries, values = query[entry, head].float().contiguous(), value[entry, head].T.contiguous()
            keys = (key[entry, head].float() * (scale or query.shape[-1] ** -0.5)).contiguous()
            for start in range(0, len(queries), _QUERIES_AT_ONCE):
                piece = entry, head, slice(start, start + _QUERIES_AT_ONCE)
                logits = onednn_linear(queries[piece[2]], keys)
                weights = logits.softmax(-1)
                output[piece] = onednn_linear(weights.to(value.dtype), values)
                if totals is not None:
                    totals[piece] = logits.amax(-1) - weights.amax(-1).log()
    return output


class _FastProducts(TorchFunctionMode):
    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if function is linear and not kwargs and args[0].numel() * len(args[1]) >= _LEAST_MULTIPLICATIONS:
            return onednn_linear(*args)
        if function is scaled_dot_product_attention:
            query, key, value, mask, scale = attention_arguments(*args, **(kwargs or {}))
            if is_worth_it(key, mask):
                return attention(query, key, value, scale)
        return function(*args, **(kwargs or {}))
