import errno
import os
import pickle
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from padtone_engine import Engine, Options, PadtoneError, Workspace, reports
from padtone_engine.export.recipe import read_recipe
from padtone_engine.generation import model_cache
from padtone_engine.models.checkpoints.checkpoint import Checkpoint
from padtone_engine.workspace.store import INDEX_NAME
from tests.support.images import gap
from tests.support.studies import numbers

OPTIONS = Options(model="mini-flux", prompt="a red house'); DROP TABLE results; ../x", steps=1, size="16x16")
WRITER = """
import dataclasses, pickle, sys
from padtone_engine import Workspace
result, workspace = pickle.load(sys.stdin.buffer), Workspace(sys.argv[1])
for seed in range(int(sys.argv[2]), int(sys.argv[3])):
    settings = result.request.settings.model_copy(update={"seed": seed})
    request = result.request.model_copy(update={"settings": settings})
    options = result.options.model_copy(update={"seed": seed})
    workspace.add(dataclasses.replace(result, request=request, options=options))
    print(seed, flush=True)
"""


def start_writer(result, folder, start, stop):
    command = [sys.executable, "-c", WRITER, folder, str(start), str(stop)]
    writer = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    with writer.stdin:
        pickle.dump(result, writer.stdin)
    return writer


def stored_results(folder):
    with closing(sqlite3.connect(folder / INDEX_NAME)) as index:
        keys = [key for (key,) in index.execute("SELECT key FROM results")]
    return [Workspace(folder).find(key, OPTIONS) for key in keys]


def test_a_stored_request_is_served_whole_without_loading_the_model(engine, monkeypatch):
    made = engine.generate(OPTIONS)
    monkeypatch.delattr(model_cache, "load_model")
    found = Engine(engine.workspace.folder).generate(OPTIONS)
    assert (found.reused, gap(found.image, made.image)) == (True, 0)
    assert (found.request, found.tokens, found.provenance) == (made.request, made.tokens, made.provenance)


def test_history_groups_seeds_and_lists_the_newest_first(engine):
    pads = OPTIONS.model_copy(update={"keep": "pads"})
    for options in (OPTIONS, pads, pads.model_copy(update={"seed": 4}), OPTIONS):
        engine.generate(options)
    history = Workspace(engine.workspace.folder).history()
    assert [(entry.options.keep, entry.seeds) for entry in history] == [("pads", (0, 4)), (None, (0,))]
    assert history[1].options == OPTIONS
    assert engine.workspace.history(limit=1) == history[:1]


@pytest.mark.parametrize("damage", [os.unlink, lambda path: path.write_bytes(path.read_bytes()[:80])])
def test_a_lost_or_cut_image_is_made_again(engine, damage):
    made = engine.generate(OPTIONS)
    damage(engine.workspace.image_path(made.request.key))
    again = engine.generate(OPTIONS)
    assert (again.reused, gap(again.image, made.image)) == (False, 0)
    assert engine.generate(OPTIONS).reused


def test_processes_share_a_new_workspace(engine, tmp_path):
    result = engine.generate(OPTIONS)
    writers = [start_writer(result, tmp_path / "shared", start, start + 30) for start in (0, 10, 20)]
    assert [writer.wait() for writer in writers] == [0, 0, 0]
    assert sorted(found.request.settings.seed for found in stored_results(tmp_path / "shared")) == list(range(50))


def test_a_kill_loses_no_finished_result(engine, tmp_path):
    result = engine.generate(OPTIONS)
    for attempt in range(4):
        writer = start_writer(result, tmp_path / "killed", 1000 * attempt, 10**6)
        finished = {int(writer.stdout.readline()) for _ in range(3 + attempt)}
        writer.kill()
        writer.wait()
        stored = stored_results(tmp_path / "killed")
        assert all(gap(found.image, result.image) == 0 for found in stored)
        assert finished <= {found.request.settings.seed for found in stored}


def test_a_full_disk_leaves_no_part_of_a_result(engine, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(PadtoneError, match="No space left"):
        engine.generate(OPTIONS)
    assert [path.name for path in engine.workspace.folder.rglob("*") if path.is_file()] == [INDEX_NAME]
    assert engine.workspace.history() == []


def test_unusable_workspaces_are_refused_untouched(tmp_path):
    index = Workspace(tmp_path).folder / INDEX_NAME
    with closing(sqlite3.connect(index)) as connection:
        connection.execute("PRAGMA user_version = 99")
    with pytest.raises(PadtoneError, match="format 99"):
        Workspace(tmp_path)
    index.write_text("my notes " * 100)
    with pytest.raises(PadtoneError, match="not a database"):
        Workspace(tmp_path)
    with pytest.raises(PadtoneError, match="as a workspace folder"):
        Workspace(index)
    assert index.read_text() == "my notes " * 100


def test_a_workspace_of_format_1_opens_whole_with_its_keys_unchanged(tmp_path):
    workspace = Workspace(shutil.copytree(Path(__file__).parents[1] / "data/workspace-1", tmp_path / "old"))
    entries = workspace.history()
    assert [(entry.options.flat_intervention.span, entry.seeds) for entry in entries] == [
        ('"red"', (0, 3)),
        (None, (0,)),
    ]
    for entry in entries:
        result = workspace.find(entry.key, entry.options)
        assert (result.request.key, result.image.size, result.tokens.prompt) == (entry.key, (16, 16), "a red boat")
    assert workspace.find(entries[0].key, entries[0].options).request.patch.blocks == (1, 4)


def test_a_workspace_of_format_2_and_a_recipe_of_format_1_open_whole(tmp_path):
    data = Path(__file__).parents[1] / "data"
    workspace = Workspace(shutil.copytree(data / "workspace-2", tmp_path / "old"))
    patched, full = (workspace.find(entry.key, entry.options, attention=True) for entry in workspace.history())
    assert (patched.request.key, patched.attention.maps.shape) == (workspace.history()[0].key, (8, 2, 2))
    (stored,) = reports(workspace.folder)
    with workspace.index() as index:
        index.execute("DELETE FROM summaries")
    assert [row.n for row in stored.rows] == [3, 3]
    assert numbers(reports(workspace.folder)[0]) == pytest.approx(numbers(stored))
    recipe = read_recipe(data / "recipe-1.svg")
    assert recipe.conditions == (full.options.condition, patched.options.condition)
    assert (recipe.weights, recipe.options.size) == (full.request.weights, "16x16")


def test_a_workspace_of_format_3_opens_whole(tmp_path):
    workspace = Workspace(shutil.copytree(Path(__file__).parents[1] / "data/workspace-3", tmp_path / "old"))
    found = [workspace.find(entry.key, entry.options) for entry in workspace.history()]
    assert [(result.options.flat_intervention.span, result.image.size) for result in found] == [
        ('"red"', (16, 16)),
        (None, (16, 16)),
    ]
    assert [row.n for row in reports(workspace.folder)[0].rows] == [3, 3]


@pytest.mark.parametrize("name", ["workspace-1", "workspace-2", "workspace-3"])
def test_an_earlier_workspaces_images_are_reused(tmp_path, monkeypatch, name):
    engine = Engine(shutil.copytree(Path(__file__).parents[1] / "data" / name, tmp_path / "old"))
    monkeypatch.delattr(model_cache, "load_model")
    entries = engine.workspace.history()
    if name == "workspace-1":  # it was made with other weights for mini-flux
        stored = engine.workspace.find(entries[0].key, entries[0].options).request.weights.fingerprint
        monkeypatch.setattr(Checkpoint, "fingerprint", property(lambda _: stored))
    found = [engine.generate(entry.options.model_copy(update={"device": "cpu"})) for entry in entries]
    assert [(result.reused, result.request.key) for result in found] == [(True, entry.key) for entry in entries]
    assert len(found) == 2
