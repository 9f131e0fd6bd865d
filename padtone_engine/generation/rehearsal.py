"""Compiles and records one block of each kind in another process, before the user's process tries to.

That process gets only shapes and fills them with random numbers, so it needs little of the device's memory. What it
compiles stays on disk, where the user's process finds it.
"""

import pickle
import sys
from collections.abc import Callable, Hashable, Sequence
from contextlib import nullcontext
from functools import partial
from io import BytesIO
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from padtone_engine.generation.graphs import Graphs, Recorder, signature
from padtone_engine.generation.static import Stage, Static
from padtone_engine.models.blocks import Arguments
from padtone_engine.models.library_errors import is_out_of_memory
from padtone_engine.sites.tap import Tap

NO_ROOM = 75  # an exit status
_WEIGHT_SPREAD = 0.02


class _Call(NamedTuple):
    stage: Stage
    tap: Tap | None
    args: Any
    arguments: Arguments


class Sampler(Static):
    """Runs the blocks as they are, and notes one call of each kind."""

    def __init__(self, stages: Sequence[Stage]) -> None:
        super().__init__(stages, None)
        self._calls: dict[Hashable, _Call] = {}

    def run(self, stage: Stage, /, *args: Any, **arguments: Any) -> Any:
        tap = self._tap and Tap(self._tap.layout, self._tap.hidden)
        key = stage.kind, tap and tap.layout, signature((args, arguments, tap and tap.hidden))
        self._calls.setdefault(key, _Call(stage, tap, args, arguments))
        return super().run(stage, *args, **arguments)

    def shapes(self) -> bytes:
        _WithoutValues(file := BytesIO()).dump(list(self._calls.values()))
        return file.getvalue()


@torch.no_grad()
def rehearse(shapes: bytes, device: torch.device, recorder: Callable[[Any], Recorder], backend: str | None) -> None:
    try:
        calls: list[_Call] = _WithRandomValues(BytesIO(shapes)).load()
        graphs = Graphs(partial(recorder, device), len(calls))
        graphs.patience, static = 0, Static([], graphs, backend)
        for stage, tap, args, arguments in calls * 2:  # recorded, and then replayed
            with static.tapping(tap) if tap else nullcontext():
                static.run(stage, *args, **arguments)
        graphs.clear()  # it waits for the device, and so for any fault
    except Exception as error:
        if not is_out_of_memory(error):
            raise
        sys.exit(NO_ROOM)
    if graphs.is_stopped:
        sys.exit(graphs.failure or NO_ROOM)


class _WithoutValues(pickle.Pickler):
    def persistent_id(self, value: Any) -> Any:
        if not isinstance(value, Tensor):
            return None
        return value.shape, value.dtype, value.device, isinstance(value, nn.Parameter), value.requires_grad


class _WithRandomValues(pickle.Unpickler):
    def persistent_load(self, description: Any) -> Tensor:
        shape, dtype, device, is_weight, requires_grad = description
        tensor = torch.zeros(shape, dtype=dtype, device=device)
        if tensor.is_floating_point():
            tensor.normal_(std=_WEIGHT_SPREAD if is_weight else 1)
        return nn.Parameter(tensor, requires_grad) if is_weight else tensor
