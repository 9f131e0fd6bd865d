"""Makes a study's prompts from a template and a list for each of its names."""

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QCheckBox, QDialog, QFormLayout, QLineEdit, QScrollArea, QVBoxLayout, QWidget

from padtone_engine.core.errors import PadtoneError
from padtone_engine.core.fields import MAX_FIELDS, names_in
from padtone_engine.prompts.files import MAX_PROMPTS, Prompt
from padtone_engine.prompts.templates import expand
from padtone_engine.wording.phrases import counted
from padtone_gui.common.widgets import button, entry, in_a_row, label, spinner
from padtone_gui.studies.comma_lists import LIST_HELP, join_list, split_list

# Words that the built-in models know. Orange is left out, since it would need "an".
_COLOURS = ("red", "yellow", "green", "blue", "purple")
_THINGS = ("house", "boat", "car", "tree", "balloon", "rocket")
_EXAMPLE = "a {first_colour} {first_thing} left of a {second_colour} {second_thing}"
_MADE_WHILE_TYPING = 500


class TemplateDialog(QDialog):
    """It is kept between uses, and with it what was typed."""

    made = Signal(object)

    def __init__(self, parent: QWidget) -> None:
        super().__init__(parent)
        self.setWindowTitle("Prompts from a template")
        self.resize(680, 420)
        self.template = entry("Template", _EXAMPLE, "as in a {colour} {thing}")
        self.lists: dict[str, QLineEdit] = {}
        self._typed: dict[str, str] = {}  # also for names that have left the template, which may come back
        self.count = spinner("How many prompts to take", 1, MAX_PROMPTS, 50)
        self.distinct = QCheckBox("Names with the same list differ within a prompt")
        self.distinct.setChecked(True)
        self.outcome, self.problem = label(style="muted", wrap=True), label(style="note", wrap=True)
        self.use = button("Use these prompts", "They become the study's prompts, with each name as a field", self._use)
        self.use.setObjectName("primary")

        lists, scrolled = QWidget(), QScrollArea(widgetResizable=True)
        self._form = QFormLayout(lists)
        self._form.setContentsMargins(0, 0, 0, 0)
        scrolled.setObjectName("plain")
        scrolled.setWidget(lists)
        layout = QVBoxLayout(self)
        layout.addWidget(label("Write a prompt with names in braces, and give each name its values.", wrap=True))
        layout.addWidget(self.template)
        layout.addWidget(scrolled, 1)
        layout.addLayout(in_a_row(label("Take at most"), self.count, label("prompts"), None, self.distinct))
        layout.addWidget(self.outcome)
        layout.addWidget(self.problem)
        layout.addLayout(in_a_row(None, button("Cancel", "Keep the study's prompts", self.reject), self.use))
        for signal in (self.template.textChanged, self.count.valueChanged, self.distinct.toggled):
            signal.connect(self._try)
        self._try()

    def _show_lists(self) -> None:
        names = [name for name in names_in(self.template.text()) if name != "prompt"][:MAX_FIELDS]
        if names == list(self.lists):
            return
        self._typed |= {name: field.text() for name, field in self.lists.items()}
        while self._form.rowCount():
            self._form.removeRow(0)
        self.lists, before = {}, self.template
        for name in names:
            self.lists[name] = field = entry(name, self._typed.get(name) or _usual_list(name), "values, with commas")
            field.setToolTip(LIST_HELP)
            field.textChanged.connect(self._try)
            self._form.addRow(label(f"{{{name:.30}}}"), field)
            self.setTabOrder(before, field)
            before = field

    def _expand(self, limit: int) -> list[Prompt]:
        lists = {name: split_list(field.text()) for name, field in self.lists.items()}
        return expand(self.template.text(), lists, limit=limit, distinct=self.distinct.isChecked())

    def _try(self) -> None:
        try:
            self._show_lists()
            prompts = self._expand(min(self.count.value(), _MADE_WHILE_TYPING))
        except PadtoneError as error:
            self._show("", str(error))
            return
        may_be_more = len(prompts) == _MADE_WHILE_TYPING < self.count.value()
        amount = f"Up to {self.count.value():,} prompts" if may_be_more else counted(len(prompts), "prompt")
        self._show("\n".join([f"{amount}, such as:", *(f"{one.prompt:.200}" for one in prompts[:3])]), "")

    def _show(self, outcome: str, problem: str) -> None:
        for part, text in ((self.outcome, outcome), (self.problem, problem)):
            part.setText(text)
            part.setVisible(bool(text))
        self.use.setEnabled(not problem)

    def _use(self) -> None:
        self.count.interpretText()
        try:
            prompts = self._expand(self.count.value())
        except PadtoneError as error:
            self._show("", str(error))
            return
        self.accept()
        self.made.emit(tuple(prompts))


def _usual_list(name: str) -> str:
    if "colour" in name or "color" in name:
        return join_list(_COLOURS)
    return join_list(_THINGS) if "thing" in name or "object" in name else ""
