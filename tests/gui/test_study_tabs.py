"""Statistics, studies and exports, in the real window."""

import os
import signal
from dataclasses import replace

import pytest
from PIL import Image
from PySide6.QtWidgets import QApplication, QFileDialog

from padtone_engine import Engine, Options, Workspace, read_study, reports, run_study
from padtone_engine.export.recipe import image_bytes, read_recipe
from padtone_engine.workspace.locks import running
from padtone_gui.experiment.state import Experiment
from padtone_gui.export.figure import ChartDialog, GridDialog
from padtone_gui.shell import storage
from tests.support.driver import LEFT
from tests.support.studies import images_in, query, small_study

QUICK = Experiment(model="mini-sd", steps=2, seeds=(0,)).model_dump_json()


@pytest.fixture
def saves_to(monkeypatch, tmp_path):
    def choose(name):
        monkeypatch.setattr(QFileDialog, "getSaveFileName", lambda *_: (str(tmp_path / name), ""))
        return tmp_path / name

    return choose


@pytest.mark.scores_the_grid
def test_scores_examples_and_exports(open_window, tmp_path, saves_to):
    user = open_window(experiment=QUICK)
    window, centre, panel = user.window, user.window.centre, user.window.centre.images.statistics
    user.settle()
    user.drag(2, 3)
    user.settle()
    full, replaced = (user.cells(column)[0].shown.request.key for column in (0, -1))
    user.wait(lambda: len(centre.scoring.scores) == 5 and centre.scoring.scores[replaced].clip_image)
    scores = centre.scoring.scores
    assert scores[full].clip_image == pytest.approx(1) and scores[full].clip_text > scores[replaced].clip_text
    assert "mini-clip, raw cosine" in centre.images.scale.text()

    user.click(centre.images.examples.button)
    user.wait(lambda: panel.report and panel.report.finished == panel.report.record.images)
    rows = reports(tmp_path / "workspace")[0].rows
    assert [series.y[0] for series in panel.bars.chart.series] == [row.clip_text.value for row in rows]
    assert panel.kid.chart.series[1].y[-1] == rows[2].kid.value and rows[-1].n > 2 < rows[-1].skipped
    user.click(panel.views.buttons["table"])
    panel.table.sortByColumn(3, panel.table.horizontalHeader().sortIndicatorOrder())
    panel.table.copy()
    copied = [float(line.split("\t")[3]) for line in QApplication.clipboard().text().splitlines()[1:]]
    assert copied == sorted(row.clip_text.value for row in rows)
    table = saves_to("table.tex")
    user.click(panel.export)
    user.wait(table.exists)

    user.click(panel.views.buttons["scores"])
    user.click(panel.export)
    dialog, chart = window.findChild(ChartDialog), saves_to("bars")
    user.wait(lambda: not dialog.preview.picture.isNull())
    user.click(dialog.copy)
    user.wait(lambda: QApplication.clipboard().image().width() == 2025)
    user.click(dialog.save)
    user.wait(chart.with_suffix(".png").exists)

    centre.exporter.grid()
    dialog, figure = window.findChild(GridDialog), saves_to("figure.svg")
    dialog.columns.item(0).setText("Ours")
    dialog.columns.item(1).setCheckState(dialog.scores.checkState())
    dialog.scores.setChecked(True)
    dialog.overlay.setText("pads")
    user.wait(lambda: not dialog.preview.picture.isNull() and not dialog.preview.is_stale)
    user.click(dialog.save)
    user.wait(figure.exists)
    assert ">Ours<" in figure.read_text() and len(read_recipe(figure).conditions) == 4

    user.click(panel.views.buttons["prompts"])
    user.wait(lambda: panel.dots.chart)
    dots = panel.dots.chart.series[3]
    user.qtbot.wait(50)
    user.click_plot(panel.dots, dots.x[dots.y.argmax()], dots.y.max())
    gallery = centre.study.gallery
    user.wait(lambda: len(gallery.items) == len(gallery.tiles) >= 8)
    assert {tile.options.prompt for tile, _ in gallery.tiles.values()} == {dots.keys[dots.y.argmax()]}

    user.controller.change(model="mini-flux", span="", prompt="a tree", level="diffusion", seeds=(5, 6))
    assert panel.is_stale
    user.drop(figure)
    user.wait(lambda: user.controller.experiment.model == "mini-sd")
    user.settle()
    assert [user.cells(column)[0].shown.request.key for column in (0, 4)] == [full, replaced] and not user.notice


def test_a_study_from_a_dropped_file_gives_way_survives_a_kill_and_resumes(open_window, tmp_path, saves_to):
    user, workspace = open_window(experiment=QUICK), tmp_path / "workspace"
    tab, lines = (
        user.window.centre.study,
        [f"a {colour} {shape};a {shape} by night" for colour in ("red", "blue") for shape in ("car", "boat", "tree")],
    )
    (file := tmp_path / "mine.csv").write_text("\n".join(["Short prompt;Long prompt", *lines]), encoding="utf-8-sig")
    user.settle()
    user.drop(file)
    dialog = tab.dialog
    user.wait(lambda: "Choose one" in dialog.problem.text())
    user.pick(dialog.column, "Short prompt")
    user.pick(dialog.preset, "diffusion")
    dialog.seeds.setValue(20)
    user.wait(dialog.start.isEnabled)
    assert (
        dialog.summary.text() == "6 prompts, 0 truncated, 0 with no pads" and "480 images, about" in dialog.cost.text()
    )
    saved = saves_to("mine.toml")
    user.click(dialog.save)
    user.wait(saved.exists)
    assert read_study(saved) == dialog.study()
    user.click(dialog.start)
    user.wait(lambda: tab.report and tab.report.finished)

    user.drag(2, 2)
    user.settle()
    assert user.cells(-1)[0].shown and tab.running.activity
    os.kill(user.controller.generator.client.child_pid, signal.SIGKILL)
    user.wait(lambda: "stopped" in tab.job.problem and tab.job.button.isEnabled() and not tab.running.activity)
    assert tab.job.button.text() == "Resume"
    file.unlink()
    user.click(tab.job.button)
    user.wait(lambda: tab.job.button.text() == "Finished")
    assert query(workspace, "SELECT count(*), count(DISTINCT key) FROM items") == [(480, 480)]

    user.pick(tab.condition, 2)
    user.pick(tab.ordering, "clip_text")
    user.wait(lambda: len(tab.gallery.items) == 120 and int(tab.gallery.items[0]) in tab.gallery.tiles)
    user.qtbot.mouseClick(tab.gallery.viewport(), LEFT, pos=tab.gallery.tile_rect(0).center().toPoint())
    user.wait(lambda: user.window.inspector.result.options.keep == "pads")
    page = saves_to("report.html")
    user.click(tab.export)
    user.wait(page.exists)
    assert "FLUX (paper)" in page.read_text()


def test_another_programs_study_opens_with_no_model_and_can_be_deleted(open_window, tmp_path, monkeypatch):
    workspace = tmp_path / "workspace"
    run_study(small_study(name="<b>x</b>", scorer="mini-clip"), workspace)
    user = open_window(experiment=Experiment(model=str(tmp_path / "absent")).model_dump_json())
    with running(Workspace(workspace), "<b>x</b>"):
        tab = user.open_tab("study")
        user.wait(lambda: "another program" in tab.job.text.text() and tab.statistics.bars.chart)
    user.wait(lambda: "another program" not in tab.job.text.text() and len(tab.gallery.items) == 32)

    monkeypatch.setattr(storage, "confirm", lambda *_: True)
    dialog = storage.StorageDialog(user.controller, user.window)
    user.wait(lambda: dialog.studies.count() and "MB" in dialog.use.text())
    dialog.studies.selectAll()
    user.click(dialog.delete)
    user.wait(lambda: tab.report is None)
    assert images_in(workspace) == {}


@pytest.mark.scores_the_grid
def test_a_recipe_asks_before_the_hub_and_a_failing_scorer_stops_no_image(open_window, tmp_path):
    broken = Experiment(model="mini-sd", steps=2, seeds=(0,), scorer="nothing/here")
    user = open_window(experiment=broken.model_dump_json())
    images = user.window.centre.images
    user.settle()
    assert "downloaded on first use" in images.scale.text()
    user.click(images.allow)
    user.wait(lambda: "Cannot load the scorer" in images.scale.text())
    assert user.images(0) and not user.window.centre.scoring.scores

    result = Engine(tmp_path / "apart").generate(Options(model="mini-flux", prompt="a boat", steps=1))
    result = replace(result, options=result.options.model_copy(update={"model": "someone/model"}))
    (file := tmp_path / "theirs.png").write_bytes(image_bytes(result))
    user.drop(file)
    user.wait(lambda: "from the hub" in user.notice)
    assert user.controller.experiment == broken
    Image.new("RGB", (4, 4)).save(file)
    user.drop(file)
    user.wait(lambda: "holds no recipe" in user.notice)
