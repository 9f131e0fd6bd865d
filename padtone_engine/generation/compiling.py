"""Compiles blocks: once for each kind of block, for all sizes, texts, patches and captures.

Attention stays a call that the compiler cannot see into. Masks and captures act inside that call, so they leave the
compiled code, and so its rounding, as it is.
"""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import torch
from platformdirs import user_cache_path
from torch import Tensor, fx, nn
from torch.nn.functional import scaled_dot_product_attention

from padtone_engine.generation.graphs import mapped, tensors_in
from padtone_engine.models import private_names
from padtone_engine.sites.attention_call import routed

_MOST_VERSIONS = 256  # of all the models that one process loads
_ROUNDINGS_APART = 4  # in a block's output, as a multiple of the dtype's last bit
_LEAST_TOLERANCE = 1e-4


def run_compiled(backend: str, module: nn.Module, *args: Any, **arguments: Any) -> Any:
    """A graph break is an error. `backend` is one of torch.compile's."""
    args, arguments = mapped((args, arguments), _of_any_size)
    with private_names.recompile_limit(_MOST_VERSIONS):
        return _compiled(backend)(type(module).forward, module, args, arguments)


def check_compiled(backend: str, module: nn.Module, args: Any, arguments: Any) -> None:
    """Compiles the block if need be, and raises unless it then equals the block itself within rounding."""
    outputs = run_compiled(backend, module, *args, **arguments), type(module).forward(module, *args, **arguments)
    for own, expected in zip(*map(tensors_in, outputs), strict=True):
        tolerance = max(_ROUNDINGS_APART * torch.finfo(expected.dtype).eps, _LEAST_TOLERANCE)
        error, size = float((own.float() - expected.float()).norm()), float(expected.float().norm())
        if expected.isfinite().all() and not error <= tolerance * size:
            raise RuntimeError(f"A compiled {type(module).__name__} is off by {error:.3g} in a norm of {size:.3g}.")


def _call(forward: Callable[..., Any], module: nn.Module, args: Any, arguments: Any) -> Any:
    return forward(module, *args, **arguments)


@cache
def _compiled(backend: str) -> Callable[..., Any]:
    return torch.compile(_call, backend=partial(_compile_graph, backend), fullgraph=True, dynamic=False)


def _of_any_size(tensor: Tensor) -> Tensor:
    """With one layout, so that a patched text takes the same code. Only its features keep their number."""
    tensor = tensor.contiguous().view(-1).view(tensor.shape).detach()
    private_names.let_vary(tensor, range(tensor.ndim - 1))
    return tensor


def _compile_graph(backend: str, graph: fx.GraphModule, inputs: list[Any]) -> Any:
    calls = (node for node in graph.graph.nodes if node.target is scaled_dot_product_attention)
    for number, node in enumerate(calls):
        node.target, node.kwargs = torch.ops.padtone.attention.default, {**node.kwargs, "number": number}
    graph.recompile()
    return private_names.compile_graph(backend, graph, inputs, user_cache_path("padtone", appauthor=False) / "compiled")


def attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
    number: int = 0,
) -> Tensor:
    """The compiler may reorder a block's attentions, so each knows its `number` in the source."""
    inputs = query, key, value, attn_mask, dropout_p, is_causal
    output = routed(number, scaled_dot_product_attention, *inputs, scale=scale, enable_gqa=enable_gqa)
    return output.transpose(1, 2).contiguous().transpose(1, 2)  # as the fused kernels leave it


def _attention_shape(query: Tensor, key: Tensor, value: Tensor, *_: Any, **__: Any) -> Tensor:
    batch, heads, rows, _features = query.shape
    return query.new_empty(batch, rows, heads, value.shape[-1]).transpose(1, 2)


torch.library.custom_op("padtone::attention", attention, mutates_args=()).register_fake(_attention_shape)
