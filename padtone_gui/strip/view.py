"""The strip as a picture: layout, scrolling, zoom and tooltips."""

from PySide6.QtCore import QEvent, QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QHelpEvent, QPainter, QPaintEvent, QResizeEvent, QWheelEvent
from PySide6.QtWidgets import QAbstractScrollArea, QToolTip

from padtone_engine.core.tokens import POOLED, Position, Tokens
from padtone_gui.common.theme import theme_of
from padtone_gui.common.widgets import tooltip
from padtone_gui.strip.geometry import PAD_CHIP_WIDTH, LaneGeometry
from padtone_gui.strip.painting import CHIP_HEIGHT, LANE_HEIGHT, RULER_HEIGHT, Marks, StripOverlay, StripPainter

_NAME_WIDTH = 48
_POOLED_WIDTH = 76
_INSET = 3


class StripView(QAbstractScrollArea):
    def __init__(self) -> None:
        super().__init__()
        self.setObjectName("plain")
        self.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.horizontalScrollBar().setSingleStep(24)
        self.tokens: Tokens | None = None
        self.marks = Marks()
        self.overlay = StripOverlay()
        self.cursor_position: Position | None = None  # the keyboard's
        self.lanes: list[LaneGeometry] = []
        self.placeholder = ""
        self._zoom = 1.0

    def show_tokens(self, tokens: Tokens | None, marks: Marks, placeholder: str = "") -> None:
        self.marks, self.placeholder = marks, placeholder
        if tokens != self.tokens or not self.lanes:
            self.tokens, self.cursor_position = tokens, None
            self.setFixedHeight(LANE_HEIGHT * (len(tokens.lanes) if tokens else 1) + 10)
            self._lay_out()
        self.viewport().update()

    def show_overlay(self, overlay: StripOverlay) -> None:
        if overlay != self.overlay:
            self.overlay = overlay
            self.viewport().update()

    def point_of(self, position: Position) -> QPointF:
        if position == POOLED:
            return self._pooled_rect().center()
        index = [geometry.lane.name for geometry in self.lanes].index(position.lane)
        x = self.lanes[index].middle(position.row) + self.origin()
        return QPointF(x, index * LANE_HEIGHT + RULER_HEIGHT + CHIP_HEIGHT / 2)

    def position_at(self, point: QPointF) -> Position | None:
        if self.tokens and self.tokens.pooled and self._pooled_rect().contains(point):
            return POOLED
        geometry, x = self.lane_at(point), point.x() - self.origin()
        if geometry and self._rows_rect().contains(point) and x <= geometry.edges[-1] + _INSET:
            return Position(geometry.lane.name, geometry.row_at(x))
        return None

    def lane_at(self, point: QPointF) -> LaneGeometry | None:
        index = int(point.y() // LANE_HEIGHT)
        return self.lanes[index] if 0 <= index < len(self.lanes) else None

    def origin(self) -> float:
        """Where row 0 starts, in the viewport."""
        return _NAME_WIDTH + _INSET - self.horizontalScrollBar().value()

    def reveal(self, position: Position) -> None:
        x, rows = self.point_of(position).x(), self._rows_rect()
        if position != POOLED:
            overshoot = max(0, x - rows.right() + 20) + min(0, x - rows.left() - 20)
            self.horizontalScrollBar().setValue(self.horizontalScrollBar().value() + round(overshoot))

    def zoom_by(self, factor: float, about: Position | None) -> None:
        if factor > 1 and all(geometry.pad_width >= PAD_CHIP_WIDTH for geometry in self.lanes):
            return
        before = self.point_of(about).x() if about else 0
        self._zoom = max(1.0, self._zoom * factor)
        self._lay_out()
        moved = self.point_of(about).x() - before if about else 0
        self.horizontalScrollBar().setValue(self.horizontalScrollBar().value() + round(moved))
        self.viewport().update()

    def wheelEvent(self, event: QWheelEvent) -> None:
        turn = event.angleDelta().y() or event.angleDelta().x()
        if event.modifiers() & Qt.KeyboardModifier.ControlModifier:
            self.zoom_by(1.003**turn, self.position_at(event.position()))
        else:
            self.horizontalScrollBar().setValue(self.horizontalScrollBar().value() - turn)

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._lay_out()

    def viewportEvent(self, event: QEvent) -> bool:
        if isinstance(event, QHelpEvent):
            position = self.position_at(QPointF(event.pos()))
            QToolTip.showText(
                event.globalPos(),
                tooltip(f"{self.explain(position)}\n{self.overlay.tips.get(position, '')}".strip()) if position else "",
                self,
            )
            return True
        return super().viewportEvent(event)

    def explain(self, position: Position) -> str:
        assert self.tokens
        if position == POOLED:
            text = "The pooled vector: a summary of the prompt that steers every block."
            text += f"\nSource: {self.marks.pooled_source}."
            if (cut := self.tokens.pooled_cut) > 0:
                text += f"\nIts encoder drops {cut} tokens of this prompt."
            return text
        lane = next(lane for lane in self.tokens.lanes if lane.name == position.lane)
        row = position.row
        if row in lane.pads:
            kind = "masked pad" if lane.pads_masked else "pad"
        else:
            kind = "special" if lane.is_special(row) else "prompt"
        clean = lane.clean_name(row, self.marks.clean)
        token = f"{lane.tokens[row]}, id {lane.ids[row]}"
        return f"Row {lane.first_row + row} ({kind}): {token}\nIts clean row encodes: {clean}"

    def paintEvent(self, event: QPaintEvent) -> None:
        theme = theme_of(self)
        with QPainter(self.viewport()) as painter:
            if self.tokens is None:
                painter.setPen(QColor(theme.muted))
                flags = Qt.AlignmentFlag.AlignCenter | Qt.TextFlag.TextWordWrap
                painter.drawText(self.viewport().rect(), flags, self.placeholder)
                return
            strip = StripPainter(
                painter, theme, self.marks, self.overlay, self.cursor_position if self.hasFocus() else None
            )
            if self.tokens.pooled:
                strip.pooled(self._pooled_rect(), truncated=self.tokens.pooled_cut > 0)
            rows = self._rows_rect()
            for index, geometry in enumerate(self.lanes):
                top = index * LANE_HEIGHT
                strip.lane_name(QRectF(0, top + RULER_HEIGHT, _NAME_WIDTH, CHIP_HEIGHT), geometry)
                painter.save()
                painter.setClipRect(rows)
                painter.translate(self.origin(), top)
                strip.lane(geometry, rows.left() - self.origin(), rows.right() - self.origin())
                painter.restore()

    def _rows_rect(self) -> QRectF:
        pooled = _POOLED_WIDTH + 14 if self.tokens and self.tokens.pooled else 0
        return QRectF(_NAME_WIDTH, 0, self.viewport().width() - _NAME_WIDTH - pooled, self.height())

    def _pooled_rect(self) -> QRectF:
        return QRectF(self.viewport().width() - _POOLED_WIDTH - _INSET, RULER_HEIGHT, _POOLED_WIDTH, CHIP_HEIGHT)

    def _lay_out(self) -> None:
        room = self._rows_rect().width() - 2 * _INSET
        measure = self.fontMetrics().horizontalAdvance
        lanes = self.tokens.lanes if self.tokens else ()
        self.lanes = [LaneGeometry.fit(lane, room, self._zoom, measure) for lane in lanes]
        widest = max((geometry.edges[-1] for geometry in self.lanes), default=0)
        self.horizontalScrollBar().setRange(0, max(0, round(widest - room)))
        self.horizontalScrollBar().setPageStep(int(room))
