"""One image's text, hooks, latents and scheduler, advanced one call of the denoiser at a time."""

import inspect
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from PIL import Image
from torch import Tensor

from padtone_engine.core.attention import Attention, Focus
from padtone_engine.core.errors import ImageError
from padtone_engine.core.profile import Profile
from padtone_engine.generation.texts import Encoded
from padtone_engine.models.adapter import Adapter, Text
from padtone_engine.models.schedulers import new_scheduler, steps_of_calls
from padtone_engine.planning.plan import Plan
from padtone_engine.sites.capture import Recorder, check_focus
from padtone_engine.sites.site import Hook, Place, Site, apply_hooks

_PREVIEW_LATENTS = 24  # along the longer side


def seeded(seed: int) -> torch.Generator:
    return torch.Generator("cpu").manual_seed(seed)


class Output(NamedTuple):
    image: Image.Image
    blanked: bool  # by the checkpoint's safety checker
    attention: Attention | None
    batch: int


class Run:
    def __init__(self, model: Adapter, profile: Profile, plan: Plan, start: Encoded, negative: Text | None) -> None:
        self.model, self.text, self.negative = model, start.text, negative
        self.settings = settings = plan.settings
        self.is_joint = not profile.cross_attention  # the image writes to the text
        self.hooks: list[Hook] = []
        self._profile, self._name, self._tokens = profile, start.source, plan.tokens
        # Its own generator and scheduler make a run independent of every other, and give all the same noise.
        generator = seeded(settings.seed)
        self._scheduler = new_scheduler(model.pipeline.scheduler, settings.sampler)
        self.latents = model.start(settings, self._scheduler, generator)
        self._step_options = (
            {"generator": generator} if "generator" in inspect.signature(self._scheduler.step).parameters else {}
        )
        self.steps = steps_of_calls(self._scheduler, settings.steps)
        self._guess: Tensor | None = None  # of the final latents, where the scheduler makes one
        # Another run that takes these in turn reaches the same state, whatever the scheduler remembers or draws.
        self.predictions: list[Tensor] = []

    @property
    def calls_done(self) -> int:
        return len(self.predictions)

    @property
    def step(self) -> int:
        return self.steps[self.calls_done]

    @property
    def text_and_image(self) -> tuple[slice, slice]:
        """Where each lies among a block's keys and queries."""
        rows = self.text.rows.shape[1]
        if not self.is_joint:
            return slice(None), slice(None)
        return (slice(rows), slice(rows, None)) if self.model.text_comes_first else (slice(-rows, None), slice(-rows))

    def has_hook(self, place: Place, block: int) -> bool:
        step = self.step
        return any(hook.runs_at(place, step, block) for hook in self.hooks)

    def at(self, place: Place, value: Any, block: int | None = None) -> Any:
        """What the hooks make of the value, in the next call."""
        return apply_hooks(self.hooks, value, Site(place, self._name, self._tokens, self.step, block, self.calls_done))

    def record(self, focus: Focus) -> Recorder:
        """Captures its attention from now on."""
        check_focus(focus, self._profile, self.settings.steps)
        factor = self.model.pipeline.vae_scale_factor
        grid = self.settings.height // factor, self.settings.width // factor
        recorder = Recorder(focus, self._profile.blocks, self.steps, grid)
        self.hooks.append(recorder.hook)
        return recorder

    @property
    def timestep(self) -> Tensor:
        timestep: Tensor = self._scheduler.timesteps[self.calls_done]
        return timestep

    def model_input(self) -> Tensor:
        scale = getattr(self._scheduler, "scale_model_input", None)
        latents: Tensor = scale(self.latents, self.timestep) if scale else self.latents
        return latents

    def advance(self, prediction: Tensor) -> None:
        # PNDM adds to a prediction in place.
        output = self._scheduler.step(prediction.clone(), self.timestep, self.latents, **self._step_options)
        self.latents = output.prev_sample
        self._guess = getattr(output, "pred_original_sample", None)
        self.predictions.append(prediction)

    def image(self, pixels: Tensor) -> tuple[Image.Image, bool]:
        """The image, and whether the checkpoint's safety checker blanked it."""
        if not (self.latents.isfinite().all() and pixels.isfinite().all()):
            cure = "Use bfloat16 or float32." if self.model.dtype == torch.float16 else "The weights may be damaged."
            raise ImageError(f"The model gave NaN or infinite values, so there is no image. {cure}")
        if self.model.is_flagged(pixels):
            return Image.new("RGB", (self.settings.width, self.settings.height)), True
        return picture(pixels), False

    def output_from(self, pixels: Tensor, recorder: Recorder | None, batch: int) -> Output | ImageError:
        try:
            return Output(*self.image(pixels), recorder.finish() if recorder else None, batch)
        except ImageError as error:
            return error

    def preview(self) -> Image.Image:
        """A rough look at the run so far. Shrinking the latents makes decoding cheap, and averages noise away."""

        def shrink(_decoder: object, inputs: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
            return torch.nn.functional.avg_pool2d(
                inputs[0], -(-max(inputs[0].shape[2:]) // _PREVIEW_LATENTS), ceil_mode=True
            ), *inputs[1:]

        with self.model.vae.decoder.register_forward_pre_hook(shrink):
            return picture(self.model.decode(self.settings, self.latents if self._guess is None else self._guess))


def decode(runs: Sequence[Run]) -> Sequence[Tensor]:
    """Each run's pixels, as a batch of one."""
    pixels: Sequence[Tensor] = runs[0].model.decode(runs[0].settings, torch.cat([run.latents for run in runs])).split(1)
    return pixels


def picture(pixels: Tensor) -> Image.Image:
    levels = ((pixels[0] * 0.5 + 0.5).clamp(0, 1).float() * 255).round().to(torch.uint8)
    return Image.fromarray(levels.permute(1, 2, 0).contiguous().cpu().numpy())
