"""Every way out of the window: figures through a preview, and tables, images and reports straight to a file."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtCore import QObject, Signal
from PySide6.QtWidgets import QWidget

from padtone_engine.core.errors import PadtoneError
from padtone_engine.core.result import Result
from padtone_engine.export.charts import Chart, Table
from padtone_engine.export.image_table import IMAGE_TABLE_SUFFIXES
from padtone_engine.export.tables import TABLE_SUFFIXES
from padtone_engine.jobs.exporting import SaveImage, SaveImageTable, SavePart, SaveReport, SaveStudy
from padtone_engine.jobs.protocol import SimpleJob
from padtone_engine.planning.study import Study
from padtone_engine.statistics.comparisons import Comparison
from padtone_gui.common.files import ask_save
from padtone_gui.engine.job_handle import JobHandle
from padtone_gui.experiment.asking import Asking
from padtone_gui.experiment.controller import Controller, Notice
from padtone_gui.experiment.scoring import Scoring
from padtone_gui.export.figure import ChartDialog, FigureDialog, GridDialog

if TYPE_CHECKING:
    from pandas import DataFrame

_NOTHING = Notice("There is nothing to export here yet.")


class Exporter(QObject):
    said = Signal(str)

    def __init__(self, controller: Controller, scoring: Scoring, asking: Asking, window: QWidget) -> None:
        super().__init__(window)
        self._controller, self._scoring, self._asking, self._window = controller, scoring, asking, window

    def grid(self) -> None:
        try:
            self._open(
                GridDialog(
                    self._controller,
                    self._window,
                    self._controller.board.finished_columns(),
                    self._scoring,
                    self._asking,
                )
            )
        except PadtoneError as error:
            self._controller.notify(Notice(str(error)))

    def charts(self, charts: Mapping[str, Chart | None]) -> None:
        if present := {name: chart for name, chart in charts.items() if chart}:
            self._open(ChartDialog(self._controller, self._window, present))
        else:
            self._controller.notify(_NOTHING)

    def table(self, table: Table | None) -> None:
        if table is None:
            self._controller.notify(_NOTHING)
        else:
            self._save("table", TABLE_SUFFIXES, partial(SavePart, self._controller.workspace, table, ""))

    def image(self, result: Result) -> None:
        self._save("image", [".png"], partial(SaveImage, result))

    def study(self, study: Study) -> None:
        self._save("study", [".toml"], partial(SaveStudy, study))

    def image_table(self, frame: "DataFrame | None") -> None:
        if frame is None:
            self._controller.notify(_NOTHING)
        else:
            self._save("images", IMAGE_TABLE_SUFFIXES, partial(SaveImageTable, frame))

    def report(self, name: str, comparison: Comparison | None = None) -> None:
        self._save("report", [".html"], partial(SaveReport, self._controller.workspace, name, comparison=comparison))

    def _open(self, dialog: FigureDialog) -> None:
        dialog.saved.connect(self._saved)
        dialog.open()

    def _save(self, name: str, suffixes: Sequence[str], job_for: Callable[[Path], SimpleJob[Path]]) -> None:
        if path := ask_save(self._window, f"Save {name}", name, suffixes):
            # It has a handle of its own, so that a second save cannot replace it.
            handle = JobHandle(self._controller.analyst, self, self._saved)
            handle.failed.connect(self._controller.show_problem)
            handle.start(job_for(path))
            handle.finished.connect(handle.deleteLater)
            self.said.emit(f"Writing {path}…")

    def _saved(self, path: Path) -> None:
        self.said.emit(f"Saved {path}")
