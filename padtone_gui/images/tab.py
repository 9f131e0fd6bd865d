"""The grid, over the statistics of its conditions on example prompts."""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QFileDialog, QInputDialog, QSplitter, QVBoxLayout, QWidget

from padtone_engine.core.errors import PadtoneError
from padtone_engine.core.scorers import MINI_CLIP, NONE, OPENAI_CLIP, SIGLIP
from padtone_engine.jobs.client import Priority
from padtone_engine.jobs.generating import RunStudy
from padtone_engine.jobs.replies import Studies
from padtone_engine.jobs.stored import ReadStudies
from padtone_engine.planning.study import Study
from padtone_gui.common.widgets import Line, Picker, button, in_a_row, spaced
from padtone_gui.engine.job_bar import JobBar
from padtone_gui.engine.job_handle import JobHandle, ignore_reply
from padtone_gui.experiment.asking import Asking
from padtone_gui.experiment.controller import Controller
from padtone_gui.experiment.prompt_set import PromptSetPicker
from padtone_gui.experiment.scoring import Scoring
from padtone_gui.experiment.workspace_watch import WorkspaceWatch
from padtone_gui.export.exporter import Exporter
from padtone_gui.images.grid import Grid
from padtone_gui.images.picture import LinkedZoom
from padtone_gui.images.question_bar import QuestionBar
from padtone_gui.images.range_warning import RangeWarning
from padtone_gui.studies.examples import examples_study
from padtone_gui.studies.statistics import StatisticsPanel

_EMPTY = "The statistics appear here as the example images arrive."
_SCORERS = {None: "Usual scorer"} | {name: name for name in (MINI_CLIP, OPENAI_CLIP, SIGLIP)} | {NONE: "No scorer"}
_OTHER_SCORERS = {"?name": "Another name…", "?folder": "A folder…"}


class ImagesTab(QSplitter):
    def __init__(
        self,
        controller: Controller,
        scoring: Scoring,
        asking: Asking,
        zoom: LinkedZoom,
        exporter: Exporter,
        watch: WorkspaceWatch,
    ) -> None:
        super().__init__(Qt.Orientation.Vertical)
        self._controller, self._scoring = controller, scoring
        self._started: str | None = None  # the examples that were last run here
        self.grid = Grid(controller, scoring, asking, zoom)
        self.question = QuestionBar(asking, self.grid)
        self.running = JobHandle(controller.generator, self, ignore_reply, Priority.SHORT_STUDY)
        self._reading = JobHandle(controller.analyst, self, self._show_studies)
        self.examples = JobBar(
            self.running, "Run examples", "Run the grid's conditions over example prompts (Ctrl+R)", self.run_examples
        )
        self.examples.say("for means, intervals and KID")
        self.range_warning = RangeWarning(controller)
        self._awaited: Study | None = None  # examples that start once their warning is on show
        self.range_warning.checking.finished.connect(self._run_if_awaited)
        self.statistics = StatisticsPanel(controller, exporter, _EMPTY)
        self.scorer, self.scale = (
            Picker("Scorer", "The CLIP or SigLIP model that scores images", _SCORERS),
            Line("muted"),
        )
        self.scale.setAlignment(Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
        self.scorer.picked.connect(self._pick_scorer)
        self.allow = button("Load scorer", "Load the scorer, and download it if it is not here", scoring.allow)

        upper = QWidget()
        layout = spaced(QVBoxLayout(upper), 4)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addWidget(self.grid, 1)
        layout.addWidget(self.question)
        lower = QWidget()
        layout = spaced(QVBoxLayout(lower), 4)
        layout.setContentsMargins(0, 0, 0, 0)
        row = in_a_row(
            self.examples, self.scale, self.allow, PromptSetPicker(controller), self.scorer, stretching=self.examples
        )
        row.setStretchFactor(self.examples, 3)
        row.setStretchFactor(self.scale, 2)
        layout.addWidget(self.range_warning)
        layout.addLayout(row)
        layout.addWidget(self.statistics, 1)
        self.addWidget(upper)
        self.addWidget(lower)
        self.setCollapsible(0, False)
        self.reset_sizes()
        scoring.changed.connect(self._show_scorer)
        controller.board_changed.connect(self._mark_stale)
        controller.workspace_changed.connect(self._forget)
        watch.changed.connect(self._read)

    def reset_sizes(self) -> None:
        """The statistics take room only once there are some."""
        self.statistics.setVisible(self._started is not None)
        self.setSizes([5600, 4400] if self._started else [10000, 1])

    def run_examples(self) -> None:
        try:
            study = examples_study(self._controller.experiment)
        except PadtoneError as error:
            self.examples.fail(str(error))
            return
        if not self._controller.is_ready:
            self.examples.fail("The grid cannot run yet; the notice above says why.")
        elif self._scoring.awaits_consent:
            self.examples.fail("Load the scorer first, or choose none.")
        elif self.range_warning.checking.activity:
            self._awaited = study
        else:
            self._started = study.name
            self.examples.fail("")
            self.running.start(RunStudy(self._controller.workspace, study))
            if self.statistics.isHidden() or self.sizes()[1] < 0.3 * self.height():
                self.reset_sizes()

    def _run_if_awaited(self) -> None:
        awaited, self._awaited = self._awaited, None
        if awaited and awaited == self._current():
            self.run_examples()

    def _current(self) -> Study | None:
        try:
            return examples_study(self._controller.experiment)
        except PadtoneError:
            return None

    def _read(self) -> None:
        if self._started:
            self._reading.start_when_free(ReadStudies(self._controller.workspace, self._started))

    def _forget(self) -> None:
        self.running.cancel()
        self._reading.cancel()
        self._started = None
        self.statistics.show_report(None)
        self.reset_sizes()

    def _show_studies(self, studies: Studies) -> None:
        report, current = studies.report, self._current()
        self.examples.say("")
        self.statistics.show_report(
            report,
            stale=bool(
                report
                and (
                    not current
                    or current.name != report.name
                    or self._controller.board.has_other_weights(report.record.variants[0].weights)
                    or self._controller.board.has_other_edits(report.record.variants[0].edits)
                )
            ),
        )

    def _mark_stale(self) -> None:
        if self.statistics.report:
            self._show_studies(Studies([], self.statistics.report))

    def _show_scorer(self) -> None:
        chosen = self._controller.experiment.scorer
        self.scorer.offer(_SCORERS | ({} if chosen in _SCORERS else {chosen: str(chosen)}) | _OTHER_SCORERS)
        self.scorer.show_value(chosen)
        self.scale.say(self._scoring.status)
        self.allow.setVisible(self._scoring.awaits_consent or bool(self._scoring.problem))

    def _pick_scorer(self, name: str | None) -> None:
        if name == "?folder":
            name = QFileDialog.getExistingDirectory(self, "Choose the folder of a CLIP or SigLIP model")
        elif name == "?name":
            hint = "A hub id such as openai/clip-vit-base-patch32, or open_clip's MODEL/TAG:"
            name = QInputDialog.getText(self, "Scorer", hint)[0].strip()
        if name != "":
            self._controller.change(scorer=name)
        self._show_scorer()
