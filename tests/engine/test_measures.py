"""A study's own measures, its paired differences and its table of images."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas
import pytest
import torch
from PIL import Image
from scipy import stats

from padtone_engine import (
    Measure,
    PadtoneError,
    Study,
    Workspace,
    image_table,
    load_plugin,
    read_study,
    reports,
    run_study,
)
from padtone_engine.core.result import ignore
from padtone_engine.export.image_table import image_table_bytes, images_frame, matching_rows, sorted_rows
from padtone_engine.export.of_measures import measure_intervals, measures_table
from padtone_engine.measures.extractors import load_extractor
from padtone_engine.measures.judge import Judge, Question
from padtone_engine.miniatures.judge import read_scene
from padtone_engine.sites import plugins
from padtone_engine.studies import worker
from padtone_engine.workspace.gallery import Filter
from padtone_engine.workspace.ledger import Ledger
from padtone_engine.workspace.upkeep import delete_study
from tests.support.commands import padtone
from tests.support.judges import tiny_judge
from tests.support.studies import images_in, query

PROMPTS = [
    {"prompt": f"a {colour} {thing}", "thing": thing, "colour": colour, "other": other, "n": n}
    for colour, thing, other, n in (
        ("red", "house", "blue", 10),
        ("green", "car", "red", 9),
        ("blue", "boat", "yellow", 100),
        ("yellow", "tree", "", 1),
    )
]
CONDITIONS = [
    {"name": "word", "replace": '"{colour}"'},
    {"name": "control", "replace": '"{colour}"', "control": 0},
]
PLUGIN = """
import numpy, padtone_engine

@padtone_engine.measure
def redness(image, fields):
    value = numpy.asarray(image)[..., 0].mean() + int(fields["n"])
    image.paste(0, (0, 0, 64, 64))
    return {}
"""


def study(measures, **changes):
    design = {"model": "mini-sd", "prompts": PROMPTS, "seeds": 2, "steps": 3, "conditions": CONDITIONS}
    return Study.model_validate(design | {"measures": measures} | changes)


@pytest.fixture(autouse=True)
def no_plugins_yet(monkeypatch):
    monkeypatch.setattr(plugins, "_functions", {})


@pytest.fixture(scope="module")
def judge(tmp_path_factory):
    return str(tiny_judge(tmp_path_factory.mktemp("judge") / "tiny"))


@pytest.fixture(scope="module")
def measured(tmp_path_factory, judge):
    folder = tmp_path_factory.mktemp("measured")
    question = {"question": "what colour is the {thing}", "answer": "{colour}", "judge": judge}
    measures = [
        {"name": "colour", "against": "{other}"} | question,
        {"name": "among", "against": ["red", "green", "blue", "yellow"], "region": [0, 0.5, 1, 1]} | question,
        {"name": "caption", "text": "{prompt}", "against": "a {other} {thing}", "region": [0.25, 0, 1, 1]},
        {"name": "left half", "distance": "pixels", "region": [0, 0, 0.5, 1]},
    ]
    run_study(study(measures), folder)
    return folder


@pytest.fixture
def copied(measured, tmp_path):
    return shutil.copytree(measured, tmp_path / "copy")


def test_each_value_is_that_of_its_own_image_prompt_and_region(measured, judge):
    frame, clip = image_table(measured), load_extractor("mini-clip", torch.device("cpu"), ignore)
    (asked := Judge(judge)).fetch(ignore)
    asked.load(torch.device("cpu"))
    assert list(frame)[:10] == [
        "study",
        "model",
        "condition",
        "prompt",
        "thing",
        "field_colour",
        "other",
        "n",
        "seed",
        "image",
    ]
    assert len(frame) == 24
    for _, row in frame.iterrows():
        image = Image.open(measured / row.image).convert("RGB")
        (full,) = frame[(frame.seed == row.seed) & (frame.condition == "full")].image
        gap = np.abs(np.asarray(image, float) - np.asarray(Image.open(measured / full).convert("RGB")))
        assert row["left half"] == pytest.approx(gap[:, :32].mean() / 255)
        text, rivals = f"what colour is the {row.thing}", {"red", "green", "blue", "yellow"} - {row.field_colour}
        lower = [[Question(text, row.field_colour, tuple(rivals))]]
        assert row.among == pytest.approx(asked.probabilities([image.crop((0, 32, 64, 64))], lower)[0][0], abs=1e-5)
        if not row.other:
            assert np.isnan([row.colour, row.caption]).all()
            continue
        whole = [[Question(text, row.field_colour, (row.other,))]]
        assert row.colour == pytest.approx(asked.probabilities([image], whole)[0][0], abs=1e-5)
        with torch.no_grad():
            texts = clip.texts([row.prompt, f"a {row.other} {row.thing}"])
            own, other = torch.cosine_similarity(clip.images([image.crop((16, 0, 64, 64))]), texts).tolist()
        assert row.caption == pytest.approx(own - other, abs=1e-5)
    assert frame.among.std() > 0.01 < frame.caption.std()


@pytest.mark.parametrize(("against", "simultaneous"), [(None, False), ("control", False), ("word", True)])
def test_differences_are_paired_t_intervals_over_prompts(measured, against, simultaneous):
    (report,), frame = reports(measured, against=against, simultaneous=simultaneous), image_table(measured)
    assert report.comparisons == 2 * 5
    level = 1 - 0.05 / 10 if simultaneous else 0.95
    for name in ("colour", "left half", "clip_text"):
        means = frame.pivot_table(name, "prompt", "condition")
        for row in (row for row in report.rows if row.condition != (against or "full")):
            change = row.clip_change if name == "clip_text" else row.changes[name]
            wanted = stats.ttest_rel(means[row.condition], means[against or "full"]).confidence_interval(level)
            assert (change.low, change.high) == pytest.approx(tuple(wanted), abs=1e-9)
    own = report.rows[1].measures["colour"]
    wanted = stats.ttest_1samp(frame.pivot_table("colour", "prompt", "condition").word, 0).confidence_interval()
    assert (own.low, own.high, own.n, own.prompts, own.skipped) == pytest.approx((*wanted, 6, 3, 2))
    plot, table = measure_intervals(report, 0, ["colour", "among"], changes=True), measures_table(report)
    assert plot.series[1].y.tolist() == [
        row.changes["among"].value for row in report.rows if row.condition != row.against
    ]
    for note in (plot.note, table.note):
        assert "tiny's probability" in note and "10 such comparisons" in note and "/" not in note
        assert ("Bonferroni" in note) == simultaneous


def test_adding_or_renaming_a_measure_generates_nothing_and_asks_nothing_twice(copied, monkeypatch):
    before, old = images_in(copied), Ledger(Workspace(copied), "study").definition()
    monkeypatch.delattr(worker, "generate_images")
    monkeypatch.delattr(Judge, "load")
    measures = [old.measures[0].model_copy(update={"name": "renamed"}), Measure(name="all", distance="pixels")]
    (earlier,) = reports(copied)
    report = run_study(old.model_copy(update={"measures": tuple(measures)}), copied)
    assert [row.measures["renamed"] for row in report.rows] == [row.measures["colour"] for row in earlier.rows]
    assert [row.measures["all"].value for row in report.rows] == pytest.approx(
        [row.pixels.value for row in report.rows]
    )
    assert images_in(copied) == before
    assert [len(one.record.study.measures) for one in reports(copied)] == [4, 2]  # the dropped ones are kept


def test_the_binding_preset_swaps_the_colours_of_its_pairs(tmp_path, judge):
    preset = read_study("binding", model="mini-flux", first=2, seeds=1, steps=6)
    measures = tuple(one.model_copy(update={"judge": judge}) for one in preset.measures)
    report = run_study(preset.model_copy(update={"measures": measures}), tmp_path)
    assert {own.n for row in report.rows for own in row.measures.values()} == {2}
    for _, row in image_table(tmp_path).query("condition in ('full', 'colours swapped')").iterrows():
        seen = [thing.colour for thing in read_scene(Image.open(tmp_path / row.image).convert("RGB")).things]
        assert seen == [row.first_colour, row.second_colour][:: 1 if row.condition == "full" else -1]
    assert read_study("binding", model="flux-schnell").prompt_source == "binding-pairs"


def test_values_go_with_their_images(copied):
    frame = image_table(copied)
    (copied / frame.image[0]).unlink()
    with Workspace(copied).index() as index:  # as if another GPU had made the lost image a little otherwise
        index.execute("UPDATE results SET thumbnail = x'00' WHERE key = ?", (key := Path(frame.image[0]).stem,))
        index.execute("UPDATE measurements SET value = 99 WHERE ? IN (key, reference)", (key,))
    run_study(Ledger(Workspace(copied), "study").definition(), copied)
    pandas.testing.assert_frame_equal(image_table(copied), frame, atol=0.01)
    delete_study(Workspace(copied), "study")
    assert query(copied, "SELECT count(*) FROM measurements") == [(0,)]


@pytest.mark.parametrize(
    ("result", "reason"),
    [
        ("value / (int(fields['n']) - 9 or None)", "TypeError in line 8 of mine.py"),
        ("float('nan') if fields['n'] == '9' else value", "gave nan"),
        ("'red' if fields['n'] == '9' else value", "returned str"),
    ],
)
def test_a_failing_function_is_named_loses_nothing_and_is_run_again_once_mended(tmp_path, result, reason):
    (file := tmp_path / "mine.py").write_text(PLUGIN.format(result))
    load_plugin(file)
    measures = [
        {"name": "red", "function": "redness"},
        {"name": "top", "function": "redness", "region": [0, 0, 1, 0.5]},
    ]
    wanted = study(measures, seeds=1, steps=1, conditions=CONDITIONS[:1], scorer="none")
    report = run_study(wanted, tmp_path)
    assert [(row.n, row.measures["red"].n, row.measures["red"].failed) for row in report.rows] == [(4, 3, 1)] * 2
    ((problem, count),) = report.summaries[0].problems
    assert reason in problem and count == 4
    file.write_text(PLUGIN.format("value"))
    assert not run_study(wanted, tmp_path).summaries[0].problems
    for _, row in image_table(tmp_path).iterrows():
        red = np.asarray(Image.open(tmp_path / row.image))[..., 0]
        assert (row.red, row.top) == pytest.approx((red.mean() + int(row.n), red[:32].mean() + int(row.n)))


@pytest.mark.parametrize(
    ("measure", "message"),
    [
        ({"function": "absent"}, "no measure called absent"),
        ({"question": "what", "answer": "ξένος", "judge": "JUDGE"}, "ξένος"),
        ({"question": "what", "judge": "TEXT"}, "cannot see images"),
        ({"question": "what", "answer": "{colour}", "against": "{colour}"}, "No prompt suits the measure"),
        ({"text": "a boat"}, "needs a scorer"),
        ({"text": "a boat", "distance": "pixels"}, "exactly one of"),
        ({"distance": "pixels", "region": [0, 0, 32, 64]}, "from 0 to 1"),
        ({"distance": "pixels", "name": "seed"}, "another name"),
    ],
)
def test_a_bad_measure_is_named_before_any_image(tmp_path, judge, measure, message):
    folders = {"JUDGE": judge, "TEXT": str(Path(__file__).parents[2] / "resources/models/mini-flux/text_encoder_2")}
    measure = {"name": "m"} | measure | ({"judge": folders[measure["judge"]]} if "judge" in measure else {})
    with pytest.raises(PadtoneError, match=message):
        run_study(study([measure], scorer="none"), tmp_path)
    assert not images_in(tmp_path)


def test_the_report_command_needs_no_torch_and_its_files_hold_the_frame(measured, tmp_path):
    options = "--json", "--against", "control", "--images", tmp_path / "images.parquet"
    done = padtone("report", measured, *options, before="import sys; sys.modules['torch'] = None")
    rows, wanted = json.loads(done.stdout), reports(measured, against="control")[0].rows
    assert [row["changes"]["colour"]["low"] for row in rows] == [row.changes["colour"].low for row in wanted]
    assert rows[1]["measures"]["caption"].keys() >= {"value", "low", "high"}
    pandas.testing.assert_frame_equal(pandas.read_parquet(tmp_path / "images.parquet"), image_table(measured))
    with pytest.raises(PadtoneError, match=r"no condition 'contrl'\. It has: 'full', 'word', 'control'"):
        reports(measured, against="contrl")


def test_the_table_filters_sorts_and_keeps_text_as_text(measured):
    frame = images_frame([Ledger(Workspace(measured), "study")])
    middle = frame["left half"].median()
    assert len(matching_rows(frame, Filter(text=f"left half > {middle}"), None)) == (frame["left half"] > middle).sum()
    assert set(matching_rows(frame, Filter(text="YELLOW"), "word").prompt) == {"a blue boat", "a yellow tree"}
    assert set(matching_rows(frame, Filter(text="other = Yellow"), None).prompt) == {"a blue boat"}
    assert set(matching_rows(frame, Filter(text="n > 9"), None).n) == {"10", "100"}
    assert list(dict.fromkeys(sorted_rows(frame, "n", descending=True).n)) == ["100", "10", "9", "1"]
    lines = image_table_bytes(frame.assign(thing="=1+1", caption=-0.5), ".csv").decode("utf-8-sig").splitlines()
    assert ",'=1+1," in lines[1] and ",-0.5," in lines[1]


def test_a_workspace_of_format_4_opens_whole(tmp_path):
    folder = shutil.copytree(Path(__file__).parents[1] / "data/workspace-4", tmp_path / "old")
    frame = image_table(folder)
    assert frame.colour.tolist() == ["red", "red", "green", "green"] and frame.left[1::2].min() > 0
    assert [row.measures["left"].value for row in reports(folder)[0].rows] == pytest.approx(
        [0, frame.left[1::2].mean()]
    )
