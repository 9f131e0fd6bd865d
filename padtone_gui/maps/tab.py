"""Causal maps: sweeps tokens, blocks or steps of the current experiment, and fills in a heat map."""

from contextlib import suppress

from PySide6.QtCore import QTimer, Signal
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QCheckBox, QVBoxLayout, QWidget

from padtone_engine.core.errors import PadtoneError
from padtone_engine.core.levels import DIFFUSION
from padtone_engine.core.scorers import NONE
from padtone_engine.export.of_sweep import effect_map, effect_table
from padtone_engine.jobs.client import Priority
from padtone_engine.jobs.generating import RunSweep
from padtone_engine.jobs.reading import EstimateSweep
from padtone_engine.planning.sweep import Sweep
from padtone_engine.statistics.effects import CausalMap, Measure
from padtone_engine.wording.descriptions import subtitle
from padtone_gui.charts.maps import MapsView
from padtone_gui.common.widgets import Line, Picker, button, in_a_row, label, spaced, spinner
from padtone_gui.engine.job_bar import JobBar
from padtone_gui.engine.job_handle import JobHandle
from padtone_gui.experiment.controller import Controller
from padtone_gui.experiment.scoring import Scoring
from padtone_gui.export.exporter import Exporter

_AXES = [("tokens",), ("blocks",), ("steps",), ("tokens", "blocks"), ("tokens", "steps"), ("blocks", "steps")]
_GROUPINGS = {"words": "By word", "single": "By token", "segments": "Pad segments", "window": "Sliding window"}
_MEASURES = {"clip_image": "CLIP to full", "clip_text": "CLIP score", "pixels": "Pixel distance"}
_EMPTY = (
    "A causal map patches one word, block or step at a time, and shows how far each moves the image from the base run "
    "to the donor run. It takes its direction, level and selection from the panels around it. Press Run."
)


class CausalTab(QWidget):
    changed = Signal()
    opened = Signal(object, str, object)  # options, key, and the full run's key

    def __init__(self, controller: Controller, scoring: Scoring, exporter: Exporter) -> None:
        super().__init__()
        self._controller, self._scoring, self._exporter = controller, scoring, exporter
        self.found: CausalMap | None = None
        self._started: Sweep | None = None
        self._shown: Sweep | None = None  # the one that `found` answers
        self.over = Picker("Sweep over", options={axes: " × ".join(axes).capitalize() for axes in _AXES}, letters=11)
        self.grouping, self.measure = Picker("Tokens", options=_GROUPINGS), Picker("Measure", options=_MEASURES)
        self.span_width, self.seeds = (
            spinner("Rows in the window, or pad segments", 1, 512, 5),
            spinner("Seeds to average over", 1, 64, 3, " seeds"),
        )
        self.cumulative, self.within = QCheckBox("Cumulative"), QCheckBox("Selection only")
        self.cumulative.setToolTip("Each cell also patches all earlier blocks or steps")
        self.within.setToolTip("Sweep only the selected tokens")
        self.running = JobHandle(controller.generator, self, self._show_map, Priority.SHORT_STUDY)
        self.job = JobBar(self.running, "Run", "Make the map, coarse cells first", self.run)
        self._costing = JobHandle(controller.reader, self, self.job.say)
        self._costing.failed.connect(self.job.fail)
        self._cost_timer = QTimer(self, singleShot=True, interval=200)
        self._cost_timer.timeout.connect(self._ask_cost)
        self.map, self.note = MapsView("Causal map"), Line("muted")
        self.departures = label(style="note", wrap=True)
        self.map.canvas.cell_clicked.connect(self._open)

        layout = spaced(QVBoxLayout(self), 5)
        layout.setContentsMargins(0, 6, 0, 0)
        layout.addLayout(
            in_a_row(self.over, self.grouping, self.span_width, self.within, self.cumulative, self.seeds, None)
        )
        exports = (
            button("Export…", "Save or copy the map", self._export),
            button("Table…", "Save the numbers", self._export_table),
        )
        layout.addLayout(in_a_row(self.job, self.measure, *exports, stretching=self.job))
        layout.addWidget(self.departures)
        layout.addWidget(self.map, 1)
        layout.addWidget(self.note)
        for signal in (
            self.over.picked,
            self.grouping.picked,
            self.measure.picked,
            self.span_width.valueChanged,
            self.seeds.valueChanged,
            self.cumulative.toggled,
            self.within.toggled,
            controller.changed,
        ):
            signal.connect(self._refresh)
        controller.board_changed.connect(self._mark_stale)
        controller.workspace_changed.connect(self._forget)

    @property
    def is_stale(self) -> bool:
        try:
            return self.found is not None and (
                self._shown != self._sweep() or self._controller.board.has_other_weights(self.found.variant.weights)
            )
        except PadtoneError:
            return True

    @property
    def chosen_measure(self) -> Measure:
        measure: Measure = self.measure.value
        return measure

    def run(self) -> None:
        if not self._controller.is_ready:
            self.job.fail("The model is not ready; the notice above says why.")
            return
        try:
            self._started = self._sweep()
            self.running.start(RunSweep(self._controller.workspace, self._started))
        except PadtoneError as error:
            self.job.fail(str(error))

    def showEvent(self, event: QShowEvent) -> None:
        self._refresh()

    def _sweep(self) -> Sweep:
        experiment, over, grouping = self._controller.experiment, self.over.value, self.grouping.value
        has_tokens = "tokens" in over
        experiment = experiment.changed(earlier=(), level=experiment.level if over == ("tokens",) else DIFFUSION)
        span = (experiment.span if self.within.isChecked() or not has_tokens else "") or "all"
        return Sweep(
            options=experiment.full_options(experiment.seeds[0]).under(experiment.condition_for(span)),
            over=over,
            tokens=grouping if has_tokens else "single",
            width=self.span_width.value() if has_tokens and grouping in ("segments", "window") else None,
            cumulative=self.cumulative.isChecked() and over != ("tokens",),
            seeds=self.seeds.value(),
            scorer=NONE if self._scoring.awaits_consent else experiment.scorer,
        )

    def _refresh(self) -> None:
        if not self.isVisible():
            return
        has_tokens = "tokens" in self.over.value
        self.grouping.setVisible(has_tokens)
        self.within.setVisible(has_tokens)
        self.span_width.setVisible(has_tokens and self.grouping.value in ("segments", "window"))
        self.cumulative.setVisible(self.over.value != ("tokens",))
        self.job.fail("")
        self._cost_timer.start()
        self._show_departures()
        self._draw()

    def _show_departures(self) -> None:
        """Says where the map will not follow the panels around it."""
        experiment, departures = self._controller.experiment, []
        with suppress(PadtoneError):  # it is shown in place of the cost
            options = self._sweep().options
            if options.level != experiment.level:
                departures.append(f"Blocks and steps need the diffusion level, so this map uses: {subtitle(options)}.")
        if experiment.earlier:
            departures.append("A map varies one intervention, so it leaves out what the selection is combined with.")
        self.departures.setText(" ".join(departures))
        self.departures.setVisible(bool(departures))

    def _ask_cost(self) -> None:
        try:
            if self._controller.is_described:
                self._costing.start(EstimateSweep(self._controller.workspace, self._sweep()))
        except PadtoneError as error:
            self.job.fail(str(error))

    def _show_map(self, found: CausalMap) -> None:
        self.found, self._shown = found, self._started
        self._draw()

    def _mark_stale(self) -> None:
        if self.is_stale != self.map.canvas.is_stale:
            self._draw()

    def _forget(self) -> None:
        self.running.cancel()
        self.found = None
        self._draw()

    def _draw(self) -> None:
        chart = effect_map(self.found, self.chosen_measure) if self.found else None
        problem = self.found.problem(self.chosen_measure) if self.found else _EMPTY
        self.map.show_chart(problem or chart or "", stale=self.is_stale)
        note = f"{chart.title}. {chart.note} Click a cell to see its image." if chart else ""
        self.note.say(f"Out of date. {note}" if note and self.is_stale else note)
        self.changed.emit()

    def _open(self, _panel: int, y: int, x: int) -> None:
        if (found := self.found) and (arm := found.arm_of((x, y)[: len(found.plan.shape)])) in found.keys:
            self.opened.emit(found.options_of(arm), found.keys[arm], found.keys.get(0))

    def _export(self) -> None:
        self._exporter.charts({"Causal map": self.map.chart})

    def _export_table(self) -> None:
        self._exporter.table(effect_table(self.found) if self.found else None)
