"""Studies compute what they say, once, and lose nothing."""

import errno
import os
import shutil

import numpy as np
import pytest
import torch

from padtone_engine import Engine, Options, PadtoneError, Workspace, read_study, reports, run_study
from padtone_engine.core.errors import ImageError
from padtone_engine.core.resources import RESOURCES
from padtone_engine.export.of_study import paper_table
from padtone_engine.export.pages import report_files
from padtone_engine.generation.runs import Run
from padtone_engine.measures.extractors import OpenClip
from padtone_engine.planning.study import derived_seed
from padtone_engine.planning.study_files import PRESETS, study_text
from padtone_engine.studies.preview import preview_study
from padtone_engine.workspace import upkeep
from padtone_engine.workspace.gallery import Filter, find_items, read_tiles
from padtone_engine.workspace.ledger import Ledger
from padtone_engine.workspace.locks import running
from tests.support.loras import save_lora
from tests.support.studies import PROMPTS, images_in, numbers, query, small_study
from tests.support.subjects import Subject


@pytest.fixture(scope="module")
def serial(tmp_path_factory):
    workspace = tmp_path_factory.mktemp("serial")
    return workspace, run_study(small_study(seeds=5), workspace)


@pytest.fixture
def made(monkeypatch):
    """The seeds of the images that are computed."""
    seeds, image = [], Run.image
    monkeypatch.setattr(Run, "image", lambda run, pixels: seeds.append(run.settings.seed) or image(run, pixels))
    return seeds


@torch.no_grad()
def test_the_report_is_what_a_plain_loop_gives(serial, tmp_path):
    engine, clip, rows = (
        Engine(tmp_path),
        OpenClip(RESOURCES / "models/mini-clip", torch.device("cpu")),
        {row.condition: row for row in serial[1].rows},
    )
    cases = [
        Options(model="mini-sd", prompt=prompt, steps=2, seed=derived_seed(0, prompt, index))
        for prompt in PROMPTS
        for index in range(5)
    ]
    assert len({case.seed for case in cases}) == 20
    full, pads = (
        clip.images([engine.generate(case.model_copy(update=how)).image for case in cases]).double()
        for how in ({}, {"keep": "pads"})
    )
    texts = clip.texts([case.prompt for case in cases]).double()
    scores, full_scores = (torch.cosine_similarity(images, texts).numpy() for images in (pads, full))
    means = scores.reshape(4, 5).mean(1)
    kernel = [((a @ b.T / 64 + 1) ** 3).numpy() for a, b in ((full, full), (pads, pads), (full, pads), (pads, full))]
    other_prompt = np.arange(20)[:, None] // 5 != np.arange(20) // 5
    row = rows["pads"]
    assert (row.n, row.prompts, row.scorer) == (20, 4, "mini-clip")
    assert [
        row.clip_text.value,
        row.clip_text.high,
        row.clip_text.sd,
        row.clip_change.value,
        row.clip_image.value,
        row.kid.value,
    ] == pytest.approx(
        [
            means.mean(),
            means.mean() + 3.182446 * means.std(ddof=1) / 2,
            scores.std(ddof=1),
            (scores - full_scores).mean(),
            torch.cosine_similarity(pads, full).mean().item(),
            (kernel[0] + kernel[1] - kernel[2] - kernel[3])[other_prompt].mean(),
        ],
        abs=2e-3,
    )
    assert (rows["full"].kid.value, rows["full"].clip_image.value) == (0, pytest.approx(1))


@pytest.mark.parametrize("stop_at", [3, 12, 20])
def test_an_interrupted_study_resumes_to_the_same_images(serial, tmp_path, made, stop_at):
    calls = iter(range(stop_at))
    with pytest.raises(StopIteration):
        run_study(small_study(seeds=5), tmp_path, lambda progress: next(calls))
    assert numbers(run_study(small_study(seeds=5), tmp_path)) == pytest.approx(numbers(serial[1]))
    assert images_in(tmp_path) == images_in(serial[0])
    assert len(made) == 80


def test_a_full_disk_stops_the_study_and_loses_nothing(serial, tmp_path, monkeypatch):
    room = iter(range(45))

    def fsync(file):
        if next(room, None) is None:
            raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as full_disk, pytest.raises(PadtoneError, match="No space left"):
        full_disk.setattr(os, "fsync", fsync)
        run_study(small_study(seeds=5), tmp_path)
    assert reports(tmp_path)[0].finished == 32
    assert numbers(run_study(small_study(seeds=5), tmp_path)) == pytest.approx(numbers(serial[1]))
    assert images_in(tmp_path) == images_in(serial[0])


def test_only_what_is_new_is_computed_and_another_scorer_needs_no_image(tmp_path, made):
    conditions = [{"name": "pads", "keep": "pads"}]
    run_study(small_study(conditions=conditions), tmp_path)
    assert len(made) == 16
    grown = small_study(seeds=3, conditions=[*conditions, {"name": "eos", "replace": "eos"}])
    first = run_study(grown, tmp_path)
    assert (len(made), len(reports(tmp_path)), [row.n for row in first.rows]) == (36, 1, [12] * 3)
    scorer = shutil.copytree(RESOURCES / "models/mini-clip", tmp_path / "other-clip")
    (scorer / "notes.txt").write_text("changes its hash")
    second = run_study(grown.model_copy(update={"scorer": str(scorer), "kid_features": "none"}), tmp_path)
    assert (len(made), second.rows[1].scorer, second.rows[1].kid.value) == (36, "other-clip", None)
    assert second.rows[1].clip_text.value == pytest.approx(first.rows[1].clip_text.value, abs=1e-5)


def test_other_settings_or_models_never_pool(tmp_path):
    for changes in ({}, {"steps": 1}, {"model": ["mini-sd", "mini-flux"]}):
        run_study(small_study(conditions=[], seeds=1, **changes), tmp_path)
    found = [(report.name, [(row.model, row.n) for row in report.rows]) for report in reports(tmp_path)]
    assert found == [
        ("study, earlier 1", [("mini-sd", 4)]),
        ("study, earlier 2", [("mini-sd", 4)]),
        ("study", [("mini-sd", 4), ("mini-flux", 4)]),
    ]


def test_failures_are_recorded_left_out_with_their_pairs_and_retried(tmp_path, monkeypatch):
    study, image, doomed = (
        small_study(conditions=[{"name": "clean", "keep": "none"}]),
        Run.image,
        derived_seed(0, PROMPTS[1], 0),
    )
    fates = iter([True, False])  # the full run fails, and its clean run is made

    def failing(run, pixels):
        if run.settings.seed == doomed and next(fates):
            raise ImageError("NaN")
        return image(run, pixels)

    with monkeypatch.context() as broken:
        broken.setattr(Run, "image", failing)
        assert [(row.n, row.failed) for row in run_study(study, tmp_path).rows] == [(7, 1), (7, 0)]
    ledger = Ledger(Workspace(tmp_path), "study")
    (tile,) = read_tiles(ledger, 0, find_items(ledger, Filter(state="failed")).tolist()).values()
    assert (tile.reason, tile.options.seed, tile.condition) == ("NaN", doomed, "full")
    assert [(row.n, row.failed) for row in run_study(study, tmp_path).rows] == [(8, 0), (8, 0)]


def test_blanked_images_are_never_scored(tiny, tmp_path):
    (row,) = run_study(
        small_study(model=str(tiny("sd1-flagged")), scorer="mini-clip", conditions=[], seeds=1), tmp_path
    ).rows
    assert (row.n, row.failed, row.clip_text.value) == (0, 4, None)


def test_prompts_that_lack_a_span_are_counted_apart_and_categories_have_rows(tmp_path):
    prompts = [
        {"prompt": text, "category": "ab"[index % 2]} for index, text in enumerate([*PROMPTS, "red " * 80, PROMPTS[0]])
    ]
    conditions = [{"name": "red", "replace": '"red"'}, {"name": "pads", "keep": "pads,bos"}]
    study = small_study(prompts=prompts, conditions=conditions, seeds=1)
    preview = preview_study(study, Workspace(tmp_path))
    assert (preview.prompts, preview.truncated, preview.padless, preview.images, preview.seconds) == (5, 1, 1, 15, None)
    (summary,) = run_study(study, tmp_path).summaries
    assert [(row.n, row.skipped) for row in summary.rows] == [(5, 0), (3, 2), (4, 1)]
    assert [(row.category, row.n) for row in summary.by_category] == [
        ("a", 3),
        ("a", 2),
        ("a", 2),
        ("b", 2),
        ("b", 1),
        ("b", 2),
    ]


def test_images_come_when_the_scorer_cannot_load_and_are_scored_later(tmp_path, made):
    warnings, study = [], small_study(scorer=str(tmp_path / "clip"), kid_features="none", conditions=[])
    (row,) = run_study(study, tmp_path, lambda progress: progress.is_warning and warnings.append(progress.stage)).rows
    assert (row.n, str(row.clip_text), len(warnings)) == (8, "clip did not load", 1)
    shutil.copytree(RESOURCES / "models/mini-clip", tmp_path / "clip")
    next(tmp_path.glob("images/*/*.png")).unlink()
    (row,) = run_study(study, tmp_path).rows
    assert (row.n, row.clip_text.value > 0.3, len(made)) == (8, True, 9)


def test_a_lost_file_is_made_again_and_the_study_times_the_next(tmp_path, made):
    first = run_study(study := small_study(negative="x"), tmp_path)
    next(tmp_path.glob("images/*/*.png")).unlink()
    assert numbers(run_study(study, tmp_path)) == pytest.approx(numbers(first), abs=1e-3)
    preview = preview_study(study, Workspace(tmp_path))
    assert (len(made), len(images_in(tmp_path)), preview.seconds > 0) == (33, 32, True)
    assert "negative prompt was not used" in preview.notes[0]


def test_a_running_study_is_refused_and_others_are_not(tmp_path):
    with running(Workspace(tmp_path), "study"):
        with pytest.raises(PadtoneError, match="already running"):
            run_study(small_study(), tmp_path)
        assert run_study(small_study(name="other", conditions=[], scorer="none"), tmp_path).finished == 8


def test_the_gallery_filters_and_sorts_by_effect(serial):
    ledger = Ledger(Workspace(serial[0]), "study")
    items = find_items(ledger, Filter(condition=2, text="RED", ordering="clip_text")).tolist()
    tiles = [read_tiles(ledger, 0, items)[item] for item in items]
    assert {(tile.condition, "red" in tile.options.prompt) for tile in tiles} == {("pads", True)} and len(tiles) == 10
    assert [tile.clip_change for tile in tiles] == sorted(tile.clip_change for tile in tiles)
    assert ledger.workspace.find(tiles[0].key, tiles[0].options).request.settings.seed == tiles[0].options.seed
    assert len(find_items(ledger, Filter(text="%' OR 1=1 --"))) == 0


def test_deleting_a_study_keeps_what_others_have(tmp_path):
    workspace = Workspace(tmp_path)
    run_study(small_study(name="big"), tmp_path)
    small = run_study(small_study(name="small", seeds=1, conditions=[]), tmp_path)
    Engine(tmp_path).generate(Options(model="mini-sd", prompt="a", steps=1))
    before = sum(upkeep.disk_use(workspace).values())
    upkeep.delete_study(workspace, "big")
    assert (len(images_in(tmp_path)), [report.name for report in reports(tmp_path)]) == (5, ["small"])
    assert numbers(reports(tmp_path)[0]) == pytest.approx(numbers(small))
    upkeep.delete_history(workspace)
    assert (len(images_in(tmp_path)), query(tmp_path, "SELECT count(*) FROM results")) == (4, [(4,)])
    assert sum(upkeep.disk_use(workspace).values()) < before


@pytest.mark.parametrize("preset", [name for name in PRESETS if name != "binding"])
def test_each_of_the_papers_presets_runs_on_the_built_in_models(tmp_path, preset):
    models = ["mini-flux", "mini-sd", "mini-ldm"]
    lora = (
        {"lora": str(save_lora(Subject(RESOURCES / "models/mini-sd", tmp_path), tmp_path / "lora")), "model": "mini-sd"}
        if preset == "lora-scale"
        else {}
    )
    study = read_study(preset, **{"model": models, "first": 3, "seeds": 1, "steps": 2} | lora)
    report = run_study(study, tmp_path)
    assert {(row.n, row.kid.low is None) for row in report.rows} == {(3, False)}
    assert len({row.clip_text.value for row in report.rows if row.condition == "full"}) == (4 if lora else 3)
    assert any("(paper)" in row[0] for row in paper_table(report).rows) == (preset != "pad-length")
    changed = report.record.study.model_copy(
        update={"conditions": (study.conditions[1].model_copy(update={"level": "input"}),)}
    )
    assert (
        paper_table(report.model_copy(update={"record": report.record.model_copy(update={"study": changed})})) is None
    )
    if lora:
        names = {path.name for path in report_files(Ledger(Workspace(tmp_path), study.name), tmp_path)}
        assert {"lora-scales.pdf", "beside-the-paper.tex", "examples-4.png", "report.html"} <= names


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('modle = "mini-sd"', "no key 'modle'. The nearest is 'model'"),
        ('model = "mini-sd"\nSeeds = 2', "nearest is 'seeds'"),
        ('model = "mini-sd"\n[[conditions]]\nkeeep = "pads"', "nearest is 'keep'"),
        ('model = "mini-sd"\n[[conditions]]\nkeep = "padz"', "Cannot read the span"),
        ('model = "mini-sd"\n[[conditions]]\nkeep = \'"zebra"\'', "No prompt suits"),
        (
            'model = "mini-sd"\n[[conditions]]\nname = "a"\n[[conditions]]\nname = "a"\nkeep = "pads"',
            "2 conditions are called 'a'",
        ),
        ('model = "mini-sd"\nseeds = [1, 2]', "Invalid seeds"),
        ('model = "mini-sd"\nseeds = 1000', "limit is 100,000"),
        ('model = "mini-sd"\nprompts = "absent.csv"', "absent.csv"),
        ('model = "mini-sd"\nprompts = []', "Invalid prompts"),
        ('model = "mini-sd"\nlora_scales = [1, 0.5]', "need a LoRA"),
        ('model = "mini-sd"\nsize = "63"', "multiple of 8"),
        ('model = "mini-sd"\n[[conditions]]\nname = "pads"\nlevel = "diffusion"', "would be the full run"),
        ('model = "mini-sd"\nlora = "absent.safetensors"', "no LoRA"),
        ("model = mini-sd", "not valid TOML"),
        ("seeds = 1", "names no model"),
    ],
)
def test_a_mistake_is_refused_before_any_work(tmp_path, made, text, message):
    (file := tmp_path / "study.toml").write_text(text)
    with pytest.raises(PadtoneError, match=message):
        run_study(read_study(file), tmp_path)
    assert made == []


def test_a_study_file_round_trips_and_its_paths_are_its_own(tmp_path):
    (tmp_path / "my prompts.txt").write_text("a red boat\n")
    conditions = [
        {"name": 'the "x"', "replace": '"red"', "swap": "a\\b", "also": [{"replace": "eos"}]},
        {"padding": "5%"},
    ]
    study = small_study(name="mine", prompts="my prompts.txt", conditions=conditions, length="prompt")
    (tmp_path / "s.toml").write_text(study_text(study), encoding="utf-8-sig")
    assert read_study(tmp_path / "s.toml") == study.model_copy(update={"prompts": str(tmp_path / "my prompts.txt")})
