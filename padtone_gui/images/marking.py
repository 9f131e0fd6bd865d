"""The region that the user is marking on the grid, until the judge is asked about it."""

from PySide6.QtCore import QObject, QPointF, QRectF, Qt, Signal
from PySide6.QtGui import QKeyEvent

from padtone_engine.core.measures import Region
from padtone_gui.common.region import dragged_region, nudged_region
from padtone_gui.experiment.asking import Asking


class Marking(QObject):
    changed = Signal()

    def __init__(self, asking: Asking) -> None:
        super().__init__(asking)
        self._asking = asking
        self.is_on = False
        self.draft: Region | None = None
        self._drag: tuple[QPointF, QRectF, QRectF] | None = None
        asking.changed.connect(self._end_without_question)

    @property
    def shown(self) -> Region | None:
        return self.draft or self._asking.region

    def switch(self, is_on: bool) -> None:
        self.is_on, self.draft, self._drag = is_on, None, None
        self.changed.emit()

    def press(self, point: QPointF, image: QRectF, seen: QRectF) -> None:
        """`image` is where the whole image would lie, and `seen` the part of that on show."""
        self.switch(True)
        self._drag = point, image, seen

    def move(self, point: QPointF) -> None:
        if self._drag:
            start, image, seen = self._drag
            x, y = min(max(point.x(), seen.left()), seen.right()), min(max(point.y(), seen.top()), seen.bottom())
            self.draft = dragged_region(start, QPointF(x, y), image)
            self.changed.emit()

    def release(self, point: QPointF) -> None:
        if self._drag:
            self.move(point)
            self._finish()

    def take_key(self, event: QKeyEvent) -> bool:
        """Whether the key was for the region."""
        if not self.is_on:
            return False
        if region := nudged_region(self.shown, event):
            self.draft = region
            self.changed.emit()
        elif event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter):
            self._finish()
        elif event.key() == Qt.Key.Key_Escape:
            self.switch(False)
        else:
            return False
        return True

    def _finish(self) -> None:
        self._asking.mark(self.shown)
        self.switch(False)

    def _end_without_question(self) -> None:
        if self.is_on and not self._asking.question:
            self.switch(False)
