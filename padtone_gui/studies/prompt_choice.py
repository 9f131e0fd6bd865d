"""The study dialog's prompts: where they come from, their seeds, and their table with a column for each field."""

import re
from pathlib import Path
from typing import Any

from PySide6.QtCore import QStringListModel, Qt, Signal
from PySide6.QtWidgets import QTableWidget, QTableWidgetItem, QVBoxLayout, QWidget

from padtone_engine.core.errors import PadtoneError
from padtone_engine.core.settings import MAX_SEED
from padtone_engine.jobs.reading import SamplePrompts
from padtone_engine.jobs.replies import ColumnChoice
from padtone_engine.planning.field_notes import BENCHMARK_SEED
from padtone_engine.planning.study import Study
from padtone_engine.prompts.files import Prompt
from padtone_engine.prompts.sample import PromptSample
from padtone_engine.prompts.sets import PROMPT_SETS
from padtone_engine.wording.phrases import counted
from padtone_gui.common.files import ask_prompt_file
from padtone_gui.common.widgets import Line, Picker, button, entry, in_a_row, label, named, spinner, tooltip
from padtone_gui.engine.job_handle import JobHandle
from padtone_gui.experiment.controller import Controller
from padtone_gui.studies.template_dialog import TemplateDialog

_WRITTEN = "?written"
_ORIGINS = {
    "scenes": "for the built-in models",
    "scene-pairs": "for the built-in models",
    "padtone-500": "model-written",
    "binding-pairs": "model-written",
}
_WIDEST_COLUMN = 300


class PromptChoice(QWidget):
    edited = Signal()
    prompt_chosen = Signal()

    def __init__(self, controller: Controller) -> None:
        super().__init__()
        self.sample, self.field_names = PromptSample(), QStringListModel(self)
        self._written: tuple[str | Prompt, ...] = ()
        self._file, self._usual = "", ""
        self._asked: SamplePrompts | None = None
        self.is_reading = False  # the table is of other prompts
        self._seed_follows = False  # the prompts are newly chosen, so their fields decide the seed
        self.source, self.column = Picker("Prompts", letters=20), Picker("Column that holds the prompts", letters=12)
        self.first = spinner("Use only the first prompts", 0, 2**31 - 1, 0)
        self.first.setSpecialValueText("all")
        self.first.setFixedWidth(72)
        self.seeds = spinner("Seeds for each prompt", 1, 1000, 10)
        self.seed = Picker("Seeds from", "A field gives each prompt's first image that seed.", letters=14)
        self.base_seed = entry("Base seed")
        self.base_seed.setFixedWidth(90)
        self.summary, self._shown, self._column_label = Line("muted"), label(style="muted"), label("Column")
        self.templates = TemplateDialog(self)
        self.template = button("Template…", "Fill a template such as a {colour} {thing}", self.templates.open)
        file = button(
            "File…",
            "txt, CSV, TSV, JSON, JSON Lines or xlsx; or drop one here. Its other columns become fields.",
            lambda: self.use_file(ask_prompt_file(self)),
        )
        self.table = named(QTableWidget(), "Prompts and their fields")
        self.table.setWordWrap(False)
        self.table.setEditTriggers(QTableWidget.EditTrigger.NoEditTriggers)
        self.table.setSelectionBehavior(QTableWidget.SelectionBehavior.SelectRows)
        self.table.setSelectionMode(QTableWidget.SelectionMode.SingleSelection)
        self.table.setTabKeyNavigation(False)
        self.table.setHorizontalScrollMode(QTableWidget.ScrollMode.ScrollPerPixel)
        self.table.verticalHeader().setDefaultSectionSize(22)
        self.table.horizontalHeader().setHighlightSections(False)
        self.table.horizontalHeader().setDefaultAlignment(Qt.AlignmentFlag.AlignLeft)
        self.table.horizontalHeader().setStretchLastSection(True)

        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        sources = (self.source, self._column_label, self.column, file, self.template, label("First"), self.first)
        layout.addLayout(in_a_row(label("PROMPTS", "heading"), *sources, stretching=self.source))
        layout.addWidget(self.table, 1)
        seeds = (label("Seeds"), self.seeds, label("from"), self.seed, self.base_seed)
        layout.addLayout(in_a_row(self.summary, self._shown, *seeds, stretching=self.summary))

        self._reading = JobHandle(controller.reader, self, self._show_sample)
        self._reading.failed.connect(lambda _: self._show_table(PromptSample()))  # the study's check names the fault
        self.source.picked.connect(self._use_source)
        self.templates.made.connect(self._use_written)
        self.seed.picked.connect(lambda seed: self._offer_seeds(seed))
        self.table.itemSelectionChanged.connect(self.prompt_chosen)
        for signal in (self.column.picked, self.first.valueChanged, self.seed.picked):
            signal.connect(self.edited)
        for signal in (self.seeds.valueChanged, self.base_seed.textEdited):
            signal.connect(self.edited)

    @property
    def chosen(self) -> Prompt | None:
        return self.sample.prompts[max(self.table.currentRow(), 0)] if self.sample.prompts else None

    def show_study(self, study: Study, *, is_new: bool) -> None:
        self._written = study.prompts if isinstance(study.prompts, tuple) else ()
        self._file = study.prompts if isinstance(study.prompts, str) and study.prompts not in PROMPT_SETS else ""
        self._offer_sources()
        self.source.show_value(_WRITTEN if self._written else study.prompts)
        self._offer_columns({study.column: study.column or ""})
        self.first.setValue(min(study.first or 0, self.first.maximum()))
        self.seeds.setValue(study.seeds)
        self.base_seed.setText(str(study.seed) if isinstance(study.seed, int) else "0")
        self._asked, self._seed_follows = None, is_new
        self._reading.cancel()
        self._show_table(PromptSample())
        self._offer_seeds(study.seed if isinstance(study.seed, str) else None)

    def values(self) -> dict[str, Any]:
        """By the study's keys."""
        base = self.base_seed.text().strip() or "0"
        if not self.seed.value and not (re.fullmatch("[0-9]{1,10}", base) and int(base) <= MAX_SEED):
            raise PadtoneError(f"Invalid base seed {base!r:.40}: give a whole number from 0 to {MAX_SEED}.")
        return {
            "prompts": self._source,
            "column": self.column.value,
            "first": self.first.value() or None,
            "seeds": self.seeds.value(),
            "seed": self.seed.value or int(base),
        }

    def read(self, model: str, preset: str | None) -> None:
        """Fills the table, if the prompts have changed. The model and the preset decide the usual ones."""
        self._usual = str(Study.model_construct(model=(model,), preset=preset).prompt_source)
        self._offer_sources()
        job = SamplePrompts(self._source or self._usual, self.column.value, self.first.value() or None)
        if job != self._asked:
            self._asked, self.is_reading = job, True
            self._reading.start(job)

    def use_file(self, path: Path | None) -> None:
        if path:
            self._file = str(path)
            self._use_source(self._file)

    @property
    def _source(self) -> str | tuple[str | Prompt, ...] | None:
        return self._written if self.source.value == _WRITTEN else self.source.value

    def _use_written(self, prompts: tuple[Prompt, ...]) -> None:
        self._written = prompts
        self._use_source(_WRITTEN)

    def _use_source(self, source: str | None) -> None:
        self._offer_sources()
        self.source.show_value(source)
        self._offer_columns({None: ""})
        self._asked, self._seed_follows = None, True
        self.edited.emit()

    def _offer_sources(self) -> None:
        sources: dict[str | None, str] = {None: f"The usual set: {_set_label(self._usual)}"}
        if self._written:
            sources[_WRITTEN] = f"The {counted(len(self._written), 'prompt')} written in the study"
        if self._file:
            sources[self._file] = Path(self._file).name
        self.source.offer(sources | {name: _set_label(name) for name in PROMPT_SETS})

    def _offer_columns(self, columns: dict[str | None, str]) -> None:
        self.column.offer(columns)
        for part in (self._column_label, self.column):
            part.setVisible(any(columns))

    def _offer_seeds(self, chosen: str | None) -> None:
        numbers = (
            f"{{{name}}}"
            for name in self.sample.fields
            if any(re.fullmatch(r"[0-9]+(\.0*)?", value) for value in self.sample.values_of(name))
        )
        self.seed.offer({None: "a base seed"} | {field: field for field in (*numbers, chosen) if field})
        self.seed.show_value(chosen)
        self.base_seed.setVisible(chosen is None)

    def _show_sample(self, sample: PromptSample | ColumnChoice) -> None:
        if isinstance(sample, ColumnChoice):
            self._offer_columns({None: "Choose…"} | {name: name for name in sample.candidates})
            self._show_table(PromptSample())
            return
        self._show_table(sample)
        seed = before = self.seed.value
        if self._seed_follows and BENCHMARK_SEED in sample.fields:
            seed = f"{{{BENCHMARK_SEED}}}"
        elif self._seed_follows and seed and seed[1:-1].strip() not in sample.fields:
            seed = None
        self._seed_follows = False
        self._offer_seeds(seed)
        if seed != before:
            self.edited.emit()

    def _show_table(self, sample: PromptSample) -> None:
        self.table.setCurrentCell(-1, -1)
        self.table.setRowCount(0)
        self.sample, self.is_reading, names = sample, False, ("prompt", *sample.fields)
        self.field_names.setStringList([f"{{{name}}}" for name in (*sample.fields, "prompt")])
        self.table.setColumnCount(len(names))
        self.table.setRowCount(len(sample.prompts))
        for column, name in enumerate(names):
            heading = QTableWidgetItem(f"{{{name}}}")
            heading.setToolTip(tooltip(f"Write {{{name}}} in a span or a measure, and each prompt fills in its own."))
            self.table.setHorizontalHeaderItem(column, heading)
        for row, values in enumerate(prompt.values for prompt in sample.prompts):
            for column, name in enumerate(names):
                item = QTableWidgetItem(" ".join(values.get(name, "").split())[:300])
                item.setToolTip(tooltip(values.get(name, "")[:1000]))
                self.table.setItem(row, column, item)
        widest = _WIDEST_COLUMN * (2 if len(names) <= 3 else 1)
        for column in range(len(names)):
            needed = max(self.table.sizeHintForColumn(column), self.table.horizontalHeader().sectionSizeHint(column))
            self.table.setColumnWidth(column, min(needed + 6, widest))
        self._shown.setText(f"(first {len(sample.prompts)} shown)" if sample.total > len(sample.prompts) else "")
        self.table.selectRow(0)
        self.prompt_chosen.emit()


def _set_label(name: str) -> str:
    return f"{name} ({_ORIGINS[name]})" if name in _ORIGINS else name
