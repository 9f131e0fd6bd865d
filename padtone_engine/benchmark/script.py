"""What a researcher would write: diffusers' modules, forward hooks, and all the runs of an image in one batch."""

import inspect
from collections.abc import Hashable, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any

import torch
from PIL.Image import Image
from torch import Tensor

from padtone_engine.generation.denoising import stacked
from padtone_engine.generation.runs import picture, seeded
from padtone_engine.generation.texts import Encoded, Texts
from padtone_engine.models.adapter import Adapter, Text
from padtone_engine.models.blocks import Arguments, Block
from padtone_engine.models.checkpoints.checkpoint import Checkpoint
from padtone_engine.models.schedulers import new_scheduler, steps_of_calls
from padtone_engine.planning.plan import Plan
from padtone_engine.sites.onednn import fast_products
from padtone_engine.sites.patch import RowCopy


class Script:
    """It encodes each text once and decodes only what it shows. `fast` gives it the matrix library that Padtone has."""

    def __init__(self, model: Adapter, checkpoint: Checkpoint, *, fast: bool) -> None:
        self.model, self._texts, self._fast = model, Texts(model, checkpoint), fast
        self._step, self._has_cross_attention = 0, checkpoint.profile.cross_attention
        self._donors: dict[Hashable, list[Tensor]] = {}

    @torch.no_grad()
    def patched(self, plan: Plan) -> Image:
        """For one patch at the diffusion level, of rows alone."""
        (patch,) = plan.patches
        base, donor = self._texts.base(plan, _no_progress), self._texts.donor(plan, patch, _no_progress)
        assert donor, "the benchmark's patches all have one"
        copy = RowCopy(patch.rows, plan.tokens, self.model)

        blocks = self.model.blocks(plan.tokens.rows)
        # Where the image never writes to the text, no donor has to run beside the base.
        fixed = self._entering(plan, donor, blocks) if self._has_cross_attention else None

        def before(index: int, _module: object, args: Any, arguments: Arguments) -> Any:
            if self._step not in range(*patch.during or ()):
                return None
            entries = list(blocks[index].read(arguments).split(1))
            own, source = (-1, fixed[index]) if fixed else (-2, entries[-1])
            entries[own] = copy.rows(entries[own], source)
            return args, blocks[index].replaced(arguments, torch.cat(entries))

        with ExitStack() as hooks:
            for index in range(*patch.blocks or ()):
                hooks.enter_context(
                    blocks[index].module.register_forward_pre_hook(partial(before, index), with_kwargs=True)
                )
            return self._images(plan, [base.text] if fixed else [base.text, donor.text], shown=1)[0]

    def _entering(self, plan: Plan, donor: Encoded, blocks: Sequence[Block]) -> list[Tensor]:
        """The donor's text as each block gets it, from one call that is made once for each text."""
        if donor.key not in self._donors:
            texts = self._donors[donor.key] = []

            def note(block: Block, _module: object, _args: Any, arguments: Arguments) -> None:
                texts.append(block.read(arguments))

            scheduler = new_scheduler(self.model.pipeline.scheduler, plan.settings.sampler)
            latents = self.model.start(plan.settings, scheduler, seeded(0))
            with ExitStack() as hooks:
                for block in blocks:
                    hooks.enter_context(block.module.register_forward_pre_hook(partial(note, block), with_kwargs=True))
                self.model.predict(plan.settings, latents, scheduler.timesteps[0], donor.text)
        return self._donors[donor.key]

    @torch.no_grad()
    def together(self, plans: Sequence[Plan], shown: int | None = None) -> list[Image]:
        """For conditions of one prompt and seed that patch nothing inside the denoiser."""
        return self._images(plans[0], [self._texts.base(plan, _no_progress).text for plan in plans], shown)

    def _images(self, plan: Plan, texts: list[Text], shown: int | None) -> list[Image]:
        model, settings, negative = self.model, plan.settings, self._texts.negative(plan)
        scheduler, noise = new_scheduler(model.pipeline.scheduler, settings.sampler), seeded(settings.seed)
        latents = torch.cat([model.start(settings, scheduler, noise)] * len(texts))
        generators = [noise.clone_state() for _ in texts]
        options = {"generator": generators} if "generator" in inspect.signature(scheduler.step).parameters else {}
        text = stacked([negative] * len(texts) + texts if negative else texts)
        for step, timestep in zip(steps_of_calls(scheduler, settings.steps), scheduler.timesteps, strict=True):
            self._step = step
            scaled = (
                scheduler.scale_model_input(latents, timestep) if hasattr(scheduler, "scale_model_input") else latents
            )
            with fast_products(self._fast):
                prediction = model.predict(settings, torch.cat([scaled] * 2) if negative else scaled, timestep, text)
            if negative and settings.guidance is not None:
                unguided, guided = prediction.chunk(2)
                prediction = unguided + settings.guidance * (guided - unguided)
            latents = scheduler.step(prediction, timestep, latents, **options).prev_sample
        return list(map(picture, model.decode(settings, latents[:shown]).split(1)))


def _no_progress() -> None:
    pass
