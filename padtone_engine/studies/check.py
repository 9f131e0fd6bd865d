"""Tests the method's laws on the user's own checkpoint and device, against diffusers' own pipeline."""

from collections.abc import Iterator
from contextlib import ExitStack
from typing import Any

import numpy as np
import torch
from PIL.Image import Image

from padtone_engine.core.conditions import Condition
from padtone_engine.core.errors import PadtoneError
from padtone_engine.core.laws import Verdict
from padtone_engine.core.levels import DIFFUSION, PAPER_LEVELS
from padtone_engine.core.options import Options
from padtone_engine.core.result import OnProgress, Progress, ignore
from padtone_engine.generation.caching import CachingExecutor, Execution
from padtone_engine.generation.model_cache import LoadedModel, ModelCache, ModelSpec
from padtone_engine.generation.runs import seeded
from padtone_engine.models.checkpoints.checkpoint import open_checkpoint
from padtone_engine.models.devices import failures_explained
from padtone_engine.models.schedulers import new_scheduler

PROMPT = "a red house left of a blue boat"
_STEPS = 4
# The mean difference allowed, of 255, where kernels need not repeat exactly. Conditions must differ by far more.
TOLERANCE = 0.25
_CLEARLY_DIFFERENT = 4 * TOLERANCE


def check(
    model: str, on_progress: OnProgress = ignore, models: ModelCache | None = None, **settings: Any
) -> Iterator[Verdict]:
    """`settings` are options such as `size`, `device` and `lora`. Nothing is read from a workspace or stored."""
    checkpoint = open_checkpoint(model)
    steps = settings.pop("steps", None) or min(checkpoint.profile.steps, _STEPS)
    options = Options(model=model, prompt=PROMPT, steps=steps, **settings)
    options.refuse_condition("The check")
    checkpoint.plan(options)
    spec = ModelSpec.resolve(checkpoint, options, on_progress)
    with failures_explained(spec.device):
        loaded = (models or ModelCache()).get(spec, on_progress)
        with loaded.running(checkpoint.plan(options).settings, 1, on_progress) as execution:
            yield from _verdicts(_Subject(loaded, execution, options, on_progress))


def _verdicts(subject: "_Subject") -> Iterator[Verdict]:
    full, clean = subject.stock(PROMPT), subject.stock("")
    gap = _gap(full, clean)
    yield Verdict(law="the prompt changes the image", passed=gap >= _CLEARLY_DIFFERENT, measured=f"by {gap:.2f} of 255")
    yield subject.same("replace none = the stock pipeline", subject.image(replace="none"), full)
    yield subject.same("keep none = the stock empty prompt", subject.image(keep="none"), clean)
    for level in PAPER_LEVELS:
        yield subject.same(f"keep all = full, {level} level", subject.image(keep="all", level=level), full)
        yield subject.same(f"replace all = clean, {level} level", subject.image(replace="all", level=level), clean)
    subject.forget()
    pads = subject.image(keep="pads", level=DIFFUSION)
    yield subject.same("the donor is unchanged", subject.image(), full)
    if subject.profile.cross_attention:
        yield subject.same("diffusion level at every site = encoder level", pads, subject.image(keep="pads"))


class _Subject:
    def __init__(self, loaded: LoadedModel, execution: Execution, options: Options, on_progress: OnProgress) -> None:
        self._loaded, self._options, self._on_progress = loaded, options, on_progress
        self._checkpoint, weights = loaded.spec.checkpoint, loaded.spec.weights
        self.profile = self._checkpoint.profile
        self._execution = execution  # the stock pipeline gets its fast paths too, so that only the method differs
        is_exact = (weights.device, weights.dtype, weights.rounding) == ("cpu", "float32", None)
        self._tolerance = 0.0 if is_exact else TOLERANCE
        self._images, self._images_made = 11 if self.profile.cross_attention else 10, 0
        self.forget()

    def forget(self) -> None:
        self._loaded.rescale(self._loaded.spec)
        self._executor: CachingExecutor = self._loaded.executor

    def image(self, **condition: Any) -> Image:
        (output,) = self._executor.generate(
            [self._checkpoint.plan(self._options.under(Condition(**condition)))], self._report, self._execution
        )
        if isinstance(output, PadtoneError):
            raise output
        if output.blanked:
            raise PadtoneError("The checkpoint's safety checker blanked a test image. Try another seed.")
        self._images_made += 1
        return output.image

    @torch.no_grad()
    def stock(self, prompt: str) -> Image:
        model, settings = self._loaded.model, self._checkpoint.plan(self._options).settings
        own = model.pipeline.scheduler
        model.pipeline.scheduler = new_scheduler(own, settings.sampler)
        try:
            with ExitStack() as hooks, ExitStack() as in_denoiser:

                def enter(*_: object) -> None:
                    self._report(0)
                    in_denoiser.enter_context(self._execution.fast.applied())

                hooks.enter_context(model.denoiser.register_forward_pre_hook(enter))
                hooks.enter_context(model.denoiser.register_forward_hook(lambda *_: in_denoiser.close()))
                image = model.stock_image(settings.model_copy(update={"prompt": prompt}), seeded(settings.seed))
        finally:
            model.pipeline.scheduler = own
        self._images_made += 1
        return image

    def same(self, law: str, first: Image, second: Image) -> Verdict:
        gap = _gap(first, second)
        measured = f"mean difference {gap:.3g} of 255, allowed {self._tolerance:g}" if gap else "identical"
        return Verdict(law=law, passed=gap <= self._tolerance, measured=measured)

    def _report(self, done: float) -> None:
        self._on_progress(Progress("Checking", (self._images_made + done) / self._images))


def _gap(first: Image, second: Image) -> float:
    return float(np.abs(np.asarray(first, np.int16) - np.asarray(second, np.int16)).mean())
