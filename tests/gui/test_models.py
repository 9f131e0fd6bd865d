"""The window with other families."""

import json

from PySide6.QtCore import Qt

from padtone_engine import select
from padtone_engine.spec.tokens import Position
from tests.support.images import gap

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
        assert not window.grab().isNull()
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
