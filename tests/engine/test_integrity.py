"""A key tells the truth, statistics follow from the stored results, and deleting removes what was shown."""

import shutil

import pytest
from PIL import ImageOps

from padtone_engine import Engine, Options, PadtoneError, Workspace, read_study, reports, run_study
from padtone_engine.core.resources import RESOURCES
from padtone_engine.core.result import Phase
from padtone_engine.generation.runs import Run
from padtone_engine.studies.pool import WorkerPool
from padtone_engine.studies.runner import StudyRun
from padtone_engine.workspace import upkeep
from tests.support.changes import DAMAGES, scale_in_place
from tests.support.commands import padtone
from tests.support.images import gap
from tests.support.loras import save_lora
from tests.support.studies import images_in, numbers, query, small_study
from tests.support.subjects import Subject

UNET = "unet/diffusion_pytorch_model.safetensors"


def close_to(report):
    """An image that is remade in another batch may round otherwise."""
    return pytest.approx(numbers(report), abs=5e-3)


def a_full_run(workspace):
    ((key,),) = query(workspace, "SELECT key FROM items ORDER BY arm, prompt LIMIT 1")
    return Workspace(workspace).image_path(key)


def once_generating(act, after=0.3):
    """An `on_progress` that acts once, part of the way through."""
    waiting = [act]
    return lambda progress: progress.phase is Phase.GENERATING and progress.done > after and waiting and waiting.pop()()


@pytest.fixture
def model(tiny, tmp_path):
    """In float32, so that its weights stay mapped from its files."""
    return shutil.copytree(tiny("sd1"), tmp_path / "model")


@pytest.mark.parametrize("damage", DAMAGES)
def test_a_lost_or_damaged_full_run_is_remade_and_the_first_report_returns(tmp_path, damage):
    study = read_study("encoder", model="mini-sd", first=4, seeds=1, steps=2)
    first, file = run_study(study, tmp_path), a_full_run(tmp_path)
    DAMAGES[damage](file)
    again = run_study(study, tmp_path)
    assert {(row.n, row.failed) for row in again.rows} == {(4, 0)}
    assert numbers(again) == close_to(first) and numbers(reports(tmp_path)[0]) == close_to(first)
    assert Workspace(tmp_path).image(file.stem).size == (64, 64)


def test_an_image_that_comes_back_different_is_scored_again_in_every_study(tmp_path, monkeypatch):
    """As when another kind of GPU remakes it."""
    studies = [small_study(name="one", seeds=1), small_study(name="two", seeds=1, kid_features="none")]
    first, _ = (run_study(study, tmp_path / "a") for study in studies)
    a_full_run(tmp_path / "a").unlink()
    image = Run.image
    monkeypatch.setattr(Run, "image", lambda run, pixels: (ImageOps.invert(image(run, pixels)[0]), False))
    run_study(studies[0], tmp_path / "a")
    waiting = next(report for report in reports(tmp_path / "a") if report.name == "two")
    assert (waiting.finished, waiting.record.images, {row.n for row in waiting.rows}) == (12, 16, {3})

    shutil.copytree(tmp_path / "a", tmp_path / "b")
    with Workspace(tmp_path / "b").index() as index:
        index.executescript("DELETE FROM scores; DELETE FROM features; DELETE FROM summaries")
    for study in studies:
        repaired, rescored = (run_study(study, tmp_path / name) for name in "ab")
        assert numbers(repaired) == pytest.approx(numbers(rescored), abs=1e-5)
        assert numbers(repaired) != close_to(first)


def test_a_paused_studys_running_sums_drop_what_is_lost_meanwhile(tmp_path):
    run = StudyRun(small_study(seeds=5), Workspace(tmp_path))
    with pytest.raises(ZeroDivisionError):
        run.go(once_generating(lambda: 1 / 0))
    run._writer.summarise()
    run.ledger.mark_lost([a_full_run(tmp_path).stem])
    run.go()
    (running,) = reports(tmp_path)
    with run.ledger.workspace.index() as index:
        index.execute("DELETE FROM summaries")
    assert numbers(running) == pytest.approx(numbers(reports(tmp_path)[0]))


def test_weights_overwritten_in_place_never_give_another_keys_image(model, tmp_path, engine):
    untouched, options = shutil.copytree(model, tmp_path / "copy"), Options(model=str(model), prompt="a cat", steps=2)
    engine.generate(options)
    scale_in_place(model / UNET, 1.5)
    asked = options.model_copy(update={"model": str(untouched), "seed": 1})
    expected = Engine(tmp_path / "fresh").generate(asked)
    assert gap(engine.generate(asked).image, expected.image) == 0
    changed = engine.generate(options.model_copy(update={"seed": 1}))
    assert changed.request.key != expected.request.key and gap(changed.image, expected.image) > 5


@pytest.mark.parametrize("changed", ["model", "lora"])
def test_a_file_changed_during_a_study_stops_it_before_anything_wrong_is_stored(model, tmp_path, changed):
    lora = save_lora(Subject(model, tmp_path / "unused"), tmp_path / "lora")
    study, pool = small_study(model=str(model), lora=str(lora), seeds=5, scorer="none"), WorkerPool()
    file = model / UNET if changed == "model" else lora
    with pytest.raises(PadtoneError, match="changed while the model was running"):
        run_study(study, tmp_path / "a", once_generating(lambda: scale_in_place(file, 2)), pool)
    assert images_in(tmp_path / "a")
    scale_in_place(file, 0.5)
    run_study(study, tmp_path / "a", pool=pool)
    run_study(study, tmp_path / "fresh")
    assert images_in(tmp_path / "a") == images_in(tmp_path / "fresh")


def test_a_means_file_is_read_once(tmp_path):
    (file := tmp_path / "mean.txt").write_text("a red boat\na blue car\n")
    study = small_study(seeds=10, conditions=[{"replace": "all", "fill": "mean", "mean_of": str(file)}])
    expected = run_study(study, tmp_path / "fresh")
    found = run_study(study, tmp_path / "a", once_generating(lambda: file.write_text("a green tree in snow\n")))
    assert "tree" in file.read_text() and numbers(found) == pytest.approx(numbers(expected))
    assert images_in(tmp_path / "a") == images_in(tmp_path / "fresh")
    assert numbers(run_study(study, tmp_path / "a")) != close_to(expected)


def test_an_edited_scorer_gives_new_scores_and_never_mixes_with_the_old(tmp_path):
    scorer, pool = shutil.copytree(RESOURCES / "models/mini-clip", tmp_path / "clip"), WorkerPool()
    study, (weights,) = small_study(scorer=str(scorer), kid_features=str(scorer)), scorer.glob("*.safetensors")
    before = run_study(study, tmp_path / "a", pool=pool)
    scale_in_place(weights, 2)
    after = run_study(study, tmp_path / "a", pool=pool)
    assert numbers(after) == pytest.approx(numbers(run_study(study, tmp_path / "fresh")), abs=1e-5)
    assert numbers(after) != close_to(before)
    longer = study.model_copy(update={"seeds": 6})
    with pytest.raises(PadtoneError, match="changed"):
        run_study(longer, tmp_path / "a", once_generating(lambda: scale_in_place(weights, 0.5), after=0.4), pool)


@pytest.mark.parametrize("changed", ["model", "mean"])
def test_deleting_one_history_entry_keeps_its_namesake(model, tmp_path, engine, changed):
    (mean := tmp_path / "mean.txt").write_text("a red boat\n")
    options = Options(model=str(model), prompt="a cat", steps=1, replace="1", fill="mean", mean_of=str(mean))
    older = engine.generate(options)
    scale_in_place(model / UNET, 2) if changed == "model" else mean.write_text("a house\n")
    engine.generate(options)
    shown, _ = engine.workspace.history()
    unseen = engine.generate(options.model_copy(update={"seed": 5}))
    upkeep.delete_history(engine.workspace, shown)
    kept = [unseen.request.key, older.request.key]
    assert [entry.key for entry in engine.workspace.history()] == kept
    assert sorted(images_in(engine.workspace.folder)) == sorted(f"{key}.png" for key in kept)


def test_deleting_a_study_keeps_the_images_of_earlier_causal_maps(tmp_path):
    workspace = Workspace(tmp_path)
    for steps in (1, 2):
        StudyRun(small_study(name="map", seeds=1, steps=steps, conditions=[]), workspace, kind="sweep").go()
    before = images_in(tmp_path)
    run_study(small_study(seeds=1, conditions=[]), tmp_path)
    upkeep.delete_study(workspace, "study")
    assert images_in(tmp_path) == before and len(before) == 8
    upkeep.delete_study(workspace, "map")
    assert not images_in(tmp_path)


def test_a_damaged_index_gives_a_message_and_is_left_as_it_is(tmp_path):
    run_study(small_study(seeds=1), tmp_path)
    file = tmp_path / "padtone.sqlite"
    whole = file.read_bytes()
    for content in (whole[:-1000], whole[:-4096], whole[:5000], whole.replace(b'"variants":[', b'"variants":{')):
        file.write_bytes(content)
        with pytest.raises(PadtoneError, match=r"padtone\.sqlite"):
            reports(tmp_path)
        assert file.read_bytes() == content
    file.write_bytes(whole[:-1000])
    done = padtone("report", tmp_path)
    assert (done.returncode > 0, "is cut short" in done.stderr, "Traceback" in done.stderr) == (True, True, False)
