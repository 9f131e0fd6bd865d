"""Trains mini-sd, whose encoder is frozen, and mini-ldm, whose encoder learns together with its UNet."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass
from random import Random
from typing import Any

import torch
from diffusers import (
    AutoencoderKL,
    DDIMScheduler,
    LDMTextToImagePipeline,
    StableDiffusionPipeline,
    UNet2DConditionModel,
)
from diffusers.pipelines.latent_diffusion.pipeline_latent_diffusion import LDMBertModel
from torch import Tensor, nn
from transformers import BertTokenizer, CLIPTextModel, CLIPTokenizer

from padtone_engine.miniatures.autoencoder import LATENT_CHANNELS, encode_scenes
from padtone_engine.miniatures.captions import text_of, training_caption
from padtone_engine.miniatures.fitting import Training, fit
from padtone_engine.miniatures.scenes import random_scene
from padtone_engine.miniatures.text_encoders import ROW_WIDTH

_BATCH = 32
_SCENES = 50_000
_HIGHEST_SHARE = 0.35
# Of mini-ldm's samples, those with only the pads and those with only the prompt.
_PADS_ALONE, _PROMPT_ALONE = 0.35, 0.2


@dataclass(frozen=True)
class _Examples:
    """Number 0 has the empty caption."""

    latents: Tensor
    ids: Tensor
    is_prompt: Tensor


def train_sd(training: Training, vae: AutoencoderKL, tokenizer: CLIPTokenizer, encoder: CLIPTextModel) -> Any:
    """Plain training: nothing tells the UNet to ignore the pads."""
    vae, unet = _unshifted(vae), _new_unet()
    examples = _encode_examples(training, vae, tokenizer)
    with torch.no_grad():
        rows = torch.cat([encoder.to(training.device)(ids)[0].bfloat16() for ids in examples.ids.split(1024)])
    _fit_denoiser(training, "sd", nn.ModuleDict({"unet": unet}), examples, rows.__getitem__, steps=6000, rate=3e-3)
    return StableDiffusionPipeline(
        vae, encoder, tokenizer, unet, _scheduler(), None, None, requires_safety_checker=False
    )


def train_ldm(training: Training, sd: StableDiffusionPipeline, tokenizer: BertTokenizer, encoder: LDMBertModel) -> Any:
    """It goes on from mini-sd's UNet, with the encoder learning too and the prompt's rows often hidden."""
    examples = _encode_examples(training, sd.vae, tokenizer)

    def rows_of(chosen: Tensor) -> Tensor:
        rows, is_prompt = encoder(examples.ids[torch.cat([chosen, chosen.new_zeros(1)])])[0], examples.is_prompt[chosen]
        lot = torch.rand(len(chosen), 1, device=training.device)
        is_cleaned = torch.where(is_prompt, lot < _PADS_ALONE, lot > 1 - _PROMPT_ALONE)
        return torch.where(is_cleaned[..., None], rows[-1], rows[:-1])

    _fit_denoiser(
        training,
        "ldm",
        nn.ModuleDict({"unet": sd.unet, "encoder": encoder}),
        examples,
        rows_of,
        steps=2500,
        rate=1.5e-3,
    )
    return LDMTextToImagePipeline(sd.vae, encoder, tokenizer, sd.unet, _scheduler())


def _fit_denoiser(
    training: Training,
    name: str,
    networks: nn.ModuleDict,
    examples: _Examples,
    rows_of: Callable[[Tensor], Tensor],
    *,
    steps: int,
    rate: float,
) -> None:
    networks.to(training.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    signal_shares = _scheduler().alphas_cumprod.to(training.device)
    forward = torch.compile(
        networks["unet"], dynamic=False, options={"pattern_matcher": False}, disable=not training.compiled
    )

    def loss_of_batch(_rng: Random) -> Tensor:
        chosen = torch.randint(len(examples.ids), (_BATCH,), device=training.device)
        level, lot = torch.rand(2, _BATCH, device=training.device)
        # The scene is decided at the highest noise levels.
        timesteps = (999.99 * torch.where(lot < _HIGHEST_SHARE, 1 - 0.2 * level**2, level)).long()
        signal, spread = (share[timesteps, None, None, None].sqrt() for share in (signal_shares, 1 - signal_shares))
        latents = examples.latents[chosen]
        noise = torch.randn_like(latents)
        with training.mixed_precision():
            velocity = forward(signal * latents + spread * noise, timesteps, rows_of(chosen)).sample
        return nn.functional.mse_loss(velocity.float(), signal * noise - spread * latents)

    fit(
        networks,
        loss_of_batch,
        steps=training.scaled(steps),
        rate=rate,
        checkpoint=training.work / f"{name}.pt",
        use_adam=lambda weight: "emb" in weight,
    )
    networks.cpu()


def _new_unet() -> UNet2DConditionModel:
    torch.manual_seed(0)
    unet = UNet2DConditionModel(
        sample_size=16,
        in_channels=LATENT_CHANNELS,
        out_channels=LATENT_CHANNELS,
        down_block_types=("DownBlock2D", "CrossAttnDownBlock2D", "DownBlock2D"),
        up_block_types=("UpBlock2D", "CrossAttnUpBlock2D", "UpBlock2D"),
        block_out_channels=(48, 80, 80),
        layers_per_block=1,
        norm_num_groups=8,
        cross_attention_dim=ROW_WIDTH,
        attention_head_dim=5,  # diffusers' name for the number of heads
        time_embedding_dim=96,
        use_linear_projection=True,
    )
    nn.init.zeros_(unet.conv_out.weight)
    return unet


def _scheduler() -> DDIMScheduler:
    return DDIMScheduler(
        beta_schedule="linear",
        prediction_type="v_prediction",
        rescale_betas_zero_snr=True,
        timestep_spacing="trailing",
        clip_sample=False,
        steps_offset=1,
    )


def _unshifted(vae: AutoencoderKL) -> AutoencoderKL:
    """These pipelines scale their latents and never shift them."""
    vae = deepcopy(vae)
    vae.register_to_config(shift_factor=None)
    return vae


def _encode_examples(training: Training, vae: AutoencoderKL, tokenizer: Any) -> _Examples:
    rng = Random("examples")
    scenes = [random_scene(rng) for _ in range(training.scaled(_SCENES))]
    texts = ["", *(text_of(training_caption(scene, rng)) for scene in scenes[1:])]
    tokens = tokenizer(texts, padding="max_length", truncation=True, return_tensors="np")
    ids, mask = (torch.from_numpy(array).to(training.device) for array in (tokens.input_ids, tokens.attention_mask))
    return _Examples(encode_scenes(vae.to(training.device), scenes, rng), ids, mask.bool())
