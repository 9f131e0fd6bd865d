"""Bias, coverage and power of the prompt-aware KID: `python -m tests.benchmarks.prompt_kid`."""

from random import Random

import numpy as np
import torch

from padtone_engine.measures.extractors import load_extractor
from padtone_engine.miniatures.captions import describe, text_of
from padtone_engine.miniatures.drawing import draw_scene
from padtone_engine.miniatures.scenes import random_scene
from tests.support.prompted_images import CASES, World, gaussian_world, simulate

RUNS, SEEDS = 1000, 2


@torch.no_grad()
def drawn_world(scorer, count, looks):
    """Real features of drawn scenes and their captions."""
    rng, clip = Random(0), load_extractor(scorer, torch.device("cpu"), lambda *_: None)
    scenes = [random_scene(rng) for _ in range(count)]
    texts = clip.texts([text_of(describe(scene, rng)) for scene in scenes])
    images = torch.stack([clip.images([draw_scene(scene, rng) for _ in range(looks)]) for scene in scenes])
    return World(texts.double().numpy(), images.double().numpy())


def worlds():
    for cosine in (0, 0.6, 0.85):
        yield f"Gaussian, cosine {cosine}", gaussian_world(np.random.default_rng(0), cosine)
    yield "mini-clip", drawn_world("mini-clip", 1000, 2)
    yield "SigLIP", drawn_world("google/siglip-base-patch16-224", 200, 2)


if __name__ == "__main__":
    print("features | prompts | case | truth | mean ± standard error | coverage | above 0 | KID above 0")
    for name, world in worlds():
        for prompts in (12, 50, 200):
            for case in CASES:
                truth, mean, error, *shares = simulate(world, np.random.default_rng(1), case, prompts, SEEDS, RUNS)
                cells = name, prompts, case, f"{truth:.5f}", f"{mean:.5f} ± {error:.5f}"
                print(*cells, *(f"{share:.1%}" for share in shares), sep=" | ", flush=True)
