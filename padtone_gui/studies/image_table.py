"""A study's images as one table, with a row for each, that sorts and filters."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from PySide6.QtCore import QAbstractTableModel, QModelIndex, QPersistentModelIndex, Qt, Signal
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QTableView

from padtone_engine.export.image_table import matching_rows, sorted_rows
from padtone_engine.jobs.stored import ReadGalleryTiles, ReadImageTable
from padtone_engine.statistics.report import Report
from padtone_engine.workspace.gallery import Filter, Tile
from padtone_gui.common.widgets import tooltip
from padtone_gui.engine.job_handle import JobHandle
from padtone_gui.experiment.controller import Controller

if TYPE_CHECKING:
    from pandas import DataFrame

_Index = QModelIndex | QPersistentModelIndex
_ROOT = QModelIndex()
_WIDEST = 260  # pixels


class _Model(QAbstractTableModel):
    def __init__(self, parent: QTableView) -> None:
        super().__init__(parent)
        self.frame: DataFrame | None = None
        self.columns: list[str] = []

    def rowCount(self, parent: _Index = _ROOT) -> int:
        return 0 if self.frame is None else len(self.frame)

    def columnCount(self, parent: _Index = _ROOT) -> int:
        return len(self.columns)

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = 0) -> Any:
        is_title = role == Qt.ItemDataRole.DisplayRole and orientation == Qt.Orientation.Horizontal
        return self.columns[section] if is_title else None

    def data(self, index: _Index, role: int = 0) -> Any:
        if self.frame is None or role not in (Qt.ItemDataRole.DisplayRole, Qt.ItemDataRole.ToolTipRole):
            return None
        value = self.frame[self.columns[index.column()]].iat[index.row()]
        if isinstance(value, float):
            value = "" if value != value else f"{value:z.3f}"
        text = "" if value is None else str(value)
        return " ".join(text.split()) if role == Qt.ItemDataRole.DisplayRole else tooltip(text)

    def show_frame(self, frame: "DataFrame | None", columns: list[str]) -> None:
        self.beginResetModel()
        self.frame, self.columns = frame, columns
        self.endResetModel()


class ImageTable(QTableView):
    opened = Signal(object)  # a Tile
    counted = Signal()

    def __init__(self, controller: Controller) -> None:
        super().__init__()
        self.setAccessibleName("Table of images")
        self._controller, self._model = controller, _Model(self)
        self._report: Report | None = None
        self._chosen, self._study = Filter(), (Path(), "")
        self._whole: DataFrame | None = None
        self._is_outdated = False
        self.reading = JobHandle(controller.analyst, self, self._show_whole)
        self._opening = JobHandle(controller.analyst, self, self._open)
        self.setModel(self._model)
        header = self.horizontalHeader()
        header.setSortIndicator(-1, Qt.SortOrder.AscendingOrder)
        header.setSortIndicatorShown(True)
        header.setResizeContentsPrecision(8)
        header.setMaximumSectionSize(_WIDEST)
        header.sortIndicatorChanged.connect(self._arrange)
        self.setSelectionBehavior(QTableView.SelectionBehavior.SelectRows)
        self.setSelectionMode(QTableView.SelectionMode.SingleSelection)
        self.setHorizontalScrollMode(QTableView.ScrollMode.ScrollPerPixel)
        self.setWordWrap(False)
        self.verticalHeader().hide()
        self.verticalHeader().setDefaultSectionSize(self.fontMetrics().height() + 6)
        self.selectionModel().currentRowChanged.connect(self._ask_image)

    @property
    def frame(self) -> "DataFrame | None":
        """The rows on show, in their order, with every column."""
        return self._model.frame

    @property
    def columns(self) -> list[str]:
        return self._model.columns

    def show_study(self, report: Report | None, chosen: Filter) -> None:
        study = self._controller.workspace, report.name if report else ""
        if study != self._study:
            self._study, self._whole = study, None
            self.reading.cancel()
        self._is_outdated |= report != self._report or self._whole is None
        has_changed = chosen != self._chosen or self._whole is None
        self._report, self._chosen = report, chosen
        if has_changed:
            self._arrange()
        self._read()

    def showEvent(self, event: QShowEvent) -> None:
        self._read()

    def _read(self) -> None:
        if self._report and self._is_outdated and self.isVisible():
            self._is_outdated = False
            self.reading.start_when_free(ReadImageTable(*self._study))

    def _show_whole(self, frame: "DataFrame") -> None:
        self._whole = frame
        self._arrange()

    def _arrange(self) -> None:
        """The chosen row and the place in the list stay, as a running study adds rows."""
        before, row, top = self._model.frame, self.currentIndex().row(), self.verticalScrollBar().value()
        if self._whole is None or self._report is None:
            self._model.show_frame(None, [])
        else:
            study, chosen, header = self._report.record.study, self._chosen, self.horizontalHeader()
            condition = None if chosen.condition is None else study.arms[chosen.condition].label
            frame, columns = matching_rows(self._whole, chosen, condition), _in_order(self._whole, self._report)
            if 0 <= header.sortIndicatorSection() < len(columns):
                descending = header.sortIndicatorOrder() == Qt.SortOrder.DescendingOrder
                frame = sorted_rows(frame, columns[header.sortIndicatorSection()], descending=descending)
            is_new = columns != self._model.columns or not self._model.rowCount()
            self._model.show_frame(frame, columns)
            if is_new:
                self.resizeColumnsToContents()
            if before is not None and row >= 0 and (same := frame.index.isin([before.index[row]])).any():
                self.selectionModel().blockSignals(True)
                self.selectRow(int(same.argmax()))
                self.selectionModel().blockSignals(False)
            self.verticalScrollBar().setValue(top)
        self.counted.emit()

    def _ask_image(self, index: QModelIndex) -> None:
        if self._model.frame is not None and index.isValid():
            variant, item = map(int, self._model.frame.index[index.row()])
            self._opening.start(ReadGalleryTiles(*self._study, variant, (item,)))

    def _open(self, tiles: dict[int, Tile]) -> None:
        for tile in tiles.values():
            self.opened.emit(tile)


def _in_order(frame: "DataFrame", report: Report) -> list[str]:
    """The measures come before the many fields. The pickers already say which study and model these are."""
    first = ["condition", "prompt", *(measure.name for measure in report.record.study.measures)]
    return [name for name in dict.fromkeys([*first, *frame]) if name in frame and name not in ("study", "model")]
