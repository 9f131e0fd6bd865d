"""The grid: conditions as columns, seeds as rows."""

import re

from PySide6.QtCore import QEvent, QPointF, QRectF, QSizeF, Qt, Signal
from PySide6.QtGui import (
    QColor,
    QFont,
    QHelpEvent,
    QKeyEvent,
    QMouseEvent,
    QPainter,
    QPaintEvent,
    QPen,
    QResizeEvent,
    QWheelEvent,
)
from PySide6.QtWidgets import QAbstractScrollArea, QToolTip

from padtone_engine.export.answers import Answers
from padtone_engine.wording.descriptions import sentence, subtitle, title
from padtone_engine.wording.miniature_strip import miniature_strip
from padtone_gui.common.region import paint_region
from padtone_gui.common.theme import theme_of
from padtone_gui.common.widgets import tooltip
from padtone_gui.experiment.asking import Asking
from padtone_gui.experiment.board import BoardColumn, Cell
from padtone_gui.experiment.controller import Controller
from padtone_gui.experiment.scoring import Scoring
from padtone_gui.images.answer_lines import answer_lines
from padtone_gui.images.marking import Marking
from padtone_gui.images.picture import LinkedZoom, Picture

_TITLE = 44  # where a title ends if its subtitle takes one line
_HEADER = _TITLE + 33
_GAP = 6
_SCORES = 13  # the room under an image
_ANSWER_LINES = 3
_MIN_CELL = 112
_STALE_OPACITY = 0.3
_PREVIEW_OPACITY = 0.6
_CENTRE = Qt.AlignmentFlag.AlignCenter
_MOVES: dict[int, tuple[int, int]] = {
    Qt.Key.Key_Left: (-1, 0),
    Qt.Key.Key_Right: (1, 0),
    Qt.Key.Key_Up: (0, -1),
    Qt.Key.Key_Down: (0, 1),
}


class Grid(QAbstractScrollArea):
    cell_chosen = Signal()

    def __init__(self, controller: Controller, scoring: Scoring, asking: Asking, zoom: LinkedZoom) -> None:
        super().__init__()
        self.setObjectName("plain")
        self.setAccessibleName("Images")
        self._controller, self._scoring, self._zoom = controller, scoring, zoom
        self._asking, self.marking = asking, Marking(asking)
        self._question, self._answer_room = "", 0  # under each image, besides that for its scores
        self._chosen = (0, 0)
        self._span = controller.experiment.span
        self._pictures: dict[str, Picture] = {}
        self._cell_size, self._margin = QSizeF(), 0.0
        self._dragged_from: QPointF | None = None
        controller.board_changed.connect(self._refresh)
        scoring.changed.connect(self.viewport().update)
        zoom.moved.connect(self.viewport().update)
        asking.changed.connect(self._follow_asking)
        self.marking.changed.connect(self._follow_asking)

    @property
    def chosen(self) -> tuple[int, int]:
        board = self._controller.board
        return min(self._chosen[0], len(board.columns) - 1), min(self._chosen[1], len(board.seeds) - 1)

    @property
    def chosen_cell(self) -> Cell:
        column, row = self.chosen
        return self._controller.board.columns[column].cells[row]

    @property
    def _foot(self) -> int:
        return self._answer_room + _SCORES + _GAP

    def answer_at(self, column: int, row: int) -> tuple[str, str] | None:
        """The answer and the probability that stand under the cell."""
        return self._answer(self._controller.board.columns[column].cells[row], self._asking.answers)

    def choose(self, column: int, row: int) -> None:
        self._chosen = max(column, 0), max(row, 0)
        rect, room = self.cell_rect(*self.chosen), self.viewport().rect()
        for bar, before, after in (
            (self.horizontalScrollBar(), rect.left() - self._margin, rect.right() + _GAP - room.width()),
            (self.verticalScrollBar(), rect.top() - _HEADER, rect.bottom() + self._foot - room.height()),
        ):
            bar.setValue(bar.value() + round(min(before, 0) or max(after, 0)))
        self.viewport().update()
        self.cell_chosen.emit()

    def cell_rect(self, column: int, row: int) -> QRectF:
        x = self._margin + column * (self._cell_size.width() + _GAP) - self.horizontalScrollBar().value()
        y = _HEADER + row * (self._cell_size.height() + self._foot) - self.verticalScrollBar().value()
        return QRectF(QPointF(x, y), self._cell_size)

    def header_rect(self, column: int) -> QRectF:
        return QRectF(self.cell_rect(column, 0).x(), 0, self._cell_size.width(), _HEADER)

    def unpin_rect(self, column: int) -> QRectF:
        return QRectF(self.header_rect(column).right() - 14, _TITLE - 30, 14, 18)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        point = event.position()
        for index, column in enumerate(self._controller.board.columns):
            if column.column.kind == "pinned" and self.unpin_rect(index).contains(point):
                self._unpin(column)
                return
        if (place := self._place_at(point)) is None:
            return
        if self.marking.is_on or (self._asking.question and event.modifiers() & Qt.KeyboardModifier.ShiftModifier):
            shown = self._controller.board.columns[place[0]].cells[place[1]].shown
            if shown and (picture := self._pictures.get(shown.request.key)):
                frame = picture.frame_in(self.cell_rect(*place))
                self.marking.press(point, self._zoom.whole_image(frame), frame)
        else:
            self._dragged_from = point
            self.choose(*place)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        self.marking.move(event.position())
        if self._dragged_from is not None:
            self._zoom.pan(event.position() - self._dragged_from, self.cell_rect(0, 0))
            self._dragged_from = event.position()

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        self._dragged_from = None
        self.marking.release(event.position())

    def event(self, event: QEvent) -> bool:
        """While a region is being marked, Esc gives that up, and does not clear the selection."""
        is_override = event.type() == QEvent.Type.ShortcutOverride
        if is_override and isinstance(event, QKeyEvent) and event.key() == Qt.Key.Key_Escape and self.marking.is_on:
            event.accept()
            return True
        return super().event(event)

    def wheelEvent(self, event: QWheelEvent) -> None:
        place = self._place_at(event.position())
        if place and event.modifiers() & Qt.KeyboardModifier.ControlModifier:
            self._zoom.scale_at(1.002 ** event.angleDelta().y(), event.position(), self.cell_rect(*place))
        else:
            super().wheelEvent(event)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if self.marking.take_key(event):
            return
        column, row = self.chosen
        if move := _MOVES.get(event.key()):
            self.choose(column + move[0], row + move[1])
        elif event.key() == Qt.Key.Key_Delete:
            self._unpin(self._controller.board.columns[column])
        else:
            super().keyPressEvent(event)

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._lay_out()

    def viewportEvent(self, event: QEvent) -> bool:
        if not isinstance(event, QHelpEvent):
            return super().viewportEvent(event)
        text, described = "", self._controller.described
        for index, column in enumerate(self._controller.board.columns):
            condition = column.column.condition
            if self.header_rect(index).contains(event.pos()) and condition and described:
                text = column.error or (
                    sentence(condition, described.tokens.shortened(condition.padding))
                    if self._controller.is_described
                    else ""
                )
        if place := self._place_at(QPointF(event.pos())):
            text = self._controller.board.columns[place[0]].cells[place[1]].error
        # The answer may be cut short, so it is also the tip of its image and of the line that it stands in.
        place = place or self._place_at(QPointF(event.pos()) - QPointF(0, self._answer_room))
        if place and (answer := self.answer_at(*place)):
            text = " ".join(answer)
        QToolTip.showText(event.globalPos(), tooltip(text), self)
        return True

    def paintEvent(self, event: QPaintEvent) -> None:
        board, theme, room = self._controller.board, theme_of(self), QRectF(self.viewport().rect())
        answers = self._asking.answers
        with QPainter(self.viewport()) as painter:
            painter.setClipRect(room.adjusted(self._margin - 3, _HEADER - 3, 0, 0))
            for index, column in enumerate(board.columns):
                for row, cell in enumerate(column.cells):
                    if (rect := self.cell_rect(index, row)).adjusted(0, 0, 0, self._foot).intersects(room):
                        self._paint_cell(painter, rect, cell, column, row, answers)
            if board.columns:
                painter.setBrush(Qt.BrushStyle.NoBrush)
                painter.setPen(QPen(QColor(theme.text), 2))
                painter.drawRoundedRect(self.cell_rect(*self.chosen).adjusted(-2, -2, 2, 2), 2, 2)
            painter.setClipRect(room.adjusted(0, _HEADER, 0, 0))
            painter.setPen(QColor(theme.muted))
            for row, seed in enumerate(board.seeds):
                rect = QRectF(0, self.cell_rect(0, row).y(), self._margin - _GAP, self._cell_size.height())
                painter.drawText(rect, _CENTRE, f"#{seed}")
            painter.setClipRect(room.adjusted(self._margin, 0, 0, 0))
            for index, column in enumerate(board.columns):
                self._paint_header(painter, index, column)

    def _paint_cell(
        self, painter: QPainter, rect: QRectF, cell: Cell, column: BoardColumn, row: int, answers: Answers | None
    ) -> None:
        theme = theme_of(self)
        painter.fillRect(rect, QColor(theme.card))
        preview = self._controller.activity and self._controller.activity.preview
        if preview and preview.cell == cell.wanted and (cell.stale or cell.shown is None):
            painter.setOpacity(_PREVIEW_OPACITY)
            Picture(preview.image).paint(painter, rect, self._zoom)
            painter.setOpacity(1)
            painter.setPen(QColor(theme.text))
            painter.drawText(rect, _CENTRE, "preview")
            return
        if cell.shown and not cell.shown.provenance.blanked:
            painter.setOpacity(_STALE_OPACITY if cell.stale else 1)
            if (key := cell.shown.request.key) not in self._pictures:
                self._pictures[key] = Picture(cell.shown.image)
            self._pictures[key].paint(painter, rect, self._zoom)
            if region := self.marking.shown:
                frame = self._pictures[key].frame_in(rect)
                paint_region(painter, region, self._zoom.whole_image(frame), frame)
            painter.setOpacity(1)
        if column.column.condition is None and not column.error:
            text = "Drag over tokens in the strip to fill this column" if row == 0 else ""
        elif cell.stale or cell.shown is None:
            waiting = self._controller.activity or not self._controller.is_described
            text = cell.error or ("out of date" if cell.stale else "…" if waiting else "Press Generate")
        elif cell.shown.provenance.blanked:
            text = "Blanked by the checkpoint's safety checker"
        else:
            # Spare room goes last, or the scores would seem to be those of the image below.
            taken = self._paint_answer(painter, rect, cell, answers)
            self._paint_scores(painter, rect.translated(0, taken), cell.shown.request.key)
            return
        painter.setPen(QColor(theme.warning if cell.error else theme.text if cell.stale else theme.muted))
        painter.drawText(rect.adjusted(8, 4, -8, -4), _CENTRE | Qt.TextFlag.TextWordWrap, text)

    def _answer(self, cell: Cell, answers: Answers | None) -> tuple[str, str] | None:
        if answers is None or answers.region != self.marking.shown or cell.shown is None or cell.stale:
            return None
        key = cell.shown.request.key
        return answers.texts(key) if key in answers.replies and not cell.shown.provenance.blanked else None

    def _paint_answer(self, painter: QPainter, rect: QRectF, cell: Cell, answers: Answers | None) -> int:
        """Gives the height that it took."""
        if (answer := self._answer(cell, answers)) is None:
            return 0
        metrics = self.fontMetrics()
        lines = answer_lines(*answer, metrics, int(rect.width()), self._answer_room // metrics.height())
        height = len(lines) * metrics.height()
        painter.setPen(QColor(theme_of(self).text))
        painter.drawText(QRectF(rect.x(), rect.bottom() + 2, rect.width(), height), _CENTRE, "\n".join(lines))
        return height

    def _paint_scores(self, painter: QPainter, rect: QRectF, key: str) -> None:
        if scores := self._scoring.scores.get(key):
            small = QFont(self.font())
            small.setPointSizeF(small.pointSizeF() * 0.85)
            names = ("CLIP", "to full") if rect.width() > 135 else ("CLIP", "full")
            text = "  ".join(
                f"{name} {value:.2f}" for name, value in zip(names, scores, strict=True) if value is not None
            )
            painter.save()
            painter.setFont(small)
            painter.setPen(QColor(theme_of(self).muted))
            painter.drawText(QRectF(rect.x(), rect.bottom() + 2, rect.width(), _SCORES), _CENTRE, text)
            painter.restore()

    def _paint_header(self, painter: QPainter, index: int, column: BoardColumn) -> None:
        theme, rect, condition = theme_of(self), self.header_rect(index), column.column.condition
        bold, small = QFont(self.font()), QFont(self.font())
        bold.setBold(True)
        small.setPointSizeF(small.pointSizeF() * 0.9)
        painter.setFont(small)
        painter.setPen(QColor(theme.muted))
        room = QRectF(rect.x(), 0, rect.width(), _TITLE + 16)
        # Only the diffusion level has windows, so they can stand for it where room is short.
        sites = re.sub(r"^diffusion · (?=blocks .* steps)", "", subtitle(condition)) if condition else ""
        room.setBottom(_draw_fitted(painter, room, sites, " · ") - 1)
        painter.setFont(bold)
        if column.column.kind == "pinned":
            painter.drawText(self.unpin_rect(index), _CENTRE, "×")
            room.adjust(0, 0, -14, 0)
        painter.setPen(QColor(theme.text))
        _draw_fitted(painter, room, title(condition) if condition else "Selection", " ")
        described = self._controller.described
        if condition and described and self._controller.is_described and column.cells[0].wanted:
            for x, y, width, height, role in miniature_strip(
                column.patch, described.tokens.shortened(condition.padding)
            ):
                left = rect.x() + x * rect.width()
                theme.paint_role(painter, QRectF(left, _HEADER - 14 + 8 * y, width * rect.width(), 8 * height), role)

    def _unpin(self, column: BoardColumn) -> None:
        if column.column.kind == "pinned":
            kept = tuple(pin for pin in self._controller.experiment.pinned if pin != column.column.condition)
            self._controller.change(pinned=kept)

    def _place_at(self, point: QPointF) -> tuple[int, int] | None:
        board = self._controller.board
        places = ((column, row) for column in range(len(board.columns)) for row in range(len(board.seeds)))
        in_body = point.y() >= _HEADER and point.x() >= self._margin
        return next((place for place in places if in_body and self.cell_rect(*place).contains(point)), None)

    def _refresh(self) -> None:
        board, span = self._controller.board, self._controller.experiment.span
        shown = {cell.shown.request.key for column in board.columns for cell in column.cells if cell.shown}
        self._pictures = {key: picture for key, picture in self._pictures.items() if key in shown}
        self._lay_out()
        if span != self._span:
            self._span = span
            # A new selection is what the user wants to see; a cleared one leaves an empty column.
            column = len(board.columns) - 1
            self.choose(column if span else min(self._chosen[0], column - 1), self._chosen[1])
        self.viewport().update()

    def _follow_asking(self) -> None:
        if self._asking.question != self._question:
            self._question = self._asking.question
            self._answer_room = self.fontMetrics().height() if self._question else 0
        self._lay_out()
        self.viewport().setCursor(Qt.CursorShape.CrossCursor if self.marking.is_on else Qt.CursorShape.ArrowCursor)
        self.viewport().update()

    def _lay_out(self) -> None:
        """The room for answers only grows during a question, so that the images stay still as answers come and go."""
        self._size_cells()
        answers, metrics, width = self._asking.answers, self.fontMetrics(), int(self._cell_size.width())
        if answers and answers.replies:
            lines = max(
                len(answer_lines(*answers.texts(key), metrics, width, _ANSWER_LINES)) for key in answers.replies
            )
            if lines * metrics.height() > self._answer_room:
                self._answer_room = lines * metrics.height()
                self._lay_out()

    def _size_cells(self) -> None:
        board, room = self._controller.board, self.maximumViewportSize()
        if not board.columns:
            return
        columns, rows = len(board.columns), len(board.seeds)
        images = (cell.shown.image for column in board.columns for cell in column.cells if cell.shown)
        aspect = next((image.height / image.width for image in images), 1.0)
        self._margin = self.fontMetrics().horizontalAdvance(f"#{max(board.seeds)}") + 2 * _GAP
        across = (room.width() - self._margin) / columns - _GAP
        down = ((room.height() - _HEADER) / rows - self._foot) / aspect
        if down < min(across, 1.5 * _MIN_CELL):  # it will scroll anyway, so use the width
            down, across = across, across - self.verticalScrollBar().sizeHint().width() / columns
        width = int(max(_MIN_CELL, min(across, down)))
        self._cell_size = QSizeF(width, int(width * aspect))
        wide = self._margin + columns * (width + _GAP)
        high = _HEADER + rows * (self._cell_size.height() + self._foot)
        # Each scroll bar takes room, and so could keep the other in being.
        view = room if wide <= room.width() and high <= room.height() else self.viewport().size()
        for bar, needed, seen in (
            (self.horizontalScrollBar(), wide, view.width()),
            (self.verticalScrollBar(), high, view.height()),
        ):
            bar.setRange(0, max(0, int(needed - seen)))
            bar.setPageStep(seen)
            bar.setSingleStep(30)


def _draw_fitted(painter: QPainter, rect: QRectF, text: str, separator: str) -> float:
    """Draws at the bottom, on two lines if one is too short, and gives the text's top."""
    metrics, width, parts = painter.fontMetrics(), int(rect.width()), text.split(separator)
    lines = [text]
    if metrics.horizontalAdvance(text) > width - 2 and len(parts) > 1:
        splits = ([separator.join(parts[:at]), separator.join(parts[at:])] for at in range(1, len(parts)))
        lines = min(splits, key=lambda pair: max(map(len, pair)))
    text = "\n".join(metrics.elidedText(line, Qt.TextElideMode.ElideMiddle, width) for line in lines)
    painter.drawText(rect, Qt.AlignmentFlag.AlignHCenter | Qt.AlignmentFlag.AlignBottom, text)
    return rect.bottom() - len(lines) * metrics.height()
