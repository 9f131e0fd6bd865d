"""Copies the next offloaded block to the GPU on a second stream, while this one runs.

diffusers' group offloading does that too, but there each block's weights are loaded by the block before it and
unloaded by its own return. Padtone skips blocks and cancels calls, so here a block relies on neither.
"""

from collections.abc import Callable, Collection, Sequence
from functools import partial
from itertools import accumulate
from typing import Any

import psutil
import torch
from torch import Tensor, nn

from padtone_engine.models.lending import lent

_ALIGNMENT = 512  # that of CUDA's allocator, since a kernel may be chosen by it
_MAX_PINNED_SHARE = 0.6  # of the main memory that is available


class CopyStream:
    """All that prefetching asks of CUDA. On a CPU, torch's streams do nothing."""

    def __init__(self, device: torch.device) -> None:
        self._device, self._backend = device, torch.get_device_module(device)
        self._stream = torch.cuda.Stream(device) if device.type == "cuda" else self._backend.Stream()

    def source(self, size: int) -> Tensor:
        """Only a copy from pinned memory overlaps with other work."""
        return torch.empty(size, dtype=torch.uint8, pin_memory=self._device.type == "cuda")

    def target(self, size: int) -> Tensor:
        target = torch.empty(size, dtype=torch.uint8, device=self._device)
        if target.is_cuda:
            target.record_stream(self._stream)  # once freed, it is not reused while a copy is under way
        return target

    def start(self, target: Tensor, source: Tensor) -> None:
        """The copy follows all work so far, which may still be reading the target."""
        self._stream.wait_stream(self._backend.current_stream(self._device))
        with self._backend.stream(self._stream):
            target.copy_(source, non_blocking=True)

    def wait(self) -> None:
        """Later work follows all copies so far. The host does not wait."""
        self._backend.current_stream(self._device).wait_stream(self._stream)


class Prefetcher:
    """Two slots on the device take turns. Nothing is allocated after this is made, and if that fails, nothing changes.

    `blocks` are in the order they run. The weights of the layers in `apart` are left alone.
    """

    def __init__(self, blocks: Sequence[nn.Module], device: torch.device, apart: Collection[nn.Module] = ()) -> None:
        others = {weight for layer in apart for weight in layer.parameters()}
        self._weights = [[weight for weight in block.parameters() if weight not in others] for block in blocks]
        sizes = [_offsets(weights)[-1] for weights in self._weights]
        _check_can_pin(sizes)
        self._stream = CopyStream(device)
        self._sources = [self._stream.source(size) for size in sizes]
        self._slots = [self._stream.target(max(sizes)) for _ in range(2)]
        self._copies = [[_views(slot, weights) for weights in self._weights] for slot in self._slots]
        self._held: list[int | None] = [None, None]  # the block that each slot has, or is being given
        for buffer in (buffer for block in blocks for buffer in block.buffers()):
            buffer.data = buffer.data.to(device)
        for index, (block, weights) in enumerate(zip(blocks, self._weights, strict=True)):
            for weight, view in zip(weights, _views(self._sources[index], weights), strict=True):
                weight.data = view.copy_(weight.data)
            vars(block)["forward"] = partial(self._forward, index, block.forward)

    def _forward(self, index: int, forward: Callable[..., Any], *args: Any, **arguments: Any) -> Any:
        if index not in self._held:  # the blocks before it were skipped, or the last call was cancelled
            self._fetch(index, 0)
        slot, following = self._held.index(index), (index + 1) % len(self._sources)
        self._stream.wait()
        if following not in self._held:
            self._fetch(following, 1 - slot)
        with lent(self._weights[index], self._copies[slot][index]):
            return forward(*args, **arguments)

    def _fetch(self, index: int, slot: int) -> None:
        source, self._held[slot] = self._sources[index], None  # an interruption must not leave the old name on it
        self._stream.start(self._slots[slot][: len(source)], source)
        self._held[slot] = index


def _check_can_pin(sizes: Sequence[int]) -> None:
    """Pinned memory cannot be swapped out, and torch rounds each piece up to a power of two."""
    pinned = sum(1 << (size - 1).bit_length() for size in sizes)
    if pinned > _MAX_PINNED_SHARE * psutil.virtual_memory().available:
        raise MemoryError(f"it would pin {pinned / 10**9:.1f} GB, which is too much of the main memory that is free")


def _offsets(weights: Sequence[Tensor]) -> list[int]:
    """Where each starts in a block's bytes, and where they end."""
    return list(accumulate((-(-weight.nbytes // _ALIGNMENT) * _ALIGNMENT for weight in weights), initial=0))


def _views(memory: Tensor, weights: Sequence[Tensor]) -> list[Tensor]:
    """With the strides that moving each weight to the device would give it."""
    return [
        memory[start : start + weight.nbytes]
        .view(weight.dtype)
        .as_strided(weight.shape, torch.empty_like(weight, device="meta").stride())
        for weight, start in zip(weights, _offsets(weights), strict=False)
    ]
