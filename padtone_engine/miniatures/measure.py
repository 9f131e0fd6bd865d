"""Measures a built-in model on held-out prompts: `python -m padtone_engine.miniatures.measure`."""

from collections.abc import Callable
from random import Random
from statistics import fmean, median
from tempfile import TemporaryDirectory

import torch
import typer
from PIL.Image import Image

from padtone_engine.generation.engine import Engine
from padtone_engine.miniatures.autoencoder import draw_batch
from padtone_engine.miniatures.captions import describe, text_of
from padtone_engine.miniatures.drawing import draw_scene
from padtone_engine.miniatures.judge import attributes_right
from padtone_engine.miniatures.scenes import Scene, random_scene
from padtone_engine.models.checkpoint import open_checkpoint
from padtone_engine.models.loading import load_model
from padtone_engine.spec.options import Condition, Options

CONDITIONS = {
    "full": Condition(),
    "clean": Condition(keep="none"),
    "keep prompt, encoder": Condition(keep="prompt"),
    "keep pads, encoder": Condition(keep="pads"),
    "keep prompt, diffusion": Condition(keep="prompt", level="diffusion"),
    "keep pads, diffusion": Condition(keep="pads", level="diffusion"),
    "replace prompt, diffusion": Condition(replace="prompt", level="diffusion"),
}


def held_out_cases(model: str, count: int) -> list[tuple[Scene, Options]]:
    rng = Random("held out")
    scenes = [random_scene(rng, held_out=True) for _ in range(count)]
    return [
        (scene, Options(model=model, prompt=text_of(describe(scene, rng)), seed=seed, device="cpu"))
        for seed, scene in enumerate(scenes)
    ]


def mean_scores(cases: list[tuple[Scene, Options]], picture: Callable[[Scene, Options], Image]) -> dict[str, float]:
    scores = [attributes_right(scene, picture(scene, options)) for scene, options in cases]
    return {kind: fmean(score[kind] for score in scores) for kind in scores[0]}


def condition_scores(engine: Engine, cases: list[tuple[Scene, Options]], condition: Condition) -> dict[str, float]:
    return mean_scores(cases, lambda _, options: engine.generate(options.under(condition)).image)


@torch.no_grad()
def autoencoder_decibels(model: str, scenes: list[Scene]) -> float:
    vae = load_model(open_checkpoint(model), torch.device("cpu"), "float32").vae
    pictures = draw_batch(scenes, Random(0))
    error = vae.decode(vae.encode(pictures).latent_dist.mean).sample.clamp(-1, 1) - pictures
    return float(10 * torch.log10(4 / error.square().mean()))


def measure(model: str = "mini-flux", prompts: int = 200) -> None:
    cases = held_out_cases(model, prompts)
    rng = Random(0)

    def show(name: str, scores: dict[str, float]) -> None:
        print(f"{name:28}" + "".join(f"  {kind} {score:.3f}" for kind, score in scores.items()), flush=True)

    show("true drawings", mean_scores(cases, lambda scene, _: draw_scene(scene, rng)))
    with TemporaryDirectory() as workspace:
        engine = Engine(workspace)
        for name, condition in CONDITIONS.items():
            show(name, condition_scores(engine, cases, condition))
        # Timed apart, on new seeds, because the judge's threads slow the runs above.
        unseen = [options.model_copy(update={"seed": prompts + options.seed}) for _, options in cases[:20]]
        seconds = median(engine.generate(options).provenance.seconds for options in unseen)
    print(f"autoencoder {autoencoder_decibels(model, [scene for scene, _ in cases]):.1f} dB; {seconds:.3f} s an image")


if __name__ == "__main__":
    typer.run(measure)
