"""Trains mini-flux from nothing: `python -m padtone_engine.miniatures.train WORK OUT`."""

import logging
from pathlib import Path
from typing import Annotated

import torch
import typer
from diffusers import FlowMatchEulerDiscreteScheduler, FluxPipeline

from padtone_engine.miniatures.autoencoder import train_autoencoder
from padtone_engine.miniatures.flux_denoiser import new_denoiser, train_denoiser
from padtone_engine.miniatures.text_encoders import train_clip, train_t5


def train(
    work: Annotated[Path, typer.Argument(help="Holds checkpoints. The same command again goes on from them.")],
    out: Annotated[Path, typer.Argument(help="The diffusers folder to write.")],
    effort: Annotated[float, typer.Option(min=0, help="Scales the steps and the data.")] = 1.0,
    compiled: Annotated[bool, typer.Option(help="Use torch.compile, which needs a C++ compiler.")] = True,
) -> None:
    def scaled(count: int) -> int:
        return max(1, round(count * effort))

    work.mkdir(parents=True, exist_ok=True)
    t5_tokenizer, t5 = train_t5(work, scaled(4000))
    clip_tokenizer, clip = train_clip(work, scaled(1000))
    vae = train_autoencoder(work, scaled(4000))
    scheduler = FlowMatchEulerDiscreteScheduler(shift=3.0)
    pipeline = FluxPipeline(scheduler, vae, clip, clip_tokenizer, t5, t5_tokenizer, new_denoiser())
    train_denoiser(pipeline, work, (scaled(18_000), scaled(7000)), scaled(80_000), compiled=compiled)
    save_small(pipeline, out)


def save_small(pipeline: FluxPipeline, out: Path) -> None:
    for network in (pipeline.vae, pipeline.text_encoder, pipeline.text_encoder_2, pipeline.transformer):
        torch.nn.Module.to(network, torch.float16, memory_format=torch.contiguous_format)  # type: ignore[call-overload]
    pipeline.save_pretrained(out)


if __name__ == "__main__":
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    typer.run(train)
