"""Keeps the grid's images scored, in a process that never holds up the next image."""

from PySide6.QtCore import QObject, QSettings, Signal

from padtone_engine.core.scorers import MINI_CLIP, NONE, Sources, choose_scorers
from padtone_engine.jobs.generating import Score
from padtone_engine.jobs.replies import Scored
from padtone_engine.statistics.scores import Scores
from padtone_gui.engine.job_handle import JobHandle
from padtone_gui.experiment.consent import Consent
from padtone_gui.experiment.controller import Controller


class Scoring(QObject):
    changed = Signal()

    def __init__(self, controller: Controller, settings: QSettings) -> None:
        super().__init__(controller)
        self._consent = Consent(settings, "scorers")
        self._controller = controller
        self.scores: dict[str, Scores] = {}
        self.scale = self.problem = self.name = ""
        self._sources = Sources()
        self._handle = JobHandle(controller.scorer, self, self._accept)
        self._handle.failed.connect(self._fail)
        self._handle.activity_changed.connect(self._refresh)
        controller.board_changed.connect(self._refresh)

    @property
    def awaits_consent(self) -> bool:
        """A scorer's first use may download it."""
        return self.name not in ("", NONE, MINI_CLIP, *self._consent.names)

    @property
    def status(self) -> str:
        if self.problem or self.name == NONE:
            return self.problem or "No scorer"
        if self.awaits_consent:
            return f"Scores need {self.name}, which is downloaded on first use"
        if not self.scale and self._handle.activity:
            return "Loading the scorer…"
        return self.scale

    def allow(self) -> None:
        """It also tries again after a failure."""
        self._consent.give(self.name)
        self.problem = ""
        self._refresh()

    def _refresh(self) -> None:
        experiment, board = self._controller.experiment, self._controller.board
        if (name := choose_scorers(experiment.model, experiment.scorer, NONE).clip) != self.name:
            self.name, self.scores, self.scale, self.problem = name, {}, "", ""
            self._handle.cancel()
        if not (self._handle.activity or self.problem or self.awaits_consent or name == NONE):
            shown = (cell.shown for column in board.columns for cell in column.cells if cell.shown and not cell.stale)
            results = {result.request.key: result for result in shown if not result.provenance.blanked}
            self.scores = {key: scores for key, scores in self.scores.items() if key in results}
            pairs = tuple(
                (result, full)
                for key, result in results.items()
                if ((full := board.full_of(result)) and key in self.scores and self.scores[key].clip_image is None)
                or key not in self.scores
            )
            if pairs:
                self._handle.start(Score(self._controller.workspace, name, pairs[:16]))
        self.changed.emit()

    def _accept(self, scored: Scored) -> None:
        if scored.sources != self._sources:  # two scorers' numbers must not stand side by side
            self.scores = {}
        self.scores, self.scale, self._sources = self.scores | scored.scores, scored.sources.clip_scale, scored.sources

    def _fail(self, message: str) -> None:
        self.problem = message
