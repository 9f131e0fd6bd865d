"""Builds or edits a study, and shows its prompts and cost before it starts."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from PySide6.QtCore import Qt, QTimer, Signal
from PySide6.QtGui import QDragEnterEvent, QDropEvent
from PySide6.QtWidgets import (
    QDialog,
    QFileDialog,
    QFormLayout,
    QHBoxLayout,
    QListWidget,
    QMenu,
    QPushButton,
    QVBoxLayout,
    QWidget,
)

from padtone_engine.core.catalogue import list_models
from padtone_engine.core.errors import PadtoneError
from padtone_engine.core.scorers import DINOV2, INCEPTION, MINI_CLIP, NONE, OPENAI_CLIP, SIGLIP
from padtone_engine.core.settings import RunSettings, parse_length
from padtone_engine.core.typed import fields_of
from padtone_engine.jobs.reading import PreviewStudy
from padtone_engine.jobs.replies import ColumnChoice
from padtone_engine.planning.study import NamedCondition, Study
from padtone_engine.planning.study_files import PRESETS, read_study
from padtone_engine.prompts.sets import PROMPT_SETS
from padtone_engine.wording.names import model_label
from padtone_engine.wording.row_ranges import Cover, RowRange, range_warnings
from padtone_gui.common.files import ask_prompt_file
from padtone_gui.common.widgets import Picker, button, dropped_file, entry, in_a_row, label, named, spinner
from padtone_gui.engine.job_handle import JobHandle
from padtone_gui.experiment.controller import Controller
from padtone_gui.experiment.remarks import settings_in_words
from padtone_gui.export.exporter import Exporter
from padtone_gui.studies.conditions import ConditionsTable
from padtone_gui.studies.examples import named_columns

if TYPE_CHECKING:
    from padtone_engine.studies.preview import Preview

_PRESETS = {
    None: "None",
    "encoder": "encoder: Figure 4, Tables 1 and 4",
    "diffusion": "diffusion: Table 3",
    "pad-segments": "pad-segments: Table 2",
    "lora-scale": "lora-scale: Figure 5",
    "pad-length": "pad-length: Figure 11",
}
_FIELDS = {
    "steps": "Steps",
    "size": "Size",
    "guidance": "Guidance",
    "length": "Length",
    "negative": "Negative",
    "sampler": "Sampler",
}
_WRITTEN = "?written"


class StudyDialog(QDialog):
    started = Signal(object)

    def __init__(self, controller: Controller, exporter: Exporter, parent: QWidget) -> None:
        super().__init__(parent)
        self._controller, self._exporter = controller, exporter
        self._base: Study | None = None  # has the settings that the dialog has no field for
        self._in_grid: dict[RowRange, Cover] = {}  # what numbered rows held when they were taken from the grid

    def start_new(self, prompts: Path | None = None) -> None:
        experiment = self._controller.experiment
        study = Study.model_validate(
            {"model": experiment.model, "scorer": experiment.scorer, "prompts": prompts and str(prompts)}
        )
        name = prompts.stem[:100] if prompts else f"study of {model_label(experiment.model):.100}"
        # Not validated, so that the preview names a wrong setting and the others are kept.
        self.edit(study.model_copy(update=fields_of(RunSettings, experiment) | {"name": name}))

    def open_file(self, path: Path) -> None:
        self.edit(read_study(path))

    def edit(self, study: Study) -> None:
        if self._base is None:
            self._build()
        self._base, self._in_grid = study, {}
        self.name.setText(study.name)
        self.preset.show_value(study.preset)
        self.models.clear()
        self.models.addItems(study.model)
        self._offer_prompts(study.prompts if study.prompts is None or isinstance(study.prompts, str) else _WRITTEN)
        self.column.offer({study.column: study.column or ""})
        self._form.setRowVisible(self.column, study.column is not None)
        self.first.setValue(study.first or 0)
        self.seeds.setValue(study.seeds)
        for name, field in self.fields.items():
            field.setText("" if getattr(study, name) is None else str(getattr(study, name)))
        self._show_loras(study.lora)
        self.scales.setText(", ".join(f"{scale:g}" for scale in study.lora_scales))
        for picker, usual, chosen in (
            (self.scorer, (MINI_CLIP, OPENAI_CLIP, SIGLIP), study.scorer),
            (self.kid, (INCEPTION, DINOV2, MINI_CLIP), study.kid_features),
        ):
            picker.offer({None: "The model's usual"} | {name: name for name in (*usual, NONE, chosen) if name})
            picker.show_value(chosen)
        without_field = sorted(set(RunSettings.model_fields) - {*self.fields, "lora"})
        self.carried.setText(settings_in_words(study, without_field))
        self._form.setRowVisible(self.carried, bool(self.carried.text()))
        self.conditions.show_conditions(study.conditions)
        self.show()
        self.raise_()

    def study(self) -> Study:
        assert self._base
        fields: dict[str, Any] = {name: field.text().strip() or None for name, field in self.fields.items()}
        changes = {
            "name": self.name.text().strip(),
            "preset": self.preset.value,
            "model": [self.models.item(row).text() for row in range(self.models.count())],
            "prompts": self._base.prompts if self.prompts.value == _WRITTEN else self.prompts.value,
            "column": self.column.value,
            "first": self.first.value() or None,
            "seeds": self.seeds.value(),
            "length": parse_length(fields["length"]),
            "lora": self._loras,
            "lora_scales": self.scales.text().replace(",", " ").split(),
            "scorer": self.scorer.value,
            "kid_features": self.kid.value,
            "conditions": self.conditions.conditions(),
        }
        return Study.model_validate(dict(self._base) | fields | changes)

    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        event.setAccepted(dropped_file(event.mimeData()) is not None)

    def dropEvent(self, event: QDropEvent) -> None:
        self._use_file(dropped_file(event.mimeData()))

    def _build(self) -> None:
        self.setWindowTitle("Study")
        self.setAcceptDrops(True)
        self.resize(960, 680)
        self.name, self.scales = (
            entry("Name"),
            entry("LoRA scales", hint="as in 1, 0.5, 0"),
        )
        self.preset, self.prompts, self.column = Picker("Preset", options=_PRESETS), Picker("Prompts"), Picker("Column")
        self.scorer, self.kid = Picker("Scorer"), Picker("KID features")
        self.models, self.examples = (
            named(QListWidget(), "Models"),
            named(QListWidget(), "First prompts"),
        )
        self.models.setMaximumHeight(62)
        self.examples.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.first, self.seeds = (
            spinner("Use only the first prompts", 0, 100_000, 0),
            spinner("Seeds for each prompt", 1, 1000, 10),
        )
        self.first.setSpecialValueText("all")
        self.fields = {name: entry(text, hint="default") for name, text in _FIELDS.items()}
        self.conditions, self.loras = ConditionsTable(), QPushButton(autoDefault=False)
        self.loras.setMenu(QMenu(self.loras))
        self.loras.menu().addAction("Choose…", self._choose_loras)
        self.loras.menu().addAction("None", partial(self._use_loras, ()))
        self.carried, self.notes = label(wrap=True), label(style="note", wrap=True)
        self.summary, self.cost, self.problem = label(style="muted"), label(wrap=True), label(style="note", wrap=True)
        self.start = button("Start", "Run it in this workspace; it can be paused and resumed", self._start)
        self.start.setObjectName("primary")
        self.use_grid = button("Use the grid's", "Take the grid's columns", self._use_grid)
        add = QPushButton("Add ▾", autoDefault=False)
        add.setMenu(menu := QMenu(add))
        for model in list_models():
            menu.addAction(model.name, partial(self._add_model, model.name))
        menu.addAction(
            "Folder…", lambda: self._add_model(QFileDialog.getExistingDirectory(self, "Choose a diffusers folder"))
        )
        menu.addAction("The window's model", lambda: self._add_model(self._controller.experiment.model))

        self._form = form = QFormLayout()
        form.addRow("Name", self.name)
        form.addRow("Preset", self.preset)
        form.addRow(
            "Models",
            in_a_row(
                self.models,
                add,
                button("Remove", "Remove the chosen model", self._remove_model),
                stretching=self.models,
            ),
        )
        form.addRow(
            "Prompts",
            in_a_row(
                self.prompts,
                button(
                    "File…",
                    "txt, CSV, TSV, JSON, JSON Lines or xlsx; or drop one here",
                    lambda: self._use_file(ask_prompt_file(self)),
                ),
                stretching=self.prompts,
            ),
        )
        form.addRow("Column", self.column)
        form.addRow("First", in_a_row(self.first, label("Seeds"), self.seeds, None))
        for first, *others in (("steps", "size", "guidance"), ("length", "sampler", "negative")):
            form.addRow(
                _FIELDS[first],
                in_a_row(
                    self.fields[first], *(part for name in others for part in (label(_FIELDS[name]), self.fields[name]))
                ),
            )
        form.addRow("LoRAs", in_a_row(self.loras, label("Scales"), self.scales))
        form.addRow("Scorer", in_a_row(self.scorer, label("KID on"), self.kid, stretching=self.scorer))
        form.addRow("Also", self.carried)
        right = QVBoxLayout()
        right.addWidget(self.summary)
        right.addWidget(self.examples)
        top = QHBoxLayout()
        top.addLayout(form, 3)
        top.addLayout(right, 2)
        layout = QVBoxLayout(self)
        layout.addLayout(top)
        layout.addLayout(
            in_a_row(
                label("CONDITIONS", "heading"),
                None,
                self.use_grid,
                button("Add", "Add a condition", lambda: self.conditions.add(NamedCondition(replace="pads"))),
                button("Remove", "Remove the chosen condition", self.conditions.remove_current),
            )
        )
        for part in (self.conditions, self.problem, self.notes, self.cost):
            layout.addWidget(part, part is self.conditions)
        self.save = button(
            "Save as file…", "A TOML file for `padtone study`", lambda: self._exporter.study(self.study())
        )
        layout.addLayout(in_a_row(self.save, None, button("Close", "Close", self.reject), self.start))

        self._previewing = JobHandle(self._controller.reader, self, self._show_preview)
        self._timer = QTimer(self, singleShot=True, interval=250)
        self._previewing.failed.connect(self._show_problem)
        self._timer.timeout.connect(self._preview)
        self.preset.picked.connect(self._use_preset)
        self.prompts.picked.connect(self._forget_column)
        edits = [field.textChanged for field in (self.name, self.scales, *self.fields.values())]
        for signal in (
            *edits,
            self.column.picked,
            self.scorer.picked,
            self.kid.picked,
            self.first.valueChanged,
            self.seeds.valueChanged,
            self.conditions.edited,
        ):
            signal.connect(self._changed)

    def _offer_prompts(self, chosen: str | None) -> None:
        own = {chosen: "Those written in the study" if chosen == _WRITTEN else Path(chosen).name} if chosen else {}
        self.prompts.offer(
            {None: "The model's usual set"}
            | own
            | {
                name: f"{name} (model-written)" if name != "scenes" else "scenes (for the built-in models)"
                for name in PROMPT_SETS
            }
        )
        self.prompts.show_value(chosen)

    def _use_file(self, path: Path | None) -> None:
        if path:
            self._offer_prompts(str(path))
            self._forget_column()

    def _forget_column(self) -> None:
        self.column.offer({None: ""})
        self._form.setRowVisible(self.column, False)
        self._changed()

    def _use_preset(self, name: str | None) -> None:
        if name in PRESETS:
            preset = read_study(name, model=self._controller.experiment.model)
            if self.name.text().startswith(("study of ", *(f"{other} (" for other in PRESETS))):
                self.name.setText(preset.name)
            self.scales.setText(", ".join(f"{scale:g}" for scale in preset.lora_scales))
            self.conditions.show_conditions(preset.conditions)
        self._changed()

    def _use_grid(self) -> None:
        try:
            self.conditions.show_conditions(named_columns(self._controller.experiment))
            self._in_grid = self._controller.covers
            self.preset.show_value(None)
        except PadtoneError as error:
            self._show_problem(str(error))

    def _add_model(self, model: str) -> None:
        if model:
            self.models.addItem(model)
            self._changed()

    def _remove_model(self) -> None:
        self.models.takeItem(max(self.models.currentRow(), 0))
        self._changed()

    def _choose_loras(self) -> None:
        files, _ = QFileDialog.getOpenFileNames(self, "Choose LoRAs", filter="LoRAs (*.safetensors *.bin *.pt)")
        if files:
            self._use_loras(tuple(f"{file}:1.0" for file in files))

    def _use_loras(self, loras: tuple[str, ...]) -> None:
        self._show_loras(loras)
        self._changed()

    def _show_loras(self, loras: tuple[str, ...]) -> None:
        self._loras = loras
        self.loras.setText(f"{', '.join(Path(lora).name for lora in loras).replace('&', '&&') or 'none':.30} ▾")

    def _changed(self) -> None:
        self._previewing.cancel()
        self._show_problem("")
        self.cost.setText("Checking…")
        self._timer.start()

    def _preview(self) -> None:
        try:
            self._previewing.start(PreviewStudy(self._controller.workspace, self.study()))
        except PadtoneError as error:
            self._show_problem(str(error))

    def _show_problem(self, problem: str) -> None:
        self.problem.setText(problem)
        self.problem.setVisible(bool(problem))
        self.notes.hide()
        self.cost.setText("")
        for part in (self.start, self.save, self.examples, self.summary):
            part.setEnabled(False)

    def _show_preview(self, preview: "Preview | ColumnChoice") -> None:
        if isinstance(preview, ColumnChoice):
            self.column.offer({None: "Choose…"} | {name: name for name in preview.candidates})
            self._form.setRowVisible(self.column, True)
            self._show_problem("Several columns of this file could hold the prompts. Choose one under Column.")
            return
        self.summary.setText(preview.prompt_summary)
        self.examples.clear()
        for example in preview.examples:
            text = " ".join(example.prompt.split())[:200]
            self.examples.addItem(f"{text}  [{example.category}]" if example.category else text)
        notes = [*range_warnings(preview.surveys, self._in_grid), *preview.remarks]
        self.notes.setText(" ".join(notes))
        self.notes.setVisible(bool(notes))
        cost = f"{preview.cost}."
        if preview.downloads:
            cost += f" Starting downloads {', '.join(preview.downloads)} if not here."
        self.cost.setText(cost)
        for part in (self.start, self.save, self.examples, self.summary):
            part.setEnabled(True)

    def _start(self) -> None:
        self.started.emit(self.study())
