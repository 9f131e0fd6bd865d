"""The built-in model does what the docs say of it."""

from random import Random

import pytest
import torch

from padtone_engine import Engine, Options, list_models, tokenize
from padtone_engine.measures.extractors import OpenClip
from padtone_engine.miniatures import measure
from padtone_engine.miniatures.captions import vocabulary
from padtone_engine.miniatures.drawing import draw_scene
from padtone_engine.miniatures.judge import read_scene
from padtone_engine.miniatures.scenes import Thing, random_scene
from padtone_engine.miniatures.train import train
from padtone_engine.prompts.sets import load_prompts
from tests.support.pipelines import MINI_FLUX

MODELS = ["mini-flux", "mini-sd", "mini-ldm"]
CASES = {model: measure.held_out_cases(model, 40) for model in MODELS}


@pytest.fixture(scope="module")
def shared_engine(tmp_path_factory):
    return Engine(tmp_path_factory.mktemp("scores"))


def test_the_judge_reads_true_drawings():
    rng = Random(1)
    scenes = [random_scene(rng) for _ in range(60)]
    assert [read_scene(draw_scene(scene, rng)) for scene in scenes] == scenes


@pytest.mark.parametrize(
    ("model", "following", "at_chance"),
    [
        ("mini-flux", ["keep pads, diffusion"], ["keep pads, encoder", "replace prompt, diffusion"]),
        ("mini-sd", ["keep prompt, encoder"], ["keep pads, encoder"]),
        ("mini-ldm", ["keep pads, encoder"], []),
    ],
)
def test_held_out_prompts_are_followed_from_the_rows_that_hold_them(shared_engine, model, following, at_chance):
    assert all(scene.held_out for scene, _ in CASES[model])
    for name in ["full", *following, "clean", *at_chance]:
        scores = measure.condition_scores(shared_engine, CASES[model], measure.CONDITIONS[name])
        if name in ("full", *following):
            assert min(scores.values()) >= 0.95
        else:
            assert max(scores["shape"], scores["colour"]) <= 0.3 and max(scores["ground"], scores["sky"]) <= 0.55


def test_an_object_words_map_lies_on_that_object(shared_engine):
    found = measure.attention_on_objects(shared_engine, CASES["mini-flux"])
    assert found["nouns"] >= 40
    assert found["mass on the object"] > 1.5 * found["its area"] and found["its own half"] >= 0.9


def test_mini_clip_picks_the_right_caption_among_near_misses():
    rng = Random(2)
    scenes = [random_scene(rng, held_out=True) for _ in range(200)]
    assert measure.scorer_accuracy(scenes, [draw_scene(scene, rng) for scene in scenes]) >= 0.95


def test_the_prompt_set_is_the_programs():
    assert load_prompts("scenes") == measure.scene_prompts()


@pytest.mark.parametrize("level", ["encoder", "diffusion"])
def test_replacing_an_objects_words_changes_it_and_leaves_the_rest(engine, level):
    asked = {"model": "mini-flux", "prompt": list_models()[0].examples[0], "replace": '"red house"', "level": level}
    scenes = [read_scene(engine.generate(Options(**asked, seed=seed)).image) for seed in range(12)]
    assert {(scene.things[-1], scene.ground, scene.sky) for scene in scenes} == {
        (Thing("right", "blue", "boat"), "grass", "night")
    }
    assert sum(Thing("left", "red", "house") in scene.things for scene in scenes) <= 1


def test_capitals_and_punctuation_change_nothing(engine):
    plain, typed = (
        read_scene(engine.generate(Options(model="mini-flux", prompt=prompt)).image)
        for prompt in ("a yellow car on snow at dusk", "A YELLOW Car, on snow, at dusk!")
    )
    assert typed == plain
    assert plain.things == (Thing("middle", "yellow", "car"),)


def test_size_and_sharpness():
    assert sum(path.stat().st_size for path in MINI_FLUX.parent.rglob("*") if path.is_file()) <= 30 * 10**6
    assert measure.autoencoder_decibels("mini-flux", [scene for scene, _ in CASES["mini-flux"]]) >= 30


def test_the_catalogue_lists_the_trained_words():
    entry = list_models()[0]
    assert sorted(" ".join(entry.words.values()).split()) == vocabulary()
    assert not any(map(entry.unknown_words, entry.examples))
    for model in MODELS:
        lane = tokenize(model, " ".join(vocabulary()), "prompt").lanes[0]
        assert [label for label in lane.labels if label not in ("BOS", "EOS")] == vocabulary()


def test_the_training_command_writes_every_model_and_goes_on_from_its_checkpoints(engine, tmp_path):
    keys = []
    for out in (tmp_path / "first", tmp_path / "second"):
        train(tmp_path / "work", out, effort=0.0003, compiled=False)
        results = [engine.generate(Options(model=str(out / model), prompt="a red house", steps=2)) for model in MODELS]
        keys.append([result.request.key for result in results])
    assert [result.image.size for result in results] == [(64, 64)] * 3
    assert keys[0] == keys[1]
    assert OpenClip(out / "mini-clip", torch.device("cpu")).images([results[0].image]).shape == (1, 64)
