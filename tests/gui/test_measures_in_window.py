"""A study's measures in the real window: their plots, the table of images, and a map over the study's prompts."""

import numpy as np
import pandas
from PySide6.QtCore import Qt

from padtone_engine import Study, image_table, reports
from padtone_gui.export import exporter

MEASURES = [
    {"name": "colours", "text": "{prompt}", "against": "{counterfactual}"},
    {"name": "first", "text": "{prompt}", "against": "a {second_colour} {first_thing}"},
]
CONDITIONS = [
    {"name": "word", "replace": '"{first_colour}"'},
    {"name": "control", "replace": '"{first_colour}"', "control": 0},
]


def test_from_a_studys_differences_to_its_rows_and_its_map(user, tmp_path, monkeypatch):
    window, workspace = user.window, user.controller.workspace
    user.controller.change(steps=3)
    tab = user.open_tab("study")
    design = {"prompts": "scene-pairs", "first": 4, "seeds": 1, "steps": 3}
    tab.start(Study(name="pairs", model="mini-flux", conditions=CONDITIONS, measures=MEASURES, **design))
    user.wait(lambda: tab.job.verb == "Finished" and not tab.running.activity)
    panel = tab.statistics
    assert (panel.views.value, panel.count.text()) == ("measures", "6 comparisons")
    user.pick(panel.comparing.against, "control")
    panel.comparing.simultaneous.click()
    user.wait(lambda: "Bonferroni" in panel.changes.chart.note)
    wanted = reports(workspace, against="control", simultaneous=True)[0].rows
    assert [name for _, name in panel.changes.chart.ticks] == ["full", "word"]
    assert panel.changes.chart.series[1].low.tolist() == [row.changes["first"].low for row in wanted[:2]]
    series = panel.changes.chart.series[0]
    user.click_plot(panel.changes, series.x[1], series.y[1])
    assert tab.condition.currentText() == "word"

    user.click(tab.views.buttons["table"])
    user.wait(lambda: tab.table.model().rowCount() == 4)
    tab.table.sortByColumn(tab.table.columns.index("colours"), Qt.SortOrder.DescendingOrder)
    rows = image_table(workspace).query("condition == 'word'").sort_values("colours", ascending=False)
    assert tab.table.frame.prompt.tolist() == rows.prompt.tolist()
    tab.table.selectRow(1)
    user.wait(lambda: window.inspector.result.options.prompt == rows.prompt.iloc[1])
    assert window.inspector.result.options.replace == f'"{rows.first_colour.iloc[1]}"'
    user.type(tab.search, f"colours > {rows.colours.iloc[1:3].mean()}", enter=False)
    monkeypatch.setattr(exporter, "ask_save", lambda *_: tmp_path / "rows.csv")
    user.click(tab.save_rows)
    user.wait((tmp_path / "rows.csv").exists)
    assert pandas.read_csv(tmp_path / "rows.csv").image.tolist() == rows.image[:2].tolist()

    causal = user.open_tab("causal")
    user.wait(lambda: causal.source.picker.count() == 2)
    user.pick(causal.source.picker, "pairs")
    user.wait(lambda: "7 cells: 40 images" in causal.job.text.text())
    user.click(causal.job.button)
    user.wait(lambda: causal.found and not causal.running.activity)
    chart = causal.map.chart
    assert [one.name for one in chart.panels] == ["colours", "first"] and chart.x_ticks[0] == "{first_colour}"
    effects = causal.found.by_measure["colours"].changes.values
    assert -effects[0] > 0.1 > np.abs(effects[4:]).max() and chart.panels[0].unclear[0, 4:].all()
    assert not causal.is_stale and not window.selection.strip.overlay.shades
    user.click_plot(causal.map.canvas, 1.5, 0.5)
    assert "{first_thing}" in causal.map.bar.reading
    user.wait(
        lambda: (
            len(causal.gallery.items) == 4
            and window.inspector.result.options.replace != f'"{rows.first_colour.iloc[1]}"'
        )
    )
    first = causal.found.plan.study.read_prompts()[0]
    opened = window.inspector.result.options
    assert (opened.prompt, opened.replace) == (first.prompt, f'"{first.fields["first_thing"]}"')
    user.pick(causal.measure, ("first",))
    assert not causal.is_stale and len(causal.map.chart.panels) == 1
