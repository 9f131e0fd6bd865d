"""Runs, with what happens to their text at each block. A trunk is untouched there; a branch is patched."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from padtone_engine.generation.runs import Run
from padtone_engine.models.adapter import Text
from padtone_engine.sites.capture import Recorder
from padtone_engine.sites.patch import RowCopy

# Of the memory for trunks, how much one may spend on block outputs, which save only part of one call.
_OUTPUTS_SHARE = 0.4


class Stream:
    """What the denoiser asks of a run during its next call. By default, nothing changes."""

    def __init__(self, run: Run, text: Text) -> None:
        self.run, self.base_text = run, text
        self.recorder: Recorder | None = None
        self.largest_batch = 1  # among the requests that it has run for, or has taken from

    @property
    def step(self) -> int:
        return self.run.steps[self.run.calls_done]

    def text(self) -> Text:
        return self.base_text

    def entering(self, block: int, state: Tensor) -> Tensor:
        """The text that the block gets instead of `state`."""
        return state

    def left(self, block: int, output: Callable[[], Any]) -> None:
        """`output` copies this stream's share of the block's output."""

    def known_output(self, block: int) -> Any:
        """The block's output, if it need not be computed."""

    def hidden_rows(self, block: int) -> Tensor | None:
        """The rows that nothing may attend to."""
        return None

    def overwritten_rows(self, block: int) -> Tensor | None:
        """The rows whose value on entering the block does not matter."""
        return None

    def advance(self, prediction: Tensor) -> None:
        self.run.step(prediction)


class Trunk(Stream):
    """Remembers the text entering its blocks, to be a donor, and their outputs, so that a branch can skip them.

    If all its calls would pass `budget` bytes it remembers only the latest, and serves branches in lockstep.
    Where the image never writes to the text (`is_static`), the first call's is every call's.
    """

    def __init__(self, run: Run, text: Text, budget: int, *, is_static: bool, is_donor: bool) -> None:
        super().__init__(run, text)
        self.is_static, self.is_whole = is_static, is_donor
        self._budget, self._is_donor = budget, is_donor
        self._keeps_outputs = budget > 0 and not is_static
        self._states: dict[int, dict[int, Tensor]] = {}
        self._outputs: dict[int, dict[int, Any]] = {}
        self._bytes = 0

    @property
    def bytes_when_done(self) -> int:
        predictions = len(self.run.steps) * sum(prediction.nbytes for prediction in self.run.predictions[:1])
        return self._bytes + predictions + self._output_bytes()

    def state(self, call: int, block: int) -> Tensor:
        return self._states[0 if self.is_static else call][block]

    def output(self, call: int, block: int) -> Any:
        return self._outputs.get(call, {}).get(block) if call < self.run.calls_done else None

    def entering(self, block: int, state: Tensor) -> Tensor:
        call = self.run.calls_done
        if self._is_donor and not (call and self.is_static):
            if not self.is_whole:
                self._states.pop(call - 1, None)
            self._states.setdefault(call, {})[block] = state.clone()  # a view would keep the image's rows alive too
        return state

    def left(self, block: int, output: Callable[[], Any]) -> None:
        if self._keeps_outputs:
            self._outputs.setdefault(self.run.calls_done, {})[block] = output()
            if self.run.calls_done == 0 and self._output_bytes() > _OUTPUTS_SHARE * self._budget:
                self.forget_outputs()

    def advance(self, prediction: Tensor) -> None:
        super().advance(prediction)
        if self.run.calls_done == 1 and self._is_donor:
            states = sum(state.nbytes for state in self._states[0].values())
            self._bytes = states * (1 if self.is_static else len(self.run.steps))
            self.is_whole = self.is_static or self._bytes <= self._budget
            if not (self._outputs and self.bytes_when_done <= self._budget):
                self.forget_outputs()

    def forget_outputs(self) -> None:
        self._keeps_outputs, self._outputs = False, {}

    def _output_bytes(self) -> int:
        outputs = (output if isinstance(output, tuple) else (output,) for output in self._outputs.get(0, {}).values())
        return len(self.run.steps) * sum(part.nbytes for parts in outputs for part in parts if part is not None)


@dataclass(frozen=True)
class BlockPatch:
    copy: RowCopy
    blocks: range
    during: range
    donor: Trunk | None  # None: the rows become zeros, or are hidden
    hides: bool


class Branch(Stream):
    """Until its first patch it is its base run, so it takes that trunk's predictions and block outputs."""

    def __init__(self, run: Run, text: Text, patches: list[BlockPatch]) -> None:
        super().__init__(run, text)
        self.patches = patches
        self.base: Trunk | None = None
        self.first_call = run.steps.index(min(patch.during.start for patch in patches))

    @property
    def blocks_in_common(self) -> int:
        return min(patch.blocks.start for patch in self._now()) if self.run.calls_done == self.first_call else 0

    def text(self) -> Text:
        text = self.base_text
        for patch in self._now():
            text = Text(text.rows, patch.copy.pooled(text, patch.donor.base_text if patch.donor else None))
        return text

    def entering(self, block: int, state: Tensor) -> Tensor:
        for patch in self._now(block):
            if not patch.hides:
                state = patch.copy.rows(state, patch.donor.state(self.run.calls_done, block) if patch.donor else None)
        return state

    def known_output(self, block: int) -> Any:
        return self.base.output(self.run.calls_done, block) if self.base and block < self.blocks_in_common else None

    def advance(self, prediction: Tensor) -> None:
        sources = [patch.donor for patch in self._now()] + [self.base] * (self.run.calls_done <= self.first_call)
        self.largest_batch = max(stream.largest_batch for stream in (self, *sources) if stream)
        super().advance(prediction)

    def hidden_rows(self, block: int) -> Tensor | None:
        return _union([patch for patch in self._now(block) if patch.hides])

    def overwritten_rows(self, block: int) -> Tensor | None:
        return _union([patch for patch in self._now(block) if not patch.hides])

    def _now(self, block: int | None = None) -> list[BlockPatch]:
        step = self.step
        return [patch for patch in self.patches if step in patch.during and (block is None or block in patch.blocks)]


def _union(patches: list[BlockPatch]) -> Tensor | None:
    return torch.stack([patch.copy.whole_rows for patch in patches]).any(0) if patches else None
