"""A table that sorts by any column, and copies into a spreadsheet."""

from dataclasses import replace
from typing import Any

from PySide6.QtCore import QAbstractTableModel, QModelIndex, QPersistentModelIndex, Qt
from PySide6.QtGui import QKeyEvent, QKeySequence
from PySide6.QtWidgets import QApplication, QTableView

from padtone_engine.export.charts import Number, Table, cell_text
from padtone_engine.export.tables import delimited
from padtone_gui.common.widgets import tooltip

_Index = QModelIndex | QPersistentModelIndex
_ROOT = QModelIndex()


class _Model(QAbstractTableModel):
    def __init__(self, parent: QTableView) -> None:
        super().__init__(parent)
        self.given = self.table = Table(title="", header=(), rows=())
        self._order = -1, Qt.SortOrder.AscendingOrder

    def rowCount(self, parent: _Index = _ROOT) -> int:
        return len(self.table.rows)

    def columnCount(self, parent: _Index = _ROOT) -> int:
        return len(self.table.header)

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = 0) -> Any:
        is_title = role == Qt.ItemDataRole.DisplayRole and orientation == Qt.Orientation.Horizontal
        return self.table.header[section] if is_title else None

    def data(self, index: _Index, role: int = 0) -> Any:
        return cell_text(self.table.rows[index.row()][index.column()]) if role == Qt.ItemDataRole.DisplayRole else None

    def sort(self, column: int, order: Qt.SortOrder = Qt.SortOrder.AscendingOrder) -> None:
        self._order = column, order
        self.show_table(self.given)

    def show_table(self, table: Table) -> None:
        column, order = self._order
        rows = table.rows
        if 0 <= column < len(table.header):
            rows = sorted(rows, key=lambda row: _sort_key(row[column]), reverse=order == Qt.SortOrder.DescendingOrder)
        # A reset would lose the selection each time that a running study's numbers change.
        is_same_shape = (len(rows), table.header) == (len(self.table.rows), self.table.header)
        if not is_same_shape:
            self.beginResetModel()
        self.given, self.table = table, replace(table, rows=rows)
        if is_same_shape:
            self.dataChanged.emit(self.index(0, 0), self.index(len(rows) - 1, len(table.header) - 1))
        else:
            self.endResetModel()


class TableView(QTableView):
    def __init__(self, name: str) -> None:
        super().__init__()
        self.setAccessibleName(name)
        self._model = _Model(self)
        self.setModel(self._model)
        self.horizontalHeader().setSortIndicator(-1, Qt.SortOrder.AscendingOrder)
        self.horizontalHeader().setResizeContentsPrecision(8)
        self.setSortingEnabled(True)
        self.setSelectionBehavior(QTableView.SelectionBehavior.SelectRows)
        self.setHorizontalScrollMode(QTableView.ScrollMode.ScrollPerPixel)
        self.verticalHeader().hide()
        self.verticalHeader().setDefaultSectionSize(self.fontMetrics().height() + 6)

    @property
    def table(self) -> Table:
        return self._model.table

    def show_table(self, table: Table) -> None:
        if table != self._model.given:
            self._model.show_table(table)
            self.setToolTip(tooltip(table.note))
            self.resizeColumnsToContents()

    def copy(self) -> None:
        """The selected rows, or all."""
        chosen = sorted(index.row() for index in self.selectionModel().selectedRows())
        QApplication.clipboard().setText(
            delimited(replace(self.table, rows=[self.table.rows[row] for row in chosen] or self.table.rows), "\t")
        )

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.matches(QKeySequence.StandardKey.Copy):
            self.copy()
        else:
            super().keyPressEvent(event)


def _sort_key(cell: str | Number) -> tuple[float, str]:
    return (
        (float("-inf") if cell.value is None else cell.value, "") if isinstance(cell, Number) else (0, cell.casefold())
    )
