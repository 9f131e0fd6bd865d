"""The attention views of the chosen image, with block, step and head controls."""

from PySide6.QtCore import QSignalBlocker, Qt, QTimer
from PySide6.QtGui import QHideEvent, QShowEvent
from PySide6.QtWidgets import QHBoxLayout, QSlider, QVBoxLayout, QWidget

from padtone_engine.core.errors import PadtoneError
from padtone_engine.export import of_attention
from padtone_engine.export.charts import Chart, Maps
from padtone_engine.statistics.attention import AttentionView
from padtone_engine.wording.descriptions import label as condition_label
from padtone_gui.attention.link import AttentionLink
from padtone_gui.charts.maps import MapsView
from padtone_gui.common.widgets import Choice, Line, Picker, button, in_a_row, label, named, spaced
from padtone_gui.experiment.controller import Controller
from padtone_gui.export.exporter import Exporter
from padtone_gui.images.grid import Grid

_VIEWS = {
    "sheet": ("Sheet", "One small map for each token or group of pads, as in the paper's Figure 7"),
    "sites": (
        "Blocks × steps",
        "The share that goes to the prompt, the end token and the pads. Click a cell to see its maps.",
    ),
    "compare": ("Compare", "Two conditions on one scale, and their difference"),
}
_SCALES = {"words": "Clip start and end", "all": "Scale to all tokens", "own": "Scale each map"}
_PLAY_MILLISECONDS = 250


class AttentionTab(QWidget):
    def __init__(self, controller: Controller, link: AttentionLink, grid: Grid, exporter: Exporter) -> None:
        super().__init__()
        self._controller, self._link, self._grid, self._exporter = controller, link, grid, exporter
        self.views = Choice(_VIEWS)
        self.views.show_value("sheet")
        self.condition, self.seed = Picker("Condition", letters=12), Picker("Seed", letters=4)
        self.other = Picker("Compare with", letters=12)
        self.flow = Picker("Who attends", options={"image-to-text": "Image → text", "text-to-image": "Text → image"})
        self.block, self.head = Picker("Block", letters=7), Picker("Head", letters=7)
        self.scale = Picker("Colour scale", options=_SCALES, letters=13)
        self.step, self._step_name = (
            named(QSlider(Qt.Orientation.Horizontal), "Step"),
            label(),
        )
        self.step.setRange(-1, -1)  # all steps
        self._step_name.setFixedWidth(self.fontMetrics().horizontalAdvance("All steps "))
        self.play = button("▶", "Play through the steps", self._toggle_play)
        self.play.setAccessibleName("Play")
        self._timer = QTimer(self, interval=_PLAY_MILLISECONDS)
        self._timer.timeout.connect(self._next_step)
        self.maps, self.difference, self.note = MapsView("Attention maps"), MapsView("Difference"), Line("muted")
        self.maps.canvas.cell_clicked.connect(self._click)

        for name, picker in (("flow", self.flow), ("block", self.block), ("head", self.head), ("scale", self.scale)):
            picker.picked.connect(lambda value, name=name: link.choose(**{name: value}))
        self.step.valueChanged.connect(lambda step: link.choose(step=None if step < 0 else step))
        for picker in (self.condition, self.seed):
            picker.picked.connect(self._choose_cell)
        for chooser in (self.views, self.other):
            chooser.picked.connect(self._follow_grid)
        canvases = QHBoxLayout()
        canvases.addWidget(self.maps, 2)
        canvases.addWidget(self.difference, 1)
        layout = spaced(QVBoxLayout(self), 5)
        layout.setContentsMargins(0, 6, 0, 0)
        layout.addLayout(
            in_a_row(
                self.views,
                self.condition,
                self.other,
                self.seed,
                None,
                button("Export…", "Save or copy a figure", self._export),
            )
        )
        layout.addLayout(
            in_a_row(
                self.flow,
                self.block,
                self.head,
                self.play,
                self.step,
                self._step_name,
                self.scale,
                stretching=self.step,
            )
        )
        layout.addLayout(canvases, 1)
        layout.addWidget(self.note)
        link.changed.connect(self._refresh)
        link.pointed.connect(lambda: self._refresh() if self.views.value == "compare" else None)
        # Queued, so that the link has heard of the change first.
        for signal in (controller.board_changed, grid.cell_chosen):
            signal.connect(self._follow_grid, Qt.ConnectionType.QueuedConnection)

    def showEvent(self, event: QShowEvent) -> None:
        self._follow_grid()

    def hideEvent(self, event: QHideEvent) -> None:
        """Elsewhere nothing would say that the maps are of one block, head or step."""
        if not event.spontaneous():
            self._stop_play()
            self._link.choose(other=None, flow="image-to-text", block=None, head=None, step=None)

    def _choose_cell(self) -> None:
        if self.condition.value is not None:
            self._grid.choose(self.condition.value, self.seed.value)

    def _follow_grid(self) -> None:
        board = self._controller.board
        if not self.isVisible() or not board.columns:
            return
        names = {
            index: condition_label(column.column.condition)
            for index, column in enumerate(board.columns)
            if column.column.condition
        }
        column, row = self._grid.chosen
        shown = self._link.choice.result
        is_opened = shown is not None and shown.options != getattr(self._grid.chosen_cell.shown, "options", None)
        self.condition.offer(
            names
            | ({} if column in names else {column: "Selection"})
            | ({None: "The opened image"} if is_opened else {})
        )
        self.condition.show_value(None if is_opened else column)
        self.seed.setVisible(not is_opened)
        self.seed.offer({index: f"#{seed}" for index, seed in enumerate(board.seeds)})
        self.seed.show_value(row)
        self.other.offer({index: f"vs {name}" for index, name in names.items() if index != column})
        is_comparing = self.views.value == "compare"
        cell = board.columns[self.other.value].cells[row] if is_comparing else None
        self.other.setVisible(is_comparing)
        self.difference.setVisible(is_comparing)
        self._link.choose(other=cell.shown if cell and not cell.stale else None)
        self._refresh()

    def _refresh(self) -> None:
        if not self.isVisible():
            return
        link, choice = self._link, self._link.choice
        if mean := link.mean:
            blocks, steps, _ = mean.shares.shape
            heads = max(mean.heads) if choice.block is None or choice.block >= blocks else mean.heads[choice.block]
            self.block.offer({None: "All blocks"} | {index: f"Block {index}" for index in range(blocks)})
            self.head.offer({None: "All heads"} | {index: f"Head {index}" for index in range(heads)})
            with QSignalBlocker(self.step):
                self.step.setMaximum(steps - 1)
            # What the last model or block had, this one may lack.
            lacking = [
                name
                for name, count in (("block", blocks), ("head", heads), ("step", steps))
                if (getattr(choice, name) or 0) >= count
            ]
            if lacking:
                link.choose(**dict.fromkeys(lacking))
                return
        for name, picker in (("flow", self.flow), ("block", self.block), ("head", self.head)):
            picker.show_value(getattr(choice, name))
        with QSignalBlocker(self.step):
            self.step.setValue(-1 if choice.step is None else choice.step)
        self._step_name.setText("All steps" if choice.step is None else f"Step {choice.step}")
        first, second = self._charts()
        self.maps.show_chart(first)
        self.difference.show_chart(second)
        self.note.say("" if isinstance(first, str) else f"{first.note} {first.title}")

    def _charts(self) -> tuple[Maps | str, Maps | str]:
        link, view = self._link, self._link.view
        if self.views.value == "sites" and link.choice.result and link.mean:
            return of_attention.site_shares(AttentionView(link.choice.result, link.mean)), ""
        if view is None:
            return link.status, ""
        if self.views.value == "sheet":
            return of_attention.sheet(view, link.choice.scale), ""
        if (other := link.view_of(link.choice.other)) is None:
            return link.status if link.choice.other else "The other condition has no image yet.", ""
        try:
            return of_attention.side_by_side(view, other, link.rows(view), link.choice.scale)
        except PadtoneError as error:
            return str(error), ""

    def _click(self, panel: int, y: int, x: int) -> None:
        if self.views.value == "sites":
            self.views.show_value("sheet")
            self._link.choose(block=y, step=x)
            self._follow_grid()
        elif self.views.value == "sheet" or panel == 0:
            self._link.choose(patch=None if self._link.choice.patch == (y, x) else (y, x))

    def _toggle_play(self) -> None:
        if self._timer.isActive():
            self._stop_play()
        else:
            self.play.setText("■")
            self._timer.start()
            self._next_step()

    def _stop_play(self) -> None:
        self._timer.stop()
        self.play.setText("▶")

    def _next_step(self) -> None:
        if self._link.view:
            self.step.setValue((self.step.value() + 1) % (self.step.maximum() + 1))

    def _export(self) -> None:
        link, view = self._link, self._link.view
        others: dict[str, Chart] = (
            {
                "Overlay": of_attention.overlay(view, link.rows(view), link.choice.scale),
                "Share of each token": of_attention.share_bars(view),
            }
            if view
            else {}
        )
        self._exporter.charts(
            {_VIEWS[self.views.value][0]: self.maps.chart, "Difference": self.difference.chart, **others}
        )
