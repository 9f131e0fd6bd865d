"""The line under the grid: a question, and once there is one, its region and its judge."""

from pathlib import Path

from PySide6.QtWidgets import QFileDialog, QInputDialog, QVBoxLayout, QWidget

from padtone_engine.core.scorers import LARGE_JUDGE, SMALL_JUDGE
from padtone_engine.wording.measures import describe_region
from padtone_gui.common.region import KEYS_HINT
from padtone_gui.common.widgets import Field, Line, Picker, button, in_a_row, label, named, spaced, tooltip
from padtone_gui.experiment.asking import Asking
from padtone_gui.images.grid import Grid

_OTHER_JUDGES = {"?name": "Another name…", "?folder": "A folder…"}
_MARKING = f"Drag over any image. {KEYS_HINT} Enter takes it."


class QuestionBar(QWidget):
    def __init__(self, asking: Asking, grid: Grid) -> None:
        super().__init__()
        self._asking, self._grid = asking, grid
        self.field = Field("Question", "A vision-language model answers this about every image of the grid")
        self.field.setPlaceholderText("Ask about each image, as in: What color is the house? Answer with one word.")
        self.clear = named(button("×", "Remove the question and free the judge", self._clear), "Remove the question")
        self.region = button("Region", "Ask about a part of the images (or Shift+drag on one)", self._switch_marking)
        self.region.setCheckable(True)
        self.whole = button("Whole image", "Remove the region", self._unmark)
        self.judge = Picker("Judge", letters=23)
        self.status, self.problem = Line("muted"), label(style="note", wrap=True)
        self.problem.setMinimumWidth(120)
        self.allow = button("", "Load the judge, and download it if it is not here", asking.allow)

        self._second_line = QWidget()
        row = in_a_row(self.status, self.problem, self.allow, self.whole, stretching=self.status)
        row.setStretchFactor(self.problem, 1)
        row.setContentsMargins(0, 0, 0, 0)
        self._second_line.setLayout(row)
        layout = spaced(QVBoxLayout(self), 4)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addLayout(in_a_row(self.field, self.clear, self.region, self.judge, stretching=self.field))
        layout.addWidget(self._second_line)

        self.field.textChanged.connect(asking.type)
        self.field.entered.connect(self._ask)
        self.judge.picked.connect(self._pick_judge)
        asking.changed.connect(self._refresh)
        grid.marking.changed.connect(self._refresh)
        self._refresh()

    def _ask(self, question: str) -> None:
        self._asking.ask(question)
        self.field.show_value(question)

    def _clear(self) -> None:
        self.field.clear()
        self.field.setModified(False)
        self.field.setFocus()
        self._ask("")

    def _switch_marking(self) -> None:
        self._grid.marking.switch(self.region.isChecked())
        self._grid.setFocus()

    def _unmark(self) -> None:
        self._asking.mark(None)
        self._grid.marking.switch(False)

    def _refresh(self) -> None:
        asking, marking = self._asking, self._grid.marking
        for part in (self.clear, self.region, self.judge, self._second_line):
            part.setVisible(bool(asking.question))
        if not asking.question:
            return
        # So that the grid does not move under a drag, as buttons come and go.
        self._second_line.setMinimumHeight(self.whole.sizeHint().height())
        self.region.setChecked(marking.is_on)
        self.whole.setVisible(asking.region is not None)
        self.allow.setText("Load judge" if asking.awaits_consent else "Try again")
        self.allow.setVisible(asking.awaits_consent or bool(asking.problem))
        self.problem.setText(asking.problem[:400])
        self.problem.setVisible(bool(asking.problem))
        self.status.setVisible(not asking.problem)
        self.status.say(_MARKING if marking.is_on else asking.status or self._about())
        self._show_judge()

    def _about(self) -> str:
        asking = self._asking
        if asking.answers is None:
            return "Press Enter to ask."
        where = describe_region(asking.region) if asking.region else "the whole image"
        return f"Answers about {where}, with their probabilities"

    def _show_judge(self) -> None:
        asking = self._asking
        names = filter(None, (SMALL_JUDGE, LARGE_JUDGE, asking.chosen_judge))
        usual = {None: f"{Path(asking.usual_judge).name} (usual)"}
        self.judge.offer(usual | {name: Path(name).name for name in names} | _OTHER_JUDGES)
        if not self.judge.view().isVisible():  # progress must not move the choice in an open list
            self.judge.show_value(asking.chosen_judge)
        self.judge.setToolTip(tooltip(f"The judge that answers: {asking.judge}"))

    def _pick_judge(self, name: str | None) -> None:
        self._show_judge()
        if name == "?folder":
            name = QFileDialog.getExistingDirectory(self, "Choose the folder of a vision-language model")
        elif name == "?name":
            hint = f"The hub id of an image-text-to-text model, such as {SMALL_JUDGE}:"
            name = QInputDialog.getText(self, "Judge", hint)[0].strip()
        if name != "":
            self._asking.choose(name)
