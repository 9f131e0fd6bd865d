"""The model, the prompt and the buttons that run them."""

from functools import partial

from PySide6.QtCore import Qt
from PySide6.QtWidgets import (
    QComboBox,
    QFileDialog,
    QHBoxLayout,
    QInputDialog,
    QLineEdit,
    QMenu,
    QPushButton,
    QWidget,
    QWidgetAction,
)

from padtone_engine.core.catalogue import catalogue_entry, list_models, single_file_in
from padtone_engine.wording.names import model_label
from padtone_gui.common.widgets import button, ignore_wheel, label, tooltip
from padtone_gui.experiment.controller import Controller

_RECOGNISED, _A_FOLDER = "Recognise it from the file", "A diffusers folder…"


class PromptBar(QWidget):
    def __init__(self, controller: Controller) -> None:
        super().__init__()
        self._controller = controller
        self.models = QComboBox()
        self.models.setAccessibleName("Model")
        self.models.setFixedWidth(170)
        self.models.setMaxVisibleItems(30)
        for entry in list_models():
            self._add_model(entry.name, entry.description)
        self.models.insertSeparator(self.models.count())
        self.models.addItems(["Folder…", "Single file…", "Hub id or path…"])
        self.models.activated.connect(self._pick_model)
        ignore_wheel(self.models)
        self.prompt = QLineEdit(placeholderText="Type a prompt, then press Enter")
        self.prompt.setAccessibleName("Prompt")
        self.prompt.setAcceptDrops(False)  # a dropped file is for the window
        self.prompt.textEdited.connect(controller.type_prompt)
        self.prompt.returnPressed.connect(controller.generate)
        self.examples = QPushButton("Examples and words ▾")
        self.examples.setMenu(QMenu(self.examples))
        self.examples.menu().aboutToShow.connect(self._fill_examples)
        self.live = button("Live", "Generate after every change", lambda: controller.set_live(not controller.live))
        self.live.setCheckable(True)
        self.generate = button("Generate", "Make the missing images (Ctrl+Enter)", controller.generate)
        self.generate.setObjectName("primary")
        self.generate.setMinimumWidth(100)

        layout = QHBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        for part in (self.models, self.prompt, self.examples, self.live, self.generate):
            part.setMinimumHeight(30)
            layout.addWidget(part, part is self.prompt)
        controller.changed.connect(self._refresh)
        controller.base_wanted.connect(lambda: self._choose_base(single_file_in(controller.experiment.model) or ""))

    def open_folder(self) -> None:
        if folder := QFileDialog.getExistingDirectory(self, "Choose a diffusers folder"):
            self._controller.change(model=folder)

    def open_file(self) -> None:
        file, _ = QFileDialog.getOpenFileName(self, "Choose a checkpoint", filter="Checkpoints (*.safetensors)")
        if file:
            self._choose_base(file)

    def _choose_base(self, file: str) -> None:
        bases = [_RECOGNISED, *(entry.name for entry in list_models() if entry.source), _A_FOLDER]
        question = "Whose configuration and tokenizers does it take?"
        base, accepted = QInputDialog.getItem(self, "Base model", question, bases, editable=False)
        if accepted and base == _A_FOLDER:
            base = QFileDialog.getExistingDirectory(self, "Choose the base's diffusers folder")
        if accepted and base:
            self._controller.change(model=file if base == _RECOGNISED else f"{file}@{base}")

    def _pick_model(self, index: int) -> None:
        if model := self.models.itemData(index):
            self._controller.change(model=model)
        elif self.models.itemText(index) == "Folder…":
            self.open_folder()
        elif self.models.itemText(index) == "Single file…":
            self.open_file()
        else:
            hub_id, accepted = QInputDialog.getText(self, "Model", "A hub id such as owner/name, or a path:")
            if accepted and hub_id.strip():
                self._controller.change(model=hub_id.strip())
        self._refresh()

    def _add_model(self, model: str, tip: str) -> None:
        index = sum(self.models.itemData(row) is not None for row in range(self.models.count()))
        self.models.insertItem(index, model_label(model), model)
        self.models.setItemData(index, tooltip(tip), Qt.ItemDataRole.ToolTipRole)

    def _fill_examples(self) -> None:
        menu, entry = self.examples.menu(), catalogue_entry(self._controller.experiment.model)
        menu.clear()
        if entry is None:
            return
        for example in entry.examples:
            menu.addAction(example, partial(self._controller.change, prompt=example))
        lines = [f"{kind}: {', '.join(words.split())}" for kind, words in entry.words.items()]
        words = label("\n".join([f"{entry.summary}.", "", "It knows only these words:", *lines]), "muted")
        words.setContentsMargins(20, 8, 20, 10)
        panel = QWidgetAction(menu)
        panel.setDefaultWidget(words)
        menu.addSeparator()
        menu.addAction(panel)

    def _refresh(self) -> None:
        experiment = self._controller.experiment
        if self.models.findData(experiment.model) < 0:
            self._add_model(experiment.model, experiment.model)
        self.models.setCurrentIndex(self.models.findData(experiment.model))
        self.models.setToolTip(self.models.currentData(Qt.ItemDataRole.ToolTipRole))
        if self.prompt.text() != experiment.prompt:
            self.prompt.setText(experiment.prompt)
            self.prompt.setCursorPosition(0)
        entry = catalogue_entry(experiment.model)
        self.examples.setVisible(bool(entry and entry.examples))
        self.live.setChecked(self._controller.live)
        self.live.setText("Live ✓" if self._controller.live else "Live")
