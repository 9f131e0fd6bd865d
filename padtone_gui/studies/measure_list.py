"""A study's measures: their names in a list, and the chosen one's inputs beside it."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from PIL.Image import Image
from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QListWidget, QVBoxLayout, QWidget

from padtone_engine.core.measures import MAX_MEASURES, Measure
from padtone_engine.core.scorers import choose_judge
from padtone_gui.common.widgets import button, in_a_row, label, named
from padtone_gui.experiment.plugins import Plugins
from padtone_gui.studies.measure_examples import example_measure
from padtone_gui.studies.measure_form import Draft, MeasureForm
from padtone_gui.studies.prompt_choice import PromptChoice

_EMPTY = "Every study scores whole images. Add a measure to ask about one thing in them, such as an object's colour."


class MeasureList(QWidget):
    edited = Signal()

    def __init__(self, prompts: PromptChoice, plugins: Plugins, image: Callable[[], Image | None]) -> None:
        super().__init__()
        self._prompts = prompts
        self.drafts: list[Draft] = []
        self.names, self.form = named(QListWidget(), "Measures"), MeasureForm(prompts.field_names, plugins, image)
        self.names.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        # As tall as the tallest kind's inputs, so that choosing a measure moves nothing.
        self.names.setFixedSize(160, self.form.sizeHint().height())
        self._empty = label(_EMPTY, "muted", wrap=True)
        self.add = button("Add measure", "Ask a judge a question about each image, or measure a distance", self._add)
        self.remove = button("Remove", "Remove the chosen measure", self._remove)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addLayout(in_a_row(label("MEASURES", "heading"), None, self.add, self.remove))
        layout.addLayout(in_a_row(self.names, self.form, stretching=self.form))
        layout.addWidget(self._empty)
        self.names.currentRowChanged.connect(self._show_chosen)
        self.form.edited.connect(self._keep)

    def show_drafts(self, drafts: Sequence[Draft], chosen: int = 0) -> None:
        self.names.setCurrentRow(-1)
        self.names.clear()
        self.drafts = list(drafts)
        self.names.addItems([draft.name for draft in drafts])
        self.names.setCurrentRow(min(chosen, len(drafts) - 1))
        for part in (self.names, self.form, self.remove):
            part.setVisible(bool(drafts))
        self._empty.setVisible(not drafts)
        self.add.setEnabled(len(drafts) < MAX_MEASURES)
        self.edited.emit()

    def show_usual_judge(self, model: str) -> None:
        self.form.judge.setPlaceholderText(f"{choose_judge(model, None)} (the usual one)")

    def measures(self) -> list[Measure]:
        return [draft.measure() for draft in self.drafts]

    def _show_chosen(self, row: int) -> None:
        if row >= 0:
            self.form.show_draft(self.drafts[row])

    def _keep(self, draft: Draft) -> None:
        self.drafts[self.names.currentRow()] = draft
        self.names.currentItem().setText(draft.name)
        self.edited.emit()

    def _add(self) -> None:
        sample = self._prompts.sample
        draft = Draft.of(example_measure(sample, [one.name for one in self.drafts]))
        if "counterfactual" in sample.fields:
            draft = replace(draft, other_text="{counterfactual}")
        self.show_drafts([*self.drafts, draft], len(self.drafts))

    def _remove(self) -> None:
        row = self.names.currentRow()
        self.show_drafts([*self.drafts[:row], *self.drafts[row + 1 :]], row)
