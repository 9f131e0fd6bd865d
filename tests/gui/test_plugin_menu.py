"""A plug-in runs only when the user has agreed, and lasts as long as the window."""

import psutil
import pytest
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QFileDialog

from padtone_engine.export.recipe import image_bytes
from padtone_engine.sites import plugins
from padtone_gui.experiment.board import Board
from padtone_gui.experiment.state import Experiment
from padtone_gui.shell import menus
from tests.support.images import gap

SMALL = Experiment(steps=2, seeds=(0,), scorer="none").model_dump_json()
PLUGIN = """
import pathlib
import padtone_engine

pathlib.Path(__file__).with_suffix(".ran").touch()

@padtone_engine.edit
def blanked(state, site):
    return state * 0
"""


@pytest.fixture
def plugin(tmp_path, monkeypatch):
    (file := tmp_path / "mine.py").write_text(PLUGIN)
    monkeypatch.setattr(QFileDialog, "getOpenFileName", lambda *_, **__: (str(file), ""))
    return file


def crash_generator(user):
    psutil.Process(user.controller.generator.client.child_pid).kill()
    user.wait(lambda: "restarted" in user.notice)


def test_a_plugin_needs_consent_survives_a_crash_and_is_not_remembered(open_window, plugin, tmp_path, monkeypatch):
    user, questions, answers = open_window(experiment=SMALL), [], [True, False]
    controller = user.controller
    monkeypatch.setattr(menus, "confirm", lambda _parent, question, _verb: questions.append(question) or answers.pop())
    user.drop(plugin)
    user.wait(user.window.centre.study.dialog.problem.text)
    user.trigger("Load plug-in…")
    controller.change(steps=1)
    user.settle()
    assert f"{plugin} runs its Python code" in questions[0]
    assert (controller.edits, plugin.with_suffix(".ran").exists()) == ((), False)

    user.trigger("Load plug-in…")
    user.wait(lambda: controller.edits == ("blanked",))
    assert "Its edits: blanked" in user.window.status.currentMessage()
    user.settle()
    crash_generator(user)
    controller.change(edit="blanked")
    user.settle()
    assert user.cells(-1)[0].shown.request.edit.name == "blanked"
    assert gap(user.images(-1)[0], user.images(0)[0]) > 0

    plugin.rename(plugin.with_name("moved.py"))
    crash_generator(user)
    user.wait(lambda: "mine.py is no longer loaded" in user.notice)
    assert controller.edits == ()

    plugin.with_name("moved.py").rename(plugin)
    controller.plugins.load(plugin)
    user.wait(lambda: controller.edits)
    user.window.close()
    plugin.with_suffix(".ran").unlink()
    again = open_window()
    again.settle()
    assert "There is no edit called blanked" in again.cells(-1)[0].error
    assert again.images(0) == user.images(0)
    assert (again.controller.edits, plugin.with_suffix(".ran").exists()) == ((), False)
    assert "mine.py" not in (tmp_path / "settings.ini").read_text()


def test_a_broken_plugin_is_named_and_one_that_hangs_can_be_given_up(open_window, plugin):
    user = open_window(experiment=SMALL)
    controller = user.controller
    user.settle()
    plugin.write_text("\n1 / 0")
    controller.plugins.load(plugin)
    user.wait(lambda: "ZeroDivisionError in line 2 of mine.py" in user.notice)
    assert "bug in Padtone" not in user.notice

    plugin.write_text(f"{PLUGIN}\nimport threading\nthreading.Event().wait()")
    controller.plugins.load(plugin)
    user.wait(plugin.with_suffix(".ran").exists)
    assert "Loading the plug-in mine.py" in user.window.status.state.text()
    user.qtbot.keyClick(user.window.selection.strip, Qt.Key.Key_Escape)
    controller.change(seeds=(1,))
    user.settle()
    assert (controller.edits, user.cells(0)[0].shown.options.seed) == ((), 1)


def test_one_image_from_a_changed_plugin_outdates_the_others(engine, plugin, monkeypatch):
    monkeypatch.setattr(plugins, "_functions", {})
    plugins.load_plugin(plugin)
    board = Board()
    board.arrange(Experiment(steps=1, seeds=(0, 1), edit="blanked"), None)
    edited = [cell.wanted for cell in board.columns[-1].cells]
    for options in (full := board.columns[0].cells[0].wanted, *edited):
        board.accept(options, engine.generate(options))
    plugin.write_text(PLUGIN.replace("* 0", "* 0.5"))
    board.accept(edited[0], engine.generate(edited[0]))
    assert [cell.stale for cell in board.columns[-1].cells] == [False, True]
    assert board.has(full)


def test_a_loaded_edit_is_picked_shown_and_run_over_the_examples(open_window, plugin, tmp_path):
    user = open_window(experiment=SMALL)
    user.settle()
    choice, images = user.window.controls.edit, user.window.centre.images
    assert not choice.isVisible()
    user.controller.plugins.load(plugin)
    user.wait(choice.isVisible)
    user.pick(choice.picker, "blanked")
    user.settle()
    edited = user.cells(-1)[0].shown
    assert edited.request.edit.name == "blanked" and gap(edited.image, user.images(0)[0]) > 5
    assert "blanked" in user.window.selection.sentence.text() and user.window.selection.pin.isEnabled()
    (tmp_path / "figure.png").write_bytes(image_bytes(edited))

    (prompts := tmp_path / "prompts.txt").write_text("a red boat\na blue car\n")
    user.controller.change(prompt_set=str(prompts))
    images.run_examples()
    user.wait(lambda: (report := images.statistics.report) and report.finished == report.record.images)
    assert "blanked" in images.statistics.report.rows[-1].condition and not images.statistics.is_stale
    plugin.write_text(PLUGIN.replace("* 0", "* 1"))
    user.controller.generate()
    user.wait(lambda: images.statistics.is_stale)
    user.settle()
    assert gap(user.images(-1)[0], user.images(0)[0]) == 0
    user.drop(tmp_path / "figure.png")
    user.wait(lambda: "not as it was for the figure" in user.notice)
