"""Chooses a preset. It brings its parts into the study dialog, and takes away those that were not edited."""

from PySide6.QtWidgets import QLineEdit, QSpinBox

from padtone_engine.planning.study import BINDING, PAPER_CONDITIONS, Study
from padtone_engine.planning.study_files import PRESETS, read_study
from padtone_gui.common.widgets import Picker
from padtone_gui.studies.conditions import ConditionsTable, Row, row_of
from padtone_gui.studies.measure_form import Draft
from padtone_gui.studies.measure_list import MeasureList
from padtone_gui.studies.more_settings import scales_text

NEW_NAME = "study of "
_TEXTS: dict[str | None, str] = {
    None: "None",
    BINDING: "binding: colours and their objects",
    "encoder": "encoder: Figure 4, Tables 1 and 4",
    "diffusion": "diffusion: Table 3",
    "pad-segments": "pad-segments: Table 2",
    "lora-scale": "lora-scale: Figure 5",
    "pad-length": "pad-length: Figure 11",
}


class PresetPicker(Picker):
    def __init__(
        self, name: QLineEdit, seeds: QSpinBox, scales: QLineEdit, conditions: ConditionsTable, measures: MeasureList
    ) -> None:
        super().__init__("Preset", options=_TEXTS, letters=24)
        self._name, self._seeds, self._scales = name, seeds, scales
        self._conditions, self._measures = conditions, measures
        self._brought: Study | None = None
        # What the preset took the place of.
        self._own_name, self._own_seeds, self._own_scales = "", 0, ""
        self._own_rows: list[Row] = []
        self._added: list[Draft] = []  # the measures that it brought

    def show_study(self, study: Study) -> None:
        self.offer(_TEXTS | {study.preset: _TEXTS.get(study.preset, str(study.preset))})
        self.show_value(study.preset)
        self._brought = _read(study.preset, study.model[0])
        self._own_name, self._own_seeds, self._own_scales, self._own_rows = study.name, study.seeds, "", []
        self._added = list(map(Draft.of, self._brought.measures)) if self._brought else []

    def use(self, name: str | None, model: str) -> None:
        self.show_value(name)
        if self._brought:
            self._take_away(self._brought)
        self._brought = _read(name, model)
        if self._brought:
            self._bring(self._brought)

    def _bring(self, preset: Study) -> None:
        self._own_name, self._own_seeds = self._name.text(), self._seeds.value()
        self._own_scales, self._own_rows = self._scales.text(), self._conditions.rows
        if self._own_name.startswith((NEW_NAME, *(f"{other} (" for other in PRESETS))):
            self._name.setText(preset.name)
        if "seeds" in preset.model_fields_set:
            self._seeds.setValue(preset.seeds)
        self._scales.setText(scales_text(preset))
        self._conditions.show_rows(list(map(row_of, preset.conditions)))
        own = self._measures.drafts
        taken = {draft.name for draft in own}
        self._added = [Draft.of(one) for one in preset.measures if one.name not in taken]
        self._measures.show_drafts([*own, *self._added])

    def _take_away(self, preset: Study) -> None:
        if self._name.text() == preset.name:
            self._name.setText(self._own_name)
        if "seeds" in preset.model_fields_set and self._seeds.value() == preset.seeds:
            self._seeds.setValue(self._own_seeds)
        if self._scales.text() == scales_text(preset):
            self._scales.setText(self._own_scales)
        brought = set(map(row_of, preset.conditions))
        typed = [row for row in self._conditions.rows if row not in brought and row not in self._own_rows]
        self._conditions.show_rows([*self._own_rows, *typed] or list(map(row_of, PAPER_CONDITIONS)))
        self._measures.show_drafts([draft for draft in self._measures.drafts if draft not in self._added])


def _read(name: str | None, model: str) -> Study | None:
    return read_study(name, model=model) if name in PRESETS else None
