"""Lets the user mark a region of an image: the drag, its outline, and a dialog with both."""

from PIL.Image import Image
from PySide6.QtCore import QPointF, QRectF, QSize, QSizeF, Qt, Signal
from PySide6.QtGui import QColor, QImage, QKeyEvent, QMouseEvent, QPainter, QPainterPath, QPaintEvent, QPen
from PySide6.QtWidgets import QDialog, QDialogButtonBox, QVBoxLayout, QWidget

from padtone_engine.core.measures import Region
from padtone_engine.wording.measures import describe_region
from padtone_gui.common.theme import theme_of
from padtone_gui.common.widgets import Line, label, named

WHOLE: Region = (0.0, 0.0, 1.0, 1.0)
KEYS_HINT = "Arrow keys move it, and with Shift they resize it."
_SNAPS = (0.0, 0.5, 1.0)
_SNAP_PIXELS = 5
_LEAST_PIXELS = 4  # less is a click
_STEP = 0.05
_MIDDLE: Region = (0.25, 0.25, 0.75, 0.75)
_ARROWS: dict[int, tuple[int, float]] = {
    Qt.Key.Key_Left: (0, -_STEP),
    Qt.Key.Key_Right: (0, _STEP),
    Qt.Key.Key_Up: (1, -_STEP),
    Qt.Key.Key_Down: (1, _STEP),
}


def dragged_region(start: QPointF, end: QPointF, image: QRectF) -> Region | None:
    """`image` is where the whole image lies, which under a zoom is more than is seen. None if it is too thin."""
    left, right = sorted(_share(point.x() - image.x(), image.width()) for point in (start, end))
    top, bottom = sorted(_share(point.y() - image.y(), image.height()) for point in (start, end))
    if min((right - left) * image.width(), (bottom - top) * image.height()) < _LEAST_PIXELS:
        return None
    return left, top, right, bottom


def nudged_region(region: Region | None, event: QKeyEvent) -> Region | None:
    """None if the key is no arrow. Without a region, the first arrow makes one."""
    if event.key() not in _ARROWS:
        return None
    if region is None:
        return _MIDDLE
    axis, step = _ARROWS[event.key()]
    edges, near, far = list(region), region[axis], region[axis + 2]
    if event.modifiers() & Qt.KeyboardModifier.ShiftModifier:
        edges[axis + 2] = min(max(far + step, min(far, near + _STEP)), 1.0)
    else:
        step = min(max(step, -near), 1 - far)
        edges[axis], edges[axis + 2] = near + step, far + step
    left, top, right, bottom = (round(edge, 3) for edge in edges)
    return left, top, right, bottom


def paint_region(painter: QPainter, region: Region, image: QRectF, seen: QRectF) -> None:
    """Black and white, so that it shows on any image. What lies outside is dimmed."""
    left, top, right, bottom = region
    width, height = image.width(), image.height()
    box = QRectF(image.x() + left * width, image.y() + top * height, (right - left) * width, (bottom - top) * height)
    outside = QPainterPath()
    outside.addRect(image)
    outside.addRect(box)
    painter.save()
    painter.setClipRect(seen, Qt.ClipOperation.IntersectClip)
    painter.fillPath(outside, QColor(0, 0, 0, 70))
    painter.setBrush(Qt.BrushStyle.NoBrush)
    for pen in (QPen(QColor("black"), 1), QPen(QColor("white"), 1, Qt.PenStyle.DashLine)):
        painter.setPen(pen)
        painter.drawRect(box.adjusted(0, 0, -1, -1))
    painter.restore()


def _share(pixels: float, side: float) -> float:
    snapped = (snap for snap in _SNAPS if abs(pixels - snap * side) <= _SNAP_PIXELS)
    return next(snapped, round(min(max(pixels / side, 0.0), 1.0), 3))


class RegionCanvas(QWidget):
    changed = Signal()

    def __init__(self, image: Image, region: Region | None) -> None:
        super().__init__()
        self.region = region
        rgb = image.convert("RGB")
        self._image = QImage(rgb.tobytes(), *rgb.size, 3 * rgb.width, QImage.Format.Format_RGB888).copy()
        self._start: QPointF | None = None
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.setCursor(Qt.CursorShape.CrossCursor)
        self.setMinimumSize(200, 200)

    @property
    def frame(self) -> QRectF:
        room = QRectF(self.rect()).adjusted(4, 4, -4, -4)
        frame = QRectF(QPointF(), QSizeF(self._image.size()).scaled(room.size(), Qt.AspectRatioMode.KeepAspectRatio))
        frame.moveCenter(room.center())
        return frame

    def sizeHint(self) -> QSize:
        return QSize(420, 420)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if event.button() == Qt.MouseButton.LeftButton:
            self._start = event.position()

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if self._start is not None and (region := dragged_region(self._start, event.position(), self.frame)):
            self._show(region)

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        self.mouseMoveEvent(event)
        self._start = None

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if region := nudged_region(self.region, event):
            self._show(region)
        else:
            super().keyPressEvent(event)

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform, self.frame.width() < self._image.width())
            painter.drawImage(self.frame, self._image)
            if self.region:
                paint_region(painter, self.region, self.frame, self.frame)
            if self.hasFocus():
                painter.setPen(QColor(theme_of(self).roles["prompt"]))
                painter.drawRect(self.frame.adjusted(-3, -3, 2, 2))

    def _show(self, region: Region) -> None:
        self.region = region
        self.update()
        self.changed.emit()


class RegionDialog(QDialog):
    def __init__(self, parent: QWidget | None, image: Image, region: Region | None) -> None:
        super().__init__(parent)
        self.setWindowTitle("Region")
        self.canvas, self._said = named(RegionCanvas(image, region), "Region"), Line()
        buttons = QDialogButtonBox(QDialogButtonBox.StandardButton.Ok | QDialogButtonBox.StandardButton.Cancel)
        self.ok = buttons.button(QDialogButtonBox.StandardButton.Ok)
        buttons.accepted.connect(self.accept)
        buttons.rejected.connect(self.reject)
        layout = QVBoxLayout(self)
        layout.addWidget(label(f"Drag over the part to measure. {KEYS_HINT}", "muted", wrap=True))
        layout.addWidget(self.canvas, 1)
        layout.addWidget(self._said)
        layout.addWidget(buttons)
        self.canvas.changed.connect(self._describe)
        self.canvas.setFocus()
        self._describe()

    def _describe(self) -> None:
        region = self.canvas.region
        self._said.say(describe_region(region).capitalize() if region else "No region yet")
        self.ok.setEnabled(region is not None)


def ask_region(parent: QWidget | None, image: Image, region: Region | None) -> Region | None:
    """None if the user cancels."""
    dialog = RegionDialog(parent, image, region)
    is_accepted = dialog.exec() == QDialog.DialogCode.Accepted
    dialog.deleteLater()
    return dialog.canvas.region if is_accepted else None
