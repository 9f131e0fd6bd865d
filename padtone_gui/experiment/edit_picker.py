"""Chooses a plug-in's edit for the selection's column. It stays out of sight until there is one to choose."""

from PySide6.QtWidgets import QFormLayout, QWidget

from padtone_gui.common.widgets import Picker, spaced
from padtone_gui.experiment.controller import Controller

_TIP = "Your plug-in's function, which changes the text before each block in the selection's column"


class EditPicker(QWidget):
    def __init__(self, controller: Controller) -> None:
        super().__init__()
        self._controller = controller
        self.picker = Picker("Edit", _TIP)
        self.picker.picked.connect(lambda name: controller.change(edit=name))
        form = spaced(QFormLayout(self), 5)
        form.setContentsMargins(0, 0, 0, 0)
        form.addRow("Edit", self.picker)
        self.hide()
        controller.changed.connect(self._refresh)

    def _refresh(self) -> None:
        chosen, loaded = self._controller.experiment.edit, self._controller.edits
        options: dict[str | None, str] = {None: "none", **{name: name for name in loaded}}
        if chosen is not None and chosen not in loaded:  # as after a restart, or from a recipe
            options[chosen] = f"{chosen} (not loaded)"
        self.picker.offer(options)
        self.picker.show_value(chosen)
        self.setVisible(len(options) > 1)
