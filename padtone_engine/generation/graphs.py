"""Replays functions of tensors as graphs, since launching kernels one by one can take longer than running them.

A graph reads and writes fixed buffers, which all graphs share. Inputs are copied in and outputs are copied out, so no
caller ever holds a tensor that a later replay overwrites.
"""

import logging
from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from contextlib import AbstractContextManager, nullcontext
from itertools import count
from typing import Any, NamedTuple, Protocol

import torch
from torch import Tensor

from padtone_engine.models.library_errors import is_out_of_memory

_log = logging.getLogger(__name__)
# Recording costs about four calls, so a shape must first show that it comes back.
PATIENCE = 4
Guard = Callable[[], AbstractContextManager[object]]


class Recorder(Protocol):
    def record(self, work: Callable[[], None]) -> Callable[[], None]:
        """Gives a function that repeats the work's operations on the very same memory, with no Python in between."""

    def wait(self) -> None:
        """Until no replay is running."""


class _Graph(NamedTuple):
    replay: Callable[[], None]
    inputs: list[Tensor]
    outputs: Any


class Graphs:
    """After a failure it calls the functions themselves, which give the same bits."""

    def __init__(self, new_recorder: Callable[[], Recorder], most: int, guard: Guard = nullcontext) -> None:
        """`guard` is entered for each recording."""
        self._new_recorder, self._most, self._guard = new_recorder, most, guard
        self._recorder: Recorder | None = None
        self._graphs: dict[Hashable, _Graph] = {}
        self._buffers: dict[Hashable, Tensor] = {}
        self._calls = Counter[Hashable]()
        self.patience = PATIENCE
        self.is_stopped = False
        self.failure: str | None = None

    def __len__(self) -> int:
        return len(self._graphs)

    def run(self, key: Hashable, function: Callable[..., Any], *inputs: Any) -> Any:
        """`key` must name the function, all that it reads besides `inputs` and weights, and the inputs' `signature`."""
        if graph := self._graphs.get(key):
            for buffer, tensor in zip(graph.inputs, tensors_in(inputs), strict=True):
                buffer.copy_(tensor)
            graph.replay()
            return mapped(graph.outputs, Tensor.clone)
        outputs = function(*inputs)
        if self.is_stopped:
            return outputs
        self._calls[key] += 1
        if self._calls[key] > self.patience:
            self._add(key, function, inputs, outputs)
        return mapped(outputs, Tensor.clone)  # laid out as a replay's, or the next block would be recorded twice

    def clear(self) -> None:
        """Graphs only ever go all at once.

        Destroying one frees cuBLAS's workspace for its stream, which the others still use, and a memory pool cannot
        be used again once its last graph has gone.
        """
        recorder, self._recorder = self._recorder, None
        try:
            if recorder:
                recorder.wait()
        finally:
            for held in (self._graphs, self._buffers, self._calls):
                held.clear()

    def stop(self) -> None:
        self.is_stopped = True
        self.clear()

    def _add(self, key: Hashable, function: Callable[..., Any], inputs: Any, expected: Any) -> None:
        if len(self._graphs) >= self._most:
            self.clear()
            self.patience = 2 * self.patience + 1  # or shapes that take turns would be recorded for ever
            return
        try:
            with self._guard():
                self._graphs[key] = self._record(function, inputs, expected)
        except Exception as error:
            _log.warning("A CUDA graph could not be recorded, so blocks run without graphs.", exc_info=error)
            self.failure = None if is_out_of_memory(error) else f"{type(error).__name__}: {error}"
            self.stop()
        except BaseException:  # such as Ctrl+C: the half-made graph goes, and so must the others
            self.clear()
            raise

    def _record(self, function: Callable[..., Any], inputs: Any, expected: Any) -> _Graph:
        fixed, outputs = self._in_buffers("input", inputs), self._in_buffers("output", expected)

        def work() -> None:
            for buffer, tensor in zip(tensors_in(outputs), tensors_in(function(*fixed)), strict=True):
                buffer.copy_(tensor)

        self._recorder = self._recorder or self._new_recorder()
        replay = self._recorder.record(work)
        for buffer in tensors_in(outputs):
            buffer.zero_()
        replay()
        pairs = zip(tensors_in(outputs), tensors_in(expected), strict=True)
        if not all(own.allclose(other, 0, 0, equal_nan=True) for own, other in pairs):
            raise RuntimeError("A replay differs from the block itself.")
        return _Graph(replay, list(tensors_in(fixed)), outputs)

    def _in_buffers(self, side: str, tree: Any) -> Any:
        places = count()

        def in_buffer(tensor: Tensor) -> Tensor:
            if (key := (side, next(places), signature(tensor))) not in self._buffers:
                with torch.inference_mode(False):  # a caller's mode must not make it read-only for later calls
                    self._buffers[key] = torch.empty_like(tensor)  # the order of its strides can decide a kernel
            return self._buffers[key].copy_(tensor)

        return mapped(tree, in_buffer)


def mapped(tree: Any, function: Callable[[Tensor], Any]) -> Any:
    """The same tuples, lists and dictionaries, with the function of each tensor."""
    if isinstance(tree, Tensor):
        return function(tree)
    if isinstance(tree, dict):
        return {name: mapped(part, function) for name, part in tree.items()}
    return type(tree)(mapped(part, function) for part in tree) if type(tree) in (tuple, list) else tree


def tensors_in(tree: Any) -> Iterator[Tensor]:
    if isinstance(tree, Tensor):
        yield tree
    elif isinstance(tree, dict | tuple | list):
        for part in tree.values() if isinstance(tree, dict) else tree:
            yield from tensors_in(part)


def signature(tree: Any) -> Hashable:
    """All of it but its tensors' values. An object of another kind could change unseen, and is refused."""
    if isinstance(tree, Tensor):
        return tree.shape, tree.stride(), tree.dtype, tree.device
    if isinstance(tree, dict):
        return tuple((name, signature(part)) for name, part in tree.items())
    if type(tree) in (tuple, list):
        return tuple(map(signature, tree))
    if tree is None or isinstance(tree, int | float | str):
        return tree
    raise TypeError(f"A block was given a {type(tree).__name__}, which a graph cannot follow.")
