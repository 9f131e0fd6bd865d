"""Heat maps, sheets of small maps and overlays, with their colour bar. Items are reused, so scrubbing is smooth."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyqtgraph
from PySide6.QtCore import QRectF, Qt, Signal
from PySide6.QtGui import QBrush, QColor, QFont, QPainter, QPainterPath, QPaintEvent, QPen
from PySide6.QtWidgets import QGraphicsPathItem, QVBoxLayout, QWidget

from padtone_engine.export.charts import HATCH_COLOUR, OVERLAY_OPACITY, Chart, Maps, Panel
from padtone_gui.charts.canvas import Canvas
from padtone_gui.charts.fitting import fitted
from padtone_gui.common.theme import DIVERGING, VIRIDIS, theme_of
from padtone_gui.common.widgets import spaced, tooltip

_TABLES = {False: VIRIDIS.getLookupTable(nPts=256), True: DIVERGING.getLookupTable(nPts=256)}
_NAME_PIXELS = 17
_GAP = 0.06  # of a panel's width


class MapsCanvas(Canvas):
    cell_clicked = Signal(int, int, int)  # panel, y, x

    def __init__(self, name: str, *, on_card: bool) -> None:
        super().__init__(name, on_card=on_card)
        self._items: list[tuple[Any, Any, Any]] = []  # picture, map and name
        self._pictures: dict[int, object] = {}
        self._laid_out: object = None
        self._hatching: QGraphicsPathItem | None = None
        self.frames: list[QRectF] = []

    def draw(self) -> None:
        chart = self.chart
        assert isinstance(chart, Maps)
        while len(self._items) < len(chart.panels):
            self._items.append(
                (*(pyqtgraph.ImageItem(axisOrder="row-major") for _ in range(2)), pyqtgraph.TextItem(anchor=(0.5, 1)))
            )
            for item in self._items[-1]:
                self.plot.addItem(item, ignoreBounds=True)
        shape = chart.panels[0].values.shape
        has_names = len(chart.panels) > 1
        layout = len(chart.panels), shape, chart.x_ticks, chart.y_ticks, self.size(), theme_of(self)
        if layout != self._laid_out:
            self._laid_out = layout
            self._lay_out(chart, _NAME_PIXELS if has_names else 0)
        font = QFont(self.font())
        font.setPointSizeF(0.85 * font.pointSizeF())
        self._hatch(chart)
        names = fitted(tuple(panel.name for panel in chart.panels), font, self._panel_pixels) if has_names else []
        for index, (picture, values, name) in enumerate(self._items):
            panel = chart.panels[index] if index < len(chart.panels) else None
            picture.setVisible(bool(panel and panel.under))
            values.setVisible(bool(panel))
            name.setVisible(bool(panel) and has_names)
            if panel is None:
                continue
            frame = self.frames[index]
            if panel.under:
                if self._pictures.get(index) is not panel.under:
                    self._pictures[index] = panel.under
                    picture.setImage(np.asarray(panel.under.convert("L")), levels=(0, 255))
                picture.setRect(frame)
            values.setImage(
                panel.values,
                levels=(chart.low, chart.high),
                lut=_TABLES[chart.low < 0],
                opacity=OVERLAY_OPACITY if panel.under else 1,
            )
            values.setRect(frame)
            values.setBorder(theme_of(self).border)
            if has_names:
                name.setFont(font)
                name.setText(names[index], theme_of(self).text)
                name.setPos(frame.center().x(), frame.top())

    def point_at(self, x: float, y: float, *, clicked: bool) -> None:
        chart = self.chart
        assert isinstance(chart, Maps)
        for index, (frame, panel) in enumerate(zip(self.frames, chart.panels, strict=True)):
            row, column = math.floor(y - frame.top()), math.floor(x - frame.left())
            if 0 <= row < frame.height() and 0 <= column < frame.width():
                axes = ((chart.x_label, chart.x_ticks, column), (chart.y_label, chart.y_ticks, row))
                place = (
                    ", ".join(f"{name} {ticks[at]}" for name, ticks, at in axes if ticks) or f"patch {column}, {row}"
                )
                reading = f"{_described(panel, row, column)} at {place}"
                self.read_out.emit(f"{reading}, {panel.name}" if panel.name else reading)
                if clicked:
                    self.cell_clicked.emit(index, row, column)
                return
        self.read_out.emit("")

    def _hatch(self, chart: Maps) -> None:
        cells = QPainterPath()
        for frame, panel in zip(self.frames, chart.panels, strict=True):
            for row, column in () if panel.unclear is None else np.argwhere(panel.unclear).tolist():
                cells.addRect(frame.left() + column, frame.top() + row, 1, 1)
        if self._hatching is None and not cells.isEmpty():
            self._hatching = QGraphicsPathItem()
            self._hatching.setPen(QPen(Qt.PenStyle.NoPen))
            self._hatching.setBrush(QBrush(QColor(HATCH_COLOUR), Qt.BrushStyle.BDiagPattern))
            self._hatching.setZValue(1)
            self.plot.addItem(self._hatching, ignoreBounds=True)
        if self._hatching:
            self._hatching.setPath(cells)

    def _lay_out(self, chart: Maps, name_pixels: int) -> None:
        count, (height, width), is_heat = len(chart.panels), chart.panels[0].values.shape, bool(chart.x_ticks)
        metrics = self.fontMetrics()
        margin = min(110, max(map(metrics.horizontalAdvance, chart.y_ticks)) + 30) if chart.y_ticks else 0
        across, down = max(self.width() - margin, 20), max(self.height() - (42 if is_heat else 0), 20)

        def side(columns: int) -> float:
            return min(
                across / columns / (1 + _GAP), (down / math.ceil(count / columns) - name_pixels - 2) * width / height
            )

        columns = count if is_heat else max(range(1, count + 1), key=side)
        pixels = across / columns / (1 + _GAP) if is_heat else max(side(columns), 8)
        above = name_pixels * (height / max(down - name_pixels, 1) if is_heat else width / pixels)
        self._panel_pixels = int(pixels)
        self.frames = [
            QRectF(index % columns * width * (1 + _GAP), index // columns * (height + above), width, height)
            for index in range(count)
        ]
        self.plot.invertY()
        self.plot.setAspectLocked(not is_heat)
        self.plot.setRange(
            xRange=(0, self.frames[columns - 1].right()), yRange=(-above, self.frames[-1].bottom()), padding=0
        )
        self.plot.showAxis("bottom", is_heat)
        self.plot.showAxis("left", bool(chart.y_ticks))
        if is_heat:
            longest = min(60, max(map(metrics.horizontalAdvance, chart.x_ticks))) + 4
            # A token's label starts with its row, which must stay whole.
            least = max(metrics.horizontalAdvance(f"{text.partition(' ')[0]:.4}…") for text in chart.x_ticks) + 4
            every = math.ceil(min(longest, least if width <= 40 else 60) * width / pixels)
            room = int(every * pixels / width) - 2
            across_ticks = self._ticks(chart.x_ticks, every, room)
            self.label_axis(
                "bottom", chart.x_label, [(frame.left() + x, text) for frame in self.frames for x, text in across_ticks]
            )
            self.label_axis("left", chart.y_label, self._ticks(chart.y_ticks, math.ceil(16 * height / down), 80))
            self.plot.getAxis("left").setWidth(margin)

    def _ticks(self, labels: Sequence[str], every: int, pixels: int) -> list[tuple[float, str]]:
        texts = fitted(tuple(labels[::every]), self.font(), pixels)
        return [(place * every + 0.5, text) for place, text in enumerate(texts)]


def _described(panel: Panel, row: int, column: int) -> str:
    if np.isnan(value := panel.values[row, column]):
        return "no value"
    said = f"{value:.3g}"
    if panel.low is not None and panel.high is not None and not np.isnan(panel.low[row, column]):
        said += f" [{panel.low[row, column]:.2g}, {panel.high[row, column]:.2g}]"
    return f"{said}, unclear," if panel.unclear is not None and panel.unclear[row, column] else said


class ColourBar(QWidget):
    def __init__(self) -> None:
        super().__init__(accessibleName="Colour bar")
        self.setFixedHeight(12 + self.fontMetrics().height())
        self.chart: Maps | None = None
        self.reading = self.caption = ""

    def show_reading(self, reading: str) -> None:
        self.reading = reading
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        if (chart := self.chart) is None:
            return
        with QPainter(self) as painter:
            bar, below = QRectF(0, 2, self.width(), 8), QRectF(self.rect()).adjusted(0, 11, 0, 0)
            painter.fillRect(bar, (DIVERGING if chart.low < 0 else VIRIDIS).getGradient(bar.topLeft(), bar.topRight()))
            clips = any((panel.values > chart.high * 1.0001).any() for panel in chart.panels)
            ends = f"{chart.low:.3g}", f"≥ {chart.high:.3g}" if clips else f"{chart.high:.3g}"
            room = self.width() - 2 * max(map(self.fontMetrics().horizontalAdvance, ends)) - 8
            middle = self.fontMetrics().elidedText(
                self.reading or self.caption or chart.bar_label, Qt.TextElideMode.ElideRight, room
            )
            for side, text in zip(
                (Qt.AlignmentFlag.AlignLeft, Qt.AlignmentFlag.AlignRight, Qt.AlignmentFlag.AlignHCenter),
                (*ends, middle),
                strict=True,
            ):
                painter.setPen(QColor(theme_of(self).text if text is middle else theme_of(self).muted))
                painter.drawText(below, side, text)


class MapsView(QWidget):
    def __init__(self, name: str, *, on_card: bool = False) -> None:
        super().__init__()
        self.canvas, self.bar = MapsCanvas(name, on_card=on_card), ColourBar()
        self.canvas.read_out.connect(self.bar.show_reading)
        layout = spaced(QVBoxLayout(self), 2)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addWidget(self.canvas, 1)
        layout.addWidget(self.bar)

    @property
    def chart(self) -> Chart | None:
        return self.canvas.chart

    def show_chart(self, chart: Maps | str, *, stale: bool = False, caption: str = "") -> None:
        self.canvas.show_chart(chart, stale=stale)
        self.bar.chart, self.bar.caption = None if isinstance(chart, str) else chart, caption
        self.bar.setToolTip("" if isinstance(chart, str) else tooltip(chart.note))
        self.bar.show_reading("")
