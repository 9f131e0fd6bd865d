"""The window's own labels, and restoring a figure whose files must be found."""

import shutil

import numpy as np
from PySide6.QtWidgets import QFileDialog

from padtone_engine import Engine, Options
from padtone_engine.core.resources import RESOURCES
from padtone_engine.export.charts import Bars, Series
from padtone_engine.export.recipe import image_bytes
from padtone_gui.charts.plots import PlotCanvas
from padtone_gui.experiment.state import Experiment


def test_narrow_bars_keep_what_differs(qtbot):
    names = ["Full", "Prompt only", "Pads only", "Clean"]
    names += [f"Keep pads[0:8] (diffusion · blocks {blocks})" for blocks in ("1:2", "2:3")]
    series = [Series(name, place, np.array([place], float), np.ones(1)) for place, name in enumerate(names)]
    canvas = PlotCanvas("bars", on_card=True)
    qtbot.addWidget(canvas)
    canvas.resize(340, 120)
    canvas.show_chart(Bars(title="", series=series, y_label="", ticks=list(enumerate(names))))
    canvas.show()
    qtbot.waitUntil(lambda: hasattr(canvas, "plot"))
    labels = [text for _, text in canvas.plot.getAxis("bottom")._tickLevels[0]]
    assert len(set(labels)) == 6 and "1:2" in labels[4] and "2:3" in labels[5]


def test_a_single_file_and_its_local_base_are_both_asked_for(open_window, tmp_path, monkeypatch):
    base = shutil.copytree(RESOURCES / "models/mini-flux", tmp_path / "base")
    file = shutil.copy(next(base.glob("transformer/*.safetensors")), tmp_path / "tuned.safetensors")
    result = Engine(tmp_path / "apart").generate(Options(model=f"{file}@{base}", prompt="a boat", steps=1))
    (figure := tmp_path / "theirs.png").write_bytes(image_bytes(result))
    monkeypatch.setattr(QFileDialog, "getOpenFileName", lambda *_: (str(file), ""))
    monkeypatch.setattr(QFileDialog, "getExistingDirectory", lambda *_: str(base))
    user = open_window(experiment=Experiment(model="mini-sd", steps=1, seeds=(0,)).model_dump_json())
    user.drop(figure)
    for name in ("tuned.safetensors", "base"):
        user.wait(lambda name=name: f"made with {name}," in user.notice)
        user.click(user.window.notice.action)
    assert user.controller.experiment.model == result.options.model
