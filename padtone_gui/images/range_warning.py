"""Warns, before Run examples, where the grid's row numbers mean other tokens in the example prompts."""

from contextlib import suppress
from typing import TYPE_CHECKING

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QLabel

from padtone_engine.core.errors import PadtoneError
from padtone_engine.jobs.reading import PreviewStudy
from padtone_engine.jobs.replies import ColumnChoice
from padtone_engine.planning.study import Study
from padtone_engine.wording.row_ranges import RowRange, Survey, range_warnings, row_ranges
from padtone_gui.engine.job_handle import JobHandle
from padtone_gui.experiment.controller import Controller
from padtone_gui.studies.examples import examples_study

if TYPE_CHECKING:
    from padtone_engine.studies.preview import Preview


class RangeWarning(QLabel):
    def __init__(self, controller: Controller) -> None:
        super().__init__(textFormat=Qt.TextFormat.PlainText, wordWrap=True)
        self.setObjectName("note")
        self.hide()
        self._controller = controller
        self._study: Study | None = None  # the examples that were last asked about
        self._surveys: dict[RowRange, Survey] = {}
        self.checking = JobHandle(controller.reader, self, self._accept)
        controller.changed.connect(self._check)

    def _check(self) -> None:
        controller, study = self._controller, None
        if controller.described and row_ranges(controller.experiment.conditions):
            with suppress(PadtoneError):  # Run examples says why it cannot start
                study = examples_study(controller.experiment)
        if study != self._study:
            self._study, self._surveys = study, {}
            self.checking.cancel()
            if study:
                self.checking.start(PreviewStudy(controller.workspace, study))
        self._refresh()

    def _accept(self, preview: "Preview | ColumnChoice") -> None:
        self._surveys = {} if isinstance(preview, ColumnChoice) else preview.surveys
        self._refresh()

    def _refresh(self) -> None:
        warnings = range_warnings(self._surveys, self._controller.covers)
        self.setText(" ".join(warnings))
        self.setVisible(bool(warnings))
