"""An option that the key leaves out would be served another experiment's image."""

import pytest
import torch

from padtone_engine import Options
from padtone_engine.core.conditions import Intervention
from padtone_engine.core.result import ignore
from padtone_engine.generation import model_cache
from padtone_engine.generation.image_jobs import ImageJob
from tests.support.loras import save_lora
from tests.support.subjects import Subject

BASE = {"model": "mini-sd", "prompt": "a red house", "steps": 2, "size": "16x16", "device": "cpu", "dtype": "float32"}
PATCH = {"replace": "1:3", "level": "diffusion"}
TESTED_ELSEWHERE = {"edit"}  # in test_plugins.py
# For each option: what it needs besides the base, and values that must all give different keys.
INTERVENTION_CASES = {
    "keep": ({"replace": None}, ["1:3", "1"]),
    "replace": ({"model": "mini-flux"}, ["1:3", "1", "1:3,pooled"]),
    "level": ({}, ["input", "encoder", "diffusion"]),
    "blocks": ({}, [None, "1:", ":1"]),
    "during": ({}, [None, "0", "1"]),
    "clean": ({}, ["empty", "all-pads"]),
    "fill": ({}, [None, "zeros", "mean", "mask"]),
    "swap": ({}, [None, "a tree", "a boat"]),
    "control": ({"prompt": "a red house left of a blue boat on grass at night"}, [None, 0, 1]),
}
CASES = INTERVENTION_CASES | {
    "also": ({}, [None, [{"replace": "eos"}], [{"replace": "eos"}, {"replace": "pads"}]]),
    "padding": ({}, [None, "2", "0"]),
    "mean_of": ({"fill": "mean"}, [None, "padtone-500"]),
    "model": ({}, ["mini-sd", "mini-ldm"]),
    "prompt": ({}, ["a red house", "a blue house"]),
    "seed": ({}, [0, 1]),
    "steps": ({}, [2, 3]),
    "size": ({}, ["16x16", "16x32", "32x16"]),
    "guidance": ({}, [2, 3]),
    "length": ({}, [None, 20, "prompt"]),
    "negative": ({"guidance": 2}, [None, "blue"]),
    "sampler": ({}, ["euler", "unipc"]),
    "lora": ({}, [[], ["{lora}"], ["{lora}:0.5"]]),
    "alpha": ({"model": "lavi-t5"}, [0, 0.5]),
    "quantize": ({}, [None, "float8"]),
    "device": ({}, ["cpu", "cuda"]),
    "dtype": ({}, ["float32", "bfloat16", "float16"]),
}


def key_of(**fields):
    return ImageJob.of(Options(**BASE | fields), ignore).request.key


@pytest.mark.parametrize("name", sorted(set(Options.model_fields) - TESTED_ELSEWHERE))
def test_every_option_changes_the_key(name, tiny, tmp_path, monkeypatch):
    needs, values = CASES[name]
    monkeypatch.setattr(model_cache, "choose_device", torch.device)  # no model is loaded, so no GPU is needed
    if name == "lora":
        needs = {"model": str(tiny("sd1"))}
        lora = save_lora(Subject(tiny("sd1"), tmp_path), tmp_path / "lora")
        values = [[text.format(lora=lora) for text in value] for value in values]
    if name == "alpha":
        needs = {"model": str(tiny(needs["model"]))}
    assert len({key_of(**PATCH | needs | {name: value}) for value in values}) == len(values) > 1


@pytest.mark.parametrize("name", sorted(Intervention.model_fields))
def test_every_option_of_a_further_intervention_changes_the_key(name):
    needs, values = INTERVENTION_CASES[name]
    own = {key: value for key, value in needs.items() if key in Intervention.model_fields}
    others = {key: value for key, value in needs.items() if key not in own}
    first = {"keep": "pads", "level": "diffusion"} if name == "keep" else {"replace": "pads"}
    keys = {key_of(**first, **others, also=[PATCH | own | {name: value}]) for value in values}
    assert len(keys) == len(values) > 1


def test_keep_and_replace_of_one_span_have_different_keys():
    assert key_of(keep="1:3", level="diffusion") != key_of(replace="1:3", level="diffusion")
