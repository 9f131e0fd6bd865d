"""The window with other families."""

import json
import shutil

import pytest
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QFileDialog, QInputDialog

from padtone_engine import select
from padtone_engine.core.resources import RESOURCES
from padtone_engine.core.tokens import Position
from padtone_gui.experiment.scoring import Scoring
from tests.support import original_formats as original
from tests.support.changes import scale_in_place
from tests.support.hub import serving
from tests.support.images import gap
from tests.support.replicas import stock_pipeline

PROMPT = "a red house!! near a boat"


def opened(open_window, model):
    user = open_window(experiment=json.dumps({"model": str(model), "prompt": PROMPT, "steps": 2, "seeds": [0]}))
    user.settle()
    return user


def test_lanes_select_together_or_apart_and_models_switch(open_window, tiny):
    user = opened(open_window, tiny("sd3"))
    window, strip = user.window, user.window.selection.strip
    user.drag(Position("clip2", 9), Position("clip2", 9))
    assert user.controller.experiment.span == "eos"
    user.drag(2, 2)
    assert user.controller.experiment.span == '"red"'
    user.click(window.selection.link)
    user.drag(Position("t5", 3), Position("t5", 3))
    assert user.controller.experiment.span == 't5/"house"'
    for key in (Qt.Key.Key_Up, Qt.Key.Key_Home, Qt.Key.Key_Down, Qt.Key.Key_Return):
        user.qtbot.keyClick(strip, key)
    assert strip.marks.selected == select("clip2/bos", strip.tokens)

    user.settle()
    plain = user.images(0)[0]
    user.type(window.controls.model_settings.negative, "blue")
    user.settle()
    assert user.cells(0)[0].shown.request.settings.negative == "blue"
    assert gap(user.images(0)[0], plain) > 0

    for name, note in (("pixart", "masks its pads"), ("klein", ""), ("sd1-flagged", "")):
        user.controller.change(model=str(tiny(name)), steps=2, size="16x16", span="pads")
        user.settle()
        assert (user.notice, user.cells(-1)[0].shown.options.model) == ("", str(tiny(name)))
        assert note in window.selection.notes.text()
        # A blanked image is black, and must not be drawn as a result.
        assert user.draws(0, user.images(0)[0]) == (name != "sd1-flagged")
    assert user.cells(0)[0].shown.provenance.blanked


def test_alpha_is_live_and_the_model_can_be_checked(open_window, tiny):
    user = opened(open_window, tiny("lavi-llama"))
    settings, dialog, images = user.window.controls.model_settings, user.window.check, []
    assert settings.alpha.isVisible()
    for key in (Qt.Key.Key_End, Qt.Key.Key_Home, Qt.Key.Key_End):
        user.qtbot.keyClick(settings.alpha, key)
        user.settle()
        images.append(user.images(0)[0])
    assert gap(images[0], images[2]) == 0 < gap(images[0], images[1])

    dialog.start()
    user.wait(lambda: not dialog.summary.text().startswith("Testing"))  # it hears of the end after the controller
    assert dialog.summary.text().startswith("Every law holds")
    assert [line[:4] for line in dialog.verdicts.toPlainText().splitlines()] == ["pass"] * 9
    dialog.start()
    user.controller.cancel()
    assert "stopped" in dialog.summary.text()


def test_a_dropped_comfy_file_finds_or_asks_for_its_base_and_generates(open_window, replica, tmp_path, monkeypatch):
    folder, settings = replica("flux-dev"), {"steps": 2, "size": "64", "seeds": (0,)}
    file = original.save(original.comfy_tensors(stock_pipeline(folder)), tmp_path / "flux1-dev-fp8.safetensors")
    with serving({}, tmp_path / "hub", monkeypatch) as hub:
        user = open_window(live=False)
        user.drop(file)
        user.settle()
        assert "from a base, flux-dev" in user.notice and user.window.notice.action.text() == "Choose base…"
        monkeypatch.setattr(QInputDialog, "getItem", lambda _, __, ___, bases, **____: (bases[-1], True))
        monkeypatch.setattr(QFileDialog, "getExistingDirectory", lambda *_: str(folder))
        user.click(user.window.notice.action)
        user.settle()
        assert (user.notice, user.controller.experiment.model) == ("", f"{file}@{folder}")

        hub.folders["black-forest-labs/FLUX.1-dev"] = folder
        user.drop(file)
        user.controller.change(**settings)
        user.settle()
        user.controller.set_live(True)
        user.drag(1, 2)
        user.settle()
        (full,), (patched,) = user.images(0), user.images(-1)
        assert user.notice == "" and gap(full, patched) > 5
        assert not [path for _, path in hub.requests if path.endswith(".safetensors")]
    user.controller.change(model=str(folder))
    user.controller.change(**settings)
    user.settle()
    assert gap(user.images(-1)[0], patched) <= 1


@pytest.mark.scores_the_grid
def test_the_grid_follows_an_edited_scorer(open_window, tmp_path):
    folder = shutil.copytree(RESOURCES / "models/mini-clip", tmp_path / "clip")
    experiment = {"model": "mini-sd", "steps": 2, "seeds": [0], "scorer": str(folder)}
    user = open_window(experiment=json.dumps(experiment), scorers=str(folder))
    scoring = user.controller.findChild(Scoring)
    user.settle()
    user.wait(lambda: scoring.scores and not scoring._handle.activity)
    ((key, before),) = [item for item in scoring.scores.items() if item[0] == user.cells(0)[0].shown.request.key]
    scale_in_place(next(folder.glob("*.safetensors")), 2)
    user.controller.change(seeds=(0, 1))
    user.wait(lambda: key in scoring.scores and scoring.scores[key].clip_text != before.clip_text)
    assert user.notice == scoring.problem == ""
