"""Small parts that the panels share. Text that may be the user's is never read as HTML."""

import html
import textwrap
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

from PySide6.QtCore import QEvent, QMimeData, QObject, Qt, Signal
from PySide6.QtGui import QKeyEvent, QPainter, QPaintEvent
from PySide6.QtWidgets import (
    QButtonGroup,
    QComboBox,
    QFrame,
    QHBoxLayout,
    QLabel,
    QLayout,
    QLineEdit,
    QMessageBox,
    QPushButton,
    QScrollArea,
    QSizePolicy,
    QSpinBox,
    QWidget,
)

Layout = TypeVar("Layout", bound=QLayout)
Widget = TypeVar("Widget", bound=QWidget)


def spaced(layout: Layout, pixels: int) -> Layout:
    layout.setSpacing(pixels)
    return layout


def named(widget: Widget, name: str) -> Widget:
    """For screen readers."""
    widget.setAccessibleName(name)
    return widget


def entry(name: str, text: str = "", hint: str = "") -> QLineEdit:
    return named(QLineEdit(text, placeholderText=hint), name)


def tooltip(text: str) -> str:
    return f"<p style='white-space: pre-wrap'>{html.escape(text)}</p>" if text else ""


def label(text: str = "", style: str = "", *, wrap: bool = False) -> QLabel:
    made = QLabel(text, textFormat=Qt.TextFormat.PlainText, wordWrap=wrap)
    made.setObjectName(style)
    return made


def button(text: str, tip: str, act: Callable[[], object]) -> QPushButton:
    made = QPushButton(text)
    made.setToolTip(tip)
    made.setAutoDefault(False)
    made.clicked.connect(lambda: act())
    return made


def confirm(parent: QWidget, question: str, verb: str) -> bool:
    box = QMessageBox(QMessageBox.Icon.Question, "Padtone", question, QMessageBox.StandardButton.Cancel, parent)
    box.setTextFormat(Qt.TextFormat.PlainText)
    agree = box.addButton(verb, QMessageBox.ButtonRole.AcceptRole)
    box.setDefaultButton(QMessageBox.StandardButton.Cancel)
    box.exec()
    box.deleteLater()
    return box.clickedButton() is agree


def dropped_file(dragged: QMimeData) -> Path | None:
    return next((Path(url.toLocalFile()) for url in dragged.urls() if url.isLocalFile()), None)


class Card(QFrame):
    def __init__(self, style: str = "card") -> None:
        super().__init__()
        self.setObjectName(style)


class Line(QLabel):
    """Text that is cut short, or wrapped, instead of widening the window. Its tooltip has all of it."""

    def __init__(self, style: str = "", *, wrap: bool = False) -> None:
        super().__init__(textFormat=Qt.TextFormat.PlainText)
        self.setObjectName(style)
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
        self.setWordWrap(wrap)

    def say(self, text: str) -> None:
        self.setText(textwrap.shorten(text, 100, placeholder="…") if self.wordWrap() else " ".join(text.split()))
        self.setToolTip(tooltip(text))

    def paintEvent(self, event: QPaintEvent) -> None:
        if self.wordWrap():
            super().paintEvent(event)
            return
        with QPainter(self) as painter:
            text = self.fontMetrics().elidedText(self.text(), Qt.TextElideMode.ElideRight, self.width())
            painter.drawText(self.rect(), self.alignment(), text)


class Field(QLineEdit):
    """Text that takes effect on Enter or on leaving, and is not overwritten while it is being typed."""

    entered = Signal(str)

    def __init__(self, name: str, tip: str) -> None:
        super().__init__()
        self._value = ""
        self.setAcceptDrops(False)  # a dropped file is for the window
        self.setAccessibleName(name)
        self.setToolTip(tip)
        self.returnPressed.connect(lambda: self.setModified(True))
        self.editingFinished.connect(self.commit)

    def show_value(self, text: str) -> None:
        self._value = text
        if not self.isModified() and text != self.text():
            self.setText(text)
            self.setCursorPosition(0)

    def commit(self) -> None:
        if self.isModified():
            self.setModified(False)
            self.entered.emit(self.text().strip())

    def event(self, event: QEvent) -> bool:
        """Esc gives up what was typed."""
        if isinstance(event, QKeyEvent) and event.key() == Qt.Key.Key_Escape and self.isModified():
            if event.type() == QEvent.Type.KeyPress:
                self.setText(self._value)
            event.accept()
            return True
        return super().event(event)


class _WheelGuard(QObject):
    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if is_wheel := event.type() == QEvent.Type.Wheel:
            event.ignore()
        return is_wheel


def ignore_wheel(widget: QWidget) -> None:
    """So that scrolling past a setting does not change the experiment."""
    widget.installEventFilter(_WheelGuard(widget))


class Choice(QWidget):
    """A row of buttons of which one is down. `options` maps each value to its text and tooltip."""

    picked = Signal(str)

    def __init__(self, options: dict[str, tuple[str, str]]) -> None:
        super().__init__()
        layout = spaced(QHBoxLayout(self), 4)
        layout.setContentsMargins(0, 0, 0, 0)
        group = QButtonGroup(self)
        self.buttons = {value: self._button(value, *texts) for value, texts in options.items()}
        for made in self.buttons.values():
            group.addButton(made)
            layout.addWidget(made)

    @property
    def value(self) -> str:
        return next(value for value, made in self.buttons.items() if made.isChecked())

    def show_value(self, value: str) -> None:
        self.buttons[value].setChecked(True)

    def _button(self, value: str, text: str, tip: str) -> QPushButton:
        made = button(text, tooltip(tip), lambda: self.picked.emit(value))
        made.setCheckable(True)
        return made


class Picker(QComboBox):
    """A list of values with texts. It stays narrow, and only the user's own choice is announced."""

    picked = Signal(object)

    def __init__(self, name: str, tip: str = "", options: Mapping[Any, str] | None = None, letters: int = 9) -> None:
        super().__init__(minimumContentsLength=letters)
        self.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self.setAccessibleName(name)
        self.setToolTip(tooltip(tip or name))
        self._options: list[tuple[Any, str]] = []
        self.offer(options or {})
        self.activated.connect(lambda _: self.picked.emit(self.value))
        ignore_wheel(self)

    @property
    def value(self) -> Any:
        return self._options[self.currentIndex()][0] if self._options else None

    def offer(self, options: Mapping[Any, str]) -> None:
        if list(options.items()) != self._options:
            before, self._options = self.value, list(options.items())
            self.clear()
            self.addItems([" ".join(text.split())[:120] for text in options.values()])
            self.view().setMinimumWidth(self.view().sizeHintForColumn(0) + 24)
            self.show_value(before)

    def show_value(self, value: Any) -> None:
        self.setCurrentIndex(next((index for index, (own, _) in enumerate(self._options) if own == value), 0))


def spinner(name: str, least: int, most: int, value: int, suffix: str = "") -> QSpinBox:
    made = QSpinBox(minimum=least, maximum=most, value=value, suffix=suffix)
    made.setKeyboardTracking(False)
    made.setAccessibleName(name)
    made.setToolTip(name)
    ignore_wheel(made)
    return made


def in_a_row(*parts: QWidget | None, stretching: QWidget | None = None) -> QHBoxLayout:
    """None is room that stretches."""
    row = spaced(QHBoxLayout(), 6)
    for part in parts:
        if part is None:
            row.addStretch(1)
        else:
            row.addWidget(part, part is stretching)
    return row


class Scrolled(QScrollArea):
    """As tall as its content where there is room, so that a small screen scrolls it and does not cut the window."""

    def __init__(self, content: QWidget) -> None:
        super().__init__()
        self.setObjectName("plain")
        self.setWidgetResizable(True)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setWidget(content)

    def eventFilter(self, content: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.LayoutRequest and isinstance(content, QWidget):
            self.setMaximumHeight(content.sizeHint().height())
            self.setMinimumWidth(content.minimumSizeHint().width() + self.verticalScrollBar().sizeHint().width())
        return super().eventFilter(content, event)
