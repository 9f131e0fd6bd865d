"""Drafts of a causal map's cells: only the first call of the denoiser that a cell patches, from its block on."""

from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from typing import Any, NamedTuple

import torch
from torch import Tensor

from padtone_engine.generation.cached_runs import CachedRun
from padtone_engine.generation.caching import CachingExecutor, Execution, Report
from padtone_engine.generation.denoising import denoise
from padtone_engine.generation.shortcuts import shortcuts
from padtone_engine.models.schedulers import predicted_original
from padtone_engine.planning.plan import Plan
from padtone_engine.sites.patch import BlockPatch, Donor, RowCopy, in_blocks


class Draft(NamedTuple):
    """Mean absolute differences from the base run's predicted final latents, at one call."""

    cell: int  # its place among the plans
    change: float  # the cell's
    gap: float  # the donor run's


class _End(CachedRun):
    """The base or the donor run. It remembers only its latest call, so a draft takes little memory."""

    def __init__(self, executor: CachingExecutor, plan: Plan, tick: Callable[[], None]) -> None:
        texts = executor.texts
        super().__init__(executor.model, executor.profile, plan, texts.base(plan, tick), texts.negative(plan))
        for patch in in_blocks(plan.patches):  # zeros in every block, which need no donor
            self.hooks += BlockPatch(patch, RowCopy(patch.rows, plan.tokens, self.model), None).hooks
        self.donor, self.is_patched = Donor(self.text, is_static=not self.is_joint), bool(self.hooks)
        self.hooks.append(self.donor.hook)
        self.outputs: dict[int, Any] = {}
        self.room = 0  # for the outputs of the next call, in bytes

    def model_input(self) -> Tensor:
        self.latest_input, self.outputs = super().model_input(), {}
        return self.latest_input

    def keep_output(self, block: int, output: Callable[[], Any]) -> None:
        if self.room > 0:
            self.outputs[block] = own = output()
            self.room -= sum(part.nbytes for part in (own if isinstance(own, tuple) else (own,)) if part is not None)

    def original(self, prediction: Tensor) -> Tensor:
        """The final latents that a prediction at its latest call points to."""
        call, latents = self.calls_done - 1, self.latest_input.float()
        original: Tensor = predicted_original(self._scheduler, call, latents, prediction.float())
        return original


class _Probe(CachedRun):
    """The base run's latest call once more, with a cell's patch. It shares that run's state, and never advances it."""

    def __init__(
        self, executor: CachingExecutor, plan: Plan, base: _End, donor: _End, tick: Callable[[], None]
    ) -> None:
        vars(self).update(vars(base))
        start = executor.texts.base(plan, tick)
        self.text, self.predictions, self._base = start.text, base.predictions[:-1], base
        self._patches = [
            BlockPatch(
                patch,
                RowCopy(patch.rows, plan.tokens, self.model),
                None if patch.fill in ("zeros", "mask") else donor.donor,
            )
            for patch in in_blocks(plan.patches)
        ]
        self.hooks = [hook for patch in self._patches for hook in patch.hooks]
        self._first_block = 0 if base.is_patched else _first_site(plan)[1]

    def model_input(self) -> Tensor:
        return self._base.latest_input

    def known_output(self, block: int) -> Any:
        return self._base.outputs.get(block) if block < self._first_block else None

    def overwritten_rows(self, block: int) -> Tensor | None:
        return next((patch.copy.whole_rows for patch in self._patches if patch.overwrites(self.step, block)), None)

    def advance(self, prediction: Tensor) -> None:
        self.prediction = prediction


@torch.no_grad()
def draft(
    executor: CachingExecutor, ends: tuple[Plan, Plan], cells: Sequence[Plan], report: Report, execution: Execution
) -> Iterator[list[Draft]]:
    """`ends` are the base and the donor run of all the cells, which each have one patch. It gives a batch at a time."""
    blocks, done = executor.blocks(ends[0].tokens.rows), 0

    def tick() -> None:
        report(done / len(cells))

    def call(runs: Sequence[CachedRun]) -> None:
        denoise(runs, blocks, tick, fast=execution.fast, shortcuts=shortcuts(runs, blocks))

    base, donor = (_End(executor, plan, tick) for plan in ends)
    places = sorted(range(len(cells)), key=lambda place: _first_site(cells[place]))
    for step, group in groupby(places, lambda place: _first_site(cells[place])[0]):
        wanted, own = base.steps.index(step), list(group)
        while base.calls_done <= wanted:
            base.room = executor.budget if base.is_joint and base.calls_done == wanted else 0
            call([donor])
            call([base])
        original = base.original(base.predictions[-1])
        gap = (donor.original(donor.predictions[-1]) - original).abs().mean()
        for start in range(0, len(own), execution.batch):
            batch = own[start : start + execution.batch]
            call(probes := [_Probe(executor, cells[place], base, donor, tick) for place in batch])
            changes = [(base.original(probe.prediction) - original).abs().mean() for probe in probes]
            *sizes, whole = torch.stack([*changes, gap]).tolist()
            done += len(batch)
            yield [Draft(place, size, whole) for place, size in zip(batch, sizes, strict=True)]


def _first_site(plan: Plan) -> tuple[int, int]:
    """The step and the block at which it first differs from its base run."""
    return min((((one.during or (0,))[0], (one.blocks or (0,))[0]) for one in plan.patches), default=(0, 0))
