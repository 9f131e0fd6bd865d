"""The strip as a control: selecting rows by mouse and keyboard."""

from PySide6.QtCore import QEvent, QPointF, Qt, Signal
from PySide6.QtGui import QKeyEvent, QKeySequence, QMouseEvent

from padtone_engine.core.ranges import runs
from padtone_engine.core.tokens import POOLED, Position, Selection
from padtone_gui.strip.gestures import Gesture
from padtone_gui.strip.painting import LANE_HEIGHT
from padtone_gui.strip.view import StripView

_EDGE_REACH = 4
_CTRL, _SHIFT = Qt.KeyboardModifier.ControlModifier, Qt.KeyboardModifier.ShiftModifier
_MOVES: dict[int, int] = {
    Qt.Key.Key_Left: -1,
    Qt.Key.Key_Right: 1,
    Qt.Key.Key_PageUp: -10,
    Qt.Key.Key_PageDown: 10,
    Qt.Key.Key_Home: -(10**6),
    Qt.Key.Key_End: 10**6,
}
_ZOOMS: dict[int, float] = {Qt.Key.Key_Plus: 1.5, Qt.Key.Key_Equal: 1.5, Qt.Key.Key_Minus: 1 / 1.5}


class TokenStrip(StripView):
    previewed = Signal(object)  # the Selection under a drag, or None when the drag is given up
    chosen = Signal(object)
    escaped = Signal()
    hovered = Signal(object)  # the Position under the pointer or the keyboard's cursor, or None

    def __init__(self) -> None:
        super().__init__()
        self.setAccessibleName("Token strip")
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.viewport().setMouseTracking(True)
        self.links_lanes = True
        # The last gesture and what it selected. Shift goes on with it while that is still the selection.
        self._gesture: Gesture | None = None
        self._reached: Selection = frozenset()
        self._grab_offset: float | None = None  # set during a drag

    def mousePressEvent(self, event: QMouseEvent) -> None:
        point = event.position()
        position = self.position_at(point)
        if event.button() != Qt.MouseButton.LeftButton or position is None:
            return
        self.cursor_position, self._grab_offset = None, 0.0
        if event.modifiers() & _CTRL or position == POOLED:
            self._gesture = self._toggling(position)
        elif event.modifiers() & _SHIFT:
            self._gesture = self._continued(position)
        elif edge := self._edge_at(point):
            fixed_end, position = edge
            self._gesture = self._resizing(fixed_end, position)
            self._grab_offset = self.point_of(position).x() - point.x()
        else:
            self._gesture = self._starting(position)
        self._reached = self._gesture.reaching(position)
        self.previewed.emit(self._reached)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if self._gesture is None or self._grab_offset is None:
            self.hovered.emit(self.position_at(event.position()))
            on_edge = self._edge_at(event.position())
            self.viewport().setCursor(Qt.CursorShape.SizeHorCursor if on_edge else Qt.CursorShape.ArrowCursor)
            return
        for geometry in self.lanes:
            if geometry.lane.name == self._gesture.anchor.lane:
                x = event.position().x() + self._grab_offset - self.origin()
                position = Position(geometry.lane.name, geometry.row_at(x))
                self._reached = self._gesture.reaching(position)
                self.reveal(position)
                self.previewed.emit(self._reached)

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        if event.button() == Qt.MouseButton.LeftButton and self._grab_offset is not None:
            self._grab_offset = None
            self.hovered.emit(None)
            self.chosen.emit(self._reached)

    def event(self, event: QEvent) -> bool:
        if event.type() in (QEvent.Type.Leave, QEvent.Type.FocusOut):
            self.hovered.emit(None)
        is_escape = isinstance(event, QKeyEvent) and event.key() == Qt.Key.Key_Escape
        if is_escape and event.type() == QEvent.Type.ShortcutOverride:
            event.accept()
            return True
        return super().event(event)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        key = event.key()
        if self.tokens is None:
            if key == Qt.Key.Key_Escape:
                self.escaped.emit()
            event.ignore()
            return
        order = [Position(lane.name, row) for lane in self.tokens.lanes for row in range(len(lane.ids))]
        last_row = len(order) - 1
        if self.tokens.pooled:
            order.append(POOLED)
        here = self.cursor_position or min(self.marks.selected, key=order.index, default=order[0])
        if key == Qt.Key.Key_Escape and self._grab_offset is not None:
            self._grab_offset = None
            self.previewed.emit(None)
        elif key == Qt.Key.Key_Escape:
            self.chosen.emit(frozenset())
            self.escaped.emit()
        elif event.matches(QKeySequence.StandardKey.SelectAll):
            self.chosen.emit(self.tokens.positions)
        elif key in _ZOOMS:
            self.zoom_by(_ZOOMS[key], here)
        elif key in (Qt.Key.Key_Up, Qt.Key.Key_Down):
            point = self.point_of(here) + QPointF(0, LANE_HEIGHT if key == Qt.Key.Key_Down else -LANE_HEIGHT)
            if geometry := self.lane_at(point):
                self.cursor_position = Position(geometry.lane.name, geometry.row_at(point.x() - self.origin()))
                self._gesture = None
        elif key in _MOVES:
            # Only a single step leaves the rows for the pooled chip.
            last = len(order) - 1 if key == Qt.Key.Key_Right else last_row
            self.cursor_position = order[min(max(order.index(here) + _MOVES[key], 0), last)]
            self.reveal(self.cursor_position)
            self.hovered.emit(self.cursor_position)
            self.setAccessibleDescription(self.explain(self.cursor_position))
            if event.modifiers() & _SHIFT:
                self._choose(self._continued(here), self.cursor_position)
            else:
                self._gesture = None
        elif key in (Qt.Key.Key_Space, Qt.Key.Key_Return, Qt.Key.Key_Enter):
            self.cursor_position = here
            self._choose(self._toggling(here) if key == Qt.Key.Key_Space else self._starting(here), here)
        else:
            event.ignore()
        self.viewport().update()

    def _starting(self, anchor: Position, base: Selection = frozenset(), *, adding: bool = True) -> Gesture:
        return Gesture(anchor, base, adding, self.tokens if self.links_lanes else None)

    def _toggling(self, position: Position) -> Gesture:
        return self._starting(position, self.marks.selected, adding=position not in self.marks.selected)

    def _resizing(self, fixed_end: Position, moving_end: Position) -> Gesture:
        return self._starting(fixed_end, self.marks.selected - self._starting(fixed_end).reaching(moving_end))

    def _choose(self, gesture: Gesture, position: Position) -> None:
        self._gesture, self._reached = gesture, gesture.reaching(position)
        self.chosen.emit(self._reached)

    def _continued(self, position: Position) -> Gesture:
        """The gesture that Shift extends: the last one, or else one that moves the nearest end of the selection."""
        selected = self.marks.selected
        if self._gesture and self._reached == selected and self._gesture.anchor != POOLED:
            return self._gesture
        ends = [(fixed, moving) for fixed, moving, _ in self._ends() if moving.lane == position.lane]
        nearest = min(ends, key=lambda end: abs(end[1].row - position.row), default=None)
        # From a keyboard cursor that is on no end, Shift starts another range.
        if nearest is None or (self.cursor_position and nearest[1] != position):
            return self._starting(position, selected)
        return self._resizing(*nearest)

    def _edge_at(self, point: QPointF) -> tuple[Position, Position] | None:
        geometry, x = self.lane_at(point), point.x() - self.origin()
        ends = [end for end in self._ends() if geometry and end[0].lane == geometry.lane.name]
        nearest = min(ends, key=lambda end: abs(end[2] - x), default=None)
        return nearest[:2] if nearest and abs(nearest[2] - x) <= _EDGE_REACH else None

    def _ends(self) -> list[tuple[Position, Position, float]]:
        """For each end of each selected run: the other end, this end, and this end's edge."""
        ends = []
        for geometry in self.lanes:
            for run in runs(geometry.lane.rows_in(self.marks.selected)):
                first, last = Position(geometry.lane.name, run[0]), Position(geometry.lane.name, run[-1])
                ends += [(last, first, geometry.edges[run.start]), (first, last, geometry.edges[run.stop])]
        return ends
