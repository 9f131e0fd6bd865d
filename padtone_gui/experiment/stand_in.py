"""What takes the selected rows' place."""

from typing import Any, get_args

from PySide6.QtWidgets import QFormLayout, QWidget

from padtone_engine.core.levels import LEVELS
from padtone_engine.core.tokens import Clean
from padtone_gui.common.widgets import Field, Picker, spaced
from padtone_gui.experiment.controller import Controller
from padtone_gui.experiment.prompt_set import PromptSetPicker

_OPTIONS = {
    "empty": "clean pads (empty)",
    "all-pads": "clean pads (all-pads)",
    "zeros": "zeros",
    "mean": "the mean over prompts",
    "swap": "another prompt's rows",
    "mask": "a mask in attention",
}
_TIP = (
    "Clean pads are the rows of the empty prompt, one of which is an end token, or of a run of pad ids. "
    "The others are rivals, which tell lost information from damage by unusual input."
)


class StandIn(QWidget):
    def __init__(self, controller: Controller) -> None:
        super().__init__()
        self._controller = controller
        self.picker = Picker("Replace with", _TIP, _OPTIONS)
        self.picker.picked.connect(self._pick)
        self.swap = Field("Other prompt", "The prompt whose rows, at the same positions, take the selection's place")
        self.swap.entered.connect(lambda text: controller.change(swap=text))
        self.mean_of = PromptSetPicker(controller, "mean_of")
        self._form = spaced(QFormLayout(self), 5)
        self._form.setContentsMargins(0, 0, 0, 0)
        self._form.addRow("With", self.picker)
        self._form.addRow("Other", self.swap)
        self._form.addRow("Of", self.mean_of)
        controller.changed.connect(self._refresh)

    def _pick(self, choice: str) -> None:
        changes: dict[str, Any] = {"fill": None, "swap": None}
        if choice == "swap":
            changes["swap"] = self.swap.text() or self._controller.experiment.prompt
        else:
            changes["clean" if choice in get_args(Clean) else "fill"] = choice
        self._controller.change(**changes)
        if choice == "swap":
            self.swap.setFocus()

    def _refresh(self) -> None:
        experiment = self._controller.experiment
        self.setEnabled(LEVELS[experiment.level].takes_stand_in)
        self.picker.show_value("swap" if experiment.swap is not None else experiment.fill or experiment.clean)
        self._form.setRowVisible(self.swap, experiment.swap is not None)
        self._form.setRowVisible(self.mean_of, experiment.fill == "mean")
        if experiment.swap is not None:
            self.swap.show_value(experiment.swap)
