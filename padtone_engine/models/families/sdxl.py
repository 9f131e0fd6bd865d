"""SDXL: two CLIPs joined feature-wise, the second one's pooled vector, and a UNet."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from padtone_engine.core.profile import Profile
from padtone_engine.core.request import Settings
from padtone_engine.core.settings import Dtype
from padtone_engine.models.adapter import Ids, LaneSpec, ReadConfig, Text
from padtone_engine.models.families.unet import UNetAdapter, unet_profile
from padtone_engine.models.preparing import with_inversions

if TYPE_CHECKING:
    from PIL.Image import Image
    from torch import Generator, Tensor


class Sdxl(UNetAdapter):
    pipeline_class = "StableDiffusionXLPipeline"
    lanes = (LaneSpec("clip", "tokenizer"), LaneSpec("clip2", "tokenizer_2", "text_encoder_2", feeds_pooled=True))
    prepare = with_inversions
    pipeline_options: ClassVar = {"add_watermarker": False}

    @staticmethod
    def profile(config: ReadConfig) -> Profile:
        zeros = config("").get("force_zeros_for_empty_prompt", True)
        return unet_profile(config, length=config("tokenizer")["model_max_length"], guidance=5.0, zero_negative=zeros)

    @staticmethod
    def vae_dtype(dtype: Dtype, config: Mapping[str, Any]) -> Dtype:
        return "float32" if dtype == "float16" and config.get("force_upcast", True) else dtype

    def finish_loading(self, folders: Mapping[str, Path]) -> None:
        import torch

        if self.dtype == torch.float16 and self.vae.config.force_upcast:
            self.vae.to(torch.float32)  # it overflows in float16

    def encode(self, lanes: Mapping[str, Ids]) -> Text:
        import torch

        first = self.networks["text_encoder"](lanes["clip"].ids, output_hidden_states=True)
        second = self.networks["text_encoder_2"](lanes["clip2"].ids, output_hidden_states=True)
        return Text(torch.cat([first.hidden_states[-2], second.hidden_states[-2]], dim=-1), second.text_embeds)

    def start(self, settings: Settings, scheduler: Any, generator: Generator) -> Tensor:
        latents = super().start(settings, scheduler, generator)
        if hasattr(scheduler, "set_begin_index"):
            scheduler.set_begin_index(0)
        return latents

    def predict(self, settings: Settings, latents: Tensor, timestep: Tensor, text: Text) -> Tensor:
        size = [settings.height, settings.width]
        added = {"text_embeds": text.pooled, "time_ids": text.rows.new_tensor([[*size, 0, 0, *size]] * len(latents))}
        noise: Tensor = self.denoiser(
            latents, timestep, encoder_hidden_states=text.rows, added_cond_kwargs=added
        ).sample
        return noise

    def decode(self, settings: Settings, latents: Tensor) -> Tensor:
        config, latents = self.vae.config, latents.to(self.vae.dtype)
        if config.latents_mean is None or config.latents_std is None:
            return super().decode(settings, latents)
        mean, spread = (
            latents.new_tensor(values).view(1, -1, 1, 1) for values in (config.latents_mean, config.latents_std)
        )
        return self.run_vae(latents * spread / config.scaling_factor + mean)

    def stock_image(self, settings: Settings, generator: Generator, **changes: Any) -> Image:
        # The stock pipeline does its own upcast, and fails on an autoencoder that has had one.
        running_dtype = self.vae.dtype
        try:
            self.vae.to(self.dtype)
            return super().stock_image(settings, generator)
        finally:
            self.vae.to(running_dtype)
