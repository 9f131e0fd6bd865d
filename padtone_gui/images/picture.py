"""Draws images under the one zoom and pan that the grid and the inspector share."""

from PIL.Image import Image
from PySide6.QtCore import QObject, QPointF, QRectF, QSizeF, Qt, Signal
from PySide6.QtGui import QImage, QPainter

_MAX_ZOOM = 32
_MAX_SCALED_SIDE = 1500


class LinkedZoom(QObject):
    """The part of every image that is on show, in units of the whole image."""

    moved = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.rect = QRectF(0, 0, 1, 1)

    def scale(self, factor: float, about: tuple[float, float] = (0.5, 0.5)) -> None:
        """`about` is the place in the frame that stays still."""
        side = min(max(self.rect.width() / factor, 1 / _MAX_ZOOM), 1.0)
        self._show(self.rect.topLeft() + QPointF(*about) * (self.rect.width() - side), side)

    def scale_at(self, factor: float, point: QPointF, frame: QRectF) -> None:
        self.scale(factor, ((point.x() - frame.x()) / frame.width(), (point.y() - frame.y()) / frame.height()))

    def pan(self, pixels: QPointF, frame: QRectF) -> None:
        shift = QPointF(pixels.x() / frame.width(), pixels.y() / frame.height())
        self._show(self.rect.topLeft() - shift * self.rect.width(), self.rect.width())

    def whole_image(self, frame: QRectF) -> QRectF:
        """Where all of an image would lie, when `frame` shows its zoomed part."""
        size = frame.size() / self.rect.width()
        return QRectF(frame.topLeft() - QPointF(self.rect.x() * size.width(), self.rect.y() * size.height()), size)

    def reset(self) -> None:
        self._show(QPointF(), 1.0)

    def _show(self, corner: QPointF, side: float) -> None:
        x, y = (min(max(value, 0.0), 1 - side) for value in (corner.x(), corner.y()))
        self.rect = QRectF(x, y, side, side)
        self.moved.emit()


class Picture:
    def __init__(self, image: Image) -> None:
        self._image = QImage(image.tobytes(), *image.size, 3 * image.width, QImage.Format.Format_RGB888).copy()
        self._scaled = self._image

    def frame_in(self, room: QRectF) -> QRectF:
        frame = QRectF(QPointF(), QSizeF(self._image.size()).scaled(room.size(), Qt.AspectRatioMode.KeepAspectRatio))
        frame.moveCenter(room.center())
        return frame

    def paint(self, painter: QPainter, room: QRectF, zoom: LinkedZoom) -> None:
        frame, seen = self.frame_in(room), zoom.rect
        size = (frame.size() * (painter.device().devicePixelRatioF() / seen.width())).toSize()
        # Far in, show true pixels. Otherwise scale once, with a filter that does not alias as QPainter's does.
        image = self._image
        if zoom.rect.width() == 1 or (
            size.width() < image.width() and max(size.width(), size.height()) <= _MAX_SCALED_SIDE
        ):
            if self._scaled.size() != size:
                sharp = image.scaled(image.size() * max(1, size.width() // image.width()))
                self._scaled = sharp.scaled(size, mode=Qt.TransformationMode.SmoothTransformation)
            image = self._scaled
        width, height = image.width(), image.height()
        painter.drawImage(
            frame, image, QRectF(seen.x() * width, seen.y() * height, seen.width() * width, seen.height() * height)
        )
