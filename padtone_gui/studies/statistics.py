"""A study's running statistics: bars, KID, measures and their differences, each prompt's score, and the tables."""

import html

import numpy as np
from PySide6.QtCore import QEvent, Qt, Signal
from PySide6.QtWidgets import QHBoxLayout, QLabel, QSizePolicy, QStackedWidget, QVBoxLayout, QWidget

from padtone_engine.core.measures import on_one_scale
from padtone_engine.export import of_measures, of_study
from padtone_engine.export.charts import Plot, Table, colour_keys, colour_of
from padtone_engine.export.labels import shortened
from padtone_engine.jobs.replies import PromptScores
from padtone_engine.jobs.stored import ReadPromptScores
from padtone_engine.statistics.report import Report
from padtone_engine.wording.phrases import counted
from padtone_gui.charts.plots import PlotCanvas
from padtone_gui.charts.table import TableView
from padtone_gui.common.theme import DARK, theme_of
from padtone_gui.common.widgets import Card, Choice, Line, Picker, button, in_a_row, label, spaced, tooltip
from padtone_gui.engine.job_handle import JobHandle
from padtone_gui.experiment.controller import Controller
from padtone_gui.export.exporter import Exporter
from padtone_gui.studies.comparing import ComparisonBar

_VIEWS = {
    "scores": ("Scores", "CLIP scores with 95% intervals over prompts, and KID against full as images arrive"),
    "measures": ("Compare", "Each measure, and its paired difference from any condition. Click a dot for its images."),
    "prompts": ("Prompts", "Each prompt's mean CLIP score. Click a dot to open its images."),
    "table": ("Table", "Every measure. Click a heading to sort; Ctrl+C copies."),
}
_TABLES = {"measures": "Measures", "results": "Results", "categories": "By category", "paper": "Beside the paper"}


class StatisticsPanel(Card):
    prompt_opened = Signal(str, int, int, str)  # the study, its variant, the condition and the prompt
    condition_opened = Signal(str)

    def __init__(self, controller: Controller, exporter: Exporter, empty: str, *leading: QWidget) -> None:
        super().__init__()
        self._controller, self._exporter, self._empty = controller, exporter, empty
        self.report: Report | None = None
        self.is_stale = False
        self.place = 0
        self.category: str | None = None
        self.views = Choice(_VIEWS)
        self.views.show_value("scores")
        self.views.picked.connect(self._refresh)
        self.summary = Line("muted")
        self.bars, self.kid, self.dots = (
            PlotCanvas(name, on_card=True) for name in ("CLIP scores", "KID", "Scores by prompt")
        )
        self.means, self.changes = (PlotCanvas(name, on_card=True) for name in ("Measures", "Paired differences"))
        self.measures, self.comparing = Picker("Measures", letters=20), ComparisonBar(controller)
        self.measures.picked.connect(self._refresh)
        self.comparing.changed.connect(self._refresh)
        self.count = Line("muted")
        for canvas in (self.means, self.changes):
            canvas.point_clicked.connect(lambda _, condition: self.condition_opened.emit(condition))
        self.table = TableView("Statistics")
        self.tables = Picker("Table")
        self.tables.picked.connect(self._refresh)
        self.export = button("Export…", "Save or copy what is on show", self._export)
        self._titles = {canvas: Line() for canvas in (self.bars, self.kid, self.means, self.changes, self.dots)}
        self._legend = QLabel(textFormat=Qt.TextFormat.RichText)
        self._legend.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        self._means = JobHandle(controller.analyst, self, self._show_means)
        self._means.failed.connect(self.dots.show_chart)
        self.dots.point_clicked.connect(
            lambda arm, prompt: self.report and self.prompt_opened.emit(self.report.name, self.place, arm, prompt)
        )

        self._pages = QStackedWidget()
        for canvases in ((self.bars, self.kid), (self.means, self.changes), (self.dots,)):
            self._pages.addWidget(page := QWidget())
            row = QHBoxLayout(page)
            row.setContentsMargins(0, 0, 0, 0)
            for canvas in canvases:
                canvas.read_out.connect(self._read_out)
                column = spaced(QVBoxLayout(), 0)
                column.addWidget(self._titles[canvas])
                column.addWidget(canvas, 1)
                row.addLayout(column, 1)
        self._pages.addWidget(self.table)
        layout = spaced(QVBoxLayout(self), 3)
        layout.setContentsMargins(8, 5, 8, 3)
        layout.addLayout(
            in_a_row(
                label("STATISTICS", "heading"),
                *leading,
                self.summary,
                self.views,
                self.export,
                stretching=self.summary,
            )
        )
        layout.addLayout(in_a_row(self.measures, self.tables, self.comparing, self.count, stretching=self.count))
        layout.addWidget(self._pages, 1)
        layout.addWidget(self._legend)
        self._refresh()

    def show_report(
        self, report: Report | None, *, stale: bool = False, place: int = 0, category: str | None = None
    ) -> None:
        if (report, stale, place, category) != (self.report, self.is_stale, self.place, self.category):
            if not (report and self.report and (report.name, place) == (self.report.name, self.place)):
                self.dots.show_chart("Reading the scores…")
            measures = report.record.study.measures if report else ()
            has_others = measures != (self.report.record.study.measures if self.report else ())
            self.measures.offer(
                {tuple(names): " + ".join(names) for names in on_one_scale(measures)}
                | {(one.name,): one.name for one in measures}
                | {(of_measures.CLIP_SCORE,): "CLIP score"}
            )
            if measures and has_others:
                self.views.show_value("measures")
                self.measures.setCurrentIndex(0)
            self.report, self.is_stale, self.place, self.category = report, stale, place, category
            self.comparing.follow(report)

    def _refresh(self) -> None:
        view, report = self.views.value, self.comparing.report
        self._pages.setCurrentIndex(list(_VIEWS).index(view if report else "prompts"))
        self.measures.setVisible(view == "measures" and report is not None)
        for part in (self.comparing, self.count):
            part.setVisible(view in ("measures", "table") and report is not None)
        self.tables.setVisible(view == "table" and report is not None)
        self.export.setEnabled(report is not None)
        self.table.setEnabled(not self.is_stale)
        self._read_out("")
        if report is None:
            self._titles[self.dots].say("")
            self.dots.show_chart(self._empty)
            return
        summary = report.summaries[self.place]
        sources, full = summary.sources, summary.rows[0]
        no_clip = (
            "" if sources.clip.id and full.n else sources.clip.problem or f"The CLIP score {full.clip_text.needs}."
        )
        one, every = (f", {self.category}", ", all categories") if self.category else ("", "")
        self._titles[self.bars].say(f"CLIP score{one}: {sources.clip_scale}")
        self._titles[self.kid].say(f"KID to full by images{every}: {sources.kid_scale}")
        self._titles[self.dots].say(f"CLIP score of each prompt{every}: {sources.clip_scale}")
        self.count.say(counted(report.comparisons, "comparison"))
        self.count.setToolTip(tooltip(of_study.comparison_note(report)))
        if view == "scores":
            self.bars.show_chart(no_clip or of_study.score_bars(report, self.place, self.category), stale=self.is_stale)
            lines = of_study.kid_lines(report, self.place)
            no_kid = (
                sources.kid.problem
                or f"KID {'needs 3 prompts and a condition besides full' if sources.kid.id else 'needs features'}."
            )
            self.kid.show_chart(lines if lines.series else no_kid, stale=self.is_stale)
        elif view == "measures":
            self._show_measures(report, no_clip)
        elif view == "table":
            tables = self._tables(report)
            self.tables.offer({name: _TABLES[name] for name in tables})
            self.table.show_table(tables[self.tables.value])
        elif no_clip:
            self.dots.show_chart(no_clip)
        else:
            self._means.start_when_free(ReadPromptScores(self._controller.workspace, report.name, self.place))

    def _show_measures(self, report: Report, no_clip: str) -> None:
        names = self.measures.value
        for canvas in (self.means, self.changes):
            chart = of_measures.measure_intervals(
                report, self.place, names, changes=canvas is self.changes, category=self.category
            )
            has_values = any(not np.isnan(series.y).all() for series in chart.series)
            lacking = (no_clip if of_measures.CLIP_SCORE in names else "") or "There are no values yet."
            canvas.show_chart(chart if has_values else lacking, stale=self.is_stale)
        row = report.summaries[self.place].rows[0]
        takers = ", ".join(dict.fromkeys(row.measured_by.get(name, row.scorer) for name in names))
        self._titles[self.means].say(f"Mean, by {takers}")
        self._titles[self.means].setToolTip(tooltip(of_measures.measures_note(report, names, [self.place])))
        self._titles[self.changes].say(f"Paired difference from {row.against}")
        self._read_out("")

    def _tables(self, report: Report) -> dict[str, Table]:
        rows = [row for summary in report.summaries for row in summary.by_category if row.category == self.category]
        tables = {
            "measures": of_measures.measures_table(report, rows or None),
            "results": of_study.results_table(report, rows or None),
            "categories": of_study.category_table(report),
            "paper": of_study.paper_table(report),
        }
        return {name: table for name, table in tables.items() if table}

    def changeEvent(self, event: QEvent) -> None:
        if event.type() == QEvent.Type.PaletteChange and hasattr(self, "_legend"):
            self._read_out("")
        super().changeEvent(event)

    def _show_means(self, scores: PromptScores) -> None:
        report = self.report
        is_on_show = report and (scores.study, scores.variant) == (report.name, self.place)
        if report and is_on_show and len(scores.means) == len(report.record.study.arms):
            self.dots.show_chart(of_study.prompt_dots(report, self.place, scores.means), stale=self.is_stale)

    def _read_out(self, reading: str) -> None:
        """The value under the pointer takes the legend's place."""
        report, dark = self.report, theme_of(self) is DARK
        arms = report.record.study.arms if report and self.views.value != "table" else ()
        names = of_study.condition_labels(report.summaries[self.place]) if report and arms else []
        colours = colour_keys(arms)
        if self.views.value == "measures":
            series = self.means.chart.series if isinstance(self.means.chart, Plot) else ()
            names, colours = [one.name for one in series], [one.colour_key for one in series]
        keys = (
            f"<span style='color: {colour_of(colour, dark=dark)}'>■</span> {html.escape(name)}"
            for name, colour in zip(shortened(names, lambda name: len(name) <= 50), colours, strict=True)
        )
        self._legend.setText(html.escape(reading) or " &nbsp; ".join(keys))
        self._legend.setVisible(bool(arms))
        if report:
            summary = report.summaries[self.place]
            full = next((row for row in summary.by_category if row.category == self.category), summary.rows[0])
            text = f"{full.category or full.model}, {full.prompts:,} prompts, n = {full.n:,}, 95% intervals"
            self.summary.say(f"Out of date: {text}" if self.is_stale else text)
        else:
            self.summary.say("")

    def _export(self) -> None:
        if (report := self.report) is None:
            return
        if self.views.value == "table":
            self._exporter.table(self.table.table)
        elif self.views.value == "measures":
            self._exporter.charts({"Paired differences": self.changes.chart, "Means": self.means.chart})
        elif self.views.value == "prompts":
            self._exporter.charts({"Scores by prompt": self.dots.chart})
        else:
            has_more = self.bars.chart and (len(report.summaries) > 1 or report.record.study.preset)
            more = (
                {
                    "All models, and the paper": of_study.score_bars(report),
                    "By LoRA scale": of_study.scale_lines(report),
                }
                if has_more
                else {}
            )
            self._exporter.charts({"CLIP scores": self.bars.chart, "KID": self.kid.chart, **more})
