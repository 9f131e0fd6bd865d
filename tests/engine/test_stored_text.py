"""Stored text is compared and hashed, so it must stay as Padtone 0.3.0 wrote it, key order included."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from padtone_engine import Options, Study, run_study
from padtone_engine.export.recipe import Recipe
from padtone_engine.planning.study_files import study_text
from padtone_engine.planning.sweep import Sweep
from padtone_engine.studies.sweep_plans import plan_for
from padtone_engine.wording.commands import command
from padtone_engine.workspace.store import INDEX_NAME
from padtone_gui.experiment.state import Experiment

# Version 0.3.0 wrote this file, given the values below. Never write it again with a later version.
PINNED = Path(__file__).parents[1] / "data" / "stored-text-0.3.0.json"
RUN = {"model": "mini-flux", "steps": 1, "size": "16x16", "device": "cpu"}
SAMPLING = {"steps": 3, "size": "32x16", "guidance": 2.5, "length": 20, "negative": "blue", "sampler": "euler"}
WEIGHTS = {"lora": ["ink.pt:0.5"], "alpha": 0.25, "quantize": "float8", "device": "cpu", "dtype": "bfloat16"}
CONDITIONS = [
    {},
    {"level": "diffusion"},
    {"keep": "pads", "level": "diffusion", "blocks": "1:3", "during": "0", "clean": "all-pads"},
    {"replace": '"red"', "level": "input", "control": 2, "padding": "50%"},
    {"replace": "1", "fill": "mean", "mean_of": "padtone-500", "also": [{"replace": "eos", "swap": "a tree"}]},
    {"replace": "pads", "fill": "mask", "also": [{"keep": "prompt", "fill": "zeros"}, {"replace": "2"}]},
]


def rows(workspace, query):
    with closing(sqlite3.connect(workspace.folder / INDEX_NAME)) as index:
        return [list(row) for row in index.execute(query)]


def images(engine):
    results = [engine.generate(Options(prompt="a red boat", seed=7, **RUN, **one)) for one in CONDITIONS]
    return {
        "requests": rows(engine.workspace, "SELECT key, request FROM results ORDER BY rowid"),
        "history": rows(engine.workspace, "SELECT options, seed, key FROM history ORDER BY id"),
        "recipe": Recipe.of([[result] for result in results]).text,
    }


def study_run(engine):
    study = Study(prompts=["a red boat"], seeds=1, scorer="none", conditions=CONDITIONS[2:], **RUN)
    run_study(study, engine.workspace.folder)
    return {
        "arms": rows(engine.workspace, "SELECT identity FROM arms ORDER BY id"),
        "record": rows(engine.workspace, "SELECT record FROM studies"),
    }


def options(_):
    each = [Options(model="m", prompt="é", seed=1, **SAMPLING, **WEIGHTS, **one) for one in CONDITIONS]
    return [[one.model_dump_json(), command(one)] for one in each]


def study(_):
    design = {"name": "n", "preset": "encoder", "prompts": "p.csv", "column": "c", "first": 2, "seeds": 3, "seed": 4}
    scoring = {"lora_scales": [0, 1], "scorer": "none", "kid_features": "none"}
    whole = Study(model="m", conditions=CONDITIONS[2:], **design, **scoring, **SAMPLING, **WEIGHTS)
    return [whole.model_dump_json(), study_text(whole), Study(model="m").model_dump_json()]


def experiment(_):
    selection = {"span": "pads", "direction": "keep", "level": "diffusion", "blocks": "1:", "mean_of": "p.csv"}
    columns = {"earlier": [{"replace": "eos"}], "pinned": CONDITIONS, "seeds": [4, 2], "prompt_set": "p.csv"}
    whole = Experiment(model="m", prompt="é", scorer="none", **selection, **columns, **SAMPLING, **WEIGHTS)
    return [whole.model_dump_json(), Experiment(model="m", prompt="", steps=0, guidance=500.0).model_dump_json()]


WRITERS = [images, study_run, options, study, experiment]


@pytest.mark.parametrize("write", WRITERS)
def test_the_text_is_that_of_version_0_3_0(write, engine):
    assert write(engine) == json.loads(PINNED.read_text(encoding="utf-8"))[write.__name__]


def test_a_sweep_has_the_conditions_of_version_0_3_0_and_so_its_images():
    swept = Options(prompt="a red boat", replace='"red"', level="diffusion", fill="zeros", **RUN)
    now = plan_for(Sweep(options=swept, over=["tokens", "blocks"])).study
    then = Study.model_validate_json(json.loads(PINNED.read_text(encoding="utf-8"))["sweep"])
    assert [arm.condition for arm in now.arms if not arm.edit] == [arm.condition for arm in then.arms]


def test_a_saved_experiment_opens_unchanged_even_with_a_value_out_of_bounds():
    saved = json.loads(PINNED.read_text(encoding="utf-8"))["experiment"]
    assert [Experiment.model_validate_json(text).model_dump_json() for text in saved] == saved
