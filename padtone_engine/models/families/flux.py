"""FLUX.1: T5 rows that run through double blocks and then single blocks, and CLIP's pooled vector."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from padtone_engine.core.profile import Profile
from padtone_engine.core.request import Settings
from padtone_engine.models.adapter import Adapter, Ids, LaneSpec, ReadConfig, Text, max_side, vae_factor
from padtone_engine.models.blocks import Block, FluxBlock
from padtone_engine.models.families.flow import resolution_shift, set_flow_timesteps
from padtone_engine.models.preparing import with_inversions
from padtone_engine.models.private_names import latent_image_ids, unpack_latents
from padtone_engine.models.schedulers import FLOW_SAMPLERS, new_scheduler

if TYPE_CHECKING:
    from torch import Generator, Tensor, nn

    from padtone_engine.models.modulations import Modulations

# Copying them to a GPU at every step would wait for all the work before.
_image_ids = lru_cache(maxsize=2)(latent_image_ids)


class Flux(Adapter):
    pipeline_class = "FluxPipeline"
    lanes = (
        LaneSpec("t5", "tokenizer_2", "text_encoder_2"),
        LaneSpec("clip", "tokenizer", rows=None, feeds_pooled=True, fixed_length=True),
    )
    prepare = with_inversions
    modulations: Modulations | None = None

    @staticmethod
    def profile(config: ReadConfig) -> Profile:
        transformer, vae = config("transformer"), config("vae")
        is_dev, factor = transformer.get("guidance_embeds", False), vae_factor(vae)
        return Profile(
            blocks=transformer["num_layers"] + transformer["num_single_layers"],
            size_unit=2 * factor,
            max_side=max_side(factor),
            max_length=512,
            samplers=tuple(FLOW_SAMPLERS),
            # FLUX.1's own autoencoder is for 1024 pixels, whatever `sample_size` a converter left in its config.
            side=1024 if factor == 8 and vae["latent_channels"] == 16 else vae["sample_size"],
            length=min(config("tokenizer_2").get("model_max_length", 512), 512 if is_dev else 256),
            steps=28 if is_dev else 4,
            guidance=3.5 if is_dev else None,
            negative_branch="never",
        )

    def blocks(self, rows: int) -> list[Block]:
        return [
            FluxBlock(block) for block in (*self.denoiser.transformer_blocks, *self.denoiser.single_transformer_blocks)
        ]

    def modulation_layers(self) -> list[nn.Module]:
        doubles = (norm for block in self.denoiser.transformer_blocks for norm in (block.norm1, block.norm1_context))
        return [norm.linear for norm in (*doubles, *(block.norm for block in self.denoiser.single_transformer_blocks))]

    def modulate_ahead(self) -> None:
        from padtone_engine.models.modulations import Modulations

        self.modulations = Modulations(self.denoiser.time_text_embed, self.modulation_layers(), self.device)
        self._schedules: dict[tuple[object, ...], tuple[float, ...]] = {}

    def encode(self, lanes: Mapping[str, Ids]) -> Text:
        # As in the stock pipeline, neither encoder gets an attention mask.
        rows = self.networks["text_encoder_2"](lanes["t5"].ids).last_hidden_state
        return Text(rows.to(self.dtype), self.networks["text_encoder"](lanes["clip"].ids).pooler_output)

    def start(self, settings: Settings, scheduler: Any, generator: Generator) -> Tensor:
        shape = (1, self.denoiser.config.in_channels // 4, settings.height, settings.width)
        latents: Tensor = self.pipeline.prepare_latents(*shape, self.dtype, self.device, generator)[0]
        _set_timesteps(scheduler, settings, latents)
        return latents

    def predict(self, settings: Settings, latents: Tensor, timestep: Tensor, text: Text) -> Tensor:
        patch = 2 * self.pipeline.vae_scale_factor
        grid = settings.height // patch, settings.width // patch
        with self._modulations_looked_up(settings, latents):
            velocity: Tensor = self.denoiser(
                hidden_states=latents,
                timestep=timestep.expand(len(latents)).to(latents.dtype) / 1000,
                guidance=None if settings.guidance is None else latents.new_full([len(latents)], settings.guidance),
                pooled_projections=text.pooled,
                encoder_hidden_states=text.rows,
                txt_ids=latents.new_zeros(text.rows.shape[1], 3),
                img_ids=_image_ids(*grid, self.device, self.dtype),
            ).sample
        return velocity

    def _modulations_looked_up(self, settings: Settings, latents: Tensor) -> AbstractContextManager[None]:
        if self.modulations is None:
            return nullcontext()
        key = settings.sampler, settings.steps, latents.shape[1]
        if key not in self._schedules:
            scheduler = new_scheduler(self.pipeline.scheduler, settings.sampler)
            _set_timesteps(scheduler, settings, latents)
            # The denoiser multiplies by what `predict` divides by, and both round.
            self._schedules[key] = tuple((scheduler.timesteps.to(latents.dtype) / 1000 * 1000).tolist())
        return self.modulations.looked_up(self._schedules[key])

    def decode(self, settings: Settings, latents: Tensor) -> Tensor:
        latents = unpack_latents(latents, settings.height, settings.width, self.pipeline.vae_scale_factor)
        return self.run_vae(latents / self.vae.config.scaling_factor + self.vae.config.shift_factor)


def _set_timesteps(scheduler: Any, settings: Settings, latents: Tensor) -> None:
    shift = resolution_shift(scheduler, latents.shape[1], max_shift=1.15)
    set_flow_timesteps(scheduler, settings.steps, shift, latents, even_sigmas=True)
