"""The built-in model does what the docs say of it."""

from random import Random

import pytest

from padtone_engine import Engine, Options, list_models, tokenize
from padtone_engine.miniatures import measure
from padtone_engine.miniatures.captions import vocabulary
from padtone_engine.miniatures.drawing import draw_scene
from padtone_engine.miniatures.judge import read_scene
from padtone_engine.miniatures.scenes import Thing, random_scene
from padtone_engine.miniatures.train import train
from tests.support.pipelines import MINI_FLUX

CASES = measure.held_out_cases("mini-flux", 40)


@pytest.fixture(scope="module")
def scores(tmp_path_factory):
    engine = Engine(tmp_path_factory.mktemp("scores"))
    return lambda name: measure.condition_scores(engine, CASES, measure.CONDITIONS[name])


def test_the_judge_reads_true_drawings():
    rng = Random(1)
    scenes = [random_scene(rng) for _ in range(60)]
    assert [read_scene(draw_scene(scene, rng)) for scene in scenes] == scenes


def test_held_out_prompts_are_followed(scores):
    assert all(scene.held_out for scene, _ in CASES)
    assert min(scores("full").values()) >= 0.95


def test_pads_carry_the_prompt_in_diffusion_but_not_out_of_the_encoder(scores):
    assert min(scores("keep pads, diffusion").values()) >= 0.9
    for name in ("keep pads, encoder", "replace prompt, diffusion", "clean"):
        assert max(scores(name)["shape"], scores(name)["colour"]) <= 0.3
        assert max(scores(name)["ground"], scores(name)["sky"]) <= 0.55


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
    assert sum(path.stat().st_size for path in MINI_FLUX.rglob("*") if path.is_file()) <= 10**7
    assert measure.autoencoder_decibels("mini-flux", [scene for scene, _ in CASES]) >= 30


def test_the_catalogue_lists_the_trained_words():
    entry = list_models()[0]
    assert sorted(" ".join(entry.words.values()).split()) == vocabulary()
    assert not any(map(entry.unknown_words, entry.examples))
    assert tokenize("mini-flux", " ".join(vocabulary()), "prompt").lanes[0].prompt_length == len(vocabulary()) + 1


def test_the_training_command_writes_a_model_and_goes_on_from_its_checkpoints(engine, tmp_path):
    keys = []
    for out in ("first", "second"):
        train(tmp_path / "work", tmp_path / out, effort=0.0003, compiled=False)
        result = engine.generate(Options(model=str(tmp_path / out), prompt="a red house"))
        keys.append(result.request.key)
    assert result.image.size == (64, 64)
    assert keys[0] == keys[1]
