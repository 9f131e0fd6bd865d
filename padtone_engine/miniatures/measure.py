"""Measures the built-in models on held-out prompts: `python -m padtone_engine.miniatures.measure`."""

from random import Random
from statistics import fmean, median
from tempfile import TemporaryDirectory

import numpy as np
import torch
import typer
from PIL.Image import Image

from padtone_engine.core.attention import Focus
from padtone_engine.core.conditions import Condition
from padtone_engine.core.levels import DIFFUSION
from padtone_engine.core.options import Options
from padtone_engine.core.resources import RESOURCES
from padtone_engine.core.result import Result
from padtone_engine.core.scorers import MINI_CLIP
from padtone_engine.generation.engine import Engine
from padtone_engine.measures.extractors import OpenClip
from padtone_engine.miniatures.autoencoder import draw_batch
from padtone_engine.miniatures.captions import describe, text_of
from padtone_engine.miniatures.drawing import draw_scene, draw_sprite
from padtone_engine.miniatures.judge import attributes_right
from padtone_engine.miniatures.scenes import Scene, random_scene
from padtone_engine.models.checkpoints.checkpoint import open_checkpoint
from padtone_engine.models.loading import load_model
from padtone_engine.prompts.files import Prompt

Cases = list[tuple[Scene, Options]]
CONDITIONS = {
    "full": Condition(),
    "clean": Condition(keep="none"),
    "keep prompt, encoder": Condition(keep="prompt"),
    "keep pads, encoder": Condition(keep="pads"),
    "keep prompt, diffusion": Condition(keep="prompt", level=DIFFUSION),
    "keep pads, diffusion": Condition(keep="pads", level=DIFFUSION),
    "replace prompt, diffusion": Condition(replace="prompt", level=DIFFUSION),
}


def held_out_cases(model: str, count: int) -> Cases:
    rng = Random("held out")
    scenes = [random_scene(rng, held_out=True) for _ in range(count)]
    return [
        (scene, Options(model=model, prompt=text_of(describe(scene, rng)), seed=seed, device="cpu"))
        for seed, scene in enumerate(scenes)
    ]


def scene_prompts() -> list[Prompt]:
    """The set `scenes`. Every fourth prompt has one object; the others have a pair that no model was trained on."""
    rng, prompts = Random("scenes"), dict[str, Prompt]()
    while len(prompts) < 200:
        is_pair = len(prompts) % 4 < 3
        if len((scene := random_scene(rng, held_out=is_pair)).things) == 1 + is_pair:
            text = text_of(describe(scene, rng))
            prompts[text] = Prompt(prompt=text, category="two objects" if is_pair else "one object")
    return list(prompts.values())


def mean_scores(cases: Cases, pictures: list[Image]) -> dict[str, float]:
    scores = [attributes_right(scene, picture) for (scene, _), picture in zip(cases, pictures, strict=True)]
    return {kind: fmean(score[kind] for score in scores) for kind in scores[0]}


def condition_scores(engine: Engine, cases: Cases, condition: Condition) -> dict[str, float]:
    return mean_scores(cases, [result.image for result in _results(engine, cases, condition)])


def attention_on_objects(engine: Engine, cases: Cases) -> dict[str, float]:
    """Where the map of each object's noun lies. The object is where the scene's drawing has it, to a patch."""
    on_object, by_chance, peaks, sides = [], [], [], []
    for (scene, _), result in zip(cases, _results(engine, cases, Condition(), Focus()), strict=True):
        assert result.attention
        labels = result.tokens.row_labels
        for thing in scene.things:
            if labels.count(thing.shape) == 1 and len({other.shape for other in scene.things}) == 2:
                values = result.attention.maps[labels.index(thing.shape)]
                covered = (
                    np.asarray(draw_sprite(thing, 0, 1).getchannel("A").reduce(result.image.width // len(values))) > 25
                )
                on_object.append(values[covered].sum() / values.sum())
                by_chance.append(covered.mean())
                peaks.append(covered.flat[values.argmax()])
                left, right = (half.sum() for half in np.hsplit(values, 2))
                sides.append((left > right) == (thing.place == "left"))
    return {
        "nouns": len(peaks),
        "mass on the object": fmean(on_object),
        "its area": fmean(by_chance),
        "peak on it": fmean(peaks),
        "its own half": fmean(sides),
    }


@torch.no_grad()
def scorer_accuracy(scenes: list[Scene], pictures: list[Image]) -> float:
    """How often mini-clip picks a picture's caption from among it and nine that differ from it in one attribute."""
    clip, rng = OpenClip(RESOURCES / "models" / MINI_CLIP, torch.device("cpu")), Random(0)
    captions = [text_of(describe(one, rng)) for scene in scenes for one in (scene, *rng.sample(scene.near_misses(), 9))]
    likeness = clip.texts(captions).unflatten(0, (-1, 10)) @ clip.images(pictures)[..., None]
    return float((likeness.argmax(1) == 0).float().mean())


@torch.no_grad()
def autoencoder_decibels(model: str, scenes: list[Scene]) -> float:
    vae = load_model(open_checkpoint(model), torch.device("cpu"), "float32").vae
    pictures = draw_batch(scenes, Random(0))
    error = vae.decode(vae.encode(pictures).latent_dist.mean).sample.clamp(-1, 1) - pictures
    return float(10 * torch.log10(4 / error.square().mean()))


def measure(model: str = "mini-flux", prompts: int = 200) -> None:
    cases, rng = held_out_cases(model, prompts), Random(0)
    scenes = [scene for scene, _ in cases]
    drawings = [draw_scene(scene, rng) for scene in scenes]

    def show(name: str, scores: dict[str, float]) -> None:
        print(f"{name:28}" + "".join(f"  {kind} {score:.3f}" for kind, score in scores.items()), flush=True)

    with TemporaryDirectory() as workspace:
        engine = Engine(workspace)
        # Timed first, because the judge's threads slow what follows.
        unseen = [options.model_copy(update={"seed": prompts + options.seed}) for _, options in cases[:20]]
        seconds = median(engine.generate(options).provenance.seconds for options in unseen)
        show("true drawings", mean_scores(cases, drawings))
        for name, condition in CONDITIONS.items():
            show(name, condition_scores(engine, cases, condition))
        show("attention", attention_on_objects(engine, cases))
        made = [result.image for result in _results(engine, cases, Condition())]
    show(
        "mini-clip's choice of ten",
        {"on drawings": scorer_accuracy(scenes, drawings), "on images": scorer_accuracy(scenes, made)},
    )
    print(f"autoencoder {autoencoder_decibels(model, scenes):.1f} dB; {seconds:.3f} s an image")


def _results(engine: Engine, cases: Cases, condition: Condition, focus: Focus | None = None) -> list[Result]:
    asked = [options.under(condition) for _, options in cases]
    outcomes = [
        one
        for start in range(0, len(asked), 32)
        for one in engine.generate_together(asked[start : start + 32], attention=focus)
    ]
    return [outcome for outcome in outcomes if isinstance(outcome, Result)]


if __name__ == "__main__":
    typer.run(measure)
