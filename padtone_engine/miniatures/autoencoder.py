"""Trains the autoencoder: 64x64 pictures to 16x16 latents."""

from collections.abc import Sequence
from pathlib import Path
from random import Random

import numpy as np
import torch
from diffusers import AutoencoderKL
from torch import Tensor

from padtone_engine.miniatures.drawing import SIZE, draw_scene
from padtone_engine.miniatures.fitting import fit
from padtone_engine.miniatures.scenes import Scene, random_scene

LATENT_CHANNELS = 8
_BATCH = 8
# The decoder learns to ignore errors of this size, relative to the latents' spread.
_LATENT_NOISE = 0.12


def train_autoencoder(work: Path, steps: int) -> AutoencoderKL:
    torch.manual_seed(0)
    vae = AutoencoderKL(
        down_block_types=("DownEncoderBlock2D",) * 3,
        up_block_types=("UpDecoderBlock2D",) * 3,
        block_out_channels=(16, 32, 48),
        layers_per_block=1,
        latent_channels=LATENT_CHANNELS,
        norm_num_groups=4,
        sample_size=SIZE,
        mid_block_add_attention=False,
        use_quant_conv=False,
        use_post_quant_conv=False,
        force_upcast=False,
    ).to(memory_format=torch.channels_last)

    def loss_of_batch(rng: Random) -> Tensor:
        pictures = _random_pictures(_BATCH, rng)
        with torch.autocast("cpu", torch.bfloat16):
            latents = vae.encode(pictures).latent_dist.mean.float()
            error = _decode_noisy(vae, latents) - pictures
        # Centred channels of like spread are what the denoiser learns best.
        balance: Tensor = latents.mean((0, 2, 3)).square().mean() + (latents.std((0, 2, 3)) - 1).square().mean()
        return _picture_loss(error) + 0.01 * balance

    fit(vae, loss_of_batch, steps=steps, rate=4e-3, checkpoint=work / "autoencoder.pt")
    with torch.no_grad():
        latents = vae.encode(_random_pictures(256, Random(0))).latent_dist.mean
    vae.register_to_config(
        shift_factor=round(latents.mean().item(), 4), scaling_factor=round(1 / latents.std().item(), 4)
    )
    return vae


@torch.no_grad()
def encode_scenes(vae: AutoencoderKL, scenes: Sequence[Scene], rng: Random) -> Tensor:
    """Latents on the denoiser's scale, one drawing of each scene."""
    size = 16 if vae.device.type == "cpu" else 1024
    with torch.autocast(vae.device.type, torch.bfloat16):
        batches = [
            vae.encode(draw_batch(scenes[start : start + size], rng).to(vae.device)).latent_dist.mean.float()
            for start in range(0, len(scenes), size)
        ]
    latents: Tensor = (torch.cat(batches) - (vae.config.shift_factor or 0)) * vae.config.scaling_factor
    return latents.contiguous()


def draw_batch(scenes: Sequence[Scene], rng: Random) -> Tensor:
    pixels = np.stack([np.asarray(draw_scene(scene, rng)) for scene in scenes])
    return torch.from_numpy(pixels).permute(0, 3, 1, 2) / 127.5 - 1


def _random_pictures(count: int, rng: Random) -> Tensor:
    return draw_batch([random_scene(rng) for _ in range(count)], rng)


def _decode_noisy(vae: AutoencoderKL, latents: Tensor) -> Tensor:
    spread = _LATENT_NOISE * latents.std() * torch.rand(len(latents), 1, 1, 1)
    pictures: Tensor = vae.decode(latents + spread * torch.randn_like(latents)).sample
    return pictures.float()


def _picture_loss(error: Tensor) -> Tensor:
    return error.square().mean().sqrt() + 0.5 * error.abs().mean()
