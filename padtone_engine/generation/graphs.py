"""Replays each block as a CUDA graph, because launching its kernels one by one takes longer than running them.

A graph reads and writes fixed buffers, which all blocks share. Patches happen between the graphs, so a new span
records nothing, and a replay gives the same bits as the block itself.
"""

from collections.abc import Callable, Hashable
from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch.utils import _pytree as pytree

from padtone_engine.models.sites import Arguments

# Recording costs about two calls of the denoiser, so a shape must first show that it comes back.
_CALLS_BEFORE_RECORDING = 6
_MAX_SHAPES = 4


class BlockGraphs:
    """For one shape of call."""

    def __init__(self, stream: torch.cuda.Stream) -> None:
        self.calls = 0
        self._stream, self._pool = stream, torch.cuda.graph_pool_handle()
        self._buffers: dict[Hashable, Tensor] = {}
        self._graphs: dict[int, tuple[torch.cuda.CUDAGraph, list[Tensor], Any]] = {}

    def run(self, block: int, forward: Callable[..., Any], arguments: Arguments) -> Any:
        """The outputs are buffers, which the next block overwrites."""
        if block not in self._graphs:
            self._graphs[block] = self._record(forward, arguments)
        graph, inputs, outputs = self._graphs[block]
        for buffer, tensor in zip(inputs, _tensors(arguments), strict=True):
            buffer.copy_(tensor)
        graph.replay()
        return outputs

    def _record(
        self, forward: Callable[..., Any], arguments: Arguments
    ) -> tuple[torch.cuda.CUDAGraph, list[Tensor], Any]:
        fixed, graph = self._in_buffers("input", arguments), torch.cuda.CUDAGraph()
        own = torch.cuda.current_stream(self._stream.device)
        self._stream.wait_stream(own)
        with torch.cuda.stream(self._stream):
            self._in_buffers("output", forward(**fixed))  # makes the buffers and the libraries' workspaces
            # torch.cuda.graph would collect garbage for every block. Another thread may be scoring meanwhile.
            graph.capture_begin(self._pool, capture_error_mode="thread_local")
            try:
                outputs = self._in_buffers("output", forward(**fixed))
            finally:
                graph.capture_end()
        own.wait_stream(self._stream)
        return graph, _tensors(fixed), outputs

    def _in_buffers(self, side: str, tree: Any) -> Any:
        leaves, structure = pytree.tree_flatten(tree)
        for place, leaf in enumerate(leaves):
            if isinstance(leaf, Tensor):
                if (key := (side, place, leaf.shape, leaf.dtype)) not in self._buffers:
                    self._buffers[key] = leaf.new_empty(leaf.shape)
                leaves[place] = self._buffers[key].copy_(leaf)
        return pytree.tree_unflatten(leaves, structure)


class Graphs:
    """They hold a LoRA's scale, and so last only as long as it does."""

    def __init__(self, device: torch.device) -> None:
        self._device = device
        self._by_shape: dict[Hashable, BlockGraphs] = {}  # least recently used first

    def for_call(self, shape: Hashable) -> BlockGraphs | None:
        graphs = self._by_shape.pop(shape, None) or BlockGraphs(_side_stream(self._device))
        self._by_shape = dict(list(self._by_shape.items())[1 - _MAX_SHAPES :]) | {shape: graphs}
        graphs.calls += 1
        return graphs if graphs.calls > _CALLS_BEFORE_RECORDING else None


def copied(outputs: Any) -> Any:
    return (
        outputs.clone()
        if isinstance(outputs, Tensor)
        else tuple(part if part is None else part.clone() for part in outputs)
    )


def _tensors(arguments: Arguments) -> list[Tensor]:
    parts = (part for value in arguments.values() for part in (value if isinstance(value, tuple | list) else (value,)))
    return [part for part in parts if isinstance(part, Tensor)]


@cache
def _side_stream(device: torch.device) -> torch.cuda.Stream:
    return torch.cuda.Stream(device)
