import json
import shutil

import pytest
from PIL import Image
from PySide6.QtCore import QPointF, Qt
from PySide6.QtWidgets import QApplication, QFileDialog

from padtone_engine import Engine, Options
from padtone_engine.miniatures.judge import read_scene
from padtone_engine.miniatures.scenes import Scene, Thing
from padtone_gui.experiment.board import Board
from padtone_gui.experiment.state import Experiment, parse_seeds
from tests.support.driver import LEFT, drag
from tests.support.images import gap
from tests.support.pipelines import MINI_FLUX

HOUSE, BOAT = Thing("left", "red", "house"), Thing("right", "blue", "boat")
EXAMPLE = Scene((HOUSE, BOAT), "grass", "night")
FULL, PADS, SELECTION = 0, 2, -1


def test_a_drag_changes_one_object_and_pads_work_only_in_diffusion(user, engine):
    assert "Padtone" in user.window.windowTitle()
    assert set(map(read_scene, user.images(FULL))) == {EXAMPLE}
    user.drag(1, 2)
    assert user.window.selection.sentence.text().startswith("Replace 1:3 (“red house”) with clean pads")
    user.settle()
    for scene in map(read_scene, user.images(SELECTION)):
        assert HOUSE not in scene.things
        assert BOAT in scene.things
    assert EXAMPLE not in map(read_scene, user.images(PADS))

    user.choose("level", "diffusion")
    assert all(cell.stale for cell in user.cells(PADS))
    user.settle()
    assert set(map(read_scene, user.images(PADS))) == {EXAMPLE}

    user.window.controls.windows["blocks"].slider.setValue((1, 4))
    user.type(user.window.controls.windows["during"].field, "0:3")
    user.settle()
    experiment = user.controller.experiment
    how = {"replace": "1:3", "level": "diffusion", "blocks": "1:4", "during": "0:3", "seed": experiment.seeds[0]}
    expected = engine.generate(Options(model="mini-flux", prompt=experiment.prompt, **how))
    assert gap(user.images(SELECTION)[0], expected.image) == 0


def test_after_many_quick_changes_every_cell_holds_its_own_image(user):
    for row in range(30):
        user.drag(row % 12, row)
        user.choose("level", ("encoder", "diffusion")[row % 2])
        user.qtbot.wait(row % 4 * 10)
    user.settle()
    cells = [cell for column in user.controller.board.columns for cell in column.cells]
    assert [(cell.shown.options, cell.stale) for cell in cells] == [(cell.wanted, False) for cell in cells]
    assert user.cells(SELECTION)[0].wanted.replace == '"a blue boat on grass at night",eos,pads[0:17]'


def test_pin_undo_inspect_and_export(user, tmp_path, monkeypatch):
    window, grid = user.window, user.window.grid
    user.drag(1, 2)
    user.click(window.selection.pin)
    user.choose("level", "diffusion")
    user.settle()
    assert (user.cells(4)[0].shown.options.level, user.cells(SELECTION)[0].shown) == ("encoder", None)

    user.qtbot.mouseClick(grid.viewport(), LEFT, pos=grid.cell_rect(4, 1).center().toPoint())
    user.click(window.inspector.modes.buttons["difference"])
    assert window.inspector.view.largest_difference == gap(user.images(4)[1], user.images(FULL)[1]) > 100
    user.click(window.inspector.copy)
    assert """--replace '"red house"' --level encoder""" in QApplication.clipboard().text()

    monkeypatch.setattr(QFileDialog, "getSaveFileName", lambda _, title, name, kinds: (str(tmp_path / name), kinds))
    window.centre.save_image()
    user.wait((tmp_path / "image.png").exists)
    assert gap(Image.open(tmp_path / "image.png"), user.images(4)[1]) == 0

    user.qtbot.mouseClick(grid.viewport(), LEFT, pos=grid.unpin_rect(4).center().toPoint())
    assert user.controller.experiment.pinned == ()
    window.selection.strip.setFocus()
    user.qtbot.keyClick(window.selection.strip, Qt.Key.Key_Z, Qt.KeyboardModifier.ControlModifier)
    assert [pin.replace for pin in user.controller.experiment.pinned] == ['"red house"']

    window.zoom.scale(4)
    drag(user.qtbot, grid, grid.cell_rect(1, 0).center(), grid.cell_rect(1, 0).center() + QPointF(500, 0))
    assert window.zoom.rect.getRect() == (0, 0.375, 0.25, 0.25)


def test_without_live_images_go_stale_and_are_not_exported(user):
    user.click(user.window.prompt_bar.live)
    user.type(user.window.prompt_bar.prompt, "a yellow car", enter=False)
    user.settle()
    assert user.window.selection.strip.tokens.prompt == "a yellow car"
    assert all(cell.stale for cell in user.cells(FULL))
    user.window.centre.exporter.grid()
    assert "out-of-date" in user.notice
    user.click(user.window.prompt_bar.generate)
    user.settle()
    assert user.notice == ""
    assert read_scene(user.images(FULL)[0]).things == (Thing("middle", "yellow", "car"),)


def test_bad_input_is_named_in_place_and_can_be_put_right(user):
    window = user.window
    for field, bad, cause, good in [
        ("size", "60x64", "multiple of 8", ""),
        ("steps", "0", "steps", ""),
        ("steps", "many", "whole number", ""),
        ("length", "900", "from 1 to 512", ""),
        ("seeds", "1, x", "Cannot read the seeds", "1"),
    ]:
        user.type(field, bad)
        user.settle()
        assert cause in user.notice
        user.type(field, good)
        user.settle()
        assert (user.notice, read_scene(user.images(FULL)[0])) == ("", EXAMPLE)

    user.type(window.selection.span, '"<b>zebra</b>"')
    user.settle()
    assert "not in the prompt" in window.selection.notes.text()
    assert "<b>" not in window.selection.notes.toolTip()
    assert [(cell.shown, bool(cell.error)) for cell in user.cells(SELECTION)] == [(None, True)]

    for prompt, note in [("", ""), ("红色的房子 🙂", "never learned"), ("a red house " * 40, "truncated")]:
        user.controller.change(prompt=prompt, span="pads")
        user.settle()
        assert note in window.selection.notes.text()
        assert user.cells(SELECTION)[0].shown.options.prompt == prompt
        assert user.draws(SELECTION, user.images(SELECTION)[0])

    user.controller.change(blocks="0:4")
    user.controller.change(model="no-such-model")
    user.settle()
    assert window.controls.windows["blocks"].field.text() == "0:4"
    assert "Unknown model" in user.notice
    assert all(cell.stale for cell in user.cells(FULL))
    assert not user.draws(FULL, user.cells(FULL)[0].shown.image)  # it is dimmed


def test_work_and_history_survive_a_restart_and_follow_other_programs(open_window):
    first = open_window()
    first.settle()
    first.drag(6, 7)
    first.settle()
    first.window.switch_theme()
    first.window.docks[1].hide()
    first.window.close()

    user = open_window()
    user.settle()
    assert user.controller.experiment == first.controller.experiment
    assert all(cell.shown.reused for column in user.controller.board.columns for cell in column.cells)
    assert not user.window.docks[1].isVisible()
    assert user.window.palette().window().color().name() == "#fafafa"

    options = Options(model="mini-flux", prompt="a tree", keep="0:2", level="diffusion", during="1:3", seed=2**32 - 1)
    made, history = Engine(user.controller.workspace).generate(options), user.window.history
    user.wait(lambda: history.entries and history.entries[0].options == options)
    user.click(user.window.prompt_bar.live)
    user.qtbot.mouseClick(history.list.viewport(), LEFT, pos=history.list.visualItemRect(history.list.item(0)).center())
    user.wait(lambda: user.window.inspector.result and user.window.inspector.result.request == made.request)
    assert user.cells(SELECTION)[0].wanted == options


def test_unreadable_settings_open_the_example(open_window):
    user = open_window(experiment=json.dumps({"seeds": "many"}), layout="junk", live=False)
    user.settle()
    assert user.window.selection.strip.tokens.prompt.startswith("a red house")
    assert user.cells(FULL)[0].shown is None
    assert "could not be read" in user.notice


@pytest.mark.parametrize(("text", "seeds"), [("3, 5", (3, 5)), ("0:3 2 9,", (0, 1, 2, 9))])
def test_seeds(text, seeds):
    assert parse_seeds(text) == seeds


def test_a_shortcut_takes_what_is_typed_and_escape_gives_it_up(user):
    field = user.window.controls.fields["steps"]
    field.setFocus()
    user.type(field, "2", enter=False)
    user.qtbot.keyClick(field, Qt.Key.Key_F5)
    user.settle()
    assert user.cells(FULL)[0].shown.request.settings.steps == 2
    user.type(field, "5", enter=False)
    user.qtbot.keyClick(field, Qt.Key.Key_Escape)
    assert (field.text(), user.controller.experiment.steps) == ("2", 2)

    user.click(user.window.prompt_bar.live)
    user.type(field, "3")
    user.window.centre.save_image()
    assert "out of date" in user.notice
    user.controller.undo()
    assert not any(cell.stale for cell in user.cells(FULL))


def test_changed_weights_never_share_the_grid_with_the_old(engine, tmp_path):
    folder = shutil.copytree(MINI_FLUX, tmp_path / "tuned")
    experiment, board = Experiment(model=str(folder), steps=1, seeds=(0,)), Board()
    board.arrange(experiment, None)
    for options in board.wanted():
        board.accept(options, engine.generate(options))
    assert len(board.finished_columns()) == 4
    config = folder / "vae/config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | {"scaling_factor": 2}))
    full = experiment.full_options(0)
    board.accept(full, engine.generate(full))
    assert [column.cells[0].stale for column in board.columns[:4]] == [False, True, True, True]
    assert [entry.options for entry in engine.workspace.history()].count(full) == 2
