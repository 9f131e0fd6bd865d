"""Runs that can share work: an untouched one remembers what it computed, and a patched one starts from that."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from padtone_engine.generation.runs import Run
from padtone_engine.sites.patch import BlockPatch, Donor

# Of the memory for untouched runs, how much one may spend on block outputs, which save only part of one call.
_OUTPUTS_SHARE = 0.4


class CachedRun(Run):
    """What the shortcuts ask of a run during its next call. By default there are none."""

    largest_batch = 1  # among the requests that it has run for, or has taken from

    def keep_output(self, block: int, output: Callable[[], Any]) -> None:
        """`output` copies this run's share of the block's output."""

    def known_output(self, block: int) -> Any:
        """The block's output, if it need not be computed."""

    def overwritten_rows(self, block: int) -> Tensor | None:
        """The rows whose value on entering the block does not matter."""
        return None


class UntouchedRun(CachedRun):
    """No block of it is patched. It remembers their text, to be a donor, and their outputs, for others to skip them.

    If all its calls would pass `budget` bytes it remembers only the latest, and serves patched runs in lockstep.
    """

    def __init__(self, *run: Any, budget: int, is_donor: bool) -> None:
        super().__init__(*run)
        self.donor = Donor(self.text, keeps_every_call=is_donor, is_static=not self.is_joint)
        if is_donor:
            self.hooks.append(self.donor.hook)
        self._budget, self._is_donor = budget, is_donor
        self._keeps_outputs = budget > 0 and self.is_joint
        self._outputs: dict[int, dict[int, Any]] = {}
        self._state_bytes = 0

    @property
    def bytes_when_done(self) -> int:
        predictions = len(self.steps) * sum(prediction.nbytes for prediction in self.predictions[:1])
        return self._state_bytes + predictions + self._output_bytes()

    def output(self, call: int, block: int) -> Any:
        return self._outputs.get(call, {}).get(block) if call < self.calls_done else None

    def keep_output(self, block: int, output: Callable[[], Any]) -> None:
        if self._keeps_outputs:
            self._outputs.setdefault(self.calls_done, {})[block] = output()
            if self.calls_done == 0 and self._output_bytes() > _OUTPUTS_SHARE * self._budget:
                self.forget_outputs()

    def advance(self, prediction: Tensor) -> None:
        super().advance(prediction)
        if self.calls_done == 1 and self._is_donor:
            self._state_bytes = self.donor.nbytes * (len(self.steps) if self.is_joint else 1)
            self.donor.keeps_every_call = not self.is_joint or self._state_bytes <= self._budget
            if not (self._outputs and self.bytes_when_done <= self._budget):
                self.forget_outputs()

    def forget_outputs(self) -> None:
        self._keeps_outputs, self._outputs = False, {}

    def _output_bytes(self) -> int:
        outputs = (output if isinstance(output, tuple) else (output,) for output in self._outputs.get(0, {}).values())
        return len(self.steps) * sum(part.nbytes for parts in outputs for part in parts if part is not None)


class PatchedRun(CachedRun):
    """Until its first patch it is its untouched base run, so it takes that run's predictions and block outputs."""

    def __init__(self, *run: Any, patches: list[tuple[BlockPatch, UntouchedRun | None]]) -> None:
        """Each patch comes with its donor's run."""
        super().__init__(*run)
        self.patches = patches
        self.hooks += [hook for patch, _ in patches for hook in patch.hooks]
        self.base: UntouchedRun | None = None
        self.first_call = self.steps.index(min(patch.steps.start for patch, _ in patches))

    @property
    def blocks_in_common(self) -> int:
        if self.calls_done != self.first_call:
            return 0
        return min(patch.blocks.start for patch, _ in self.patches if self.step in patch.steps)

    def known_output(self, block: int) -> Any:
        return self.base.output(self.calls_done, block) if self.base and block < self.blocks_in_common else None

    def overwritten_rows(self, block: int) -> Tensor | None:
        rows = [patch.copy.whole_rows for patch, _ in self.patches if patch.overwrites(self.step, block)]
        return torch.stack(rows).any(0) if rows else None

    def advance(self, prediction: Tensor) -> None:
        sources = [donor for patch, donor in self.patches if self.step in patch.steps]
        if self.calls_done <= self.first_call:
            sources.append(self.base)
        self.largest_batch = max(run.largest_batch for run in (self, *sources) if run)
        super().advance(prediction)
