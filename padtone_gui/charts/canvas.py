"""What every chart on screen has: a themed pyqtgraph plot, a message in its place, and the value under the pointer."""

import html
import time
from typing import Any

import pyqtgraph
from PySide6.QtCore import QEvent, QPointF, Qt, QTimer, Signal
from PySide6.QtWidgets import QSizePolicy, QStackedLayout, QWidget

from padtone_engine.export.charts import Chart
from padtone_gui.common.theme import theme_of
from padtone_gui.common.widgets import label

_STALE_OPACITY = 0.3
# Making a plot takes 15 ms, so two in one turn of the event loop would hold up the window.
_SECONDS_BETWEEN_BUILDS = 0.03


class Canvas(QWidget):
    read_out = Signal(str)
    _next_build = 0.0

    def __init__(self, name: str, *, on_card: bool) -> None:
        super().__init__(accessibleName=name)
        self.chart: Chart | None = None
        self.is_stale = False
        self._on_card, self._is_drawn = on_card, True
        self._view: Any = None
        self.message = label(style="muted", wrap=True)
        self.message.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self.message.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Ignored)
        self._stack = QStackedLayout(self)
        self._stack.addWidget(self.message)
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Expanding)
        self.setMinimumSize(90, 70)

    def show_chart(self, chart: Chart | str, *, stale: bool = False) -> None:
        """A string is shown in the chart's place. Nothing is drawn while the chart is out of sight."""
        self.chart, self.is_stale, self._is_drawn = None if isinstance(chart, str) else chart, stale, False
        self.message.setText(chart if isinstance(chart, str) else "")
        self._redraw()

    def event(self, event: QEvent) -> bool:
        if event.type() in (QEvent.Type.PaletteChange, QEvent.Type.Resize):
            self._is_drawn = False
        if event.type() in (QEvent.Type.PaletteChange, QEvent.Type.Resize, QEvent.Type.Show) and hasattr(
            self, "_stack"
        ):
            self._redraw()
        elif event.type() == QEvent.Type.Leave:
            self.read_out.emit("")
        return super().event(event)

    def draw(self) -> None:
        raise NotImplementedError

    def point_at(self, x: float, y: float, *, clicked: bool) -> None:
        raise NotImplementedError

    def label_axis(self, side: str, text: str, ticks: list[tuple[float, str]] | None) -> None:
        axis, theme = self.plot.getAxis(side), theme_of(self)
        axis.setPen(theme.border)
        axis.setTextPen(theme.muted)
        axis.enableAutoSIPrefix(False)
        axis.setLabel(html.escape(text), color=theme.muted)
        axis.showLabel(bool(text))
        axis.setTicks(None if ticks is None else [ticks])

    def _redraw(self) -> None:
        if self._is_drawn or not self.isVisible():
            return
        if self.chart is not None and self._view is None and time.monotonic() < Canvas._next_build:
            QTimer.singleShot(round(1000 * _SECONDS_BETWEEN_BUILDS), self, self._redraw)
            return
        self._is_drawn = True
        if self.chart is not None:
            self._view = self._view or self._build()
            self._view.setBackground(theme_of(self).card if self._on_card else theme_of(self).window)
            self._view.ci.setOpacity(_STALE_OPACITY if self.is_stale else 1)
            self.draw()
        self._stack.setCurrentIndex(self.chart is not None)

    def _build(self) -> Any:
        view = pyqtgraph.GraphicsLayoutWidget()
        view.ci.setContentsMargins(0, 0, 0, 0)
        view.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        view.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Ignored)
        # pyqtgraph's own menu has an exporter that fails.
        self.plot = view.addPlot(enableMenu=False)
        self.plot.hideButtons()
        self.plot.setMouseEnabled(False, False)
        view.scene().sigMouseMoved.connect(lambda point: self._point(point, clicked=False))
        view.scene().sigMouseClicked.connect(lambda click: self._point(click.scenePos(), clicked=True))
        self._stack.addWidget(view)
        Canvas._next_build = time.monotonic() + _SECONDS_BETWEEN_BUILDS
        return view

    def _point(self, point: QPointF, *, clicked: bool) -> None:
        if self.chart is not None and self._is_drawn:
            place = self.plot.vb.mapSceneToView(point)
            self.point_at(place.x(), place.y(), clicked=clicked)
