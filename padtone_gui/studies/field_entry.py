"""A line of text in which typing `{` offers the prompts' fields."""

from PySide6.QtCore import QStringListModel, Qt
from PySide6.QtWidgets import QCompleter, QLineEdit


class FieldEntry(QLineEdit):
    def __init__(self, name: str, field_names: QStringListModel, hint: str = "") -> None:
        """`field_names` have their braces."""
        super().__init__(placeholderText=hint)
        self.setAccessibleName(name)
        self.offered = QCompleter(field_names, self)
        self.offered.setCaseSensitivity(Qt.CaseSensitivity.CaseInsensitive)
        self.offered.setWidget(self)
        self.offered.activated.connect(self._complete)
        self.textEdited.connect(self._offer)

    def _begun(self) -> str:
        """The unfinished field before the cursor, from its brace."""
        _, brace, rest = self.text()[: self.cursorPosition()].replace("{{", "").rpartition("{")
        return brace + rest if brace and "}" not in rest else ""

    def _offer(self) -> None:
        self.offered.setCompletionPrefix(begun := self._begun())
        if (popup := self.offered.popup()) is None:
            return
        if begun and self.offered.completionCount():
            below = self.cursorRect()
            below.setWidth(popup.sizeHintForColumn(0) + 24)
            self.offered.complete(below)
            popup.setCurrentIndex(self.offered.completionModel().index(0, 0))
        else:
            popup.hide()

    def _complete(self, field: str) -> None:
        self.cursorBackward(True, len(self._begun()))
        self.insert(field)
