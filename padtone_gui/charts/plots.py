"""Bars, lines, dots and intervals."""

import numpy as np
import pyqtgraph
from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QColor

from padtone_engine.export.charts import Bars, Intervals, Lines, Plot, Series, colour_of
from padtone_gui.charts.canvas import Canvas
from padtone_gui.charts.fitting import fitted
from padtone_gui.common.theme import DARK, theme_of

_REACH = 12  # pixels


class PlotCanvas(Canvas):
    point_clicked = Signal(int, str)  # the series, and the point's key

    def draw(self) -> None:
        chart, plot = self.chart, self.plot
        assert isinstance(chart, Plot)
        plot.clear()
        for series in chart.series:
            colour = QColor(colour_of(series.colour_key, dark=theme_of(self) is DARK))
            known = ~np.isnan(series.y)
            x, y = series.x[known], series.y[known]
            ends = None if series.low is None or series.high is None else (series.low[known], series.high[known])
            if not len(x):
                continue
            if isinstance(chart, Bars):
                plot.addItem(
                    pyqtgraph.BarGraphItem(x=x, y0=0, y1=y, width=chart.width, brush=colour, pen=pyqtgraph.mkPen(None))
                )
                for pen in (
                    (pyqtgraph.mkPen(theme_of(self).window, width=4), pyqtgraph.mkPen(theme_of(self).text, width=2))
                    if ends
                    else ()
                ):
                    plot.addItem(
                        pyqtgraph.PlotCurveItem(
                            x.repeat(2), np.column_stack(ends or ()).ravel(), connect="pairs", pen=pen
                        )
                    )
            elif isinstance(chart, Lines):
                plot.addItem(pyqtgraph.PlotCurveItem(x, y, pen=pyqtgraph.mkPen(colour, width=2), antialias=True))
                if ends:
                    colour.setAlpha(55)
                    plot.addItem(
                        pyqtgraph.FillBetweenItem(*(pyqtgraph.PlotCurveItem(x, end) for end in ends), brush=colour)
                    )
            elif isinstance(chart, Intervals) and ends:
                lines = x.repeat(2), np.column_stack(ends).ravel()
                is_known = ~np.isnan(lines[1])
                pen = pyqtgraph.mkPen(colour, width=2)
                plot.addItem(pyqtgraph.PlotCurveItem(*(one[is_known] for one in lines), connect="pairs", pen=pen))
                plot.addItem(pyqtgraph.ScatterPlotItem(x, y, size=8, pen=None, brush=colour))
            else:
                colour.setAlpha(190)
                plot.addItem(pyqtgraph.ScatterPlotItem(x, y, size=5, pen=None, brush=colour))
        plot.addItem(pyqtgraph.PlotCurveItem([0.0] * len(chart.spanning), list(chart.spanning), pen=None))
        if chart.rule is not None:
            plot.addLine(y=chart.rule, pen=pyqtgraph.mkPen(theme_of(self).muted, style=Qt.PenStyle.DashLine))
        room = max(10, (self.width() - 50) // max(len(chart.ticks), 1) - 3)
        texts = fitted(tuple(text for _, text in chart.ticks), self.font(), room)
        ticks = [(x, text) for (x, _), text in zip(chart.ticks, texts, strict=True)]
        self.label_axis("bottom", "", ticks or None)
        self.label_axis("left", "", None)
        plot.getAxis("left").setStyle(maxTickLevel=1)
        plot.getAxis("bottom").setStyle(maxTickLevel=0)
        plot.enableAutoRange()
        if ticks and (isinstance(chart, Intervals) or not chart.has_legend):
            plot.setXRange(ticks[0][0] - 0.5, ticks[-1][0] + 0.5, padding=0)

    def point_at(self, x: float, y: float, *, clicked: bool) -> None:
        chart = self.chart
        assert isinstance(chart, Plot)
        across, up = self.plot.vb.viewPixelSize()
        nearest: list[tuple[float, int, int]] = []
        for number, series in enumerate(chart.series):
            rise = (series.y - y) / up
            if isinstance(chart, Bars):  # any height picks a bar, if it has one
                rise = np.where(np.isfinite(rise), 0.0, np.nan)
            distances = np.hypot((series.x - x) / across, rise)
            if not np.isnan(distances).all():
                nearest.append((float(np.nanmin(distances)), number, int(np.nanargmin(distances))))
        distance, number, index = min(nearest, default=(np.inf, 0, 0))
        if distance > (max(chart.width / across / 2, 2) if isinstance(chart, Bars) else _REACH):
            self.read_out.emit("")
            return
        series = chart.series[number]
        self.read_out.emit(_described(series, index, "" if chart.ticks else chart.x_label))
        if clicked:
            self.point_clicked.emit(number, series.keys[index] if series.keys else "")


def _described(series: Series, index: int, x_label: str) -> str:
    interval = (
        "" if series.low is None or series.high is None else f" [{series.low[index]:.3f}, {series.high[index]:.3f}]"
    )
    place = ""
    if series.keys:
        place = f", “{series.keys[index]}”"
    elif x_label:
        place = f", {x_label} {series.x[index]:.0f}"
    return f"{series.name}: {series.y[index]:.3f}{interval.replace(' [nan, nan]', '')}{place}"
