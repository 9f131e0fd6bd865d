"""Previews a grid or a chart as it will be exported, and saves or copies it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from PySide6.QtCore import Qt, QTimer, Signal
from PySide6.QtGui import QImage
from PySide6.QtWidgets import (
    QApplication,
    QCheckBox,
    QDialog,
    QFormLayout,
    QHBoxLayout,
    QListWidget,
    QListWidgetItem,
    QVBoxLayout,
    QWidget,
)

from padtone_engine.core.attention import Focus
from padtone_engine.core.errors import PadtoneError
from padtone_engine.core.result import Result
from padtone_engine.export.answers import Answers
from padtone_engine.export.charts import Chart
from padtone_engine.export.grid import Grid
from padtone_engine.export.pages import Part
from padtone_engine.export.saving import FIGURE_SUFFIXES
from padtone_engine.jobs.client import Priority
from padtone_engine.jobs.exporting import DrawFigure, SavePart
from padtone_engine.jobs.generating import CaptureAttention
from padtone_engine.jobs.replies import AttentionMaps, Drawn
from padtone_engine.wording.descriptions import label as condition_label
from padtone_engine.wording.descriptions import title
from padtone_gui.common.files import ask_save
from padtone_gui.common.widgets import Picker, button, entry, in_a_row, label, named, tooltip
from padtone_gui.engine.job_handle import JobHandle
from padtone_gui.experiment.asking import Asking
from padtone_gui.experiment.controller import Controller
from padtone_gui.experiment.scoring import Scoring
from padtone_gui.export.preview import Preview

_WIDTHS = {"two-column": "Two columns (6.75 in)", "one-column": "One column (3.25 in)"}


class FigureDialog(QDialog):
    saved = Signal(object)

    def __init__(self, controller: Controller, parent: QWidget, name: str, widths: Mapping[str, str]) -> None:
        super().__init__(parent)
        self.setWindowTitle(f"Export {name}")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.resize(980, 620)
        self._controller, self._name = controller, name
        self.preview, self.message = Preview(), label(style="note", wrap=True)
        self.page_width = Picker("Width", options=widths)
        self.page_width.picked.connect(self.redraw)
        self._drawing = JobHandle(controller.analyst, self, self._show)
        self._saving = JobHandle(controller.analyst, self, self._close_with)
        self._copying = JobHandle(controller.analyst, self, self._put_on_clipboard)
        for handle in (self._drawing, self._saving, self._copying):
            handle.failed.connect(self.message.setText)
        self._timer = QTimer(self, singleShot=True, interval=150)
        self._timer.timeout.connect(self._draw)
        self.form = QFormLayout()
        self.form.setRowWrapPolicy(QFormLayout.RowWrapPolicy.WrapAllRows)
        self.form.addRow("Width", self.page_width)
        self.save = button("Save…", "Save as PNG, PDF or SVG", self._save)
        self.save.setObjectName("primary")
        self.copy = button("Copy", "Copy the first page to the clipboard", self._copy)
        side = QWidget()
        side.setFixedWidth(250)
        column = QVBoxLayout(side)
        column.setContentsMargins(0, 0, 0, 0)
        column.addLayout(self.form, 1)
        column.addWidget(self.message)
        column.addLayout(in_a_row(button("Close", "Close", self.reject), None, self.copy, self.save))
        layout = QHBoxLayout(self)
        layout.addWidget(side)
        layout.addWidget(self.preview, 1)
        self.redraw()

    def part(self) -> Part:
        raise NotImplementedError

    def redraw(self) -> None:
        self.preview.dim()
        self.message.setText("Drawing…")
        self._drawing.cancel()
        self._timer.start()

    def save_to(self, path: Path) -> None:
        if part := self._ready_part():
            self._saving.start(SavePart(self._controller.workspace, part, self.page_width.value, path))

    def _draw(self) -> None:
        if part := self._ready_part():
            self._drawing.start(DrawFigure(self._controller.workspace, part, self.page_width.value))

    def _copy(self) -> None:
        if part := self._ready_part():
            self._copying.start(DrawFigure(self._controller.workspace, part, self.page_width.value, full_size=True))

    def _ready_part(self) -> Part | None:
        """If there is none, the dialog says why."""
        try:
            return self.part()
        except PadtoneError as error:
            self.message.setText(str(error))
            return None

    def _show(self, drawn: Drawn) -> None:
        self.preview.show_png(drawn.png)
        self.message.setText(f"Page 1 of {drawn.pages}. {drawn.warning}" if drawn.pages > 1 else drawn.warning)

    def _save(self) -> None:
        if path := ask_save(self, f"Export {self._name}", self._name, FIGURE_SUFFIXES):
            self.save_to(path)

    def _close_with(self, path: Path) -> None:
        self.saved.emit(path)
        self.accept()

    def _put_on_clipboard(self, drawn: Drawn) -> None:
        QApplication.clipboard().setImage(QImage.fromData(drawn.png))
        self.message.setText("Copied.")


class ChartDialog(FigureDialog):
    def __init__(self, controller: Controller, parent: QWidget, charts: Mapping[str, Chart]) -> None:
        super().__init__(controller, parent, "figure", _WIDTHS)
        self._charts = charts
        self.chart, self.heading = (
            Picker("Figure", options={name: name for name in charts}),
            entry("Title"),
        )
        self.heading.setPlaceholderText("the figure's own")
        self.chart.picked.connect(self.redraw)
        self.heading.textEdited.connect(self.redraw)
        self.form.insertRow(0, "Figure", self.chart)
        self.form.addRow("Title", self.heading)

    def part(self) -> Part:
        chart = self._charts[self.chart.value]
        return replace(chart, title=self.heading.text() or chart.title)


class GridDialog(FigureDialog):
    def __init__(
        self,
        controller: Controller,
        parent: QWidget,
        columns: Sequence[Sequence[Result]],
        scoring: Scoring,
        asking: Asking,
    ) -> None:
        super().__init__(controller, parent, "grid", {"full": "As wide as the images"} | _WIDTHS)
        self._columns, self._scoring = columns, scoring
        titles = [title(column[0].options) for column in columns]
        # Rivals share a title, so the list adds what sets them apart. The figure has that under the title anyway.
        listed = [
            condition_label(column[0].options) if titles.count(own) > 1 else own
            for column, own in zip(columns, titles, strict=True)
        ]
        self._titles = dict(zip(listed, titles, strict=True))
        self.columns = _checklist("Columns", listed, Qt.ItemFlag.ItemIsEditable)
        for index, column in enumerate(columns):
            self.columns.item(index).setToolTip(tooltip(condition_label(column[0].options)))
        self.rows = _checklist(
            "Rows", [f"seed {result.options.seed}" for result in columns[0]], Qt.ItemFlag.NoItemFlags
        )
        self.heading = entry("Heading", f"“{columns[0][0].options.prompt}”")
        self.scores, self.overlay = QCheckBox("Scores under the images"), entry("Attention overlay")
        self.overlay.setPlaceholderText("a span, such as pads")
        self._capturing = JobHandle(controller.generator, self, self._accept_maps, Priority.ATTENTION)
        self._capturing.failed.connect(self.message.setText)
        self._without_maps = {result.request.key: result for column in columns for result in column}
        for name, part in (
            ("Columns (double-click to rename)", self.columns),
            ("Rows", self.rows),
            ("Heading", self.heading),
            ("Attention overlay", self.overlay),
        ):
            self.form.addRow(name, part)
        self.form.addRow(self.scores)
        self._asking, self._answers = asking, asking.answers
        self.answers = QCheckBox("Answers under the images")
        self.answers.setChecked(bool(self._answers and self._answers.replies))
        self.form.addRow(self.answers)
        self.form.setRowVisible(self.answers, self._answers is not None)
        for signal in (
            self.columns.itemChanged,
            self.rows.itemChanged,
            self.heading.textEdited,
            self.scores.toggled,
            self.answers.toggled,
            self.overlay.textChanged,
        ):
            signal.connect(self.redraw)
        scoring.changed.connect(self._rescored)
        asking.changed.connect(self._answered)
        self.finished.connect(self._capturing.cancel)

    def part(self) -> Part:
        columns, rows = (
            [row for row in range(one.count()) if one.item(row).checkState() == Qt.CheckState.Checked]
            for one in (self.columns, self.rows)
        )
        if not (columns and rows):
            raise PadtoneError("Choose at least one column and one row.")
        chosen = [[self._columns[column][row] for row in rows] for column in columns]
        overlay, scores = self.overlay.text().strip(), self._scoring.scores if self.scores.isChecked() else {}
        if overlay and self._without_maps:
            if not self._capturing.activity:
                wanted = tuple((result.options, key) for key, result in self._without_maps.items())
                self._capturing.start(CaptureAttention(self._controller.workspace, wanted, Focus()))
            raise PadtoneError("Capturing attention…")
        if self.scores.isChecked() and not all(
            one.request.key in scores or one.provenance.blanked for column in chosen for one in column
        ):
            raise PadtoneError(f"Not every image has its scores. {self._scoring.status}")
        titles = [self._titles.get(text := self.columns.item(column).text(), text) for column in columns]
        return Grid(
            chosen,
            titles,
            self.heading.text(),
            self.page_width.value,
            scores,
            self._scoring.scale,
            overlay or None,
            self._answers_for(chosen),
        )

    def _answers_for(self, chosen: Sequence[Sequence[Result]]) -> Answers | None:
        if not self.answers.isChecked():
            return None
        keys = {one.request.key for column in chosen for one in column if not one.provenance.blanked}
        if self._answers is None or not keys <= self._answers.replies.keys():
            raise PadtoneError(f"Not every image has its answer. {self._asking.status}")
        return self._answers

    def _answered(self) -> None:
        before, self._answers = self._answers, self._asking.answers
        if self.answers.isChecked() and (before != self._answers or self._asking.problem):
            self.redraw()

    def _accept_maps(self, maps: AttentionMaps) -> None:
        self._without_maps.pop(maps.key, None)
        self.redraw()

    def _rescored(self) -> None:
        if self.scores.isChecked():
            self.redraw()


def _checklist(name: str, texts: Sequence[str], flags: Qt.ItemFlag) -> QListWidget:
    checklist = named(QListWidget(), name)
    for text in texts:
        item = QListWidgetItem(text, checklist)
        item.setFlags(item.flags() | flags)
        item.setCheckState(Qt.CheckState.Checked)
    return checklist
