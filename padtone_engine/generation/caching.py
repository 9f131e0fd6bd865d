"""Makes planned images on a loaded model, running whatever they share only once."""

import time
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import chain
from operator import attrgetter
from typing import NamedTuple

import torch
from PIL.Image import Image

from padtone_engine.core.attention import Attention, Focus
from padtone_engine.core.errors import ImageError, PadtoneError
from padtone_engine.core.request import Settings
from padtone_engine.generation.denoising import Call
from padtone_engine.generation.runs import Run, decode
from padtone_engine.generation.streams import BlockPatch, Branch, Stream, Trunk
from padtone_engine.generation.texts import Encoded, Texts
from padtone_engine.models.adapter import Adapter
from padtone_engine.models.checkpoints.checkpoint import Checkpoint
from padtone_engine.planning.plan import Plan
from padtone_engine.sites.capture import Recorder
from padtone_engine.sites.patch import RowCopy

_MAX_TRUNKS = 64
_PREVIEW_SECONDS = 0.7
_MAX_PREVIEW_SHARE = 0.03  # of the time
Report = Callable[[float], None]


class Sampled(NamedTuple):
    image: Image
    blanked: bool
    attention: Attention | None
    batch: int


@dataclass(frozen=True)
class Execution:
    """How to run. None of it changes an image beyond rounding."""

    batch: int = 1
    fast: bool = False  # see `products`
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
        self.sites = cache(model.blocks)
        self.texts = Texts(model, checkpoint)
        self.trunks: dict[Hashable, Trunk] = {}  # least recently used first

    @torch.no_grad()
    def generate(
        self, plans: Sequence[Plan], report: Report, way: Execution = Execution()
    ) -> list[Sampled | ImageError]:
        """The plans have one shape. `report` gets the share done before every block, and may raise."""
        group = _Group(self, plans, report, way)
        try:
            return group.sample()
        finally:  # even half-done runs are worth keeping
            for key, trunk in group.trunks.items():
                trunk.recorder = None
                if trunk.is_whole and key not in group.passing:
                    self.trunks[key] = trunk
            self._trim()

    def _trim(self) -> None:
        """Block outputs go first: they save part of a call, where a donor saves a whole run."""
        excess = sum(trunk.bytes_when_done for trunk in self.trunks.values()) - self.budget
        for trunk in self.trunks.values():
            if excess > 0:
                excess -= trunk.bytes_when_done
                trunk.forget_outputs()
                excess += trunk.bytes_when_done
        while excess > 0 or len(self.trunks) > _MAX_TRUNKS:
            excess -= self.trunks.pop(next(iter(self.trunks))).bytes_when_done


class _Group:
    def __init__(self, sampler: CachingExecutor, plans: Sequence[Plan], report: Report, way: Execution) -> None:
        self._sampler, self._plans, self._report, self._way = sampler, plans, report, way
        self.trunks: dict[Hashable, Trunk] = {}
        self.passing: set[Hashable] = set()  # the keys of trunks that are not to be kept
        self._calls_needed: dict[Stream, int] = {}
        self._done, self._preview_due = 0.0, time.monotonic() + _PREVIEW_SECONDS

    def sample(self) -> list[Sampled | ImageError]:
        plans, texts = self._plans, self._sampler.texts
        if self._way.focus:
            self._check(self._way.focus)
        bases = [texts.base(plan, self._tick) for plan in plans]
        inner = [
            [part for part in plan.patch.parts if part.level == "diffusion"] if plan.patch else [] for plan in plans
        ]
        donors = [
            [
                texts.full(plan.tokens) if part.direction == "keep" else texts.stand_in(plan, part, self._tick)
                for part in parts
            ]
            for plan, parts in zip(plans, inner, strict=True)
        ]
        self._donor_keys = {
            self._key(plan, text) for plan, own in zip(plans, donors, strict=True) for text in own if text
        }
        self._shown_keys = {
            self._key(plan, base) for plan, base, parts in zip(plans, bases, inner, strict=True) if not parts
        }
        running_bases = {  # shown, or resumed from
            self._key(plan, base)
            for plan, base, parts in zip(plans, bases, inner, strict=True)
            if all(part.during and part.during[0] for part in parts)
        }
        # What is remembered and what is being made must fit together.
        self._budget_each = self._sampler.budget // max(len(self._donor_keys | running_bases), 1)

        streams: list[Stream] = []
        for plan, base, parts, own in zip(plans, bases, inner, donors, strict=True):
            patches = [
                BlockPatch(
                    RowCopy(part.rows, plan.tokens, self._sampler.model),
                    range(*part.blocks or ()),
                    range(*part.during or ()),
                    self._trunk(plan, donor) if donor else None,
                    hides=part.fill == "mask",
                )
                for part, donor in zip(parts, own, strict=True)
            ]
            stream = self._branch(plan, base, patches) if patches else self._trunk(plan, base)
            self._need(stream, len(stream.run.steps))
            if self._way.focus:
                factor = self._sampler.model.pipeline.vae_scale_factor
                grid = plan.settings.height // factor, plan.settings.width // factor
                stream.recorder = Recorder(self._way.focus, self._sampler.profile.blocks, stream.run.steps, grid)
            streams.append(stream)
        self._denoise(streams[0])
        shown, size = list(dict.fromkeys(streams)), self._way.decoded_together
        batches = (
            decode([stream.run for stream in shown[start : start + size]]) for start in range(0, len(shown), size)
        )
        finished = {
            stream: _finish(stream, pixels, self._way.batch)
            for stream, pixels in zip(shown, chain.from_iterable(batches), strict=True)
        }
        return [finished[stream] for stream in streams]

    def _trunk(self, plan: Plan, encoded: Encoded) -> Trunk:
        key, sampler = self._key(plan, encoded), self._sampler
        if key not in self.trunks:
            kept = sampler.trunks.pop(key, None)
            remembers = self._way.remembers and not encoded.is_patched
            if kept is None or (self._way.focus and key in self._shown_keys):  # capture needs every call
                kept = Trunk(
                    self._new_run(plan),
                    encoded.text,
                    self._budget_each * remembers,
                    is_static=sampler.profile.cross_attention,
                    is_donor=remembers or key in self._donor_keys,
                )
                self.passing |= set() if remembers else {key}
            self.trunks[key] = kept
        return self.trunks[key]

    def _branch(self, plan: Plan, base: Encoded, patches: list[BlockPatch]) -> Branch:
        branch = Branch(self._new_run(plan), base.text, patches)
        for patch in patches:
            if patch.donor:
                self._need(
                    patch.donor, 1 if patch.donor.is_static else sum(s < patch.during.stop for s in branch.run.steps)
                )
        if not self._way.focus:
            branch.base = self._trunk(plan, base)
            self._need(branch.base, branch.first_call)
        return branch

    def _denoise(self, previewed: Stream) -> None:
        needed = self._calls_needed
        share = 1 / (sum(max(calls - stream.run.calls_done, 0) for stream, calls in needed.items()) or 1)
        for call in range(max(needed.values())):
            due = [stream for stream, calls in needed.items() if stream.run.calls_done == call < calls]
            # Donors go first, and apart, so that the others' batches do not depend on which donors were kept.
            self._call_in_batches([stream for stream in due if isinstance(stream, Trunk)], previewed, share)
            running = []
            for branch in (stream for stream in due if isinstance(stream, Branch)):
                if branch.base and call < branch.first_call:
                    branch.run.model_input()  # some schedulers insist
                    branch.advance(branch.base.run.predictions[call])
                    self._done += share
                else:
                    running.append(branch)
            # A batch skips only the blocks that all of it can skip.
            self._call_in_batches(sorted(running, key=attrgetter("blocks_in_common")), previewed, share)

    def _call_in_batches(self, streams: Sequence[Stream], previewed: Stream, share: float) -> None:
        sampler, way = self._sampler, self._way
        sites, is_joint = sampler.sites(self._plans[0].tokens.rows), not sampler.profile.cross_attention
        for start in range(0, len(streams), way.batch):
            batch = streams[start : start + way.batch]
            Call(sampler.model, sites, batch, self._tick, is_joint=is_joint, fast=way.fast).make()
            self._done += len(batch) * share
            for stream in batch:
                stream.largest_batch = max(stream.largest_batch, way.batch)
            if previewed in batch and previewed.run.calls_done < len(previewed.run.steps):
                self._preview(previewed.run)

    def _preview(self, run: Run) -> None:
        """A checkpoint with a safety checker shows nothing that the checker has not seen."""
        if (
            self._way.on_preview
            and time.monotonic() >= self._preview_due
            and "safety_checker" not in run.model.networks
        ):
            started = time.monotonic()
            self._way.on_preview(run.preview())
            self._preview_due = started + max(_PREVIEW_SECONDS, (time.monotonic() - started) / _MAX_PREVIEW_SHARE)

    def _check(self, focus: Focus) -> None:
        profile, steps = self._sampler.profile, self._plans[0].settings.steps
        if focus.flow == "text-to-image" and profile.cross_attention:
            raise PadtoneError("In this model the text never attends to the image, so it has no text-to-image maps.")
        if (focus.block or 0) >= profile.blocks:
            raise PadtoneError(f"There is no block {focus.block}: there are {profile.blocks}, from 0.")
        if focus.steps and not focus.steps[0] < focus.steps[1] <= steps:
            raise PadtoneError(f"There is no step {focus.steps[1] - 1}: there are {steps}, from 0.")

    def _new_run(self, plan: Plan) -> Run:
        return Run(self._sampler.model, plan.settings, self._sampler.texts.negative(plan))

    def _need(self, stream: Stream, calls: int) -> None:
        self._calls_needed[stream] = max(calls, self._calls_needed.get(stream, 0))

    def _tick(self) -> None:
        self._report(min(self._done, 1.0))

    @staticmethod
    def _key(plan: Plan, encoded: Encoded) -> Hashable:
        return shape_of(plan.settings), plan.settings.seed, encoded.key


def _finish(stream: Stream, pixels: torch.Tensor, batch: int) -> Sampled | ImageError:
    try:
        return Sampled(
            *stream.run.image(pixels),
            stream.recorder.finish() if stream.recorder else None,
            max(batch, stream.largest_batch),
        )
    except ImageError as error:
        return error
