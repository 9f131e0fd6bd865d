"""The settings that only some models have: negative prompt, sampler, LoRAs and LaVi-Bridge's alpha."""

from functools import partial
from pathlib import Path

from PySide6.QtCore import QSignalBlocker, Qt
from PySide6.QtWidgets import (
    QComboBox,
    QFileDialog,
    QFormLayout,
    QHBoxLayout,
    QInputDialog,
    QMenu,
    QPushButton,
    QSlider,
)

from padtone_engine.core.settings import MAX_SCALE, RunSettings, parse_lora
from padtone_engine.core.typed import settings_of
from padtone_gui.common.widgets import Card, Field, ignore_wheel, label, spaced
from padtone_gui.experiment.controller import Controller

_ALPHA_TICKS = 20
_SETTINGS = settings_of(RunSettings)


class ModelSettings(Card):
    def __init__(self, controller: Controller) -> None:
        super().__init__("plain")
        self._controller = controller
        self.negative = Field("Negative prompt", _SETTINGS["negative"].help)
        self.negative.entered.connect(lambda text: controller.change(negative=text or None))
        self.sampler = QComboBox()
        self.sampler.setAccessibleName("Sampler")
        self.sampler.activated.connect(lambda _: controller.change(sampler=self.sampler.currentData()))
        self.loras = QPushButton()
        self.loras.setMenu(QMenu(self.loras))
        self.loras.menu().aboutToShow.connect(self._fill_loras)
        self.alpha = QSlider(Qt.Orientation.Horizontal)
        self.alpha.setMaximum(_ALPHA_TICKS)
        self.alpha.setTracking(False)
        self.alpha.setAccessibleName("Alpha")
        self.alpha.setToolTip(_SETTINGS["alpha"].help)
        self.alpha.valueChanged.connect(lambda ticks: controller.change(alpha=ticks / _ALPHA_TICKS))
        self._alpha_value = label()
        self.alpha.sliderMoved.connect(lambda ticks: self._alpha_value.setText(f"{ticks / _ALPHA_TICKS:.2f}"))
        self._alpha_row = QHBoxLayout()
        self._alpha_row.addWidget(self.alpha)
        self._alpha_row.addWidget(self._alpha_value)

        ignore_wheel(self.sampler)
        ignore_wheel(self.alpha)
        self._form = spaced(QFormLayout(self), 5)
        self._form.setContentsMargins(0, 0, 0, 0)
        self._form.addRow("Negative", self.negative)
        self._form.addRow("Sampler", self.sampler)
        self._form.addRow("LoRAs", self.loras)
        self._form.addRow("LoRA α", self._alpha_row)
        self._form.setRowVisible(self.negative, False)
        self._form.setRowVisible(self._alpha_row, False)
        controller.changed.connect(self._refresh)

    def _fill_loras(self) -> None:
        menu = self.loras.menu()
        menu.clear()
        for index, (path, scale) in enumerate(map(parse_lora, self._controller.experiment.lora)):
            entry = menu.addMenu(f"{Path(path).stem.replace('&', '&&')} × {scale:g}")
            entry.addAction("Scale…", partial(self._rescale, index))
            entry.addAction("Remove", partial(self._replace, index))
        menu.addAction("Add…", self._add)

    def _add(self) -> None:
        file, _ = QFileDialog.getOpenFileName(self, "Choose a LoRA", filter="LoRAs (*.safetensors *.bin *.pt)")
        if file:
            self._replace(len(self._controller.experiment.lora), f"{file}:1.0")

    def _rescale(self, index: int) -> None:
        path, scale = parse_lora(self._controller.experiment.lora[index])
        scale, accepted = QInputDialog.getDouble(self, "LoRA", "Scale:", scale, -MAX_SCALE, MAX_SCALE, 2, step=0.1)
        if accepted:
            self._replace(index, f"{path}:{scale}")

    def _replace(self, index: int, *loras: str) -> None:
        before = self._controller.experiment.lora
        self._controller.change(lora=(*before[:index], *loras, *before[index + 1 :]))

    def _refresh(self) -> None:
        experiment, described = self._controller.experiment, self._controller.described
        self.negative.show_value(experiment.negative or "")
        self.loras.setText(f"{len(experiment.lora) or 'none'} ▾")
        self.setEnabled(described is not None)
        if described is None:
            return
        profile = described.profile
        guidance = profile.guidance if experiment.guidance is None else experiment.guidance
        # A negative prompt outlasts a change of model, so it stays in view and can be removed.
        has_negative = experiment.negative is not None
        takes_negative = profile.guidance is not None and profile.negative_branch != "never"
        self._form.setRowVisible(self.negative, has_negative or takes_negative)
        self.negative.setEnabled(has_negative or profile.is_guided(guidance))
        self._form.setRowVisible(self._alpha_row, profile.alpha is not None)
        alpha = (profile.alpha or 0) if experiment.alpha is None else experiment.alpha
        with QSignalBlocker(self.alpha):
            self.alpha.setValue(round(alpha * _ALPHA_TICKS))
        self._alpha_value.setText(f"{alpha:.2f}")
        names = [None, *profile.samplers]
        if names != [self.sampler.itemData(index) for index in range(self.sampler.count())]:
            self.sampler.clear()
            for name in names:
                self.sampler.addItem(name or "the model's own", name)
        self.sampler.setCurrentIndex(names.index(experiment.sampler) if experiment.sampler in names else 0)
