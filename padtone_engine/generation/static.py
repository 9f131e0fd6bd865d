"""Runs the denoiser's blocks as functions of tensors alone: replayed as graphs, compiled, or both.

Hooks on a block's text act between blocks, so a patch reaches a block as its input, and no span, block, step or edit
records or compiles anything. Hidden rows are an input too, and a capture is part of the graph.
"""

from collections.abc import Hashable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from padtone_engine.core.errors import PadtoneError
from padtone_engine.generation.graphs import Graphs, Guard, signature
from padtone_engine.models.adapter import Adapter
from padtone_engine.models.blocks import Arguments, Block
from padtone_engine.models.library_errors import is_out_of_memory
from padtone_engine.models.private_names import has_hooks
from padtone_engine.sites.attention_call import handing, tapping
from padtone_engine.sites.tap import Layout, Tap

_KNOWN_LIBRARIES = ("torch.", "diffusers.", "peft.")


class StageError(RuntimeError):
    """A stage could not run the static way."""


class Stage(NamedTuple):
    """A module that is replayed as a whole."""

    module: nn.Module
    attention: int | None  # which of its attentions involves the text; None: it has none, and is not compiled
    kind: tuple[object, ...]  # stages of one kind share their compiled code
    parts: tuple[nn.Module, ...]  # the modules inside it


def stages_of(model: Adapter) -> list[Stage]:
    """A cross-attention layer is too small to replay alone, so its stage is the transformer block around it."""
    from diffusers.models.resnet import ResnetBlock2D

    modules = list(model.denoiser.modules())
    around = {module.attn2: module for module in modules if getattr(module, "attn2", None)}
    stages = [(around[one.module], 1) if one.module in around else (one.module, 0) for one in model.blocks(1)]
    residual = [(module, None) for module in modules if isinstance(module, ResnetBlock2D)]
    return [
        Stage(module, attention, (type(module), *(one.shape for one in module.parameters())), (*module.modules(),)[1:])
        for module, attention in (*stages, *residual)
    ]


def obstacle(stages: Sequence[Stage], device: torch.device) -> str | None:
    """Why they cannot be replayed. A replay runs no Python, and reads each weight where it was."""
    for stage in stages:
        if stage.attention and (stage.module.only_cross_attention or stage.module.double_self_attention):
            return "its blocks do not read the text just once"
        for part in (stage.module, *stage.parts):
            if any(one.device != device for one in chain(part.parameters(False), part.buffers(False))):
                return "part of the denoiser is offloaded"
            if not type(part).__module__.startswith(_KNOWN_LIBRARIES) or "forward" in vars(part):
                return "its blocks are offloaded, quantised or changed"
    return None


def is_hooked(stages: Sequence[Stage]) -> bool:
    """Whether someone has hooked the inside of a stage, which a replay would pass over. It is quick."""
    return any("forward" in vars(stage.module) for stage in stages) or any(
        has_hooks(part) or "forward" in vars(part) for stage in stages for part in stage.parts
    )


class Static:
    """Its graphs hold a LoRA's scale, and so last only as long as that does."""

    def __init__(
        self, stages: Sequence[Stage], graphs: Graphs | None, backend: str | None = None, guard: Guard = nullcontext
    ) -> None:
        """With a `backend` it compiles. `guard` is entered whenever that could take new code."""
        self.graphs, self.backend, self._stages, self._guard = graphs, backend, stages, guard
        self._around = {stage.module.attn2: stage.module for stage in stages if stage.attention}
        self._checked: set[Hashable] = set()
        self._tap: Tap | None = None

    def blocks(self, blocks: Sequence[Block]) -> list[Block]:
        """Where hooks must act, since none can inside a stage."""
        return [one.widened(self._around[one.module]) if one.module in self._around else one for one in blocks]

    @contextmanager
    def installed(self) -> Iterator[None]:
        try:
            for stage in self._stages:
                vars(stage.module)["forward"] = partial(self.run, stage)
            yield
        finally:
            for stage in self._stages:
                vars(stage.module).pop("forward", None)

    @contextmanager
    def tapping(self, tap: Tap) -> Iterator[None]:
        """For the block that runs in this scope."""
        self._tap = tap
        try:
            yield
        finally:
            self._tap = None

    def run(self, stage: Stage, /, *args: Any, **arguments: Any) -> Any:
        tap = self._tap
        inputs, layout = (args, arguments, tap.hidden if tap else None), tap.layout if tap else None
        try:
            shapes, function = signature(inputs), partial(self._compute, stage, layout)
            if self._compiles(stage):
                self._check(stage, shapes, args, arguments)
            if self.graphs is None:
                output, heads, maps = function(*inputs)
            else:
                output, heads, maps = self.graphs.run((stage.module, self.backend, layout, shapes), function, *inputs)
        except Exception as error:
            if isinstance(error, PadtoneError) or is_out_of_memory(error):
                raise
            raise StageError(f"{type(error).__name__}: {error}") from error
        if tap:
            tap.heads, tap.maps = heads, maps
        return output

    def _compiles(self, stage: Stage) -> bool:
        return self.backend is not None and stage.attention is not None

    def _check(self, stage: Stage, shapes: Hashable, args: Any, arguments: Arguments) -> None:
        """The self-test saw only some shapes, so each new one is compared with the block itself."""
        if self.backend and (stage.kind, shapes) not in self._checked:
            from padtone_engine.generation.compiling import check_compiled

            with self._guard():
                check_compiled(self.backend, stage.module, args, arguments)
            self._checked.add((stage.kind, shapes))

    def _compute(
        self, stage: Stage, layout: Layout | None, args: Any, arguments: Arguments, hidden: Tensor | None
    ) -> tuple[Any, int, Any]:
        forward, route = partial(type(stage.module).forward, stage.module), tapping
        if self.backend and self._compiles(stage):
            from padtone_engine.generation.compiling import run_compiled

            forward, route = partial(run_compiled, self.backend, stage.module), handing
        tap = Tap(layout, hidden) if layout else None
        scope: AbstractContextManager[None] = route(tap.attend, stage.attention or 0) if tap else nullcontext()
        with scope:
            output = forward(*args, **arguments)
        return (output, tap.heads, tap.maps) if tap else (output, 0, None)
