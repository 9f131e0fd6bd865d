"""The inspector's large picture: an image alone, wiped against the full run's, or as their difference."""

import numpy as np
from PIL import Image
from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QLinearGradient, QMouseEvent, QPainter, QPaintEvent, QPen, QWheelEvent
from PySide6.QtWidgets import QSizePolicy, QWidget

from padtone_engine.core.result import Result
from padtone_gui.common.theme import DIVERGING, theme_of
from padtone_gui.images.picture import LinkedZoom, Picture
from padtone_gui.inspector.difference import signed_difference

_LEGEND_HEIGHT = 30
_LEFT, _RIGHT, _CENTRE = Qt.AlignmentFlag.AlignLeft, Qt.AlignmentFlag.AlignRight, Qt.AlignmentFlag.AlignHCenter


class Comparison(QWidget):
    def __init__(self, zoom: LinkedZoom) -> None:
        super().__init__(accessibleName="Chosen image")
        self.setMinimumSize(200, 110)
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Expanding)
        self._zoom = zoom
        self._showing: object = None
        self._picture: Picture | None = None
        self._wiped: Picture | None = None
        self.largest_difference: int | None = None
        self._stale = self._blanked = False
        self.remark = ""
        self._wipe = 0.5
        self._dragged_from = QPointF()
        zoom.moved.connect(self.update)

    def show_result(self, result: Result | None, full: Result | None, mode: str, *, stale: bool) -> None:
        showing = (result and result.request, full and full.request, mode)
        if showing != self._showing:
            self._showing, self._wiped, self.largest_difference = showing, None, None
            image, self._blanked = (result.image, result.provenance.blanked) if result else (None, False)
            full = None if self._blanked else full
            if image and full and mode == "wipe":
                self._wiped = Picture(full.image)
            elif image and full and mode == "difference":
                difference = signed_difference(image, full.image)
                self.largest_difference = int(np.abs(difference).max())
                # One scale for every image, so that equal colours mean equal differences.
                image = Image.fromarray(DIVERGING.getLookupTable(nPts=511, alpha=False).take(difference + 255, axis=0))
            self._picture = Picture(image) if image else None
        self._stale = stale
        self.update()

    def wheelEvent(self, event: QWheelEvent) -> None:
        self._zoom.scale_at(1.002 ** event.angleDelta().y(), event.position(), self._frame())

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self._dragged_from = event.position()
        self.mouseMoveEvent(event)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        frame = self._frame()
        if self._wiped:
            self._wipe = min(max((event.position().x() - frame.x()) / frame.width(), 0.0), 1.0)
            self.update()
        else:
            self._zoom.pan(event.position() - self._dragged_from, frame)
        self._dragged_from = event.position()

    def paintEvent(self, event: QPaintEvent) -> None:
        theme, frame = theme_of(self), self._frame()
        legend = QRectF(0, frame.bottom() + 4, self.width(), _LEGEND_HEIGHT - 4)
        with QPainter(self) as painter:
            painter.setPen(QColor(theme.muted))
            if self._picture is None:
                painter.drawText(frame, Qt.AlignmentFlag.AlignCenter, "Click an image in the grid")
                return
            painter.setOpacity(0.3 if self._stale else 1)
            self._picture.paint(painter, frame, self._zoom)
            if self._wiped:
                self._paint_wipe(painter, frame, self._wiped)
            painter.setOpacity(1)
            if self._stale or self.remark:
                painter.drawText(legend, _CENTRE, self.remark or "out of date")
            elif self._blanked:
                painter.drawText(legend, _CENTRE, "blanked by the safety checker")
            elif self._wiped:
                painter.drawText(legend, _LEFT, "full")
                painter.drawText(legend, _RIGHT, "this image")
            elif self.largest_difference is not None:
                self._paint_colour_bar(painter, legend)

    def _paint_wipe(self, painter: QPainter, frame: QRectF, full: Picture) -> None:
        left = QRectF(frame.x(), frame.y(), frame.width() * self._wipe, frame.height())
        painter.save()
        painter.setClipRect(left)
        full.paint(painter, frame, self._zoom)
        painter.setClipRect(frame)
        for colour, width in (("black", 3), ("white", 1)):
            painter.setPen(QPen(QColor(colour), width))
            painter.drawLine(left.topRight(), left.bottomRight())
        painter.restore()

    def _paint_colour_bar(self, painter: QPainter, legend: QRectF) -> None:
        gradient: QLinearGradient = DIVERGING.getGradient(legend.topLeft(), legend.topRight())
        painter.fillRect(QRectF(legend.x(), legend.y(), legend.width(), 8), gradient)
        for side, text in ((_LEFT, "−255"), (_CENTRE, f"largest: {self.largest_difference}"), (_RIGHT, "+255")):
            painter.drawText(legend.adjusted(0, 10, 0, 0), side, text)

    def _frame(self) -> QRectF:
        room = QRectF(0, 0, self.width(), self.height() - _LEGEND_HEIGHT)
        frame = self._picture.frame_in(room) if self._picture else room
        frame.moveTop(0)
        return frame
