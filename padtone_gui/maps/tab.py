"""Causal maps: sweeps tokens, blocks or steps of the current experiment, and fills in a heat map."""

from collections.abc import Sequence
from contextlib import suppress

from PySide6.QtCore import QTimer, Signal
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QCheckBox, QVBoxLayout, QWidget

from padtone_engine.core.errors import PadtoneError
from padtone_engine.core.levels import DIFFUSION
from padtone_engine.core.measures import on_one_scale
from padtone_engine.core.scorers import NONE
from padtone_engine.export.charts import Maps
from padtone_engine.export.of_sweep import agreement_note, draft_map, effect_map, effect_table
from padtone_engine.jobs.client import Priority
from padtone_engine.jobs.generating import RunSweep
from padtone_engine.jobs.reading import EstimateSweep
from padtone_engine.jobs.replies import SweepCost
from padtone_engine.planning.sweep import Sweep
from padtone_engine.statistics.effects import CausalMap
from padtone_engine.wording.descriptions import subtitle
from padtone_engine.workspace.gallery import Filter
from padtone_gui.charts.maps import MapsView
from padtone_gui.common.widgets import Line, Picker, button, in_a_row, label, spaced, spinner
from padtone_gui.engine.job_bar import JobBar
from padtone_gui.engine.job_handle import JobHandle
from padtone_gui.experiment.controller import Controller
from padtone_gui.experiment.scoring import Scoring
from padtone_gui.export.exporter import Exporter
from padtone_gui.maps.source import MapSource
from padtone_gui.maps.strip_overlay import effect_overlay
from padtone_gui.strip.painting import StripOverlay
from padtone_gui.studies.gallery import ROW_HEIGHT, Gallery

_AXES = [("tokens",), ("blocks",), ("steps",), ("tokens", "blocks"), ("tokens", "steps"), ("blocks", "steps")]
_GROUPINGS = {"words": "By word", "single": "By token", "segments": "Pad segments", "window": "Sliding window"}
_MEASURES = {("clip_image",): "CLIP to full", ("clip_text",): "CLIP score", ("pixels",): "Pixel distance"}
_USUAL_SEEDS = 3
_MOST_PANELS = 4
_MOST_NOTES = 3
_EMPTY = (
    "A causal map patches one word, block or step at a time, and shows how far each moves the image from the base run "
    "to the donor run. It takes its direction, level and selection from the panels around it. Press Run."
)


class CausalTab(QWidget):
    changed = Signal()

    def __init__(self, controller: Controller, scoring: Scoring, exporter: Exporter) -> None:
        super().__init__()
        self._controller, self._scoring, self._exporter = controller, scoring, exporter
        self.found: CausalMap | None = None
        self._was_over_prompts = False
        self._started: Sweep | None = None
        self._shown: Sweep | None = None  # the one that `found` answers
        self.over = Picker("Sweep over", options={axes: " × ".join(axes).capitalize() for axes in _AXES}, letters=11)
        self.grouping, self.measure = (
            Picker("Tokens", options=_GROUPINGS),
            Picker("Measure", options=_MEASURES, letters=18),
        )
        self.source, self.simultaneous = MapSource(controller), QCheckBox("Simultaneous")
        self.simultaneous.setToolTip("Widen the cells' intervals, so that all of them hold together")
        self.gallery = Gallery(controller)
        self.gallery.setFixedHeight(ROW_HEIGHT)
        self.gallery.hide()
        self._cell: tuple[int, ...] | None = None  # whose images are on show
        self.span_width, self.seeds = (
            spinner("Rows in the window, or pad segments", 1, 512, 5),
            spinner("Seeds to average over", 1, 64, _USUAL_SEEDS, " seeds"),
        )
        self.cumulative, self.within = QCheckBox("Cumulative"), QCheckBox("Selection only")
        self.cumulative.setToolTip("Each cell also patches all earlier blocks or steps")
        self.within.setToolTip("Sweep only the selected tokens")
        self.running = JobHandle(controller.generator, self, self._show_map, Priority.SHORT_STUDY)
        self.job = JobBar(
            self.running,
            "Run",
            "Draft the whole map, then make exact cells, the strongest first. You can stop at any time.",
            self.run,
        )
        self._costing = JobHandle(controller.reader, self, self._show_cost)
        self._costing.failed.connect(self.job.fail)
        self._cost_timer = QTimer(self, singleShot=True, interval=200)
        self._cost_timer.timeout.connect(self._ask_cost)
        self.map, self.note = MapsView("Causal map"), Line("muted")
        self.departures = label(style="note", wrap=True)
        self.draft, self.agreement = MapsView("Draft of the causal map"), Line()
        self.draft.hide()
        self.agreement.hide()
        for view in (self.draft, self.map):
            view.canvas.cell_clicked.connect(self._open)

        layout = spaced(QVBoxLayout(self), 5)
        layout.setContentsMargins(0, 6, 0, 0)
        layout.addLayout(in_a_row(self.over, self.grouping, self.span_width, self.within, self.cumulative, None))
        exports = (
            button("Export…", "Save or copy the map", self._export),
            button("Table…", "Save the numbers", self._export_table),
        )
        layout.addLayout(in_a_row(self.source, self.seeds, self.measure, self.simultaneous, None))
        layout.addLayout(in_a_row(self.job, *exports, stretching=self.job))
        layout.addWidget(self.departures)
        layout.addWidget(self.agreement)
        maps = in_a_row(self.draft, self.map)
        maps.setStretch(0, 2)
        maps.setStretch(1, 3)
        layout.addLayout(maps, 1)
        layout.addWidget(self.note)
        layout.addWidget(self.gallery)
        self.source.changed.connect(self._offer_measures)
        for signal in (
            self.over.picked,
            self.grouping.picked,
            self.measure.picked,
            self.span_width.valueChanged,
            self.seeds.valueChanged,
            self.cumulative.toggled,
            self.within.toggled,
            self.simultaneous.toggled,
            controller.changed,
        ):
            signal.connect(self._refresh)
        controller.board_changed.connect(self._mark_stale)
        controller.workspace_changed.connect(self._forget)
        controller.plugins.loaded.connect(self._outdate_functions)

    @property
    def is_stale(self) -> bool:
        if self.found is None or self._shown is None:
            return False
        try:
            wanted = self._sweep()
        except PadtoneError:
            return True
        is_same = self._shown.model_copy(update={"measures": wanted.measures}) == wanted
        is_measured = set(wanted.measures) <= set(self._shown.measures)
        return not (is_same and is_measured) or self._controller.board.has_other_weights(self.found.variant.weights)

    @property
    def overlay(self) -> tuple[StripOverlay, str] | None:
        """What a map of the strip's own tokens shows on it."""
        found, chart = self.found, self.map.chart
        if found is None or not isinstance(chart, Maps) or found.plan.sweep.is_over_prompts or self.is_stale:
            return None
        return effect_overlay(found, self.measure.value[0], chart.high) if "tokens" in found.plan.axes else None

    def run(self) -> None:
        if not self._controller.is_ready:
            self.job.fail("The model is not ready; the notice above says why.")
            return
        if self.source.is_reading:
            self.job.fail("The study's prompts are still being read.")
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
        sweep = Sweep(
            options=experiment.full_options(experiment.seeds[0]).under(experiment.condition_for(span)),
            over=over,
            tokens=grouping if has_tokens else "single",
            width=self.span_width.value() if has_tokens and grouping in ("segments", "window") else None,
            cumulative=self.cumulative.isChecked() and over != ("tokens",),
            seeds=self.seeds.value(),
            scorer=NONE if self._scoring.awaits_consent else experiment.scorer,
            # A judge is slow, so only the measures on show are taken.
            measures=tuple(one for one in self.source.measures if one.name in self.measure.value),
        )
        return self.source.applied(sweep)

    def _offer_measures(self) -> None:
        measures, offered = self.source.measures, self.measure.count()
        together = [tuple(names[:_MOST_PANELS]) for names in on_one_scale(measures) if len(names) > 1]
        own = {names: " + ".join(names) for names in (*together, *((one.name,) for one in measures))}
        self.measure.offer(own | _MEASURES)
        if self.measure.count() != offered:
            self.measure.setCurrentIndex(0)
        if (is_over_prompts := self.source.study is not None) != self._was_over_prompts:
            self._was_over_prompts = is_over_prompts
            self.seeds.setValue(1 if is_over_prompts else _USUAL_SEEDS)
        self._refresh()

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

    def _show_cost(self, cost: SweepCost) -> None:
        self.job.say(cost.text)
        self._show_departures(cost.notes)

    def _show_departures(self, notes: Sequence[str] = ()) -> None:
        """Says where the map will not follow the panels around it."""
        experiment, departures = self._controller.experiment, list(notes[:_MOST_NOTES])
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
        if self._shown != self._started:
            self._cell = None
        self.found, self._shown = found, self._started
        if found.problems:
            self.job.fail(found.problems[0][0])
        self._draw()

    def _mark_stale(self) -> None:
        if self.is_stale != self.map.canvas.is_stale:
            self._draw()

    def _outdate_functions(self) -> None:
        """A plug-in that is loaded again may have changed."""
        if self._shown:
            kept = tuple(one for one in self._shown.measures if not one.function)
            self._shown = self._shown.model_copy(update={"measures": kept})
            self._draw()

    def _forget(self) -> None:
        self.running.cancel()
        self.found = None
        self._draw()

    def _draw(self) -> None:
        found, names, chart = self.found, self.measure.value, None
        if found is None:
            problem = _EMPTY
        elif not found.by_measure.keys() >= set(names):
            problem = "Press Run to take this measure. Images that are stored are not made again."
        elif not (problem := next(filter(None, map(found.problem, names)), "")):
            chart = effect_map(found, names, simultaneous=self.simultaneous.isChecked())
        caption = f"{chart.bar_label}; hatched: unclear" if chart else ""
        self.map.show_chart(chart or problem, stale=self.is_stale, caption=caption)
        note = f"{chart.title}. {chart.note} Click a cell to see its images." if chart else ""
        self.note.say(f"Out of date. {note}" if note and self.is_stale else note)
        self._show_draft()
        self._show_cell()
        self.changed.emit()

    def _show_draft(self) -> None:
        """It stands beside the exact map until that is whole."""
        found, name = self.found, self.measure.value[0]
        is_shown = bool(found and found.plan.sweep.has_draft and not found.is_finished)
        self.draft.setVisible(is_shown)
        said = agreement_note(found, name) if found and name in found.by_measure else ""
        if found and is_shown:
            self.draft.show_chart(draft_map(found), stale=self.is_stale, caption="Draft: says where to look")
            said = f"Draft on the left, exact cells on the right. {said}"
        self.agreement.say(said)
        self.agreement.setVisible(bool(said) and not self.is_stale)

    def _open(self, _panel: int, y: int, x: int) -> None:
        if self.found:
            self._cell = (x, y)[: len(self.found.plan.shape)]
            self._show_cell()
            self.gallery.open_first()

    def _show_cell(self) -> None:
        self.gallery.setVisible(bool(self.found and self._cell))
        if self.found and self._cell:
            self.gallery.empty_text = "This cell has no image yet."
            self.gallery.show_study(
                self.found.plan.study.name, Filter(condition=self.found.arm_of(self._cell), state="done")
            )

    def _export(self) -> None:
        self._exporter.charts(
            {
                "Causal map": self.map.chart,
                "Draft": draft_map(self.found) if self.found and self.found.plan.sweep.has_draft else None,
            }
        )

    def _export_table(self) -> None:
        simultaneous = self.simultaneous.isChecked()
        self._exporter.table(effect_table(self.found, simultaneous=simultaneous) if self.found else None)
