"""Stable Diffusion 1 and 2: one CLIP, and a UNet."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

from padtone_engine.core.profile import Profile
from padtone_engine.models.adapter import Ids, LaneSpec, ReadConfig, Text
from padtone_engine.models.families.unet import UNetAdapter, unet_profile
from padtone_engine.models.preparing import with_inversions

if TYPE_CHECKING:
    from torch import Tensor


class StableDiffusion(UNetAdapter):
    pipeline_class = "StableDiffusionPipeline"
    lanes = (LaneSpec("clip", "tokenizer"),)
    prepare = with_inversions

    @staticmethod
    def profile(config: ReadConfig) -> Profile:
        return unet_profile(config, length=config("tokenizer")["model_max_length"], guidance=7.5)

    def encode(self, lanes: Mapping[str, Ids]) -> Text:
        encoder, (ids, mask) = self.networks["text_encoder"], lanes["clip"]
        is_masked = getattr(encoder.config, "use_attention_mask", False)
        return Text(encoder(ids, attention_mask=mask if is_masked else None).last_hidden_state)

    def is_flagged(self, pixels: Tensor) -> bool:
        _, flags = self.pipeline.run_safety_checker(pixels.clone(), self.device, self.dtype)
        return bool(flags and flags[0])
