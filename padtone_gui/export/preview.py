"""A figure's picture, scaled to fit."""

from PySide6.QtCore import Qt
from PySide6.QtGui import QPainter, QPaintEvent, QPixmap
from PySide6.QtWidgets import QSizePolicy, QWidget


class Preview(QWidget):
    def __init__(self) -> None:
        super().__init__(accessibleName="Preview")
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Expanding)
        self.setMinimumSize(160, 100)
        self.picture, self._scaled = QPixmap(), QPixmap()
        self.is_stale = False

    def show_png(self, png: bytes) -> None:
        self.picture, self._scaled, self.is_stale = QPixmap(), QPixmap(), False
        self.picture.loadFromData(png)
        self.update()

    def dim(self) -> None:
        self.is_stale = True
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        if self.picture.isNull():
            return
        ratio = self.devicePixelRatioF()
        size = self.picture.size().scaled(self.size() * ratio, Qt.AspectRatioMode.KeepAspectRatio)
        if self._scaled.size() != size:
            self._scaled = self.picture.scaled(size, mode=Qt.TransformationMode.SmoothTransformation)
            self._scaled.setDevicePixelRatio(ratio)
        with QPainter(self) as painter:
            painter.setOpacity(0.3 if self.is_stale else 1)
            painter.drawPixmap(
                round((self.width() - size.width() / ratio) / 2),
                round((self.height() - size.height() / ratio) / 2),
                self._scaled,
            )
