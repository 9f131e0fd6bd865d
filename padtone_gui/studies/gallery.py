"""A study's images as tiles. Only those in sight are read, so any number scrolls alike."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray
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
    QPixmap,
    QResizeEvent,
)
from PySide6.QtWidgets import QAbstractScrollArea, QToolTip

from padtone_engine.jobs.stored import FindGalleryItems, ReadGalleryTiles
from padtone_engine.workspace.gallery import Filter, Tile
from padtone_gui.charts.fitting import fitted
from padtone_gui.common.theme import theme_of
from padtone_gui.common.widgets import tooltip
from padtone_gui.engine.job_handle import JobHandle
from padtone_gui.experiment.controller import Controller

_SIDE, _CAPTION, _GAP = 104, 40, 6
_MAX_TILES = 600
ROW_HEIGHT = _SIDE + _CAPTION + _GAP


class Gallery(QAbstractScrollArea):
    opened = Signal(object)  # a Tile
    counted = Signal()

    def __init__(self, controller: Controller) -> None:
        super().__init__()
        self.setAccessibleName("Gallery")
        self.setObjectName("plain")
        self._controller = controller
        self.items: NDArray[np.int64] = np.empty(0, np.int64)
        self.tiles: dict[int, tuple[Tile, QPixmap]] = {}
        self.empty_text = ""
        self._showing: tuple[Path, str, Filter] | None = None
        self._chosen: int | None = None
        self._is_outdated = self._opens_first = False
        self._finding = JobHandle(controller.analyst, self, self._show_items)
        self._reading = JobHandle(controller.analyst, self, self._show_tiles)
        self.verticalScrollBar().valueChanged.connect(self._read_visible)

    def show_study(self, name: str | None, chosen: Filter) -> None:
        """Given the same again, it looks for new images and stays where it is."""
        showing = (self._controller.workspace, name, chosen) if name else None
        if showing != self._showing:
            self._showing, self.tiles, self._chosen = showing, {}, None
            self._finding.cancel()
            self._reading.cancel()
            self._show_items(np.empty(0, np.int64))
        if showing:
            self._finding.start_when_free(FindGalleryItems(*showing))

    def open_first(self) -> None:
        """As soon as it is read."""
        self._opens_first = True
        self._show_tiles({})

    def tile_rect(self, place: int) -> QRectF:
        row, column = divmod(place, self._columns)
        return QRectF(
            2 + column * (_SIDE + _GAP),
            2 + row * (_SIDE + _CAPTION + _GAP) - self.verticalScrollBar().value(),
            _SIDE,
            _SIDE,
        )

    def choose(self, place: int) -> None:
        self._chosen = place = min(max(place, 0), len(self.items) - 1)
        rect, bar = self.tile_rect(place), self.verticalScrollBar()
        bar.setValue(
            bar.value() + round(min(rect.top(), 0) or max(rect.bottom() + _CAPTION - self.viewport().height(), 0))
        )
        if known := self.tiles.get(int(self.items[place])):
            self.opened.emit(known[0])
        self.viewport().update()

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if (place := self._place_at(event.position())) is not None:
            self.choose(place)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        keys = Qt.Key
        moves: dict[int, int] = {
            keys.Key_Left: -1,
            keys.Key_Right: 1,
            keys.Key_Up: -self._columns,
            keys.Key_Down: self._columns,
        }
        if event.key() in moves and len(self.items):
            self.choose(self._visible.start if self._chosen is None else self._chosen + moves[event.key()])
        else:
            super().keyPressEvent(event)

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._lay_out()

    def viewportEvent(self, event: QEvent) -> bool:
        if not isinstance(event, QHelpEvent):
            return super().viewportEvent(event)
        place = self._place_at(QPointF(event.pos()))
        tile = self.tiles.get(int(self.items[place]), (None,))[0] if place is not None else None
        lines = (
            [tile.options.prompt, f"{tile.condition}, seed {tile.options.seed}", tile.reason or self._measure(tile)]
            if tile
            else []
        )
        QToolTip.showText(event.globalPos(), tooltip("\n".join(lines)), self)
        return True

    def paintEvent(self, event: QPaintEvent) -> None:
        theme, small, centre = theme_of(self), QFont(self.font()), Qt.AlignmentFlag.AlignCenter
        small.setPointSizeF(0.85 * small.pointSizeF())
        with QPainter(self.viewport()) as painter:
            painter.setPen(QColor(theme.muted))
            if not len(self.items):
                painter.drawText(
                    self.viewport().rect().adjusted(20, 0, -20, 0), centre | Qt.TextFlag.TextWordWrap, self.empty_text
                )
            painter.setFont(small)
            painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
            names = tuple(sorted({tile.condition for tile, _ in self.tiles.values()}))
            short_names = dict(zip(names, fitted(names, small, _SIDE), strict=True))
            for place in self._visible:
                rect = self.tile_rect(place)
                painter.fillRect(rect, QColor(theme.card))
                if known := self.tiles.get(int(self.items[place])):
                    tile, picture = known
                    frame = QRectF(
                        QPointF(), QSizeF(picture.size()).scaled(rect.size(), Qt.AspectRatioMode.KeepAspectRatio)
                    )
                    frame.moveCenter(rect.center())
                    painter.drawPixmap(frame, picture, picture.rect())
                    painter.setPen(QColor(theme.warning))
                    painter.drawText(rect.adjusted(4, 2, -4, -2), centre | Qt.TextFlag.TextWordWrap, tile.reason or "")
                    lines = (short_names[tile.condition], " ".join(tile.options.prompt.split()), self._measure(tile))
                    painter.setPen(QColor(theme.muted))
                    text = "\n".join(
                        painter.fontMetrics().elidedText(line, Qt.TextElideMode.ElideRight, _SIDE) for line in lines
                    )
                    painter.drawText(
                        QRectF(rect.x(), rect.bottom() + 1, _SIDE, _CAPTION), Qt.AlignmentFlag.AlignHCenter, text
                    )
                if place == self._chosen:
                    painter.setPen(QPen(QColor(theme.text), 2))
                    painter.drawRect(rect.adjusted(-1, -1, 1, 1))

    @property
    def _columns(self) -> int:
        return max(1, (self.maximumViewportSize().width() - 8) // (_SIDE + _GAP))

    @property
    def _visible(self) -> range:
        top, pitch = self.verticalScrollBar().value(), _SIDE + _CAPTION + _GAP
        return range(
            top // pitch * self._columns,
            min(((top + self.viewport().height()) // pitch + 1) * self._columns, len(self.items)),
        )

    def _place_at(self, point: QPointF) -> int | None:
        return next(
            (place for place in self._visible if self.tile_rect(place).adjusted(0, 0, 0, _CAPTION).contains(point)),
            None,
        )

    def _measure(self, tile: Tile) -> str:
        ordering = self._showing[2].ordering if self._showing else "order"
        name, value = {
            "order": ("CLIP", tile.clip_text),
            "clip_text": ("Δ CLIP", tile.clip_change),
            "clip_image": ("to full", tile.clip_image),
            "pixels": ("pixels", tile.pixels),
        }[ordering]
        return "" if value is None else f"{name} {value:.3f}"

    def _show_items(self, items: NDArray[np.int64]) -> None:
        before = None if self._chosen is None else self.items[self._chosen]
        self.items, self._is_outdated = items, True
        self._chosen = next(iter(np.flatnonzero(items == before).tolist()), None)
        self._lay_out()
        self.counted.emit()

    def _lay_out(self) -> None:
        bar, height = self.verticalScrollBar(), self.viewport().height()
        bar.setRange(0, max(0, -(-len(self.items) // self._columns) * (_SIDE + _CAPTION + _GAP) - height))
        bar.setPageStep(height)
        bar.setSingleStep(40)
        self._read_visible()

    def _read_visible(self) -> None:
        seen = self._visible
        near = self.items[max(0, seen.start - self._columns) : seen.stop + self._columns].tolist()
        if self._showing and near and (self._is_outdated or not self.tiles.keys() >= set(near)):
            workspace, name, chosen = self._showing
            self._is_outdated = False
            self._reading.start_when_free(ReadGalleryTiles(workspace, name, chosen.variant, tuple(near)))
        self.viewport().update()

    def _show_tiles(self, tiles: dict[int, Tile]) -> None:
        for item, tile in tiles.items():
            old, picture = self.tiles.pop(item, (None, QPixmap()))
            if tile.thumbnail and (old is None or old.key != tile.key):
                picture.loadFromData(tile.thumbnail)
            self.tiles[item] = tile, picture
        self.tiles = dict(list(self.tiles.items())[-_MAX_TILES:])
        if self._opens_first and len(self.items) and int(self.items[0]) in self.tiles:
            self._opens_first = False
            self.choose(0)
        self.viewport().update()
