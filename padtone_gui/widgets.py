"""Small parts that the panels share. Text that may be the user's is never read as HTML."""

import html
import textwrap
from collections.abc import Callable
from typing import TypeVar

from PySide6.QtCore import QEvent, QObject, Qt, Signal
from PySide6.QtGui import QKeyEvent, QPainter, QPaintEvent
from PySide6.QtWidgets import (
    QButtonGroup,
    QFrame,
    QHBoxLayout,
    QLabel,
    QLayout,
    QLineEdit,
    QPushButton,
    QScrollArea,
    QSizePolicy,
    QWidget,
)

Layout = TypeVar("Layout", bound=QLayout)


def spaced(layout: Layout, pixels: int) -> Layout:
    layout.setSpacing(pixels)
    return layout


def tooltip(text: str) -> str:
    return f"<p style='white-space: pre-wrap'>{html.escape(text)}</p>" if text else ""


def label(text: str = "", style: str = "", *, wrap: bool = False) -> QLabel:
    made = QLabel(text, textFormat=Qt.TextFormat.PlainText, wordWrap=wrap)
    made.setObjectName(style)
    return made


def button(text: str, tip: str, act: Callable[[], object]) -> QPushButton:
    made = QPushButton(text)
    made.setToolTip(tip)
    made.clicked.connect(lambda: act())
    return made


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
            painter.drawText(self.rect(), Qt.AlignmentFlag.AlignVCenter, text)


class Field(QLineEdit):
    """Text that takes effect on Enter or on leaving, and is not overwritten while it is being typed."""

    entered = Signal(str)

    def __init__(self, name: str, tip: str) -> None:
        super().__init__()
        self._value = ""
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
