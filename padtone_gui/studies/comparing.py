"""Chooses the reference of a study's paired differences, and fetches its report under that choice."""

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QCheckBox, QWidget

from padtone_engine.jobs.stored import ReadComparison
from padtone_engine.statistics.comparisons import Comparison
from padtone_engine.statistics.report import Report
from padtone_gui.common.widgets import Picker, in_a_row
from padtone_gui.engine.job_handle import JobHandle
from padtone_gui.experiment.controller import Controller


class ComparisonBar(QWidget):
    changed = Signal()

    def __init__(self, controller: Controller) -> None:
        super().__init__()
        self._controller = controller
        self._given: Report | None = None
        self.report: Report | None = None  # it says which comparison it has, which may lag behind the controls
        self.against = Picker("Against", "The condition that the others are set against, pair by pair", letters=12)
        self.simultaneous = QCheckBox("Simultaneous")
        self.simultaneous.setToolTip("Widen the intervals of the differences, so that all of them hold together")
        self._reading = JobHandle(controller.analyst, self, self._accept)
        self._reading.failed.connect(controller.show_problem)
        self.against.picked.connect(self._fetch)
        self.simultaneous.toggled.connect(self._fetch)
        layout = in_a_row(self.against, self.simultaneous)
        layout.setContentsMargins(0, 0, 0, 0)
        self.setLayout(layout)

    @property
    def comparison(self) -> Comparison:
        return Comparison(against=self.against.value, simultaneous=self.simultaneous.isChecked())

    def follow(self, report: Report | None) -> None:
        if not (report and self.report and (report.name, report.record) == (self.report.name, self.report.record)):
            self._reading.cancel()
            self.report = report
        self._given, arms = report, report.record.study.arms if report else ()
        self.against.offer({arm.label if at else None: f"Against {arm.label}" for at, arm in enumerate(arms)})
        self._fetch()

    def _fetch(self) -> None:
        if self._given and self.comparison != self._given.comparison:
            self._reading.start_when_free(ReadComparison(self._controller.workspace, self._given.name, self.comparison))
        else:
            self._reading.cancel()
            self.report = self._given
        self.changed.emit()

    def _accept(self, report: Report) -> None:
        if self._given and report.record == self._given.record:
            self.report = report
            self.changed.emit()
