"""The pad audit of the current model, with its verdicts, shares and example images."""

from pathlib import Path

from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QHBoxLayout, QVBoxLayout, QWidget

from padtone_engine.core.errors import PadtoneError
from padtone_engine.core.options import Options
from padtone_engine.export.grid import Grid
from padtone_engine.export.of_audit import audit_bars, audit_table
from padtone_engine.jobs.client import Priority
from padtone_engine.jobs.exporting import DrawFigure
from padtone_engine.jobs.generating import RunAudit
from padtone_engine.jobs.replies import Drawn, StoredAudit
from padtone_engine.jobs.stored import ReadAudit
from padtone_engine.planning.audit import LOOKS, audit_name, audit_study
from padtone_engine.planning.study_files import with_paths_from
from padtone_engine.statistics.audit import Audit
from padtone_gui.charts.plots import PlotCanvas
from padtone_gui.charts.table import TableView
from padtone_gui.common.widgets import Line, button, in_a_row, label, spaced
from padtone_gui.engine.job_bar import JobBar
from padtone_gui.engine.job_handle import JobHandle
from padtone_gui.experiment.controller import Controller
from padtone_gui.experiment.prompt_set import PromptSetPicker
from padtone_gui.experiment.scoring import Scoring
from padtone_gui.export.exporter import Exporter
from padtone_gui.export.preview import Preview

_EMPTY = (
    "The audit runs a short study of this model and says which of the paper's cases holds: the pads are ignored, "
    "written by the encoder, or used as registers in diffusion."
)


class AuditTab(QWidget):
    def __init__(self, controller: Controller, scoring: Scoring, exporter: Exporter) -> None:
        super().__init__()
        self._controller, self._scoring, self._exporter = controller, scoring, exporter
        self.audit: Audit | None = None
        self._asked: object = None
        self._stored: StoredAudit | None = None
        self.running = JobHandle(controller.generator, self, self._read_new_audit, Priority.SHORT_STUDY)
        self._reading = JobHandle(controller.analyst, self, self._show)
        self._drawing = JobHandle(controller.analyst, self, self._show_examples)
        self.job = JobBar(self.running, "Audit this model", "It stops as soon as the data decide", self.run)
        self.job.say(f"{6 * LOOKS[0]} to {16 * LOOKS[-1]:,} images")
        self.conclusion, self.note, self._reading_out = label(wrap=True), label(style="muted", wrap=True), Line("muted")
        self.conclusion.setStyleSheet("font-weight: bold")
        self.table, self.bars, self.examples = (
            TableView("Audit"),
            PlotCanvas("Recovered from the pads", on_card=False),
            Preview(),
        )
        self.table.setFixedHeight(3 * self.fontMetrics().height() + 42)
        self.bars.read_out.connect(
            lambda text: self._reading_out.say(text or "Share by pads kept: encoder green, diffusion pink")
        )
        self._exports = [
            button(
                "Report…",
                "Save a self-contained HTML report",
                lambda: exporter.report(self.audit.name) if self.audit else None,
            ),
            button(
                "Export…",
                "Save or copy the chart",
                lambda: exporter.charts({"Recovered from the pads": self.bars.chart}),
            ),
            button("Table…", "Save the table", lambda: exporter.table(self.table.table)),
        ]
        self._results = QWidget()
        left = spaced(QVBoxLayout(), 0)
        left.addWidget(self._reading_out)
        left.addWidget(self.bars, 1)
        figures = QHBoxLayout()
        figures.addLayout(left, 2)
        figures.addWidget(self.examples, 3)
        results = QVBoxLayout(self._results)
        results.setContentsMargins(0, 0, 0, 0)
        results.addWidget(self.table)
        results.addLayout(figures, 1)
        layout = spaced(QVBoxLayout(self), 6)
        layout.setContentsMargins(0, 6, 0, 0)
        layout.addLayout(in_a_row(self.job, PromptSetPicker(controller), *self._exports, stretching=self.job))
        layout.addWidget(self.conclusion)
        layout.addWidget(self._results, 100)
        layout.addWidget(self.note)
        layout.addStretch(1)

        controller.changed.connect(self._read)
        controller.board_changed.connect(self._drop_outdated)
        controller.workspace_changed.connect(self.running.cancel)
        self._show(None)

    def run(self) -> None:
        experiment = self._controller.experiment
        if not self._controller.is_ready or (options := self._options()) is None:
            self.job.fail("The model is not ready; the notice above says why.")
        elif self._scoring.awaits_consent:
            self.job.fail("The audit needs a scorer. Load one in the Images tab.")
        else:
            self.running.start(RunAudit(self._controller.workspace, options, experiment.scorer, experiment.prompt_set))

    def showEvent(self, event: QShowEvent) -> None:
        self._read(again=True)

    def _drop_outdated(self) -> None:
        if self._stored and self._controller.board.has_other_weights(self._stored.record.variants[0].weights):
            self._show(None)

    def _options(self) -> Options | None:
        try:
            return self._controller.experiment.full_options(0).model_copy(update={"prompt": ""})
        except PadtoneError:
            return None

    def _read_new_audit(self, _audit: Audit) -> None:
        self._read(again=True)

    def _read(self, *, again: bool = False) -> None:
        options, workspace = self._options(), self._controller.workspace
        asked = options, workspace, self._controller.experiment.scorer
        if self.isVisible() and options and (again or asked != self._asked):
            if asked != self._asked:
                self._show(None)
            self._asked = asked
            self._reading.start(ReadAudit(workspace, audit_name(options)))

    def _show(self, stored: StoredAudit | None) -> None:
        """Only an audit of these very settings."""
        options = self._options()
        if stored and options:
            settings = with_paths_from(audit_study(options, None, self._controller.experiment.scorer, 1), Path.cwd())
            record = stored.record
            is_outdated = self._controller.board.has_other_weights(record.variants[0].weights)
            if is_outdated or (record.study.variants, record.study.scorer) != (settings.variants, settings.scorer):
                stored = None
        self._stored = stored
        self.audit = stored.audit if stored else None
        for part in (*self._exports, self._results, self.conclusion):
            part.setVisible(stored is not None)
        self.note.setText(_EMPTY)
        if stored:
            table = audit_table(stored.audit)
            self.conclusion.setText(table.title)
            self.note.setText(table.note)
            self.table.show_table(table)
            self.bars.show_chart(audit_bars(stored.audit))
            self.bars.read_out.emit("")
            self.examples.show_png(b"")
            if stored.examples:
                grid = Grid(stored.examples, width="two-column")
                self._drawing.start(DrawFigure(self._controller.workspace, grid, ""))

    def _show_examples(self, drawn: Drawn) -> None:
        self.examples.show_png(drawn.png)
