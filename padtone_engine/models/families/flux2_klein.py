"""FLUX.2 klein: three layers of a language model that masks its pads, in a denoiser that does not."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from padtone_engine.core.profile import Profile
from padtone_engine.core.request import Settings
from padtone_engine.models.adapter import Adapter, Ids, LaneSpec, ReadConfig, Text, max_side, vae_factor
from padtone_engine.models.blocks import Block, JoinedBlock
from padtone_engine.models.families.flow import set_flow_timesteps
from padtone_engine.models.preparing import in_chat_template
from padtone_engine.models.private_names import klein_ids, klein_unpatchify
from padtone_engine.models.schedulers import FLOW_SAMPLERS

if TYPE_CHECKING:
    from torch import Generator, Tensor


_LAYERS = (9, 18, 27)


class Flux2Klein(Adapter):
    pipeline_class = "Flux2KleinPipeline"
    lanes = (LaneSpec("llm", "tokenizer"),)
    prepare = in_chat_template
    batches_guidance = False

    @staticmethod
    def profile(config: ReadConfig) -> Profile:
        transformer, factor = config("transformer"), vae_factor(config("vae"))
        is_distilled = config("").get("is_distilled", False)
        return Profile(
            blocks=transformer["num_layers"] + transformer["num_single_layers"],
            size_unit=2 * factor,
            max_side=max_side(factor),
            max_length=512,
            samplers=tuple(FLOW_SAMPLERS),
            side=128 * factor,
            length=512,
            steps=4 if is_distilled else 50,
            guidance=None if is_distilled else 4.0,
        )

    def blocks(self, rows: int) -> list[Block]:
        singles = (JoinedBlock(block, rows) for block in self.denoiser.single_transformer_blocks)
        return [*map(Block, self.denoiser.transformer_blocks), *singles]

    def encode(self, lanes: Mapping[str, Ids]) -> Text:
        import torch

        states = self.networks["text_encoder"](*lanes["llm"], output_hidden_states=True, use_cache=False).hidden_states
        return Text(torch.cat([states[layer] for layer in _LAYERS], dim=-1))

    def start(self, settings: Settings, scheduler: Any, generator: Generator) -> Tensor:
        from diffusers.pipelines.flux2.pipeline_flux2_klein import compute_empirical_mu

        shape = (1, self.denoiser.config.in_channels // 4, settings.height, settings.width)
        latents: Tensor = self.pipeline.prepare_latents(*shape, self.dtype, self.device, generator)[0]
        shift = compute_empirical_mu(latents.shape[1], settings.steps)
        set_flow_timesteps(scheduler, settings.steps, shift, latents, even_sigmas=True)
        return latents

    def predict(self, settings: Settings, latents: Tensor, timestep: Tensor, text: Text) -> Tensor:
        text_ids, image_ids = klein_ids(text.rows, self._as_grid(settings, latents))
        velocity: Tensor = self.denoiser(
            hidden_states=latents,
            timestep=timestep.expand(len(latents)).to(latents.dtype) / 1000,
            encoder_hidden_states=text.rows,
            txt_ids=text_ids.to(self.device),
            img_ids=image_ids.to(self.device),
        ).sample
        return velocity

    def decode(self, settings: Settings, latents: Tensor) -> Tensor:
        norm = self.vae.bn
        spread = (norm.running_var + self.vae.config.batch_norm_eps).sqrt().to(latents.dtype)
        latents = self._as_grid(settings, latents * spread + norm.running_mean.to(latents.dtype))
        return self.run_vae(klein_unpatchify(latents))

    def _as_grid(self, settings: Settings, latents: Tensor) -> Tensor:
        patch = 2 * self.pipeline.vae_scale_factor
        return latents.transpose(1, 2).reshape(len(latents), -1, settings.height // patch, settings.width // patch)
