"""What the UNet families share: the text enters each cross-attention layer, and is never written to."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from padtone_engine.core.errors import PadtoneError
from padtone_engine.core.profile import Profile
from padtone_engine.core.request import Settings
from padtone_engine.core.settings import Dtype
from padtone_engine.models.adapter import Adapter, ReadConfig, Text, max_side, vae_factor
from padtone_engine.models.blocks import Block
from padtone_engine.models.schedulers import noise_samplers

if TYPE_CHECKING:
    from torch import Tensor


class UNetAdapter(Adapter):
    denoiser_name = "unet"
    half_dtype: ClassVar[Dtype] = "float16"

    def blocks(self, rows: int) -> list[Block]:
        # The modules are registered as down, up, middle, which is not the order they run in.
        stages = filter(None, (self.denoiser.down_blocks, self.denoiser.mid_block, self.denoiser.up_blocks))
        return [Block(layer) for stage in stages for name, layer in stage.named_modules() if name.endswith(".attn2")]

    def predict(self, settings: Settings, latents: Tensor, timestep: Tensor, text: Text) -> Tensor:
        noise: Tensor = self.denoiser(latents, timestep, encoder_hidden_states=text.rows).sample
        return noise


def unet_profile(config: ReadConfig, *, length: int, guidance: float, vae: str = "vae", **others: Any) -> Profile:
    unet, scheduler, factor = config("unet"), config("scheduler"), vae_factor(config(vae))
    if unet.get("time_cond_proj_dim"):
        raise PadtoneError("This UNet takes guidance as an embedding, as LCM does, which Padtone does not support.")
    # This pair of settings is how the few-step distillations (Turbo, Lightning) are published.
    is_distilled = (
        scheduler["_class_name"].startswith("Euler")
        and scheduler.get("timestep_spacing") == "trailing"
        and scheduler.get("prediction_type", "epsilon") == "epsilon"
    )
    return Profile(
        blocks=_cross_attention_layers(unet),
        size_unit=max(8, factor),
        max_side=max_side(factor),
        max_length=length,
        samplers=noise_samplers(scheduler),
        side=int(np.max(unet["sample_size"])) * factor,
        length=length,
        steps=4 if is_distilled else 50,
        guidance=0.0 if is_distilled else guidance,
        cross_attention=True,
        **others,
    )


def _cross_attention_layers(unet: Mapping[str, Any]) -> int:
    levels = len(unet["down_block_types"])
    layers = np.broadcast_to(unet.get("layers_per_block", 2), levels)
    depths = np.broadcast_to(unet.get("transformer_layers_per_block", 1), levels)
    down = np.array(["CrossAttn" in kind for kind in unet["down_block_types"]])
    up = np.array(["CrossAttn" in kind for kind in reversed(unet["up_block_types"])])
    middle = "CrossAttn" in (unet.get("mid_block_type", "UNetMidBlock2DCrossAttn") or "")
    return int((depths * (down * layers + up * (layers + 1))).sum() + middle * depths[-1])
