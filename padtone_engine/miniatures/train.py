"""Trains the built-in models from nothing: `python -m padtone_engine.miniatures.train WORK OUT`."""

import logging
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import torch
import typer
from diffusers import FlowMatchEulerDiscreteScheduler, FluxPipeline

from padtone_engine.miniatures.autoencoder import train_autoencoder
from padtone_engine.miniatures.fitting import Training
from padtone_engine.miniatures.flux_denoiser import new_denoiser, train_denoiser
from padtone_engine.miniatures.scorer import train_scorer
from padtone_engine.miniatures.text_encoders import train_bert, train_pooled_clip, train_row_clip, train_t5
from padtone_engine.miniatures.unets import train_ldm, train_sd
from padtone_engine.models.devices import choose_device


def train(
    work: Annotated[Path, typer.Argument(help="Holds checkpoints. The same command again goes on from them.")],
    out: Annotated[Path, typer.Argument(help="Gets one folder for each model.")],
    only: Annotated[list[str] | None, typer.Option(metavar="NAME", help="Train this model alone.")] = None,
    effort: Annotated[float, typer.Option(min=0, help="Scales the steps and the data.")] = 1.0,
    compiled: Annotated[bool, typer.Option(help="Use torch.compile, which needs a C++ compiler.")] = True,
) -> None:
    if unknown := set(only or ()) - set(_TRAINERS):
        raise typer.BadParameter(f"There is no {unknown.pop()}. Choose from {', '.join(_TRAINERS)}.")
    work.mkdir(parents=True, exist_ok=True)
    for name in only or _TRAINERS:
        _TRAINERS[name](Training(work, effort, choose_device(None), compiled), out / name)


def _flux(training: Training, out: Path) -> None:
    t5_tokenizer, t5 = train_t5(training.work, training.scaled(4000))
    clip_tokenizer, clip = train_pooled_clip(training.work, training.scaled(1000))
    scheduler = FlowMatchEulerDiscreteScheduler(shift=3.0)
    pipeline = FluxPipeline(scheduler, _autoencoder(training), clip, clip_tokenizer, t5, t5_tokenizer, new_denoiser())
    steps = training.scaled(18_000), training.scaled(7000)
    train_denoiser(pipeline, training.work, steps, training.scaled(80_000), compiled=training.compiled)
    _save_small(pipeline, out)


def _sd(training: Training, out: Path) -> None:
    _save_small(_trained_sd(training), out)


def _ldm(training: Training, out: Path) -> None:
    _save_small(train_ldm(training, _trained_sd(training), *train_bert(training.work, training.scaled(3000))), out)


def _trained_sd(training: Training) -> Any:
    return train_sd(training, _autoencoder(training), *train_row_clip(training.work, training.scaled(2500)))


def _autoencoder(training: Training) -> Any:
    return train_autoencoder(training.work, training.scaled(4000))


def _save_small(pipeline: Any, out: Path) -> None:
    for network in pipeline.components.values():
        if isinstance(network, torch.nn.Module):
            torch.nn.Module.to(network, "cpu", torch.float16, memory_format=torch.contiguous_format)  # type: ignore[call-overload]
    pipeline.save_pretrained(out)


_TRAINERS: dict[str, Callable[[Training, Path], None]] = {
    "mini-flux": _flux,
    "mini-sd": _sd,
    "mini-ldm": _ldm,
    "mini-clip": train_scorer,
}

if __name__ == "__main__":
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    typer.run(train)
