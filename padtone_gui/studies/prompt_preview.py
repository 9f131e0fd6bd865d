"""Shows what each condition and measure comes to for the prompt that is chosen in the study dialog."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QPainter, QPaintEvent
from PySide6.QtWidgets import QGraphicsOpacityEffect, QLabel, QScrollArea, QSizePolicy, QVBoxLayout, QWidget

from padtone_engine.jobs.reading import PreviewPrompt
from padtone_engine.planning.study import Study
from padtone_engine.prompts.prompt import Prompt
from padtone_engine.wording.miniature_strip import Bar
from padtone_gui.common.theme import theme_of
from padtone_gui.common.widgets import Line, in_a_row, label, spaced
from padtone_gui.engine.job_handle import JobHandle
from padtone_gui.experiment.controller import Controller

if TYPE_CHECKING:
    from padtone_engine.studies.prompt_preview import Filled, PromptPreview


def paragraph(text: str = "", style: str = "") -> QLabel:
    """Wrapped text that never widens the dialog, even for a long path."""
    made = label(text, style, wrap=True)
    policy = made.sizePolicy()
    policy.setHorizontalPolicy(QSizePolicy.Policy.Ignored)
    made.setSizePolicy(policy)
    return made


class PromptPreviewView(QScrollArea):
    def __init__(self, controller: Controller, notes: QLabel) -> None:
        """`notes` scroll with it, since there may be many."""
        super().__init__(widgetResizable=True)
        self.setObjectName("plain")
        self.setAccessibleName("Preview on the chosen prompt")
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.shown: PromptPreview | None = None
        self._lines = QWidget()
        self.setWidget(content := QWidget())
        content.setAutoFillBackground(False)
        self._layout = QVBoxLayout(content)
        self._layout.setContentsMargins(0, 0, 4, 0)
        self._layout.addWidget(notes)
        self._layout.addWidget(self._lines)
        self._layout.addStretch(1)
        self._reading = JobHandle(controller.reader, self, self._show)
        self._reading.failed.connect(lambda _: self.clear())  # the study's check names the fault

    @property
    def is_stale(self) -> bool:
        return self._lines.graphicsEffect() is not None

    def ask(self, study: Study, prompt: Prompt, fields: tuple[str, ...]) -> None:
        self._reading.start(PreviewPrompt(study.model_copy(update={"prompts": None}), prompt, fields))

    def outdate(self) -> None:
        """Dims what is on show, and drops the reply that is on its way."""
        self._reading.cancel()
        if not self.is_stale:
            self._lines.setGraphicsEffect(QGraphicsOpacityEffect(self._lines, opacity=0.4))

    def clear(self) -> None:
        self._reading.cancel()
        self._show(None)

    def _show(self, preview: "PromptPreview | None") -> None:
        self.shown, old, self._lines = preview, self._lines, QWidget()
        layout = spaced(QVBoxLayout(self._lines), 2)
        layout.setContentsMargins(0, 0, 0, 0)
        if preview:
            layout.addWidget(paragraph(f"“{' '.join(preview.prompt.split()):.300}” on {preview.model}"))
            for filled in (*preview.conditions, *preview.measures):
                _add(layout, filled)
        else:
            layout.addWidget(paragraph("Each condition is spelt out here for the prompt chosen in the table.", "muted"))
        self._layout.replaceWidget(old, self._lines)
        old.hide()
        old.deleteLater()


def _add(layout: QVBoxLayout, filled: "Filled") -> None:
    name = Line()
    name.say(filled.name)
    name.setStyleSheet("font-weight: bold")
    layout.addSpacing(6)
    layout.addLayout(in_a_row(name, *([_Strip(filled.strip)] if filled.strip else []), stretching=name))
    layout.addWidget(paragraph(f"{filled.text:.600}", "muted" if filled.runs else "note"))


class _Strip(QWidget):
    def __init__(self, bars: Sequence[Bar]) -> None:
        super().__init__()
        self._bars = bars
        self.setFixedSize(160, 10)
        self.setToolTip("The text's rows: the prompt in blue, the pads in orange, and replaced rows hatched")

    def paintEvent(self, event: QPaintEvent) -> None:
        across, down = self.width(), self.height()
        with QPainter(self) as painter:
            for x, y, width, height, role in self._bars:
                theme_of(self).paint_role(painter, QRectF(x * across, y * down, width * across, height * down), role)
