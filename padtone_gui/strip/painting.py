"""Paints a lane and the pooled chip. Selection is an outline; what comes from the clean run is hatched."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QColor, QFont, QFontMetricsF, QPainter, QPen, qGray

from padtone_engine.core.ranges import runs
from padtone_engine.core.tokens import POOLED, Clean, Position, Selection
from padtone_engine.wording.miniature_strip import Role
from padtone_gui.common.theme import Theme
from padtone_gui.strip.geometry import LaneGeometry

RULER_HEIGHT = 16
CHIP_HEIGHT = 26
_BAR_HEIGHT = 13
_BARS_END = RULER_HEIGHT + CHIP_HEIGHT + 3 + _BAR_HEIGHT
LANE_HEIGHT = _BARS_END + 14
_CENTRE = Qt.AlignmentFlag.AlignCenter | Qt.TextFlag.TextDontClip


@dataclass(frozen=True)
class Marks:
    selected: Selection = frozenset()
    cleaned: Selection = frozenset()
    clean: Clean = "empty"
    pooled_source: str = "prompt"
    stand_ins: Mapping[Position, str] = field(default_factory=dict)  # what each cleaned row holds


@dataclass(frozen=True)
class StripOverlay:
    """Measurements laid over the strip, each with its value in words."""

    bars: Sequence[float] = ()  # by the denoiser's row, where 1 is a full bar
    shades: Mapping[Position, QColor] = field(default_factory=dict)
    tips: Mapping[Position, str] = field(default_factory=dict)


class StripPainter:
    def __init__(
        self, painter: QPainter, theme: Theme, marks: Marks, overlay: StripOverlay, cursor: Position | None
    ) -> None:
        self._painter, self._theme, self._marks, self._cursor = painter, theme, marks, cursor
        self._overlay = overlay
        self._font = painter.font()
        self._small = QFont(self._font)
        self._small.setPointSizeF(self._font.pointSizeF() * 0.85)
        self._special = QFont(self._small)
        self._special.setItalic(True)

    def lane(self, geometry: LaneGeometry, left: float, right: float) -> None:
        """Paints the rows between `left` and `right`, with the lane's top at y = 0."""
        lane = geometry.lane
        visible = range(geometry.row_at(left), geometry.row_at(right) + 1)
        for row in visible:
            position, is_pad = Position(lane.name, row), row in lane.pads
            label = ("pad" if geometry.pad_width >= 30 else "") if is_pad else geometry.labels[row]
            self._painter.setOpacity(0.4 if is_pad and lane.pads_masked else 1)
            rect = _rect(geometry, range(row, row + 1))
            self._chip(rect, label, "pads" if is_pad else "prompt", position, special=lane.is_special(row))
        self._painter.setOpacity(1)
        self._bars(geometry, visible)
        if lane.pads_masked and lane.pads and set(lane.pads).isdisjoint(lane.rows_in(self._marks.cleaned)):
            self._caption(_rect(geometry, lane.pads), _BARS_END, "masked")
        self._ruler(geometry, visible)
        for run in runs(lane.rows_in(self._marks.cleaned)):
            self._replacements(geometry, run)
        for run in runs(lane.rows_in(self._marks.selected)):
            self._outline(_rect(geometry, run), handles=True)
        if self._cursor and self._cursor.lane == lane.name:
            self._caret(_rect(geometry, range(self._cursor.row, self._cursor.row + 1)))

    def pooled(self, rect: QRectF, *, truncated: bool) -> None:
        self._chip(rect, "pooled ✂" if truncated else "pooled", "prompt", POOLED)
        source = self._marks.pooled_source
        self._caption(rect, rect.bottom() + 3, "by step" if " " in source else f"from {source}")
        if POOLED in self._marks.selected:
            self._outline(rect, handles=False)
        if self._cursor == POOLED:
            self._caret(rect)

    def lane_name(self, rect: QRectF, geometry: LaneGeometry) -> None:
        self._painter.setFont(self._font)
        self._painter.setPen(QColor(self._theme.muted))
        self._painter.drawText(rect, _CENTRE, geometry.lane.name.upper())
        if self._overlay.bars:
            self._caption(rect, rect.bottom() + 2, "attn")
        if geometry.lane.truncated:
            self._caption(rect, rect.top() - 12, f"✂ {geometry.lane.tokens_cut}", self._theme.warning)

    def _chip(self, rect: QRectF, label: str, role: Role, position: Position, *, special: bool = False) -> None:
        gap = min(1.5, rect.width() / 6) if rect.width() >= 2 else 0
        rect = rect.adjusted(gap, 0, -gap, 0)
        is_clean = position in self._marks.cleaned
        self._painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        shade, radius = self._overlay.shades.get(position), 4 if rect.width() > 6 else 0
        if shade is None:
            self._theme.paint_role(self._painter, rect, "clean" if is_clean else role, radius)
        else:
            self._painter.setPen(Qt.PenStyle.NoPen)
            self._painter.setBrush(shade)
            self._painter.drawRoundedRect(rect, radius, radius)
        if label:
            self._painter.setFont(self._special if special else self._small if role == "pads" else self._font)
            if is_clean and shade is None:  # hatching behind letters would hide them
                plate = self._painter.boundingRect(rect, _CENTRE, label).adjusted(-2, 0, 2, 0)
                self._painter.fillRect(plate, QColor(self._theme.card))
            usual = self._theme.text if is_clean else self._theme.window
            self._painter.setPen(QColor(usual if shade is None else "black" if qGray(shade.rgb()) > 130 else "white"))
            self._painter.drawText(rect, _CENTRE, label)

    def _bars(self, geometry: LaneGeometry, visible: range) -> None:
        """A bar that passes the scale is drawn in the text's colour."""
        lane = geometry.lane
        for row, share in zip(visible, self._overlay.bars[lane.first_row + visible.start :], strict=False):
            chip, height = _rect(geometry, range(row, row + 1)), max(min(share, 1) * _BAR_HEIGHT, 0.6)
            gap = chip.width() / 6 if chip.width() >= 2 else 0
            colour = self._theme.text if share > 1.001 else self._theme.roles["pads" if row in lane.pads else "prompt"]
            self._painter.fillRect(
                QRectF(chip.x() + gap, _BARS_END - height, chip.width() - 2 * gap, height), QColor(colour)
            )

    def _ruler(self, geometry: LaneGeometry, visible: range) -> None:
        room = (
            QFontMetricsF(self._small).horizontalAdvance(
                "0" * len(str(geometry.lane.first_row + len(geometry.lane.ids)))
            )
            + 6
        )
        every = next(step for step in (1, 2, 5, 10, 20, 50, 100) if step * geometry.pad_width >= room or step == 100)
        free_from = -room
        for row in visible:
            if (row <= geometry.lane.prompt_length or (geometry.lane.first_row + row) % every == 0) and geometry.middle(
                row
            ) >= free_from:
                self._caption(_rect(geometry, range(row, row + 1)), 0, str(geometry.lane.first_row + row))
                free_from = geometry.middle(row) + room

    def _replacements(self, geometry: LaneGeometry, run: range) -> None:
        """Names the clean token under each replaced chip, and once under a run of ticks."""
        lane, below = geometry.lane, _BARS_END
        chips = range(run.start, min(run.stop, lane.prompt_length))
        for row in chips:
            rect, name = _rect(geometry, range(row, row + 1)), self._marks.stand_ins.get(Position(lane.name, row), "")
            self._caption(
                rect, below, QFontMetricsF(self._small).elidedText(name, Qt.TextElideMode.ElideRight, rect.width() + 2)
            )
        if ticks := run[len(chips) :]:
            rect = _rect(geometry, ticks)
            name = self._marks.stand_ins.get(Position(lane.name, ticks[-1]), "")
            if rect.width() > 20:
                self._caption(rect, below, "pads" if name == "pad" and rect.width() > 70 else name)

    def _caption(self, under: QRectF, top: float, text: str, colour: str = "") -> None:
        self._painter.setFont(self._small)
        self._painter.setPen(QColor(colour or self._theme.muted))
        self._painter.drawText(QRectF(under.left(), top, under.width(), 14), _CENTRE, text)

    def _outline(self, rect: QRectF, *, handles: bool) -> None:
        self._painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        self._painter.setBrush(Qt.BrushStyle.NoBrush)
        self._painter.setPen(QPen(QColor(self._theme.text), 2))
        self._painter.drawRoundedRect(rect.adjusted(0.5, -1.5, -0.5, 1.5), 5, 5)
        if handles and rect.width() > 12:
            for x in (rect.left(), rect.right()):
                self._painter.fillRect(QRectF(x - 2, rect.center().y() - 6, 4, 12), QColor(self._theme.text))

    def _caret(self, rect: QRectF) -> None:
        self._painter.setBrush(Qt.BrushStyle.NoBrush)
        self._painter.setPen(QPen(QColor(self._theme.text), 1, Qt.PenStyle.DotLine))
        self._painter.drawRect(QRectF(rect.left() - 1, 0.5, rect.width() + 2, LANE_HEIGHT - 2))


def _rect(geometry: LaneGeometry, rows: range) -> QRectF:
    left, right = geometry.edges[rows.start], geometry.edges[rows.stop]
    return QRectF(left, RULER_HEIGHT, right - left, CHIP_HEIGHT)
