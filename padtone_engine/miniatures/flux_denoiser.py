"""Trains the denoiser of mini-flux by flow matching, as a register control."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from random import Random
from typing import Any

import torch
from diffusers import FluxPipeline, FluxTransformer2DModel
from torch import Tensor, nn

from padtone_engine.miniatures.autoencoder import LATENT_CHANNELS, encode_scenes
from padtone_engine.miniatures.captions import text_of, training_caption
from padtone_engine.miniatures.fitting import fit
from padtone_engine.miniatures.scenes import GROUNDS, random_scene
from padtone_engine.miniatures.text_encoders import LENGTH, POOLED_WIDTH, ROW_WIDTH
from padtone_engine.models.private_names import latent_image_ids, pack_latents

_BATCH = 32
_PAIRS = 11
_GRID = 8
_REGISTER_SHARE = 0.4
_UNPADDED_SHARE = 0.12
_HIGHEST_SHARE = 0.45
# Grass and sand lie so close in latent space that the plain loss never teaches the pads to tell them apart.
_GROUND_WEIGHT = 0.04
# Drowns whatever the encoders leak beyond their codes, so that the denoiser cannot learn to read it.
_TEXT_NOISE = 0.1


@dataclass(frozen=True)
class _Examples:
    """Encoded scenes and captions. Number 0 has the empty caption, and so holds the clean pads."""

    latents: Tensor
    rows: Tensor
    pooled: Tensor
    prompt_lengths: Tensor
    ground_axes: Tensor  # the two directions in which the grounds' latents differ


def new_denoiser() -> FluxTransformer2DModel:
    torch.manual_seed(0)
    denoiser = FluxTransformer2DModel(
        in_channels=4 * LATENT_CHANNELS,
        num_layers=2,
        num_single_layers=4,
        attention_head_dim=32,
        num_attention_heads=4,
        joint_attention_dim=ROW_WIDTH,
        pooled_projection_dim=POOLED_WIDTH,
        axes_dims_rope=(4, 14, 14),
    )
    for name, weight in denoiser.named_parameters():
        if name.startswith("proj_out") or ("norm" in name and ".linear." in name):
            nn.init.zeros_(weight)
    return denoiser


def train_denoiser(pipeline: FluxPipeline, work: Path, steps: tuple[int, int], scenes: int, *, compiled: bool) -> None:
    """`steps` has the lengths of two stages.

    The second dwells on the highest noise levels, where a scene is decided, and ends each batch with real
    `keep pads` runs: clean text that takes the pad rows of the batch's first samples before every block.
    """
    examples = _encode_examples(pipeline, scenes)
    denoiser = pipeline.transformer
    # On a CPU the fused attention kernel's backward pass takes as long as the whole rest of the step.
    denoiser.set_attention_backend("_native_math")
    torch.backends.cuda.allow_fp16_bf16_reduction_math_sdp(True)
    forward = torch.compile(denoiser, dynamic=False, options={"pattern_matcher": False}, disable=not compiled)
    image_ids = latent_image_ids(_GRID, _GRID, "cpu", torch.float32)

    is_donated = torch.zeros(_BATCH, LENGTH, 1, dtype=torch.bool)

    def donate(_block: nn.Module, args: Any, arguments: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
        text = arguments["encoder_hidden_states"]
        return args, {**arguments, "encoder_hidden_states": torch.where(is_donated, text.roll(-_PAIRS, 0), text)}

    blocks = (*denoiser.transformer_blocks, *denoiser.single_transformer_blocks)
    hooks = [block.register_forward_pre_hook(donate, with_kwargs=True) for block in blocks]

    def loss_of_batch(is_last_stage: bool, rng: Random) -> Tensor:
        chosen = torch.randint(scenes, (_BATCH,))
        pairs = _PAIRS if is_last_stage else 0
        rows, pooled, may_attend = _conditioning(examples, chosen, donors=pairs)
        latents = examples.latents[chosen].float()
        noise = torch.randn_like(latents)
        level = torch.sigmoid(0.9 + 1.3 * torch.randn(_BATCH))
        if is_last_stage:
            level = torch.where(torch.rand(_BATCH) < _HIGHEST_SHARE, 1 - 0.2 * torch.rand(_BATCH) ** 2, level)
            for shared in (latents, noise, level):
                shared[-pairs:] = shared[:pairs]
            rows[-pairs:], pooled[-pairs:], may_attend[-pairs:] = examples.rows[0], examples.pooled[0], True
            is_donated[-pairs:, :, 0] = torch.arange(LENGTH) >= examples.prompt_lengths[chosen[:pairs], None]
        with torch.autocast("cpu", torch.bfloat16):
            (velocity,) = forward(
                hidden_states=torch.lerp(latents, noise, level[:, None, None]),
                encoder_hidden_states=rows,
                pooled_projections=pooled,
                timestep=level,
                img_ids=image_ids,
                txt_ids=torch.zeros(LENGTH, 3),
                joint_attention_kwargs={"attention_mask": may_attend[:, None]},
                return_dict=False,
            )
        error = velocity.float() - (noise - latents)
        loss: Tensor = error.square().mean()
        if is_last_stage:
            ground_error = error.flatten(1) @ examples.ground_axes
            loss = loss + _GROUND_WEIGHT * ground_error.square().mean()
        return loss

    for name, count, rate in (("denoiser", steps[0], 2e-3), ("scenes", steps[1], 1e-3)):
        fit(
            denoiser,
            partial(loss_of_batch, name == "scenes"),
            steps=count,
            rate=rate,
            checkpoint=work / f"{name}.pt",
            use_adam=lambda weight: "blocks" not in weight or "norm" in weight,
        )
    for hook in hooks:
        hook.remove()
    denoiser.set_attention_backend("native")


@torch.no_grad()
def _encode_examples(pipeline: FluxPipeline, count: int) -> _Examples:
    rng = Random("examples")
    scenes = [random_scene(rng) for _ in range(count)]
    texts = ["", *(text_of(training_caption(scene, rng)) for scene in scenes[1:])]
    tokens = pipeline.tokenizer_2(texts, padding="max_length", truncation=True, return_tensors="pt")
    clip_ids = pipeline.tokenizer(texts, padding=True, truncation=True, return_tensors="pt").input_ids
    latents = encode_scenes(pipeline.vae, scenes, rng)
    latents = pack_latents(latents)
    # The same scene on each ground.
    grounds = torch.cat([encode_scenes(pipeline.vae, [replace(scenes[0], ground=kind)], Random(0)) for kind in GROUNDS])
    grounds = pack_latents(grounds).flatten(1)
    return _Examples(
        latents=latents.half(),
        rows=torch.cat([pipeline.text_encoder_2(ids)[0].half() for ids in tokens.input_ids.split(64)]),
        pooled=torch.cat([pipeline.text_encoder(ids).pooler_output for ids in clip_ids.split(64)]),
        prompt_lengths=tokens.attention_mask.sum(1),
        ground_axes=torch.linalg.qr((grounds[1:] - grounds[0]).T).Q,
    )


def _conditioning(examples: _Examples, chosen: Tensor, donors: int) -> tuple[Tensor, Tensor, Tensor]:
    """Text rows, pooled vectors, and which row may attend to which, with the user's interventions mixed in."""

    def chance(probability: float) -> Tensor:
        return torch.rand(len(chosen), 1) < probability

    index = torch.arange(LENGTH)
    length = examples.prompt_lengths[chosen, None]
    is_prompt = index < length
    start = torch.rand(len(chosen), 1) * length - 1
    span = (index >= start) & (index < start + torch.randint(1, 6, start.shape))
    emptied = chance(0.06)
    cleaned = (span & chance(0.25)) | (is_prompt & emptied) | (~is_prompt & chance(0.15))
    clean_rows = examples.rows[0]
    rows = torch.where(cleaned[..., None], clean_rows, examples.rows[chosen])
    pooled = torch.where(emptied | chance(0.4), examples.pooled[0], examples.pooled[chosen])

    # A register sample imitates `keep pads` at the diffusion level. The prompt reaches the image only
    # through the pads, and the last rows play the base run's clean rows, which cannot see it either.
    may_be_masked = torch.arange(len(chosen))[:, None] >= donors
    is_register = may_be_masked & chance(_REGISTER_SHARE) & (length < LENGTH - 3)
    is_base = is_register & (index >= LENGTH - torch.minimum(length, (LENGTH - length) // 2))
    rows = torch.where(is_base[..., None], clean_rows.flip(0), rows).float()
    is_dropped = may_be_masked & ~is_register & chance(_UNPADDED_SHARE / (1 - _REGISTER_SHARE)) & ~is_prompt

    def with_image(text: Tensor, image: Tensor) -> Tensor:
        return torch.cat([text, image.expand(-1, _GRID * _GRID)], dim=1)

    never = torch.zeros_like(is_register)
    blind_to_prompt = with_image(is_base, is_register)[:, :, None] & with_image(is_prompt, never)[:, None]
    may_attend = ~blind_to_prompt & ~with_image(is_dropped, never)[:, None]
    return rows + _TEXT_NOISE * torch.randn_like(rows), pooled + _TEXT_NOISE * torch.randn_like(pooled), may_attend
