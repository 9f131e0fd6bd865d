"""The tabs, and the links between them, the strip and the inspector."""

from PySide6.QtCore import QSettings
from PySide6.QtWidgets import QTabWidget, QWidget

from padtone_engine.core.options import Options
from padtone_engine.core.result import Result
from padtone_engine.core.tokens import Position, Selection
from padtone_engine.jobs.replies import StoredResult
from padtone_engine.jobs.stored import ReadResult
from padtone_engine.workspace.gallery import Tile
from padtone_engine.workspace.store import HistoryEntry
from padtone_gui.attention.link import AttentionLink
from padtone_gui.attention.strip_overlay import attention_overlay
from padtone_gui.attention.tab import AttentionTab
from padtone_gui.audit.tab import AuditTab
from padtone_gui.engine.job_handle import JobHandle
from padtone_gui.experiment.asking import Asking
from padtone_gui.experiment.controller import Controller
from padtone_gui.experiment.remarks import unpinned_remark
from padtone_gui.experiment.scoring import Scoring
from padtone_gui.experiment.workspace_watch import WorkspaceWatch
from padtone_gui.export.exporter import Exporter
from padtone_gui.images.picture import LinkedZoom
from padtone_gui.images.tab import ImagesTab
from padtone_gui.inspector.panel import Inspector
from padtone_gui.maps.tab import CausalTab
from padtone_gui.strip.painting import StripOverlay
from padtone_gui.strip.panel import SelectionPanel
from padtone_gui.studies.tab import StudyTab


class Centre(QTabWidget):
    def __init__(
        self,
        controller: Controller,
        settings: QSettings,
        selection: SelectionPanel,
        zoom: LinkedZoom,
        watch: WorkspaceWatch,
        window: QWidget,
    ) -> None:
        super().__init__()
        self.setAccessibleName("Views")
        self._controller, self._selection = controller, selection
        # A stored image and its full run, which need no model. They are inspected until the user moves on.
        self._opened: StoredResult | None = None
        self._opened_from, self._experiment = "", controller.experiment
        self.scoring, self.link = Scoring(controller, settings), AttentionLink(controller)
        self.asking = Asking(controller, settings)
        self.exporter = exporter = Exporter(controller, self.scoring, self.asking, window)
        self.inspector = Inspector(zoom, self.link)
        self.images = ImagesTab(controller, self.scoring, self.asking, zoom, exporter, watch)
        self.attention = AttentionTab(controller, self.link, self.images.grid, exporter)
        self.causal, self.audit = (
            CausalTab(controller, self.scoring, exporter),
            AuditTab(controller, self.scoring, exporter),
        )
        self.study = StudyTab(controller, exporter, watch)
        for tab, name in (
            (self.images, "Images"),
            (self.attention, "Attention"),
            (self.causal, "Causal map"),
            (self.study, "Study"),
            (self.audit, "Audit"),
        ):
            self.addTab(tab, name)
        self._opening = JobHandle(controller.analyst, self, self._show_opened)
        self._opening.failed.connect(controller.show_problem)

        controller.changed.connect(self._follow_experiment)
        controller.board_changed.connect(self._inspect)
        controller.workspace_changed.connect(self._inspect_cell)
        self.images.grid.cell_chosen.connect(self._inspect_cell)
        self.images.statistics.prompt_opened.connect(self._open_prompt)
        self.causal.gallery.opened.connect(lambda tile: self._open_tile(tile, "the causal map"))
        for images in (self.study.gallery, self.study.table):
            images.opened.connect(lambda tile: self._open_tile(tile, "the study"))
        self.currentChanged.connect(self._enter_tab)
        self.inspector.modes.picked.connect(self._follow_mode)
        for signal in (self.link.changed, self.causal.changed):
            signal.connect(self._mark_strip)
        selection.strip.hovered.connect(self._point_at)
        selection.strip.previewed.connect(self._point_at)

    def open_entry(self, entry: HistoryEntry) -> None:
        before = self._controller.experiment
        restored = before.restoring(entry)
        self._controller.become(restored, unpinned_remark(before, restored))
        if place := self._controller.board.locate(entry.options.condition, entry.options.seed):
            self.images.grid.choose(*place)
        self._open(entry.options, entry.key, None, "history")

    def save_image(self) -> None:
        if self.inspector.stale or self.inspector.result is None:
            self._controller.show_problem("This image is missing or out of date. Generate it first.")
        else:
            self.exporter.image(self.inspector.result)

    def _open(self, options: Options, key: str, full_key: str | None, origin: str) -> None:
        self._opened_from = origin
        self._opening.start(ReadResult(self._controller.workspace, key, options, full_key))

    def _open_tile(self, tile: Tile, origin: str) -> None:
        if tile.key:
            self._open(tile.options, tile.key, tile.full_key, origin)

    def _open_prompt(self, name: str, place: int, arm: int, prompt: str) -> None:
        self.setCurrentWidget(self.study)
        self.study.show_prompt(name, place, arm, prompt)

    def _show_opened(self, opened: StoredResult) -> None:
        self._opened = opened
        self._inspect()

    def _follow_experiment(self) -> None:
        if self._controller.experiment != self._experiment:
            self._experiment, self._opened = self._controller.experiment, None
        self._mark_strip()

    def _inspect_cell(self) -> None:
        self._opened = None
        self._opening.cancel()
        self._inspect()

    def _inspect(self) -> None:
        cell = self.images.grid.chosen_cell
        result, full = self._opened or (cell.shown, None)
        full = full or (self._controller.board.full_of(result) if result else None)
        is_stale = cell.stale and not self._opened
        is_other = self._opened and cell.shown and not cell.stale and cell.shown.request != self._opened.result.request
        remark = "from history, other weights" if is_other and self._opened_from == "history" else ""
        self.inspector.show_result(result, full, stale=is_stale, remark=remark)
        selected = self._selection.strip.marks.selected if self._is_in_strip(result) else frozenset()
        self.link.choose(result=None if is_stale else result, selected=selected)

    def _enter_tab(self) -> None:
        is_attention = self.currentWidget() is self.attention
        if is_attention != (self.inspector.modes.value == "attention"):
            self.inspector.show_mode("attention" if is_attention else "image")
        if self.currentWidget() is self.images:
            self._inspect_cell()
        self._follow_mode()
        self._mark_strip()

    def _follow_mode(self) -> None:
        wanted = self.inspector.modes.value == "attention" or self.currentWidget() is self.attention
        self._controller.wants_attention = wanted
        self.link.choose(is_wanted=wanted, patch=self.link.choice.patch if wanted else None)

    def _point_at(self, target: Position | Selection | None) -> None:
        rows = frozenset([target]) if isinstance(target, Position) else target or frozenset()
        self.link.choose(pointed=rows if self._is_in_strip(self.link.choice.result) else frozenset())

    def _is_in_strip(self, result: Result | None) -> bool:
        """Whether the strip's rows are this image's."""
        tokens = self._selection.strip.tokens
        return bool(result and tokens and tokens.lanes == result.tokens.lanes)

    def _mark_strip(self) -> None:
        view = self.link.view
        if self.currentWidget() is self.causal and (overlay := self.causal.overlay):
            self._selection.show_overlay(*overlay)
        elif view and self._is_in_strip(view.result):
            self._selection.show_overlay(*attention_overlay(view, self.link.choice.patch))
        else:
            self._selection.show_overlay(StripOverlay(), "")
