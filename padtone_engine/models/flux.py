"""FLUX.1: T5 rows that run through double blocks and then single blocks, and CLIP's pooled vector."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from padtone_engine.models.adapter import Adapter, ReadConfig, Text
from padtone_engine.spec.profile import Profile
from padtone_engine.spec.request import Settings

if TYPE_CHECKING:
    from torch import Generator, Tensor, nn


class Flux(Adapter):
    pipeline_class = "FluxPipeline"
    lanes = {"t5": "tokenizer_2"}  # noqa: RUF012
    pooled_lane = ("clip", "tokenizer")
    networks = ("text_encoder", "text_encoder_2", "transformer", "vae")

    @staticmethod
    def profile(config: ReadConfig) -> Profile:
        transformer, vae = config("transformer/config.json"), config("vae/config.json")
        is_dev = transformer.get("guidance_embeds", False)
        patch_pixels = 2 ** len(vae["block_out_channels"])
        tokenizer_length = config("tokenizer_2/tokenizer_config.json").get("model_max_length", 512)
        return Profile(
            blocks=transformer["num_layers"] + transformer["num_single_layers"],
            patch_pixels=patch_pixels,
            max_length=512,
            length=min(tokenizer_length, 512 if is_dev else 256),
            # FLUX.1's own autoencoder is for 1024 pixels, whatever `sample_size` a converter left in its config.
            side=1024 if patch_pixels == 16 and vae["latent_channels"] == 16 else vae["sample_size"],
            steps=28 if is_dev else 4,
            guidance=3.5 if is_dev else None,
        )

    def blocks(self) -> list[nn.Module]:
        return [*self.pipeline.transformer.transformer_blocks, *self.pipeline.transformer.single_transformer_blocks]

    def encode(self, lane_ids: list[Tensor], pooled_ids: Tensor) -> Text:
        # As in the stock pipeline, neither encoder gets an attention mask.
        rows = self.pipeline.text_encoder_2(lane_ids[0]).last_hidden_state
        pooled = self.pipeline.text_encoder(pooled_ids).pooler_output
        return Text(rows.to(self.pipeline.transformer.dtype), pooled)

    def start(self, settings: Settings, scheduler: Any, generator: Generator) -> Tensor:
        from diffusers.pipelines.flux.pipeline_flux import calculate_shift

        transformer, config = self.pipeline.transformer, scheduler.config
        channels = transformer.config.in_channels // 4
        latents: Tensor = self.pipeline.prepare_latents(
            1, channels, settings.height, settings.width, transformer.dtype, transformer.device, generator
        )[0]
        shift = calculate_shift(
            latents.shape[1],
            config.get("base_image_seq_len", 256),
            config.get("max_image_seq_len", 4096),
            config.get("base_shift", 0.5),
            config.get("max_shift", 1.15),
        )
        sigmas = None if config.get("use_flow_sigmas") else np.linspace(1.0, 1 / settings.steps, settings.steps)
        scheduler.set_timesteps(settings.steps, device=latents.device, sigmas=sigmas, mu=shift)
        scheduler.set_begin_index(0)
        return latents

    def predict(self, settings: Settings, latents: Tensor, timestep: Tensor, text: Text) -> Tensor:
        patch = 2 * self.pipeline.vae_scale_factor
        velocity: Tensor = self.pipeline.transformer(
            hidden_states=latents,
            timestep=timestep.expand(1).to(latents.dtype) / 1000,
            guidance=None if settings.guidance is None else latents.new_full([1], settings.guidance),
            pooled_projections=text.pooled,
            encoder_hidden_states=text.rows,
            txt_ids=latents.new_zeros(text.rows.shape[1], 3),
            img_ids=self.pipeline._prepare_latent_image_ids(
                1, settings.height // patch, settings.width // patch, latents.device, latents.dtype
            ),
        ).sample
        return velocity

    def decode(self, settings: Settings, latents: Tensor) -> Tensor:
        vae = self.pipeline.vae
        latents = self.pipeline._unpack_latents(
            latents, settings.height, settings.width, self.pipeline.vae_scale_factor
        )
        image: Tensor = vae.decode(latents / vae.config.scaling_factor + vae.config.shift_factor).sample
        return image
