"""Two different conditions never get the same label."""

from contextlib import suppress
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from padtone_engine import Focus, Options, PadtoneError, Workspace, run_study, select
from padtone_engine.export import of_attention, of_study
from padtone_engine.export.charts import Lines, Series
from padtone_engine.export.grid import Grid, grid_bytes
from padtone_engine.export.labels import shortened, wrapped_labels
from padtone_engine.export.pages import part_bytes, report_page
from padtone_engine.export.recipe import Recipe
from padtone_engine.models.checkpoints.checkpoint import open_checkpoint
from padtone_engine.planning.audit import FIFTHS
from padtone_engine.planning.sweep import Sweep
from padtone_engine.statistics.attention import AttentionView
from padtone_engine.studies.sweep_plans import plan_for
from padtone_engine.wording.descriptions import label
from padtone_engine.workspace.ledger import Ledger
from tests.support.exports import drawings_in, run, svg_text
from tests.support.studies import PROMPTS, small_study

WINDOWS = [{"keep": "pads[0:8]", "level": "diffusion", "blocks": blocks} for blocks in ("1:2", "2:3")]
WORDS = st.sampled_from(["Keep", "pads[0:8]", "pads[0:80]", "(blocks", "1:2", "2:3", "·", "#2", "", "\x1b", "舟" * 15])


@given(st.lists(st.lists(WORDS, max_size=8).map(" ".join), max_size=9), st.integers(2, 40))
def test_different_labels_stay_different_and_fit(texts, letters):
    labels = shortened(texts, lambda text: len(text) <= letters)
    assert len(set(labels)) == len(set(texts)) == len(set(zip(labels, texts, strict=True)))
    assert all(len(one) <= letters and "\x1b" not in one for one in labels)


@pytest.mark.parametrize("letters", range(6, 45))
def test_what_differs_is_kept_and_no_number_is_cut(letters):
    texts = ["Full", *(f"Keep pads[0:8] (diffusion · blocks {blocks})" for blocks in ("1:2", "1:23", "2:3"))]
    full, *others = shortened(texts, lambda text: len(text) <= letters)
    assert full == "Full"
    assert all(f"{blocks})" in one for blocks, one in zip(("1:2", "1:23", "2:3"), others, strict=True))


def test_labels_are_wrapped_before_they_are_shortened():
    assert wrapped_labels(["Keep pads at blocks 1:2", "Full"], 8, 2) == ["Keep pads at\nblocks 1:2", "Full"]


def test_conditions_of_one_label_have_one_patch(tmp_path):
    for name in ("a", "b"):
        (tmp_path / f"{name}.txt").write_text(f"{name} boat\n")
    stand_ins = [{}, {"clean": "all-pads"}, {"fill": "zeros"}, {"fill": "mask"}, {"swap": "a car"}, {"swap": "zeros"}]
    stand_ins += [{"fill": "mean", "mean_of": str(tmp_path / name)} for name in ("a.txt", "b.txt")]
    sites = [{}, {"level": "input"}, *({"level": "diffusion"} | one for one in ({}, {"blocks": "1"}, {"during": "1"}))]
    spans = [{how: span} for how in ("keep", "replace") for span in ("none", "prompt", "pads", "1")]
    extras = [{}, {"control": 1}, {"padding": "4"}, {"also": [{"replace": "eos", "level": "diffusion"}]}]
    checkpoint, meanings = open_checkpoint("mini-flux"), {}
    for span, site, stand_in, extra in product(spans, sites, stand_ins, extras):
        with suppress(PadtoneError):  # not every combination is allowed
            options = Options(model="mini-flux", prompt="a red boat", **span | site | stand_in | extra)
            plan = checkpoint.plan(options)
            meanings.setdefault(label(options), set()).add((plan.patch, plan.settings))
    assert len(meanings) > 500
    assert [name for name, patches in meanings.items() if len(patches) > 1] == []


def test_bars_and_examples_name_each_condition(tmp_path):
    named = {"name": "swap cf", "replace": "pads", "swap": "a blue tree"}
    study = small_study(prompts=PROMPTS[:3], seeds=1, conditions=[named, *WINDOWS])
    report = run_study(study, tmp_path)
    bars = svg_text(part_bytes(of_study.score_bars(report, 0), ".svg", "one-column")[0])
    assert "1:2" in bars and "2:3" in bars
    examples = svg_text(drawings_in(report_page(Ledger(Workspace(tmp_path), study.name)))[-1])
    assert "swap cf" in examples and "Replace pads" not in examples


def test_a_legend_and_many_ticks_keep_what_differs():
    names = [f"Keep pads[0:8] + replace eos {'(diffusion · mean) ' * 6}blocks {n}:{n + 50}" for n in range(20, 34)]
    series = [Series(name, place, np.arange(2.0), np.arange(2.0)) for place, name in enumerate(names)]
    for shown in ({"has_legend": True}, {"ticks": list(enumerate(names))}):
        text = svg_text(part_bytes(Lines(title="", series=series, y_label="", **shown), ".svg", "one-column")[0])
        assert all(name.split()[-1] in text for name in names)


def test_a_grid_tells_long_prompts_and_files_of_one_name_apart(engine, tmp_path):
    files = [tmp_path / folder / "m.txt" for folder in ("a", "b")]
    for file in files:
        file.parent.mkdir()
        file.write_text(f"{file.parent.name} boat\n")
    prompts = [f"{'a red house and ' * 30}a {end}" for end in ("rocket", "tree")]
    shared = {"model": "mini-sd", "steps": 1, "replace": "1", "fill": "mean"}
    columns = [
        [engine.generate(Options(**shared, prompt=prompt, mean_of=str(file)), attention=Focus()) for prompt in prompts]
        for file in files
    ]
    text = svg_text(grid_bytes(Grid(columns, width="two-column"), ".svg")[0])
    assert all(piece in text for piece in ("rocket", "tree", "m.txt #1", "m.txt #2"))
    assert [one.mean_of for one in Recipe.of(columns).conditions] == ["m.txt #1", "m.txt #2"]
    bars = of_attention.share_bars(AttentionView(columns[0][0], columns[0][0].attention))
    assert "mean of m.txt" in svg_text(part_bytes(bars, ".svg", "one-column")[0])


def test_a_word_that_comes_twice_has_two_labels(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run("sweep --model mini-sd --prompt 'a car a' --steps 1 --over tokens --tokens words --measure pixels --out map")
    rows = (tmp_path / "map/sweep.csv").read_text("utf-8").splitlines()
    assert [row.split(",")[0] for row in rows[1:4]] == ["a #1", "car", "a #2"]


@pytest.mark.parametrize(("model", "length"), [("mini-flux", 23), ("mini-flux", 7), ("sd3", None), ("sdxl", None)])
def test_the_sheet_has_the_fifths_of_spans_and_sweeps(engine, tiny, model, length):
    name = model if model.startswith("mini") else str(tiny(model))
    options = Options(model=name, prompt="a red boat", steps=1, length=length)
    result = engine.generate(options, attention=Focus())
    view = AttentionView(result, result.attention)
    groups = [rows for name, rows in view.sheet() if name.startswith("pads")]
    assert [row for rows in groups for row in rows] == np.flatnonzero(view.parts == "pads").tolist()
    ticks = plan_for(Sweep(options=options, over=["tokens"], tokens="segments")).axes["tokens"]
    spans = [rows for span in FIFTHS if (rows := view.rows_of(select(span, result.tokens)))]
    assert spans == [view.rows_of(tick.positions) for tick in ticks]
    assert all(any(set(rows) <= set(span) for span in spans) for rows in groups)
    assert length != 23 or [len(rows) for rows in groups] == [3, 4, 4, 4, 4]
