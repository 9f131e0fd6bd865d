"""A study's conditions as an editable table."""

from collections.abc import Sequence
from itertools import count
from typing import Any, get_args

from PySide6.QtCore import QStringListModel, Signal
from PySide6.QtWidgets import QHeaderView, QTableWidget

from padtone_engine.core.conditions import Condition
from padtone_engine.core.errors import PadtoneError
from padtone_engine.core.levels import Level
from padtone_engine.core.option_text import condition_text, parse_condition
from padtone_engine.planning.study import NamedCondition
from padtone_gui.common.widgets import Picker, entry
from padtone_gui.strip.panel import SPAN_HELP
from padtone_gui.studies.field_entry import FieldEntry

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
    "control": "Control",
    "more": "Other options",
}
_TIPS = {
    "span": SPAN_HELP,
    "blocks": "Patch only before these blocks, as in 1 or 0:3. It needs the diffusion level.",
    "during": "Patch only at these steps, as in 0:2. It needs the diffusion level.",
    "control": "With a number, a random span of the same size takes the span's place. Each number draws another.",
    "more": "As on the command line: --swap 'a blue car', --padding 50%, --clean all-pads, --also '--replace eos'",
}
_CHOICES: dict[str, Any] = {"action": _ACTIONS, "level": {level: level for level in get_args(Level)}, "fill": _FILLS}
Row = tuple[Any, ...]  # what its cells hold, which need not be a valid condition


def row_of(condition: NamedCondition) -> Row:
    own = {"keep", "replace", *_COLUMNS}
    rest = Condition.model_construct(**{name: value for name, value in condition.condition if name not in own})
    part = condition.flat_intervention
    values = dict(condition) | {
        "action": "none" if part.span is None else part.direction,
        "span": part.span,
        "more": condition_text(rest),
    }
    return tuple(values[name] if name in _CHOICES else _as_text(values[name]) for name in _COLUMNS)


def _as_text(value: object) -> str:
    return "" if value is None else str(value)


class ConditionsTable(QTableWidget):
    edited = Signal()

    def __init__(self, field_names: QStringListModel) -> None:
        super().__init__(0, len(_COLUMNS))
        self._field_names = field_names
        self._given: dict[Row, NamedCondition] = {}  # so that an untouched row gives back exactly what it was given
        self.setAccessibleName("Conditions")
        self.setHorizontalHeaderLabels(list(_COLUMNS.values()))
        self.horizontalHeader().setSectionResizeMode(len(_COLUMNS) - 1, QHeaderView.ResizeMode.Stretch)
        self.horizontalHeader().setHighlightSections(False)
        for column, width in enumerate((128, 96, 135, 88, 98, 52, 50, 56)):
            self.setColumnWidth(column, width)
        self.verticalHeader().setDefaultSectionSize(26)
        # The cells' widgets would hide a selection, so the chosen row is marked beside its number.
        self.setSelectionMode(QTableWidget.SelectionMode.NoSelection)
        self.verticalHeader().setFixedWidth(36)
        self.verticalHeader().sectionClicked.connect(lambda row: self.setCurrentCell(row, 0))
        self.currentCellChanged.connect(self._mark_chosen)
        self.edited.connect(self._mark_chosen)

    @property
    def rows(self) -> list[Row]:
        return [
            tuple(one.value if isinstance(one, Picker) else one.text() for one in self.cells(row).values())
            for row in range(self.rowCount())
        ]

    def cells(self, row: int) -> dict[str, Any]:
        return {name: self.cellWidget(row, column) for column, name in enumerate(_COLUMNS)}

    def show_rows(self, rows: Sequence[Row]) -> None:
        self.setRowCount(0)
        for place, row in enumerate(rows):
            self._insert(place, row)
        self.edited.emit()

    def show_conditions(self, conditions: Sequence[NamedCondition]) -> None:
        self._given = {row_of(condition): condition for condition in conditions}
        self.show_rows(list(map(row_of, conditions)))

    def add(self) -> None:
        self._add_at(self.rowCount(), NamedCondition(replace="pads"), "span")

    def add_control(self) -> None:
        """For the chosen condition, or else the last."""
        place = self._chosen
        chosen = self._condition(place, self.rows[place]) if place >= 0 else NamedCondition()
        if chosen.flat_intervention.span is None:
            raise PadtoneError("A control stands in for a span. Click in a condition that has one, then Add control.")
        taken = {row[1:] for row in self.rows}
        controls = (chosen.model_copy(update={"control": number}) for number in count())
        control = next(one for one in controls if row_of(one)[1:] not in taken)
        stem = chosen.name and chosen.name.split(" control")[0]
        name = stem and f"{stem} control {control.control or ''}".strip()
        self._add_at(place + 1, control.model_copy(update={"name": name}), "name")

    def remove_current(self) -> None:
        self.removeRow(self._chosen)
        self.edited.emit()

    def conditions(self) -> list[NamedCondition]:
        return [self._condition(place, row) for place, row in enumerate(self.rows)]

    @property
    def _chosen(self) -> int:
        return self.currentRow() if self.currentRow() >= 0 else self.rowCount() - 1

    def _mark_chosen(self) -> None:
        self.setVerticalHeaderLabels([f"{row + 1}{' ▸' * (row == self._chosen)}" for row in range(self.rowCount())])

    def _add_at(self, place: int, condition: NamedCondition, typed_in: str) -> None:
        self._insert(place, row_of(condition))
        self.updateGeometries()  # or the new row cannot be scrolled to yet
        self.setCurrentCell(place, list(_COLUMNS).index(typed_in))
        self.scrollTo(self.currentIndex())
        self.cells(place)[typed_in].setFocus()
        self.cells(place)[typed_in].selectAll()
        self.edited.emit()

    def _insert(self, place: int, row: Row) -> None:
        self.insertRow(place)
        for column, ((name, heading), value) in enumerate(zip(_COLUMNS.items(), row, strict=True)):
            if name in _CHOICES:
                picker = Picker(heading, options=_CHOICES[name], letters=4)
                picker.show_value(value)
                picker.picked.connect(self.edited)
                self.setCellWidget(place, column, picker)
            else:
                field = FieldEntry(heading, self._field_names) if name in ("span", "more") else entry(heading)
                field.setText(value)
                field.setToolTip(_TIPS.get(name, heading))
                field.setCursorPosition(0)
                field.textEdited.connect(self.edited)
                self.setCellWidget(place, column, field)

    def _condition(self, place: int, row: Row) -> NamedCondition:
        if row in self._given:
            return self._given[row]
        values = {name: (value or "").strip() or None for name, value in zip(_COLUMNS, row, strict=True)}
        name, action, span, more = (values.pop(key) for key in ("name", "action", "span", "more"))
        try:
            if (action == "none") != (span is None):
                raise PadtoneError("choose what to do with its span." if span else "give it a span, such as pads.")
            return NamedCondition(
                **dict(parse_condition(more or "", values | ({str(action): span} if span else {}))), name=name
            )
        except PadtoneError as error:
            raise PadtoneError(f"Condition {place + 1}: {error}") from None
