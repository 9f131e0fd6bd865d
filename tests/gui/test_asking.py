"""A question's answers stand under their own images only, in the window and in its figures."""

import re
import shutil

import pytest
import torch
from PySide6.QtCore import QPointF, Qt

from padtone_engine import Workspace
from padtone_engine.core.measures import pixel_box
from padtone_engine.core.result import ignore
from padtone_engine.core.scorers import SMALL_JUDGE
from padtone_engine.measures.judge import Judge
from padtone_gui.export.figure import GridDialog
from tests.support.driver import LEFT
from tests.support.exports import svg_text
from tests.support.judges import tiny_judge

QUESTION, OTHER = "What color is the house?", "Is <b>it</b> $5 & $6?"


@pytest.mark.scores_the_grid
def test_answers_follow_the_question_the_region_and_the_grid(open_window, qtbot, tmp_path):
    user = open_window(experiment='{"steps": 2, "seeds": [0]}')
    window, grid, bar = user.window, user.window.grid, user.window.centre.images.question
    judge = Judge(str(tiny_judge(tmp_path / "made")))
    judge.fetch(ignore)
    judge.load(torch.device("cpu"))
    user.settle()

    def shown(count=4):
        return [grid.answer_at(column, 0) for column in range(count)]

    def assert_answers(question, region=(0, 0, 1, 1), count=4):
        user.wait(lambda: all(shown(count)) or bar.problem.isVisible())
        assert not bar.problem.text()
        stored = [Workspace(tmp_path / "workspace").image(user.cells(at)[0].shown.request.key) for at in range(count)]
        replies = judge.replies([image.crop(pixel_box(region, image.size)) for image in stored], question)
        for (text, probability), reply in zip(shown(count), replies, strict=True):
            assert text == (reply.text or "(no answer)")
            assert float(probability) == pytest.approx(reply.probability, abs=0.006)
        assert len(set(replies)) > 1

    assert not (bar.judge.isVisible() or bar.region.isVisible())
    user.type(bar.field, QUESTION)
    assert SMALL_JUDGE in bar.status.text()
    assert (bar.allow.isVisible(), bar.allow.text()) == (True, "Load judge")

    (folder := tmp_path / "my-judge").mkdir()
    (folder / "config.json").write_text('{"model_type": "gpt2"}')
    window.centre.asking.choose(str(folder))
    user.wait(bar.problem.isVisible)
    assert "cannot see images" in bar.problem.text()
    shutil.copytree(tmp_path / "made", folder, dirs_exist_ok=True)
    user.click(bar.allow)
    assert_answers(QUESTION)
    assert bar.judge.currentText() == "my-judge"

    user.type(bar.field, OTHER, enter=False)
    assert not any(shown())
    qtbot.keyClick(bar.field, Qt.Key.Key_Return)
    assert not any(shown())
    assert_answers(OTHER)

    # Zoomed into the bottom right quarter, a drag from that view's middle to beyond its corner is a sixteenth.
    window.zoom.scale(2, (1, 1))
    cell, shift = grid.cell_rect(1, 0), Qt.KeyboardModifier.ShiftModifier
    end = (cell.bottomRight() + QPointF(20, 9)).toPoint()
    qtbot.mousePress(grid.viewport(), LEFT, shift, cell.center().toPoint())
    qtbot.mouseMove(grid.viewport(), end)
    assert not any(shown())
    qtbot.mouseRelease(grid.viewport(), LEFT, shift, end)
    assert not any(shown())
    assert window.centre.asking.region == pytest.approx((0.75, 0.75, 1, 1), abs=0.01)
    user.click(bar.whole)
    user.click(bar.region)
    for key in (Qt.Key.Key_Right, Qt.Key.Key_Right, Qt.Key.Key_Return):
        qtbot.keyClick(grid, key)
    assert_answers(OTHER, region := (0.3, 0.25, 0.8, 0.75))

    user.controller.change(seeds=(7,))
    assert user.cells(0)[0].stale
    assert not any(shown())
    user.drag(0, 1)
    user.settle()
    assert_answers(OTHER, region, 5)

    user.trigger("Export grid…")
    window.findChild(GridDialog).save_to(figure := tmp_path / "grid.svg")
    user.wait(figure.exists)
    text = svg_text(figure.read_bytes())
    assert (
        f"Answers of my-judge, with their probabilities, to “{OTHER}” about the region [0.3, 0.25, 0.8, 0.75]" in text
    )
    # The drawing has each column's title, and then its answer.
    in_order = ".*".join(re.escape("".join(answer).replace(" ", "")) for answer in shown(5))
    assert re.search(in_order, text.replace(" ", ""))

    user.click(bar.clear)
    assert not (any(shown()) or bar.judge.isVisible() or grid.marking.shown)
