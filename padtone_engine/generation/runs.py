"""Denoising runs that advance one step at a time, so that a donor and a base can take turns."""

from collections.abc import Callable
from copy import deepcopy

import torch
from PIL.Image import Image
from torch import Tensor

from padtone_engine.generation.patch import BlockEdit, editing
from padtone_engine.models.adapter import Adapter, Text
from padtone_engine.spec.errors import ImageError
from padtone_engine.spec.request import Settings


class Run:
    def __init__(self, model: Adapter, settings: Settings) -> None:
        self._model, self._settings = model, settings
        # Its own generator and scheduler make a run independent of every other, and give all the same noise.
        self._generator = torch.Generator("cpu").manual_seed(settings.seed)
        self._scheduler = deepcopy(model.pipeline.scheduler)
        self._latents = model.start(settings, self._scheduler, self._generator)
        self.steps_done = 0

    def step(self, text: Text, edit: BlockEdit) -> None:
        """If `edit` raises, the run is as it was."""
        timestep = self._scheduler.timesteps[self.steps_done]
        with editing(self._model.blocks(), edit):
            prediction = self._model.predict(self._settings, self._latents, timestep, text)
        output = self._scheduler.step(prediction, timestep, self._latents, generator=self._generator)
        self._latents = output.prev_sample
        self.steps_done += 1

    def image(self) -> Image:
        pixels = self._model.decode(self._settings, self._latents)
        if not (self._latents.isfinite().all() and pixels.isfinite().all()):
            cure = "Use bfloat16 or float32." if pixels.dtype == torch.float16 else "The weights may be damaged."
            raise ImageError(f"The model gave NaN or infinite values, so there is no image. {cure}")
        image: Image = self._model.pipeline.image_processor.postprocess(pixels)[0]
        return image


class UntouchedRun:
    """The full or the clean run, which remembers the text entering its blocks so that it can be a donor.

    If all its steps would pass `budget` bytes it remembers only the latest, and serves one base run in lockstep.
    """

    def __init__(self, model: Adapter, settings: Settings, text: Text, budget: int) -> None:
        self._text = text
        self.run = Run(model, settings)
        self.bytes_when_done = 0
        self._steps, self._budget = settings.steps, budget
        self._states: dict[int, list[Tensor]] = {}

    @property
    def reusable(self) -> bool:
        return self.bytes_when_done <= self._budget

    def states(self, step: int, before_block: Callable[[], None]) -> list[Tensor]:
        """The text entering each block at `step`, running as far as that needs."""
        while self.run.steps_done <= step:
            self._advance(before_block)
        return self._states[step]

    def _advance(self, before_block: Callable[[], None]) -> None:
        states: list[Tensor] = []

        def record(_number: int, text: Tensor) -> Tensor:
            before_block()
            states.append(text.clone())  # a view would keep the image's rows alive too
            return text

        if not self.reusable:
            self._states.clear()
        self.run.step(self._text, record)
        self._states[self.run.steps_done - 1] = states
        self.bytes_when_done = self._steps * sum(state.nbytes for state in states)
