"""Latent Diffusion: an encoder with BERT's vocabulary that was trained together with its UNet."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from padtone_engine.core.profile import Profile
from padtone_engine.core.request import Settings
from padtone_engine.models.adapter import Ids, LaneSpec, ReadConfig, Text
from padtone_engine.models.families.unet import UNetAdapter, unet_profile

if TYPE_CHECKING:
    from PIL.Image import Image
    from torch import Generator, Tensor


class Ldm(UNetAdapter):
    pipeline_class = "LDMTextToImagePipeline"
    lanes = (LaneSpec("bert", "tokenizer", "bert"),)
    vae_name = "vqvae"
    loads_single_files = False

    @staticmethod
    def profile(config: ReadConfig) -> Profile:
        return unet_profile(config, length=77, guidance=1.0, vae="vqvae", negative_branch="unless 1")

    def encode(self, lanes: Mapping[str, Ids]) -> Text:
        return Text(self.networks["bert"](lanes["bert"].ids)[0])

    def decode(self, settings: Settings, latents: Tensor) -> Tensor:
        return self.run_vae(1 / self.vae.config.scaling_factor * latents)

    def stock_image(self, settings: Settings, generator: Generator, **changes: Any) -> Image:
        # The stock pipeline takes every autoencoder to shrink images eightfold.
        width, height = (8 * side // self.pipeline.vae_scale_factor for side in (settings.width, settings.height))
        return super().stock_image(settings, generator, width=width, height=height)
