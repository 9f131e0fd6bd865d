"""A study's conditions as an editable table."""

from collections.abc import Sequence
from typing import Any, get_args

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QHeaderView, QTableWidget

from padtone_engine.core.conditions import Condition
from padtone_engine.core.errors import PadtoneError
from padtone_engine.core.levels import Level
from padtone_engine.core.option_text import condition_text, parse_condition
from padtone_engine.planning.study import NamedCondition
from padtone_gui.common.widgets import Picker, entry
from padtone_gui.strip.panel import SPAN_HELP

_ACTIONS = {"none": "untouched", "replace": "replace", "keep": "keep only"}
_FILLS = {None: "clean pads", "zeros": "zeros", "mean": "mean", "mask": "mask"}
_COLUMNS = {
    "name": "Name",
    "action": "Do",
    "span": "Span",
    "level": "Level",
    "fill": "With",
    "blocks": "Blocks",
    "during": "Steps",
    "more": "Other options",
}
_TIPS = {
    "span": SPAN_HELP,
    "more": (
        "As on the command line: --swap 'a blue car', --control 0, --padding 50%, --clean all-pads, --also "
        "'--replace eos'"
    ),
}


class ConditionsTable(QTableWidget):
    edited = Signal()

    def __init__(self) -> None:
        super().__init__(0, len(_COLUMNS))
        self.setAccessibleName("Conditions")
        self.setHorizontalHeaderLabels(list(_COLUMNS.values()))
        self.horizontalHeader().setSectionResizeMode(len(_COLUMNS) - 1, QHeaderView.ResizeMode.Stretch)
        for column, width in enumerate((130, 100, 130, 95, 100, 55, 55)):
            self.setColumnWidth(column, width)
        self.verticalHeader().setDefaultSectionSize(27)

    def show_conditions(self, conditions: Sequence[NamedCondition]) -> None:
        self.setRowCount(0)
        for condition in conditions:
            self.add(condition)

    def add(self, condition: NamedCondition) -> None:
        own = {"keep", "replace", "level", "fill", "blocks", "during"}
        rest = Condition.model_construct(**{name: value for name, value in condition.condition if name not in own})
        part = condition.flat_intervention
        values = dict(condition) | {
            "action": "none" if part.span is None else part.direction,
            "span": part.span,
            "more": condition_text(rest),
        }
        choices: dict[str, Any] = {
            "action": _ACTIONS,
            "level": {level: level for level in get_args(Level)},
            "fill": _FILLS,
        }
        self.insertRow(row := self.rowCount())
        for column, (name, heading) in enumerate(_COLUMNS.items()):
            if name in choices:
                picker = Picker(heading, options=choices[name], letters=4)
                picker.show_value(values[name])
                picker.picked.connect(self.edited)
                self.setCellWidget(row, column, picker)
            else:
                field = entry(heading, values[name] or "")
                field.setToolTip(_TIPS.get(name, heading))
                field.setCursorPosition(0)
                field.textEdited.connect(self.edited)
                self.setCellWidget(row, column, field)
        self.edited.emit()

    def remove_current(self) -> None:
        self.removeRow(self.currentRow() if self.currentRow() >= 0 else self.rowCount() - 1)
        self.edited.emit()

    def conditions(self) -> list[NamedCondition]:
        return list(map(self._condition, range(self.rowCount())))

    def _condition(self, row: int) -> NamedCondition:
        widgets: list[Any] = [self.cellWidget(row, column) for column in range(len(_COLUMNS))]
        values = {
            name: one.value if isinstance(one, Picker) else one.text().strip() or None
            for name, one in zip(_COLUMNS, widgets, strict=True)
        }
        action, span, more = (values.pop(name) for name in ("action", "span", "more"))
        try:
            if (action == "none") != (span is None):
                raise PadtoneError("choose what to do with its span." if span else "give it a span, such as pads.")
            name = values.pop("name")
            return NamedCondition(
                **dict(parse_condition(more or "", values | ({str(action): span} if span else {}))), name=name
            )
        except PadtoneError as error:
            raise PadtoneError(f"Condition {row + 1}: {error}") from None
