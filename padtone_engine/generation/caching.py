"""A layer over the plain method that batches runs, and computes whatever they share only once."""

import time
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from functools import cache
from operator import attrgetter

import torch
from PIL.Image import Image

from padtone_engine.core.attention import Focus
from padtone_engine.core.errors import ImageError
from padtone_engine.core.request import Settings
from padtone_engine.generation.cached_runs import CachedRun, PatchedRun, UntouchedRun
from padtone_engine.generation.decoding import Decoder
from padtone_engine.generation.denoising import Fast, denoise
from padtone_engine.generation.runs import Output, Run
from padtone_engine.generation.shortcuts import shortcuts
from padtone_engine.generation.texts import Encoded, Texts
from padtone_engine.models.adapter import Adapter
from padtone_engine.models.checkpoints.checkpoint import Checkpoint
from padtone_engine.planning.plan import Plan
from padtone_engine.sites.capture import Recorder
from padtone_engine.sites.patch import BlockPatch, RowCopy, in_blocks

_MAX_KEPT_RUNS = 64
_PREVIEW_SECONDS = 0.7
_MAX_PREVIEW_SHARE = 0.03  # of the time
Report = Callable[[float], None]


@dataclass(frozen=True)
class Execution:
    """How to run. None of it changes an image beyond rounding."""

    batch: int = 1
    fast: Fast = field(default_factory=Fast)
    decoded_together: int = 1
    remembers: bool = True  # keep untouched runs for later requests
    focus: Focus | None = None  # capture attention
    on_preview: Callable[[Image], None] | None = None  # for the first plan, if it is slow


def shape_of(settings: Settings) -> Settings:
    """Runs with the same shape can share a call of the denoiser."""
    return settings.model_copy(update={"prompt": "", "seed": 0})


class CachingExecutor:
    """Its caches hold for one set of weights and LoRA scales."""

    def __init__(self, model: Adapter, checkpoint: Checkpoint, budget: int) -> None:
        self.model, self.profile, self.budget = model, checkpoint.profile, budget
        self.blocks = cache(model.blocks)
        self.texts = Texts(model, checkpoint)
        self.kept: dict[Hashable, UntouchedRun] = {}  # least recently used first

    @torch.no_grad()
    def generate(
        self, plans: Sequence[Plan], report: Report, execution: Execution = Execution()
    ) -> list[Output | ImageError]:
        """The plans have one shape. `report` gets the share done before every block, and may raise."""
        group = _Group(self, plans, report, execution)
        try:
            return group.generate()
        finally:  # even half-done runs are worth keeping
            for run, recorder in group.recorders.items():
                run.hooks.remove(recorder.hook)
            for key, run in group.untouched.items():
                if run.donor.keeps_every_call and key not in group.not_to_keep:
                    self.kept[key] = run
            self._trim()

    def _trim(self) -> None:
        """Block outputs go first: they save part of a call, where a donor saves a whole run."""
        excess = sum(run.bytes_when_done for run in self.kept.values()) - self.budget
        for run in self.kept.values():
            if excess > 0:
                excess -= run.bytes_when_done
                run.forget_outputs()
                excess += run.bytes_when_done
        while excess > 0 or len(self.kept) > _MAX_KEPT_RUNS:
            excess -= self.kept.pop(next(iter(self.kept))).bytes_when_done


class _Group:
    """The runs of one request for several images."""

    def __init__(self, executor: CachingExecutor, plans: Sequence[Plan], report: Report, execution: Execution) -> None:
        self._executor, self._plans, self._report, self._execution = executor, plans, report, execution
        self.untouched: dict[Hashable, UntouchedRun] = {}
        self.not_to_keep: set[Hashable] = set()
        self.recorders: dict[CachedRun, Recorder] = {}
        self._calls_needed: dict[CachedRun, int] = {}
        self._done, self._preview_due = 0.0, time.monotonic() + _PREVIEW_SECONDS

    def generate(self) -> list[Output | ImageError]:
        plans, texts = self._plans, self._executor.texts
        bases = [texts.base(plan, self._tick) for plan in plans]
        donors = [[texts.donor(plan, patch, self._tick) for patch in in_blocks(plan.patches)] for plan in plans]
        self._share_budget(bases, donors)
        shown = [self._shown_run(*each) for each in zip(plans, bases, donors, strict=True)]
        distinct, execution = list(dict.fromkeys(shown)), self._execution
        with Decoder(distinct, execution.decoded_together, execution.fast.decoding) as self._decoder:
            self._denoise(shown[0])
        outputs = {
            run: run.output_from(
                self._decoder.pixels(run), self.recorders.get(run), max(execution.batch, run.largest_batch)
            )
            for run in distinct
        }
        return [outputs[run] for run in shown]

    def _share_budget(self, bases: list[Encoded], donors: list[list[Encoded | None]]) -> None:
        """What is remembered and what is being made must fit together."""
        self._donor_keys, self._shown_keys, resumed = set[Hashable](), set[Hashable](), set[Hashable]()
        for plan, base, texts in zip(self._plans, bases, donors, strict=True):
            self._donor_keys.update(_key(plan, text) for text in texts if text)
            if not texts:
                self._shown_keys.add(_key(plan, base))
            elif all(patch.during and patch.during[0] for patch in in_blocks(plan.patches)):
                resumed.add(_key(plan, base))
        self._budget_each = self._executor.budget // max(len(self._donor_keys | self._shown_keys | resumed), 1)

    def _shown_run(self, plan: Plan, base: Encoded, donors: list[Encoded | None]) -> CachedRun:
        run = self._patched_run(plan, base, donors) if donors else self._untouched_run(plan, base)
        self._need(run, len(run.steps))
        if self._execution.focus and run not in self.recorders:
            self.recorders[run] = run.record(self._execution.focus)
        return run

    def _untouched_run(self, plan: Plan, encoded: Encoded) -> UntouchedRun:
        key = _key(plan, encoded)
        if key not in self.untouched:
            run = self._executor.kept.pop(key, None)
            remembers = self._execution.remembers and not encoded.is_patched
            if run is None or (self._execution.focus and key in self._shown_keys):  # capture needs every call
                run = UntouchedRun(
                    *self._start(plan, encoded),
                    budget=self._budget_each if remembers else 0,
                    is_donor=remembers or key in self._donor_keys,
                )
                if not remembers:
                    self.not_to_keep.add(key)
            self.untouched[key] = run
        return self.untouched[key]

    def _patched_run(self, plan: Plan, base: Encoded, donors: list[Encoded | None]) -> PatchedRun:
        patches = []
        for patch, text in zip(in_blocks(plan.patches), donors, strict=True):
            source = self._untouched_run(plan, text) if text else None
            copy = RowCopy(patch.rows, plan.tokens, self._executor.model)
            block_patch = BlockPatch(patch, copy, source.donor if source else None)
            patches.append((block_patch, source))
            if source:
                self._need(
                    source, sum(step < block_patch.steps.stop for step in source.steps) if source.is_joint else 1
                )
        run = PatchedRun(*self._start(plan, base), patches=patches)
        if not self._execution.focus:
            run.base = self._untouched_run(plan, base)
            self._need(run.base, run.first_call)
        return run

    def _denoise(self, previewed: CachedRun) -> None:
        needed = self._calls_needed
        share = 1 / (sum(max(calls - run.calls_done, 0) for run, calls in needed.items()) or 1)
        for call in range(max(needed.values())):
            due = [run for run, calls in needed.items() if run.calls_done == call < calls]
            # Donors go first, and apart, so that the others' batches do not depend on which donors were kept.
            self._call_in_batches([run for run in due if isinstance(run, UntouchedRun)], previewed, share)
            running = []
            for run in (run for run in due if isinstance(run, PatchedRun)):
                if run.base and call < run.first_call:
                    run.model_input()  # some schedulers insist
                    run.advance(run.base.predictions[call])
                    self._done += share
                else:
                    running.append(run)
            # A batch skips only the blocks that all of it can skip.
            self._call_in_batches(sorted(running, key=attrgetter("blocks_in_common")), previewed, share)

    def _call_in_batches(self, runs: Sequence[CachedRun], previewed: CachedRun, share: float) -> None:
        blocks, execution = self._executor.blocks(self._plans[0].tokens.rows), self._execution
        for start in range(0, len(runs), execution.batch):
            batch = runs[start : start + execution.batch]
            denoise(batch, blocks, self._tick, fast=execution.fast, shortcuts=shortcuts(batch, blocks))
            self._done += len(batch) * share
            for run in batch:
                run.largest_batch = max(run.largest_batch, execution.batch)
            self._decoder.start_finished()
            if previewed in batch and previewed.calls_done < len(previewed.steps):
                self._preview(previewed)

    def _preview(self, run: Run) -> None:
        """A checkpoint with a safety checker shows nothing that the checker has not seen."""
        show = self._execution.on_preview
        if show and time.monotonic() >= self._preview_due and "safety_checker" not in run.model.networks:
            started = time.monotonic()
            show(run.preview())
            self._preview_due = started + max(_PREVIEW_SECONDS, (time.monotonic() - started) / _MAX_PREVIEW_SHARE)

    def _start(self, plan: Plan, encoded: Encoded) -> tuple[object, ...]:
        """The arguments of a `Run`."""
        executor = self._executor
        return executor.model, executor.profile, plan, encoded, executor.texts.negative(plan)

    def _need(self, run: CachedRun, calls: int) -> None:
        self._calls_needed[run] = max(calls, self._calls_needed.get(run, 0))

    def _tick(self) -> None:
        self._report(min(self._done, 1.0))


def _key(plan: Plan, encoded: Encoded) -> Hashable:
    return shape_of(plan.settings), plan.settings.seed, encoded.key
