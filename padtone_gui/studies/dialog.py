"""Builds or edits a study, and checks it before it starts."""

from pathlib import Path
from typing import TYPE_CHECKING

from PIL.Image import Image
from PySide6.QtCore import QTimer, Signal
from PySide6.QtGui import QDragEnterEvent, QDropEvent
from PySide6.QtWidgets import QDialog, QHBoxLayout, QVBoxLayout, QWidget

from padtone_engine.core.errors import PadtoneError
from padtone_engine.core.fields import as_template
from padtone_engine.core.settings import RunSettings
from padtone_engine.core.typed import fields_of
from padtone_engine.jobs.reading import PreviewStudy
from padtone_engine.jobs.replies import ColumnChoice
from padtone_engine.planning.study import BINDING, Study
from padtone_engine.planning.study_files import read_study
from padtone_engine.wording.names import model_label
from padtone_engine.wording.row_ranges import Cover, RowRange, range_warnings
from padtone_gui.common.widgets import Card, Line, button, dropped_file, entry, in_a_row, label, spaced
from padtone_gui.engine.job_handle import JobHandle
from padtone_gui.experiment.controller import Controller
from padtone_gui.export.exporter import Exporter
from padtone_gui.studies.conditions import ConditionsTable
from padtone_gui.studies.cost import cost_in_words
from padtone_gui.studies.examples import named_columns
from padtone_gui.studies.measure_form import Draft
from padtone_gui.studies.measure_list import MeasureList
from padtone_gui.studies.model_list import ModelList
from padtone_gui.studies.more_settings import MoreSettings
from padtone_gui.studies.preset_picker import NEW_NAME, PresetPicker
from padtone_gui.studies.prompt_choice import PromptChoice
from padtone_gui.studies.prompt_preview import PromptPreviewView, paragraph

if TYPE_CHECKING:
    from padtone_engine.studies.preview import Preview


class StudyDialog(QDialog):
    started = Signal(object)

    def __init__(self, controller: Controller, exporter: Exporter, parent: QWidget) -> None:
        super().__init__(parent)
        self._controller, self._exporter = controller, exporter
        self._base: Study | None = None  # has the settings that the dialog has no field for
        self._checked: Study | None = None  # None while it is being edited, or is not valid
        self._in_grid: dict[RowRange, Cover] = {}  # what numbered rows held when they were taken from the grid

    def start_new(self, prompts: Path | None = None) -> None:
        experiment = self._controller.experiment
        study = Study.model_validate(
            {"model": experiment.model, "scorer": experiment.scorer, "prompts": prompts and str(prompts)}
        )
        name = prompts.stem[:100] if prompts else f"{NEW_NAME}{model_label(experiment.model):.100}"
        own = {"name": name, "negative": experiment.negative and as_template(experiment.negative)}
        # Not validated, so that the preview names a wrong setting and the others are kept.
        self.edit(study.model_copy(update=fields_of(RunSettings, experiment) | own), is_new=True)

    def open_file(self, path: Path) -> None:
        self.edit(read_study(path))

    def edit(self, study: Study, *, is_new: bool = False) -> None:
        if self._base is None:
            self._build()
        self._base, self._in_grid = study, {}
        self.name.setText(study.name)
        self.preset.show_study(study)
        self.models.show_models(study.model)
        self.prompts.show_study(study, is_new=is_new)
        self.conditions.show_conditions(study.conditions)
        self.measures.show_drafts(list(map(Draft.of, study.measures)))
        self.more.show_study(study)
        self._show_problem("")
        self._changed()
        self.show()
        self.raise_()

    def study(self) -> Study:
        assert self._base
        if not self.models.models:
            raise PadtoneError("The study has no model. Add one under Models.")
        own = {
            "name": self._base.name if self.name.text() == self._base.name else self.name.text().strip(),
            "preset": self.preset.value,
            "model": self.models.models,
            "conditions": self.conditions.conditions(),
            "measures": self.measures.measures(),
        }
        return Study.model_validate(dict(self._base) | self.prompts.values() | self.more.values() | own)

    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        event.setAccepted(dropped_file(event.mimeData()) is not None)

    def dropEvent(self, event: QDropEvent) -> None:
        self.prompts.use_file(dropped_file(event.mimeData()))

    def _build(self) -> None:
        self.setWindowTitle("Study")
        self.setAcceptDrops(True)
        self.resize(1250, 730)
        controller = self._controller
        self.name, self.models, self.prompts = entry("Name"), ModelList(controller), PromptChoice(controller)
        self.conditions, self.more = ConditionsTable(self.prompts.field_names), MoreSettings(self.prompts.field_names)
        self.measures = MeasureList(self.prompts, controller.plugins, self._grid_image)
        self.column, self.seeds, self.summary = self.prompts.column, self.prompts.seeds, self.prompts.summary
        self.fields, self.loras, self.carried = self.more.fields, self.more.loras, self.more.carried
        self.preset = PresetPicker(self.name, self.seeds, self.more.scales, self.conditions, self.measures)
        self.notes, self.problem, self.cost = paragraph(style="note"), paragraph(style="note"), paragraph()
        self.preview = PromptPreviewView(controller, self.notes)
        self.use_grid = button("Use the grid's", "Take the grid's columns", self._use_grid)
        self.add_condition = button("Add condition", "Add a condition", self.conditions.add)
        self.add_control = button(
            "Add control", "Add the chosen condition again, with a random span of the same size", self._add_control
        )
        self._hint = Line("muted")
        self.save = button(
            "Save as file…", "A TOML file for `padtone study`", lambda: self._exporter.study(self.study())
        )
        self.start = button("Start", "Run it in this workspace; it can be paused and resumed", self._start)
        self.start.setObjectName("primary")
        self._lay_out()

        self._previewing = JobHandle(controller.reader, self, self._show_check)
        self._previewing.failed.connect(self._show_problem)
        self._timer = QTimer(self, singleShot=True, interval=250)
        self._timer.timeout.connect(self._check)
        self.preset.picked.connect(self._use_preset)
        self.prompts.prompt_chosen.connect(self._preview_prompt)
        self.name.textChanged.connect(self._changed)
        for part in (self.models, self.prompts, self.conditions, self.measures, self.more):
            part.edited.connect(self._changed)

    def _lay_out(self) -> None:
        remove = button("Remove", "Remove the chosen condition", self.conditions.remove_current)
        actions = (self.use_grid, self.add_condition, self.add_control, remove)
        left = QVBoxLayout()
        left.addWidget(self.prompts, 4)
        left.addSpacing(4)
        left.addLayout(in_a_row(label("CONDITIONS", "heading"), self._hint, *actions, stretching=self._hint))
        left.addWidget(self.conditions, 4)
        left.addSpacing(4)
        left.addWidget(self.measures)
        left.addWidget(self.more)
        card = Card()
        card.setMinimumWidth(300)
        right = QVBoxLayout(card)
        right.addWidget(label("ON THE CHOSEN PROMPT", "heading"))
        right.addWidget(self.preview, 1)
        right.addWidget(self.problem)
        right.addWidget(self.cost)
        right.addLayout(in_a_row(self.save, None, button("Close", "Close", self.reject), self.start))
        body = spaced(QHBoxLayout(), 10)
        body.addLayout(left, 7)
        body.addWidget(card, 3)
        layout = QVBoxLayout(self)
        layout.addLayout(in_a_row(label("Name"), self.name, label("Preset"), self.preset, label("Models"), self.models))
        layout.addLayout(body, 1)

    @property
    def _model(self) -> str:
        return next(iter(self.models.models), self._controller.experiment.model)

    def _grid_image(self) -> Image | None:
        """The first that it has."""
        cells = (cell for column in self._controller.board.columns for cell in column.cells)
        return next((cell.shown.image for cell in cells if cell.shown), None)

    def _use_preset(self, name: str | None) -> None:
        self.preset.use(name, self._model)
        self._changed()

    def _use_grid(self) -> None:
        try:
            columns = named_columns(self._controller.experiment)
        except PadtoneError as error:
            self._show_problem(str(error))
            return
        if self.preset.value != BINDING:  # the paper's values belong beside its own conditions only
            self._use_preset(None)
        self.conditions.show_conditions(columns)
        self._in_grid = self._controller.covers

    def _add_control(self) -> None:
        try:
            self.conditions.add_control()
        except PadtoneError as error:
            self.problem.setText(str(error))  # the study is as it was, and can still start
            self.problem.show()

    def _changed(self) -> None:
        """The last problem and notes stay until the check, so that nothing jumps at each keystroke."""
        self._checked = None
        self._previewing.cancel()
        self.preview.outdate()
        for part in (self.start, self.save):
            part.setEnabled(False)
        self.cost.setText("Checking…")
        self._timer.start()

    def _check(self) -> None:
        self.prompts.read(self._model, self.preset.value)
        self.measures.show_usual_judge(self._model)
        try:
            self._checked = self.study()
        except PadtoneError as error:
            self._show_problem(str(error))
            return
        self._preview_prompt()
        self._previewing.start(PreviewStudy(self._controller.workspace, self._checked))

    def _preview_prompt(self) -> None:
        field = next((name for name in self.prompts.sample.fields if name != "category"), None)
        self._hint.say(f'Type {{ for a field, as in the span "{{{field}}}"' if field else "")
        self.preview.outdate()
        if self.prompts.chosen is None:
            self.preview.clear()
        elif self._checked and not self.prompts.is_reading:
            self.preview.ask(self._checked, self.prompts.chosen, self.prompts.sample.fields)

    def _show_problem(self, problem: str) -> None:
        self.problem.setText(problem)
        self.problem.setVisible(bool(problem))
        self.notes.hide()
        self.cost.setText("")
        self.summary.say("")
        for part in (self.start, self.save):
            part.setEnabled(False)

    def _show_check(self, preview: "Preview | ColumnChoice") -> None:
        assert self._checked
        if isinstance(preview, ColumnChoice):
            self._show_problem("Several columns of this file could hold the prompts. Choose one under Column.")
            return
        self._show_problem("")
        self.summary.say(preview.prompt_summary)
        notes = [*range_warnings(preview.surveys, self._in_grid), *preview.remarks]
        self.notes.setText("\n".join(notes))
        self.notes.setVisible(bool(notes))
        self.cost.setText(cost_in_words(self._checked, preview))
        for part in (self.start, self.save):
            part.setEnabled(True)

    def _start(self) -> None:
        self.started.emit(self.study())
