"""PixArt-Σ: T5 and cross-attention, with the pads masked in both."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, ClassVar

from padtone_engine.core.profile import Profile
from padtone_engine.core.request import Settings
from padtone_engine.models.adapter import Adapter, Ids, LaneSpec, ReadConfig, Text, max_side, vae_factor
from padtone_engine.models.blocks import Block, MaskedBlock
from padtone_engine.models.preparing import lower_case
from padtone_engine.models.schedulers import noise_samplers

if TYPE_CHECKING:
    from torch import Tensor


class PixArtSigma(Adapter):
    pipeline_class = "PixArtSigmaPipeline"
    lanes = (LaneSpec("t5", "tokenizer", pads_masked=True),)
    loads_single_files = False
    # The stock pipeline's fuller cleaning runs only where two optional packages happen to be installed.
    prepare = lower_case
    stock_options: ClassVar = {"clean_caption": False, "use_resolution_binning": False}

    @staticmethod
    def profile(config: ReadConfig) -> Profile:
        transformer, factor = config("transformer"), vae_factor(config("vae"))
        return Profile(
            blocks=transformer["num_layers"],
            size_unit=max(8, factor * transformer["patch_size"]),
            max_side=max_side(factor),
            max_length=300,
            samplers=noise_samplers(config("scheduler")),
            side=transformer["sample_size"] * factor,
            length=300,
            steps=20,
            guidance=4.5,
            cross_attention=True,
        )

    def blocks(self, rows: int) -> list[Block]:
        return [MaskedBlock(block.attn2) for block in self.denoiser.transformer_blocks]

    def encode(self, lanes: Mapping[str, Ids]) -> Text:
        """A row's mask bit is its last feature, so that it travels with the row."""
        import torch

        ids, mask = lanes["t5"]
        rows = self.networks["text_encoder"](ids, attention_mask=mask).last_hidden_state
        return Text(torch.cat([rows, mask[..., None]], dim=-1).to(self.dtype))

    def predict(self, settings: Settings, latents: Tensor, timestep: Tensor, text: Text) -> Tensor:
        output: Tensor = self.denoiser(
            latents,
            encoder_hidden_states=text.rows[..., :-1].contiguous(),
            encoder_attention_mask=text.rows[..., -1],
            timestep=timestep.to(self.device).expand(len(latents)),
            added_cond_kwargs={"resolution": None, "aspect_ratio": None},
        ).sample
        return output[:, : latents.shape[1]]  # the other channels are a variance
