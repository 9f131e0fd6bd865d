"""A study's models, on one line."""

from collections.abc import Sequence
from functools import partial

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QFileDialog, QListWidget, QListWidgetItem, QMenu, QPushButton, QWidget

from padtone_engine.core.catalogue import list_models
from padtone_engine.wording.names import model_label
from padtone_gui.common.widgets import button, in_a_row, named, tooltip
from padtone_gui.experiment.controller import Controller


class ModelList(QWidget):
    edited = Signal()

    def __init__(self, controller: Controller) -> None:
        super().__init__()
        self.models: list[str] = []
        self._list = named(QListWidget(), "Models")
        self._list.setFlow(QListWidget.Flow.LeftToRight)
        self._list.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        add = QPushButton("Add ▾", autoDefault=False)
        add.setMenu(menu := QMenu(add))
        for model in list_models():
            menu.addAction(model.name, partial(self._add, model.name))
        menu.addAction(
            "Folder…", lambda: self._add(QFileDialog.getExistingDirectory(self, "Choose a diffusers folder"))
        )
        menu.addAction("The window's model", lambda: self._add(controller.experiment.model))
        self._list.setFixedHeight(add.sizeHint().height() + 2)
        remove = button("Remove", "Remove the chosen model", self._remove)
        self.setLayout(row := in_a_row(self._list, add, remove, stretching=self._list))
        row.setContentsMargins(0, 0, 0, 0)

    def show_models(self, models: Sequence[str]) -> None:
        self.models = list(models)
        self._list.clear()
        for model in models:
            QListWidgetItem(f"{model_label(model)} ", self._list).setToolTip(tooltip(model))
        self.edited.emit()

    def _add(self, model: str) -> None:
        if model:
            self.show_models([*self.models, model])

    def _remove(self) -> None:
        row = max(self._list.currentRow(), 0)
        self.show_models([*self.models[:row], *self.models[row + 1 :]])
