"""The workspace's studies: start, pause and resume one, watch its statistics, and browse its images."""

from PySide6.QtCore import Qt, QTimer
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QSplitter, QStackedWidget, QVBoxLayout, QWidget

from padtone_engine.jobs.client import Priority
from padtone_engine.jobs.generating import RunStudy
from padtone_engine.jobs.replies import Studies
from padtone_engine.jobs.stored import ReadStudies, ReadStudyDefinition
from padtone_engine.planning.study import Study
from padtone_engine.statistics.report import Report
from padtone_engine.wording.phrases import counted
from padtone_engine.workspace.gallery import Filter
from padtone_gui.common.widgets import Choice, Picker, button, entry, in_a_row, label, spaced
from padtone_gui.engine.job_bar import JobBar
from padtone_gui.engine.job_handle import JobHandle, ignore_reply
from padtone_gui.experiment.controller import Controller
from padtone_gui.experiment.workspace_watch import WorkspaceWatch
from padtone_gui.export.exporter import Exporter
from padtone_gui.studies.dialog import StudyDialog
from padtone_gui.studies.gallery import Gallery
from padtone_gui.studies.image_table import ImageTable
from padtone_gui.studies.statistics import StatisticsPanel

_EMPTY = (
    "A study runs conditions over many prompts and seeds, and can be left and resumed. "
    "Press New, or drop a prompt file or a study file here."
)
_ORDERINGS = {
    "order": "In order",
    "clip_text": "Largest CLIP drop",
    "clip_image": "Least like full",
    "pixels": "Most pixels changed",
}
_VIEWS = {
    "gallery": ("Gallery", "The images"),
    "table": (
        "Rows",
        "One row for each image, with its fields and measures. Click a heading to sort, or a row to open it.",
    ),
}
_STATES = {"done": "Images", "failed": "Failed", "skipped": "Skipped"}
_ELSEWHERE_MILLISECONDS = 3000


class StudyTab(QWidget):
    def __init__(self, controller: Controller, exporter: Exporter, watch: WorkspaceWatch) -> None:
        super().__init__()
        self._controller, self._exporter = controller, exporter
        self.report: Report | None = None
        self._wanted: str | None = None
        self._pending: Filter | None = None
        self.dialog = StudyDialog(controller, exporter, self)
        self.running = JobHandle(controller.generator, self, ignore_reply, Priority.LONG_STUDY)
        self._reading = JobHandle(controller.analyst, self, self._show_studies)
        self._editing = JobHandle(controller.analyst, self, self.dialog.edit)
        self._resuming = JobHandle(controller.analyst, self, self.start)
        self.job = JobBar(
            self.running,
            "Resume",
            "Make what is missing, and retry what failed",
            lambda: self._fetch(self._resuming),
            "Pause",
        )
        self.studies, self.variant = Picker("Study", letters=16), Picker("Model")
        self.condition, self.category = Picker("Condition"), Picker("Category")
        self.state, self.ordering = (
            Picker("Outcome", options=_STATES, letters=6),
            Picker("Sort by effect", options=_ORDERINGS),
        )
        self.search = entry("Find in prompts", hint="Find in prompts")
        self.search.setClearButtonEnabled(True)
        self.edit = button(
            "Edit…",
            "Add seeds, prompts or conditions; only what is new is computed",
            lambda: self._fetch(self._editing),
        )
        self.export = button(
            "Report…",
            "Save a self-contained HTML report",
            lambda: exporter.report(self.report.name, self.statistics.comparing.comparison) if self.report else None,
        )
        self.gallery, self.statistics = Gallery(controller), StatisticsPanel(controller, exporter, "")
        self.table, self.views, self._images = ImageTable(controller), Choice(_VIEWS), QStackedWidget()
        self._images.addWidget(self.gallery)
        self._images.addWidget(self.table)
        self.views.show_value("gallery")
        self.save_rows = button(
            "Save…", "Save the rows on show as CSV or Parquet", lambda: exporter.image_table(self.table.frame)
        )
        self._prompt: str | None = None

        splitter = QSplitter(Qt.Orientation.Vertical)
        splitter.addWidget(self._images)
        splitter.addWidget(self.statistics)
        splitter.setSizes([4300, 5700])
        layout = spaced(QVBoxLayout(self), 5)
        layout.setContentsMargins(0, 6, 0, 0)
        self.new = button("New…", "Set up a study or one of the paper's experiments (Ctrl+N)", self.dialog.start_new)
        layout.addLayout(in_a_row(self.new, self.studies, self.edit, self.export, stretching=self.studies))
        layout.addLayout(in_a_row(self.job, self.views, stretching=self.job))
        self.problems = label(style="note", wrap=True)
        layout.addWidget(self.problems)
        self._filters = self.variant, self.condition, self.category, self.state, self.ordering, self.search
        layout.addLayout(in_a_row(*self._filters, self.save_rows, stretching=self.search))
        layout.addWidget(splitter, 1)

        for picker in self._filters[:-1]:
            picker.picked.connect(self._filter)
        self.search.textEdited.connect(self._search)
        self.studies.picked.connect(self.show_study)
        self.dialog.started.connect(self.start)
        self._reading.failed.connect(self.job.fail)
        self.running.finished.connect(self._read)
        self.job.button.clicked.connect(self._read)
        for images in (self.gallery, self.table):
            images.counted.connect(self._describe)
        self.table.reading.failed.connect(self.job.fail)
        self.views.picked.connect(self._filter)
        self.statistics.condition_opened.connect(self._show_condition)
        self.statistics.prompt_opened.connect(self.show_prompt)
        # A program that is killed changes no file, so only asking again shows that it has gone.
        self._elsewhere = QTimer(self, singleShot=True, interval=_ELSEWHERE_MILLISECONDS)
        self._elsewhere.timeout.connect(self._read)
        watch.changed.connect(self._read)
        controller.workspace_changed.connect(self._forget)
        self._show_studies(Studies([], None))

    def start(self, study: Study) -> None:
        if self.running.activity:
            self.job.fail("A study is running. Pause it first.")
            return
        self.dialog.hide()
        self.job.fail("")
        self.running.start(RunStudy(self._controller.workspace, study))
        self.show_study(study.name)

    def show_study(self, name: str | None) -> None:
        self._wanted, self._prompt = name, None
        self._reading.cancel()
        self._read()

    def show_prompt(self, name: str, place: int, _arm: int, prompt: str) -> None:
        self.show_study(name)
        self._prompt, self._pending = prompt, Filter(place)
        self.search.setText(prompt)

    def _show_condition(self, name: str) -> None:
        if self.report:
            self.condition.show_value([arm.label for arm in self.report.record.study.arms].index(name))
            self._filter()

    def showEvent(self, event: QShowEvent) -> None:
        self._read()

    def _read(self) -> None:
        if self.isVisible():
            self._reading.start_when_free(ReadStudies(self._controller.workspace, self._wanted))

    def _forget(self) -> None:
        self.running.cancel()
        self._show_studies(Studies([], None))
        self.show_study(None)

    def _fetch(self, handle: JobHandle[None, Study]) -> None:
        if self.report:
            handle.start(ReadStudyDefinition(self._controller.workspace, self.report.name))

    def _show_studies(self, studies: Studies) -> None:
        if self._wanted and studies.report is None and not self.running.activity and studies.names:
            self.show_study(None)
            return
        self.report = report = studies.report
        names = list(studies.names)
        if self._wanted and self._wanted not in names:
            names.append(self._wanted)
        self.studies.offer({name: str(name) for name in reversed(names)} or {None: "No study yet"})
        self.studies.show_value(report.name if report else self._wanted)
        for part in (*self._filters, self.edit, self.export, self.views):
            part.setEnabled(report is not None)
        self.statistics.setVisible(report is not None)
        if report:
            self.variant.offer({place: variant.label for place, variant in enumerate(report.record.variants)})
            self.condition.offer(
                {None: "All conditions"} | {index: arm.label for index, arm in enumerate(report.record.study.arms)}
            )
            categories = {
                row.category: row.category
                for summary in report.summaries
                for row in summary.by_category
                if row.category
            }
            self.category.offer({None: "All categories", **categories})
            if self._pending:
                for picker, value in (
                    (self.variant, self._pending.variant),
                    (self.condition, None),
                    (self.category, None),
                    (self.state, "done"),
                ):
                    picker.show_value(value)
                self._pending = None
            if report.is_running:
                self._elsewhere.start()
        self.variant.setVisible(self.variant.count() > 1)
        self.category.setVisible(self.category.count() > 1)
        self._filter()

    def _search(self) -> None:
        self._prompt = None
        self._filter()

    def _filter(self) -> None:
        report, place = self.report, self.variant.value or 0
        text = "" if self._prompt is not None else self.search.text()
        chosen = Filter(
            place, self.condition.value, self.category.value, text, self._prompt, self.state.value, self.ordering.value
        )
        self.gallery.empty_text = (
            "No images match."
            if report and report.finished
            else "Images appear here as they are made."
            if report or self.running.activity
            else _EMPTY
        )
        self.gallery.show_study(report.name if report else None, chosen)
        in_table = self.views.value == "table"
        self._images.setCurrentWidget(self.table if in_table else self.gallery)
        self.table.show_study(report, chosen)
        self.search.setPlaceholderText("Find text, or test: pixels > 0.1" if in_table else "Find in prompts")
        self.save_rows.setVisible(in_table)
        for picker in (self.state, self.ordering):
            picker.setVisible(not in_table)
        self.statistics.show_report(report, place=place, category=self.category.value)
        self._describe()

    def _describe(self) -> None:
        report = self.report
        failed = sum(row.failed for row in report.rows) if report else 0
        is_elsewhere = bool(report and report.is_running and not self.running.activity)
        is_unscored = bool(report and any(summary.sources.problems for summary in report.summaries))
        is_unfinished = report is None or report.finished < report.record.images or report.awaited
        problems = [problem for summary in report.summaries for problem in summary.problems] if report else []
        is_open = bool(report and (is_unfinished or failed or is_unscored or problems))
        self.problems.setText(" ".join(f"{counted(count, 'value')} failed. {reason}" for reason, count in problems[:2]))
        self.problems.setVisible(bool(problems))
        self.job.verb = "Resume" if is_unfinished else "Retry" if is_open else "Finished"
        self.job.button.setEnabled(bool(self.running.activity) or (is_open and not is_elsewhere))
        if report is None:
            self.job.say("")
            return
        skipped = sum(row.skipped for row in report.rows)
        facts = ["Running in another program"] if is_elsewhere else []
        facts.append(f"{report.finished:,} of {report.record.images:,} done")
        if failed:
            facts.append(f"{failed:,} failed")
        if skipped:
            facts.append(f"{skipped:,} skipped")
        if report.awaited:
            facts.append(f"{counted(report.awaited, 'value')} to take")
        on_show = self.table.model().rowCount() if self.views.value == "table" else len(self.gallery.items)
        self.job.say(" · ".join([*facts, f"{on_show:,} on show"]))
