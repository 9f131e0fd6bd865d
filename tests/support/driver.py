"""Works the window as a user does."""

import numpy as np
from PIL import Image
from PySide6.QtCore import QMimeData, QPoint, QPointF, Qt, QUrl
from PySide6.QtGui import QAction, QDropEvent, QImage
from PySide6.QtWidgets import QGraphicsView

from padtone_engine.core.tokens import Position

LEFT, NO_KEYS = Qt.MouseButton.LeftButton, Qt.KeyboardModifier.NoModifier


def drag(qtbot, strip, start, end, keys=NO_KEYS):
    """`start` and `end` are rows of the first lane, positions, or points."""

    def point(place):
        place = Position(strip.lanes[0].lane.name, place) if isinstance(place, int) else place
        return (strip.point_of(place) if isinstance(place, Position) else place).toPoint()

    qtbot.mousePress(strip.viewport(), LEFT, keys, point(start))
    qtbot.mouseMove(strip.viewport(), point(end))
    qtbot.mouseRelease(strip.viewport(), LEFT, keys, point(end))


class Driver:
    def __init__(self, qtbot, window):
        self.qtbot, self.window, self.controller = qtbot, window, window.controller

    def wait(self, condition):
        self.qtbot.waitUntil(lambda: bool(condition()), timeout=120_000)

    def settle(self):
        self.wait(lambda: (self.controller.is_described or self.controller.notice) and not self.controller.activity)

    def drag(self, start, end):
        drag(self.qtbot, self.window.selection.strip, start, end)

    def click(self, button):
        self.qtbot.mouseClick(button, LEFT)

    def trigger(self, text):
        (action,) = (one for one in self.window.findChildren(QAction) if one.text().replace("&", "") == text)
        action.trigger()

    def choose(self, setting, value):
        self.click(self.window.controls.choices[setting].buttons[value])

    def type(self, field, text, *, enter=True):
        field = self.window.controls.fields[field] if isinstance(field, str) else field
        field.selectAll()
        self.qtbot.keyClick(field, Qt.Key.Key_Delete)
        self.qtbot.keyClicks(field, text)
        if enter:
            self.qtbot.keyClick(field, Qt.Key.Key_Return)

    def pick(self, picker, value):
        picker.show_value(value)
        assert picker.value == value
        picker.activated.emit(picker.currentIndex())

    def open_tab(self, name):
        tab = getattr(self.window.centre, name)
        self.window.centre.setCurrentWidget(tab)
        return tab

    def click_plot(self, canvas, x, y):
        self.qtbot.wait(100)  # pyqtgraph lays a plot out when it is painted
        view = canvas.findChild(QGraphicsView)
        point = view.mapFromScene(canvas.plot.vb.mapViewToScene(QPointF(x, y)))
        self.qtbot.mouseMove(view.viewport(), point)
        self.qtbot.mouseClick(view.viewport(), LEFT, pos=point)

    def drop(self, path):
        files = QMimeData()
        files.setUrls([QUrl.fromLocalFile(path)])
        self.window.dropEvent(QDropEvent(QPointF(), Qt.DropAction.CopyAction, files, LEFT, NO_KEYS))

    def cells(self, column):
        return self.controller.board.columns[column].cells

    def images(self, column):
        assert not any(cell.stale for cell in self.cells(column))
        return [cell.shown.image for cell in self.cells(column)]

    def painted(self, column):
        """The pixels that the window draws for the column's first cell."""
        grid = self.window.grid
        grid.choose(column % len(self.controller.board.columns), 0)  # which scrolls to it
        cell = grid.cell_rect(*grid.chosen).toRect().translated(grid.viewport().mapTo(self.window, QPoint()))
        drawn = self.window.grab().toImage().copy(cell).convertToFormat(QImage.Format.Format_RGB888)
        return Image.frombytes(
            "RGB", drawn.size().toTuple(), drawn.bits().tobytes(), "raw", "RGB", drawn.bytesPerLine()
        )

    def draws(self, column, image):
        """Whether the column's first cell looks like the image, allowing for how it is scaled."""
        painted, wanted = (
            np.asarray(one.resize((4, 4), Image.Resampling.BOX), float) for one in (self.painted(column), image)
        )
        return np.abs(painted - wanted).max() < 10

    @property
    def notice(self):
        return self.window.notice.message.text() if self.window.notice.isVisible() else ""
