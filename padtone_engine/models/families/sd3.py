"""Stable Diffusion 3 and 3.5: two CLIPs joined feature-wise, then T5's rows, in joint-attention blocks."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from padtone_engine.core.profile import Profile
from padtone_engine.core.request import Settings
from padtone_engine.models.adapter import Adapter, Ids, LaneSpec, ReadConfig, Text, max_side, vae_factor
from padtone_engine.models.blocks import Block
from padtone_engine.models.families.flow import resolution_shift, set_flow_timesteps
from padtone_engine.models.schedulers import FLOW_SAMPLERS

if TYPE_CHECKING:
    from torch import Generator, Tensor


class Sd3(Adapter):
    pipeline_class = "StableDiffusion3Pipeline"
    lanes = (
        LaneSpec("clip", "tokenizer", rows="clip", feeds_pooled=True, fixed_length=True),
        LaneSpec("clip2", "tokenizer_2", "text_encoder_2", rows="clip", feeds_pooled=True, fixed_length=True),
        LaneSpec("t5", "tokenizer_3", "text_encoder_3", is_optional=True),
    )
    text_comes_first = False

    @staticmethod
    def profile(config: ReadConfig) -> Profile:
        transformer, factor = config("transformer"), vae_factor(config("vae"))
        unit = factor * transformer["patch_size"]
        return Profile(
            blocks=transformer["num_layers"],
            size_unit=unit,
            max_side=min(max_side(factor), unit * (transformer.get("pos_embed_max_size") or 256)),
            max_length=512,
            samplers=tuple(FLOW_SAMPLERS),
            side=transformer["sample_size"] * factor,
            length=256,
            steps=28,
            guidance=7.0,
        )

    def blocks(self, rows: int) -> list[Block]:
        return list(map(Block, self.denoiser.transformer_blocks))

    def encode(self, lanes: Mapping[str, Ids]) -> Text:
        import torch

        clips = [
            self.networks[encoder](lanes[lane].ids, output_hidden_states=True)
            for lane, encoder in (("clip", "text_encoder"), ("clip2", "text_encoder_2"))
        ]
        rows, width = (
            torch.cat([clip.hidden_states[-2] for clip in clips], dim=-1),
            self.denoiser.config.joint_attention_dim,
        )
        stacked = [torch.nn.functional.pad(rows, (0, width - rows.shape[-1]))]
        if "t5" in lanes:
            t5, ids = self.networks.get("text_encoder_3"), lanes["t5"].ids
            stacked.append(t5(ids).last_hidden_state.to(self.dtype) if t5 else rows.new_zeros(*ids.shape, width))
        return Text(torch.cat(stacked, dim=1), torch.cat([clip.text_embeds for clip in clips], dim=-1))

    def start(self, settings: Settings, scheduler: Any, generator: Generator) -> Tensor:
        latents = self.noise(settings, generator)
        shift = resolution_shift(scheduler, latents[0, 0].numel() // self.denoiser.config.patch_size**2, max_shift=1.16)
        set_flow_timesteps(scheduler, settings.steps, shift, latents, even_sigmas=False)
        return latents

    def predict(self, settings: Settings, latents: Tensor, timestep: Tensor, text: Text) -> Tensor:
        velocity: Tensor = self.denoiser(
            hidden_states=latents,
            timestep=timestep.expand(len(latents)),
            encoder_hidden_states=text.rows,
            pooled_projections=text.pooled,
        ).sample
        return velocity

    def decode(self, settings: Settings, latents: Tensor) -> Tensor:
        return self.run_vae(latents / self.vae.config.scaling_factor + self.vae.config.shift_factor)
