"""Denoising runs that advance one call of the denoiser at a time, so that a donor and a base can take turns."""

import inspect
from collections.abc import Callable

import torch
from PIL import Image
from torch import Tensor

from padtone_engine.generation.patch import BlockEdit, editing
from padtone_engine.models.adapter import Adapter, Text
from padtone_engine.models.schedulers import new_scheduler, steps_of_calls
from padtone_engine.spec.errors import ImageError, PadtoneError
from padtone_engine.spec.request import Settings


def seeded(seed: int) -> torch.Generator:
    return torch.Generator("cpu").manual_seed(seed)


class Run:
    def __init__(self, model: Adapter, settings: Settings, rows: int, negative: Text | None) -> None:
        self._model, self._settings, self._negative = model, settings, negative
        self._sites = model.sites(rows)
        # Its own generator and scheduler make a run independent of every other, and give all the same noise.
        generator = seeded(settings.seed)
        try:
            self._scheduler = new_scheduler(model.pipeline.scheduler, settings.sampler)
            self._latents = model.start(settings, self._scheduler, generator)
        except (ValueError, NotImplementedError) as error:
            raise PadtoneError(f"The sampler cannot run this model for {settings.steps} steps: {error}") from error
        self._step_options = (
            {"generator": generator} if "generator" in inspect.signature(self._scheduler.step).parameters else {}
        )
        self.steps = steps_of_calls(self._scheduler, settings.steps)
        self.calls_done = 0

    @property
    def done(self) -> float:
        return self.calls_done / len(self.steps)

    def advance(self, text: Text, edit: BlockEdit) -> None:
        """If `edit` raises, the run is as it was."""
        timestep, latents = self._scheduler.timesteps[self.calls_done], self._latents
        if hasattr(self._scheduler, "scale_model_input"):
            latents = self._scheduler.scale_model_input(latents, timestep)
        prediction = self._predict(latents, timestep, text, edit)
        output = self._scheduler.step(prediction, timestep, self._latents, **self._step_options)
        self._latents = output.prev_sample
        self.calls_done += 1

    def image(self) -> tuple[Image.Image, bool]:
        """The image, and whether the checkpoint's safety checker blanked it."""
        pixels = self._model.decode(self._settings, self._latents)
        if not (self._latents.isfinite().all() and pixels.isfinite().all()):
            cure = "Use bfloat16 or float32." if self._model.dtype == torch.float16 else "The weights may be damaged."
            raise ImageError(f"The model gave NaN or infinite values, so there is no image. {cure}")
        if self._model.is_flagged(pixels):
            return Image.new("RGB", (self._settings.width, self._settings.height)), True
        levels = ((pixels[0] * 0.5 + 0.5).clamp(0, 1).cpu().float() * 255).round()
        return Image.fromarray(levels.permute(1, 2, 0).to(torch.uint8).numpy()), False

    def _predict(self, latents: Tensor, timestep: Tensor, text: Text, edit: BlockEdit) -> Tensor:
        model, settings, negative = self._model, self._settings, self._negative
        if negative and model.batches_guidance:
            pooled = (
                None if text.pooled is None or negative.pooled is None else torch.cat([negative.pooled, text.pooled])
            )
            latents, text = torch.cat([latents] * 2), Text(torch.cat([negative.rows, text.rows]), pooled)
        with editing(self._sites, edit):
            prediction = model.predict(settings, latents, timestep, text)
        if negative is None or settings.guidance is None:
            return prediction
        unguided = prediction[:1] if model.batches_guidance else model.predict(settings, latents, timestep, negative)
        return unguided + settings.guidance * (prediction[-1:] - unguided)


class UntouchedRun:
    """The full or the clean run, which remembers the text entering its blocks so that it can be a donor.

    If all its calls would pass `budget` bytes it remembers only the latest, and serves one base run in lockstep.
    Where the image never writes to the text (`is_static`), the first call's is every call's.
    """

    def __init__(self, run: Run, text: Text, budget: int, *, is_static: bool) -> None:
        self.run = run
        self.bytes_when_done = 0
        self._text, self._budget, self._is_static = text, budget, is_static
        self._states: dict[int, list[Tensor]] = {}

    @property
    def reusable(self) -> bool:
        return self.bytes_when_done <= self._budget

    def states(self, call: int, before_block: Callable[[], None]) -> list[Tensor]:
        """The text entering each block at `call`, running as far as that needs."""
        call = 0 if self._is_static else call
        while self.run.calls_done <= call:
            self._advance(before_block)
        return self._states[call]

    def finish(self, before_block: Callable[[], None]) -> Run:
        while self.run.done < 1:
            self._advance(before_block)
        return self.run

    def _advance(self, before_block: Callable[[], None]) -> None:
        call, states = self.run.calls_done, list[Tensor]()
        records = call == 0 or not self._is_static

        def record(_number: int, text: Tensor) -> Tensor:
            before_block()
            if records:
                states.append(text.clone())  # a view would keep the image's rows alive too
            return text

        if records and not self.reusable:
            self._states.clear()
        self.run.advance(self._text, record)
        if records:
            self._states[call] = states
            self.bytes_when_done = (1 if self._is_static else len(self.run.steps)) * sum(s.nbytes for s in states)
