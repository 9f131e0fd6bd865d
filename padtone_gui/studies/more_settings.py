"""A study's rarer settings, behind a button that says which of them are set."""

from functools import partial
from pathlib import Path
from typing import Any

from PySide6.QtCore import QStringListModel, Signal
from PySide6.QtWidgets import QFileDialog, QFormLayout, QMenu, QPushButton, QVBoxLayout, QWidget

from padtone_engine.core.scorers import DINOV2, INCEPTION, MINI_CLIP, NONE, OPENAI_CLIP, SIGLIP
from padtone_engine.core.settings import RunSettings, parse_length
from padtone_engine.planning.study import Study
from padtone_gui.common.widgets import Line, Picker, button, entry, in_a_row, label
from padtone_gui.experiment.remarks import settings_in_words
from padtone_gui.studies.field_entry import FieldEntry

_FIELDS = ("steps", "size", "guidance", "length", "sampler", "negative")


def scales_text(study: Study) -> str:
    return ", ".join(repr(scale).removesuffix(".0") for scale in study.lora_scales)


class MoreSettings(QWidget):
    edited = Signal()

    def __init__(self, field_names: QStringListModel) -> None:
        super().__init__()
        self._given: dict[str, Any] = {}
        self._loras: tuple[str, ...] = ()
        self.fields = {name: entry(name.capitalize(), hint="default") for name in _FIELDS[:-1]}
        self.fields["negative"] = FieldEntry("Negative", field_names, "default")
        self.scales, self.loras = entry("LoRA scales", hint="as in 1, 0.5, 0"), QPushButton(autoDefault=False)
        self.loras.setMenu(menu := QMenu(self.loras))
        menu.addAction("Choose…", self._choose_loras)
        menu.addAction("None", partial(self._use_loras, ()))
        self.scorer, self.kid = Picker("Scorer", letters=16), Picker("KID features", letters=16)
        self.carried, self.in_force = label(wrap=True), Line("note")
        self.toggle = button("", "Steps, size, guidance, negative prompt, LoRAs and scorers", self._toggle)

        self._body = QWidget()
        self._form = form = QFormLayout(self._body)
        form.setContentsMargins(0, 0, 0, 0)
        form.setVerticalSpacing(4)
        others = (part for name in _FIELDS[1:] for part in (label(name.capitalize()), self.fields[name]))
        form.addRow("Steps", in_a_row(self.fields["steps"], *others))
        scorers = (label("Scorer"), self.scorer, label("KID on"), self.kid)
        form.addRow("LoRAs", in_a_row(self.loras, label("Scales"), self.scales, *scorers))
        form.addRow("Also", self.carried)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addLayout(in_a_row(self.toggle, self.in_force, stretching=self.in_force))
        layout.addWidget(self._body)
        for field in (self.scales, *self.fields.values()):
            field.textChanged.connect(self._changed)
        for picker in (self.scorer, self.kid):
            picker.picked.connect(self._changed)

    def show_study(self, study: Study) -> None:
        self._given = {name: getattr(study, name) for name in _FIELDS}
        for name, field in self.fields.items():
            field.setText(self._given_text(name))
        self.scales.setText(scales_text(study))
        for picker, usual, chosen in (
            (self.scorer, (MINI_CLIP, OPENAI_CLIP, SIGLIP), study.scorer),
            (self.kid, (INCEPTION, DINOV2, MINI_CLIP), study.kid_features),
        ):
            picker.offer({None: "The model's usual"} | {name: name for name in (*usual, NONE, chosen) if name})
            picker.show_value(chosen)
        self.carried.setText(settings_in_words(study, sorted(set(RunSettings.model_fields) - {*_FIELDS, "lora"})))
        self._form.setRowVisible(self.carried, bool(self.carried.text()))
        self._use_loras(study.lora)
        self._set_open(bool(self.in_force.text()))

    def values(self) -> dict[str, Any]:
        """By the study's keys. An untouched one is as it was given, since an empty negative prompt is not None."""
        typed: dict[str, Any] = {name: field.text().strip() or None for name, field in self.fields.items()}
        untouched = {
            name: value for name, value in self._given.items() if self.fields[name].text() == self._given_text(name)
        }
        return (typed | {"length": parse_length(typed["length"])} | untouched) | {
            "lora": self._loras,
            "lora_scales": self.scales.text().replace(",", " ").split(),
            "scorer": self.scorer.value,
            "kid_features": self.kid.value,
        }

    def _given_text(self, name: str) -> str:
        return "" if self._given[name] is None else str(self._given[name])

    def _toggle(self) -> None:
        self._set_open(self._body.isHidden())

    def _set_open(self, is_open: bool) -> None:
        self._body.setVisible(is_open)
        self.toggle.setText(f"More settings {'▾' if is_open else '▸'}")

    def _choose_loras(self) -> None:
        files, _ = QFileDialog.getOpenFileNames(self, "Choose LoRAs", filter="LoRAs (*.safetensors *.bin *.pt)")
        if files:
            self._use_loras(tuple(f"{file}:1.0" for file in files))

    def _use_loras(self, loras: tuple[str, ...]) -> None:
        self._loras = loras
        self.loras.setText(f"{self._lora_names.replace('&', '&&') or 'none':.20} ▾")
        self._changed()

    @property
    def _lora_names(self) -> str:
        return ", ".join(Path(lora).name for lora in self._loras)

    def _changed(self) -> None:
        texts = {name: field.text().strip() for name, field in self.fields.items()} | {
            "LoRA": self._lora_names,
            "LoRA scales": self.scales.text().strip(),
            "scorer": self.scorer.value,
            "KID on": self.kid.value,
        }
        words = (*(f"{name} {text}" for name, text in texts.items() if text), self.carried.text())
        self.in_force.say(", ".join(filter(None, words)))
        self.edited.emit()
