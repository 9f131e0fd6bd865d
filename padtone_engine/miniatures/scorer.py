"""Trains mini-clip, an open_clip model of the built-in scenes, and writes it as an open_clip folder."""

import json
from dataclasses import replace
from pathlib import Path
from random import Random
from typing import Any

import open_clip
import torch
from safetensors.torch import save_file
from torch import Tensor
from torch.nn import functional

from padtone_engine.miniatures.autoencoder import draw_batch
from padtone_engine.miniatures.captions import as_typed, describe, text_of
from padtone_engine.miniatures.drawing import SIZE
from padtone_engine.miniatures.fitting import Training, fit, is_embedding
from padtone_engine.miniatures.scenes import Scene, random_scene

_STEPS = 4000
_FAMILY = 4  # a scene, two near misses and its mirror image, which meet in one batch
_FAMILIES_A_BATCH = 24
_FAMILIES = 12_000
_LOGIT_SCALE = 20.0
_CONFIG: dict[str, Any] = {
    "model_cfg": {
        "embed_dim": 64,
        "vision_cfg": {"image_size": SIZE, "patch_size": 8, "width": 96, "head_width": 24, "layers": 3},
        "text_cfg": {"context_length": 40, "vocab_size": 49408, "width": 48, "heads": 4, "layers": 4},
    },
    "preprocess_cfg": {"mean": [0.5] * 3, "std": [0.5] * 3},
}


def train_scorer(training: Training, out: Path) -> None:
    torch.manual_seed(0)
    model = open_clip.CLIP(**_CONFIG["model_cfg"]).to(training.device, memory_format=torch.channels_last)
    # Words that it never sees stay at zero, and so mean nothing.
    torch.nn.init.zeros_(model.token_embedding.weight)
    rng = Random("scorer")
    scenes = [scene for _ in range(training.scaled(_FAMILIES)) for scene in _similar_scenes(rng)]
    captions = [text_of(as_typed(describe(scene, rng, omit=0.12), rng)) for scene in scenes]
    ids = open_clip.tokenize(captions, context_length=model.context_length).to(training.device)
    pictures = torch.cat(
        [
            draw_batch(scenes[start : start + 1024], rng).to(training.device).half()
            for start in range(0, len(scenes), 1024)
        ]
    )
    labels = torch.arange(_FAMILY * _FAMILIES_A_BATCH, device=training.device)

    def loss_of_batch(_rng: Random) -> Tensor:
        chosen = (
            _FAMILY * torch.randint(len(scenes) // _FAMILY, (_FAMILIES_A_BATCH, 1)) + torch.arange(_FAMILY)
        ).flatten()
        with training.mixed_precision():
            images, texts = (
                model.encode_image(_blurred_and_noisy(pictures[chosen].float())),
                model.encode_text(ids[chosen]),
            )
        logits = _LOGIT_SCALE * functional.normalize(images.float()) @ functional.normalize(texts.float()).T
        return functional.cross_entropy(logits, labels) + functional.cross_entropy(logits.T, labels)

    fit(
        model,
        loss_of_batch,
        steps=training.scaled(_STEPS),
        rate=3e-3,
        checkpoint=training.work / "scorer.pt",
        use_adam=lambda name: is_embedding(name) or "conv" in name,
    )
    model.logit_scale.data.fill_(_LOGIT_SCALE).log_()
    out.mkdir(parents=True, exist_ok=True)
    (out / "open_clip_config.json").write_text(json.dumps(_CONFIG, indent=2) + "\n")
    weights = {name: weight.cpu().half().contiguous() for name, weight in model.state_dict().items()}
    save_file(weights, out / "open_clip_model.safetensors")


def _similar_scenes(rng: Random) -> list[Scene]:
    scene = random_scene(rng)
    places = [thing.place for thing in scene.things]
    mirrored = replace(
        scene,
        things=tuple(replace(thing, place=place) for thing, place in zip(scene.things[::-1], places, strict=True)),
    )
    others = [
        other for other in (mirrored, *rng.sample(scene.near_misses(), 12)) if other != scene and not other.held_out
    ]
    return [scene, *others[: _FAMILY - 1]]


def _blurred_and_noisy(pictures: Tensor) -> Tensor:
    """Generated pictures are softer and noisier than drawings."""
    blur, grain = torch.rand(2, len(pictures), 1, 1, 1, device=pictures.device) ** 2
    soft = functional.avg_pool2d(pictures, 3, stride=1, padding=1, count_include_pad=False)
    return torch.addcmul(pictures.lerp(soft, blur), grain, torch.randn_like(pictures), value=0.12)
