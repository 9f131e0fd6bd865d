"""Keeps a judge's answers to the user's question under the grid's images."""

from pathlib import Path

from PIL.Image import Image
from PySide6.QtCore import QObject, QSettings, Signal

from padtone_engine.core.measures import Region
from padtone_engine.core.scorers import Source, choose_judge
from padtone_engine.export.answers import Answers
from padtone_engine.jobs.asking import Answered, Ask, FreeJudge, Inquiry
from padtone_engine.jobs.client import Priority
from padtone_engine.workspace.measurements import Measurement
from padtone_gui.common.region import WHOLE
from padtone_gui.engine.job_handle import JobHandle
from padtone_gui.experiment.consent import Consent
from padtone_gui.experiment.controller import Controller


class Asking(QObject):
    changed = Signal()

    def __init__(self, controller: Controller, settings: QSettings) -> None:
        super().__init__(controller)
        self._consent = Consent(settings, "judges")
        self._controller, self._settings = controller, settings
        self.question = self.problem = self._typed = ""
        self.region: Region | None = None
        self.chosen_judge = str(settings.value("judge", "")) or None  # None: the model's usual one
        self._inquiry: Inquiry | None = None  # what `_replies` answer
        self._source = Source()
        self._replies: dict[str, Measurement] = {}
        self._images: dict[str, Image] = {}  # those that the grid shows as up to date, by their keys
        self._held: tuple[str, str, str | None] | None = None  # the judge in the scorer, and the model beside it
        # Scores come first: they interrupt this job between two batches, and it then goes on.
        self._handle = JobHandle(controller.scorer, self, self._accept, Priority.SHORT_STUDY)
        self._handle.failed.connect(self._fail)
        self._handle.finished.connect(self._refresh)
        self._handle.activity_changed.connect(self.changed)
        controller.board_changed.connect(self._refresh)

    @property
    def usual_judge(self) -> str:
        return choose_judge(self._controller.experiment.model, None)

    @property
    def judge(self) -> str:
        return self.chosen_judge or self.usual_judge

    @property
    def awaits_consent(self) -> bool:
        """A judge's first use may download it, unless it is a folder."""
        return bool(self.question) and self.judge not in self._consent.names and not Path(self.judge).is_absolute()

    @property
    def answers(self) -> Answers | None:
        """None while the field holds another text than the question, under which they would mislead."""
        if self._inquiry is None or self._typed != self.question:
            return None
        return Answers(self._source.label, self._inquiry.question, self._inquiry.region, dict(self._replies))

    @property
    def status(self) -> str:
        if self.awaits_consent:
            return f"Answers need {self.judge}, which is downloaded on first use."
        if not (activity := self._handle.activity):
            return self.problem
        if activity.progress.is_interruptible:
            return f"{len(self._replies)} of {len(self._images)} answered"
        return activity.text

    def type(self, text: str) -> None:
        self._typed = text.strip()
        self.changed.emit()

    def ask(self, question: str) -> None:
        """An empty one ends the asking."""
        self.question = self._typed = question
        self.region, self.problem = self.region if question else None, ""
        self._refresh()

    def mark(self, region: Region | None) -> None:
        self.region = None if region == WHOLE else region
        self._refresh()

    def choose(self, judge: str | None) -> None:
        self.chosen_judge = judge
        self._settings.setValue("judge", judge or "")
        self._refresh()

    def allow(self) -> None:
        """It also tries again after a failure."""
        self._consent.give(self.judge)
        self.problem = ""
        self._refresh()

    def _refresh(self) -> None:
        controller, experiment = self._controller, self._controller.experiment
        inquiry = Inquiry(controller.workspace, self.judge, self.question, self.region) if self.question else None
        if inquiry != self._inquiry:
            self._inquiry, self._replies, self.problem = inquiry, {}, ""
        self._follow_board()
        # Another model may need the room that the judge took beside the last one.
        needed = self.judge, experiment.model, experiment.device
        if self._held and (inquiry is None or self._held != needed):
            self._held = None
            self._handle.cancel()
            controller.scorer.client.submit(FreeJudge())
        lacking = tuple(key for key in self._images if key not in self._replies)
        if inquiry and not (self.problem or self.awaits_consent or self._is_asking(inquiry, lacking)):
            # Replaced and not cancelled, since that would end a judge that is loading.
            self._held = needed
            self._handle.start(Ask(inquiry, lacking, experiment.device))
        self.changed.emit()

    def _follow_board(self) -> None:
        rows = zip(*(column.cells for column in self._controller.board.columns), strict=True)
        cells = (cell for row in rows for cell in row)  # the top ones are on show, so they are answered first
        shown = (cell.shown for cell in cells if cell.shown and not cell.stale and self.question)
        images = {result.request.key: result.image for result in shown if not result.provenance.blanked}
        # An image that was deleted and made again keeps its key, but may have other pixels.
        kept = {key for key, old in self._images.items() if images.get(key) is old or images.get(key) == old}
        self._images, self._replies = images, {key: reply for key, reply in self._replies.items() if key in kept}

    def _is_asking(self, inquiry: Inquiry, lacking: tuple[str, ...]) -> bool:
        """Whether the job that is running, or none, will give just what is lacking."""
        job = self._handle.activity and self._handle.activity.job
        if not isinstance(job, Ask):
            return not lacking
        return job.inquiry == inquiry and set(job.keys) - self._replies.keys() == set(lacking)

    def _accept(self, answered: Answered) -> None:
        if answered.inquiry == self._inquiry:
            if answered.source != self._source:  # its files have changed, and two judges must not stand side by side
                self._source, self._replies = answered.source, {}
            self._replies |= {key: reply for key, reply in answered.replies.items() if key in self._images}
            self.changed.emit()

    def _fail(self, message: str) -> None:
        self.problem = message
