"""Attention, rivals, causal maps and the audit, in the real window."""

import shutil

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from padtone_engine import Engine, Focus
from padtone_engine.core.tokens import Position
from padtone_gui.experiment.state import Experiment
from tests.support.pipelines import MINI_FLUX

RED, HOUSE = Position("t5", 1), Position("t5", 2)


def test_attention_follows_the_pointer_the_patch_and_the_controls(user, tmp_path):
    window, link, strip = user.window, user.window.centre.link, user.window.selection.strip
    overlay, full, engine = window.inspector.overlay, user.cells(0)[0].shown, Engine(tmp_path / "apart")
    expected = engine.generate(full.options, attention=Focus()).attention
    user.wait(lambda: strip.overlay.bars)
    shares = expected.maps.mean((1, 2))
    assert strip.overlay.bars == pytest.approx(shares / np.delete(shares, 12).max(), rel=1e-4)

    user.qtbot.mouseMove(strip.viewport(), strip.point_of(HOUSE).toPoint())
    user.wait(overlay.isVisible)
    np.testing.assert_allclose(overlay.chart.panels[0].values, expected.maps[2], rtol=1e-4)

    tab = user.open_tab("attention")
    user.click_plot(overlay.canvas, 1.5, 5.5)
    assert link.choice.patch == (5, 1) and f"{expected.maps[2, 5, 1]:.3g}" in strip.overlay.tips[HOUSE]
    assert strip.overlay.shades[HOUSE] != strip.overlay.shades[Position("t5", 31)]
    assert [panel.name for panel in tab.maps.chart.panels][1::12] == ["1 red", "pads 13:16"]

    user.click(tab.views.buttons["sites"])
    user.click_plot(tab.maps.canvas, 3.5, 4.5)
    user.pick(tab.head, 2)
    user.wait(lambda: link.view)
    detail = engine.generate(full.options, attention=Focus(block=4, head=2, steps=(3, 4))).attention
    np.testing.assert_allclose(tab.maps.chart.panels[1].values, detail.maps[1], rtol=1e-4)
    assert "block 4, step 3, head 2" in tab.note.toolTip()
    user.click(tab.play)
    user.wait(lambda: link.choice.step == 5)

    user.open_tab("images")
    assert link.view.attention.focus == Focus() and link.choice.step is None
    user.open_tab("attention")
    user.click(tab.views.buttons["compare"])
    user.pick(tab.other, 3)
    user.wait(lambda: tab.difference.chart and "Clean" in tab.maps.chart.panels[1].name)
    first, second = (panel.values for panel in tab.maps.chart.panels)
    assert np.array_equal(tab.difference.chart.panels[0].values, first - second) and np.abs(first - second).max() > 0.01

    user.type(window.prompt_bar.prompt, "a tree", enter=False)
    assert (link.view, tab.maps.chart, strip.overlay.bars) == (None, None, ())


def test_rivals_a_causal_map_and_the_audit(user, tmp_path):
    window, centre, engine = user.window, user.window.centre, Engine(tmp_path / "apart")
    user.type("seeds", "0")
    user.drag(1, 1)
    user.click(window.selection.control)
    user.controller.apply(Experiment.with_rivals)
    user.pick(window.controls.stand_in.picker, "swap")
    user.type(window.controls.stand_in.swap, "a green house left of a blue boat on grass at night")
    user.settle()
    columns = [column.cells[0].shown for column in user.controller.board.columns[4:]]
    assert [(one.options.control, one.options.fill, one.options.level) for one in columns[:-1]] == [
        (0, None, "encoder"),
        *((None, fill, "encoder") for fill in ("zeros", "mean", "mask")),
        (None, None, "input"),
    ]
    assert window.selection.strip.marks.stand_ins == {RED: "green"}
    assert all(engine.generate(one.options).image == one.image for one in columns)
    user.controller.apply(Experiment.combining)
    user.pick(window.controls.stand_in.picker, "zeros")
    user.drag(7, 7)
    user.settle()
    assert [(part.span, part.fill) for part in user.cells(-1)[0].shown.options.interventions] == [
        ('"red"', None),
        ('"boat"', "zeros"),
    ]

    user.controller.change(pinned=(), span="", earlier=(), fill=None)
    tab = user.open_tab("causal")
    tab.seeds.setValue(1)
    user.wait(lambda: "15 cells: 18 images" in tab.job.text.text())
    user.click(tab.job.button)
    user.wait(lambda: tab.found and not tab.running.activity)
    effects = dict(zip(tab.map.chart.x_ticks, tab.map.chart.panels[0].values[0], strict=True))
    assert effects["boat"] > 0.1 > 5 * abs(effects["of"])
    assert len(window.selection.strip.overlay.shades) == 33
    user.click_plot(tab.map.canvas, 7.5, 0.5)
    user.wait(lambda: window.inspector.result.options.replace == '"boat"' and not window.inspector.result.options.also)
    assert window.inspector.modes.buttons["wipe"].isEnabled()
    user.choose("direction", "keep")
    assert tab.map.canvas.is_stale and not window.selection.strip.overlay.shades

    user.controller.change(model="mini-sd")
    user.settle()
    user.click(user.open_tab("audit").job.button)
    user.wait(lambda: not centre.audit.examples.picture.isNull())
    assert centre.audit.conclusion.text() == "mini-sd: The pads are ignored."
    user.type("steps", "3")
    user.qtbot.wait(300)
    assert centre.audit.audit is None


def test_a_slow_image_has_a_preview_and_changed_weights_outdate_the_map(open_window, tmp_path):
    model = shutil.copytree(MINI_FLUX, tmp_path / "model")
    slow = Experiment(model=str(model), prompt="a boat", seeds=(0,), size="256", steps=200, scorer="none")
    user = open_window(experiment=slow.model_dump_json())
    controller = user.controller
    user.wait(lambda: controller.activity and controller.activity.preview)
    assert controller.activity.preview.cell == user.cells(0)[0].wanted and user.cells(0)[0].shown is None
    with_preview = user.painted(0)
    controller.cancel()
    assert with_preview.getpixel((3, 3)) != user.painted(0).getpixel((3, 3))

    controller.change(size=None, steps=1)
    user.settle()
    tab = user.open_tab("causal")
    user.pick(tab.measure, ("pixels",))
    tab.run()
    user.wait(lambda: tab.found and not tab.running.activity)
    assert not tab.map.canvas.is_stale
    weights = load_file(file := model / "transformer/diffusion_pytorch_model.safetensors")
    save_file({name: weight * 1.01 for name, weight in weights.items()}, file)
    controller.generate()
    user.wait(lambda: tab.map.canvas.is_stale)
