"""The intervention and generation settings."""

from collections.abc import Callable
from functools import partial

from PySide6.QtCore import QSignalBlocker, Qt, Signal
from PySide6.QtWidgets import QGridLayout, QHBoxLayout, QVBoxLayout, QWidget
from superqt import QRangeSlider

from padtone_engine.core.errors import PadtoneError
from padtone_engine.core.levels import LEVELS
from padtone_engine.core.ranges import parse_range
from padtone_engine.core.settings import SamplingSettings, parse_length
from padtone_engine.core.typed import settings_of
from padtone_gui.common.widgets import Card, Choice, Field, ignore_wheel, label, spaced
from padtone_gui.experiment.controller import Controller, Notice
from padtone_gui.experiment.edit_picker import EditPicker
from padtone_gui.experiment.model_settings import ModelSettings
from padtone_gui.experiment.stand_in import StandIn
from padtone_gui.experiment.state import parse_seeds

_CHOICES: dict[str, dict[str, tuple[str, str]]] = {
    "direction": {
        "replace": ("Replace", "Are these rows needed? They are copied from the clean run into the full run."),
        "keep": ("Keep only", "What is recoverable from these rows alone? They are copied into the clean run."),
    },
    "level": {level: (level.capitalize(), traits.help) for level, traits in LEVELS.items()},
}


def _number(kind: Callable[[str], float], name: str, text: str) -> float:
    try:
        return kind(text)
    except ValueError:
        wanted = "a whole number" if kind is int else "a number"
        raise PadtoneError(f"Invalid {name} {text!r:.40}: give {wanted}.") from None


# How each field's text is read.
_READERS: dict[str, Callable[[str], object]] = {
    "seeds": parse_seeds,
    "steps": partial(_number, int, "steps"),
    "size": str,
    "guidance": partial(_number, float, "guidance"),
    "length": parse_length,
}
_TIPS = {name: setting.help for name, setting in settings_of(SamplingSettings).items()} | {
    "seeds": "One row of images per seed, as in 3, 5, 8:12"
}


class WindowSlider(QWidget):
    """A half-open window of blocks or steps."""

    picked = Signal(object)  # its text, or None for all

    def __init__(self, name: str) -> None:
        super().__init__()
        self.slider = QRangeSlider(Qt.Orientation.Horizontal)
        self.slider.setAccessibleName(name)
        self.slider.valueChanged.connect(self._moved)
        self.slider.sliderReleased.connect(self._pick)
        ignore_wheel(self.slider)
        self.field = Field(name, f"The {name.lower()} to patch, from 0, as in 0:2. Diffusion level only.")
        self.field.setFixedWidth(58)
        self.field.entered.connect(lambda text: self.picked.emit(text or None))
        name_label = label(name)
        name_label.setFixedWidth(self.fontMetrics().horizontalAdvance("Blocks "))
        layout = spaced(QHBoxLayout(self), 4)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addWidget(name_label)
        layout.addWidget(self.slider, 1)
        layout.addWidget(self.field)

    def show_window(self, text: str | None, count: int) -> None:
        try:
            window = parse_range(text or ":", count, "sites")
        except PadtoneError:
            window = range(count)  # the selection's column says what is wrong
        with QSignalBlocker(self.slider):
            self.slider.setRange(0, count)
            self.slider.setValue((window.start, window.stop))
        self.field.setPlaceholderText(f"all {count}")

    def _text(self) -> str | None:
        start, stop = self.slider.value()
        return None if stop - start == self.slider.maximum() else f"{start}:{stop}"

    def _moved(self) -> None:
        self.field.show_value(self._text() or "")
        if not self.slider.isSliderDown():
            self._pick()

    def _pick(self) -> None:
        self.picked.emit(self._text())


class Controls(Card):
    def __init__(self, controller: Controller) -> None:
        super().__init__()
        self._controller = controller
        self.choices = {name: Choice(options) for name, options in _CHOICES.items()}
        self.windows = {"blocks": WindowSlider("Blocks"), "during": WindowSlider("Steps")}
        self.fields = {name: Field(name.capitalize(), _TIPS[name]) for name in _READERS}
        for name, picker in (self.choices | self.windows).items():
            picker.picked.connect(partial(self._set, name))
        grid = spaced(QGridLayout(), 5)
        for name, field in self.fields.items():
            field.entered.connect(partial(self._enter, name))
        # The seeds have the first row to themselves, and the others go two to a row.
        grid.addWidget(label("Seeds"), 0, 0)
        grid.addWidget(self.fields["seeds"], 0, 1, 1, 3)
        for place, (name, field) in enumerate(list(self.fields.items())[1:], 2):
            row, side = divmod(place, 2)
            grid.addWidget(label(name.capitalize()), row, 2 * side)
            grid.addWidget(field, row, 2 * side + 1)

        layout = spaced(QVBoxLayout(self), 5)
        layout.addWidget(label("INTERVENTION", "heading"))
        for part in (self.choices["direction"], self.choices["level"], *self.windows.values()):
            layout.addWidget(part)
        self.stand_in = StandIn(controller)
        layout.addWidget(self.stand_in)
        self.edit = EditPicker(controller)
        layout.addWidget(self.edit)
        layout.addSpacing(6)
        layout.addWidget(label("GENERATION", "heading"))
        layout.addLayout(grid)
        self.model_settings = ModelSettings(controller)
        layout.addWidget(self.model_settings)
        controller.changed.connect(self._refresh)

    def _set(self, name: str, value: object) -> None:
        self._controller.change(**{name: value})

    def _enter(self, name: str, text: str) -> None:
        try:
            self._set(name, _READERS[name](text) if text or name == "seeds" else None)
        except PadtoneError as error:
            self._refresh()
            self._controller.notify(Notice(str(error)))

    def _refresh(self) -> None:
        experiment, described = self._controller.experiment, self._controller.described
        for name, choice in self.choices.items():
            choice.show_value(getattr(experiment, name))
        for name, field in self.fields.items():
            value = ", ".join(map(str, experiment.seeds)) if name == "seeds" else getattr(experiment, name)
            field.show_value("" if value is None else str(value))
        for name, window in self.windows.items():
            window.field.show_value(getattr(experiment, name) or "")
            window.setEnabled(described is not None and LEVELS[experiment.level].in_denoiser)
            window.slider.setBarVisible(window.isEnabled())
        if described is None:
            return
        profile = described.profile
        self.windows["blocks"].show_window(experiment.blocks, profile.blocks)
        self.windows["during"].show_window(experiment.during, min(max(experiment.steps or profile.steps, 1), 1000))
        self.fields["guidance"].setEnabled(profile.guidance is not None or experiment.guidance is not None)
        defaults = {
            "steps": profile.steps,
            "size": f"{profile.side}²",
            "guidance": "none" if profile.guidance is None else f"{profile.guidance:g}",
            "length": profile.length,
        }
        for name, default in defaults.items():
            self.fields[name].setPlaceholderText(str(default))
