"""The button that starts and stops a long job, with its progress and time left."""

from collections.abc import Callable
from typing import Any

from PySide6.QtWidgets import QProgressBar, QWidget

from padtone_gui.common.widgets import Line, button, in_a_row, label
from padtone_gui.engine.job_handle import JobHandle


class JobBar(QWidget):
    def __init__(
        self, handle: JobHandle[Any, Any], verb: str, tip: str, start: Callable[[], None], stop: str = "Stop"
    ) -> None:
        super().__init__()
        self._handle, self._stop = handle, stop
        self.verb, self.problem, self._idle = verb, "", ""

        def toggle() -> None:
            self.problem = ""
            (handle.cancel if handle.activity else start)()

        self.button = button(verb, tip, toggle)
        self.button.setObjectName("primary")
        self.text, self.warning, self._bar = (
            Line("muted"),
            label(style="note", wrap=True),
            QProgressBar(textVisible=False),
        )
        self.warning.setMinimumWidth(120)
        self._bar.setFixedWidth(110)
        self._bar.setAccessibleName("Progress")
        layout = in_a_row(self.button, self._bar, self.text, self.warning, stretching=self.text)
        layout.setStretchFactor(self.warning, 1)
        layout.setContentsMargins(0, 0, 0, 0)
        self.setLayout(layout)
        handle.activity_changed.connect(self._refresh)
        handle.failed.connect(self.fail)
        self._refresh()

    def say(self, text: str) -> None:
        """For when no job is running."""
        self._idle = text
        self._refresh()

    def fail(self, problem: str) -> None:
        self.problem = problem
        self._refresh()

    def _refresh(self) -> None:
        activity = self._handle.activity
        self.button.setText(self._stop if activity else self.verb)
        self._bar.setVisible(activity is not None)
        self.warning.setText(self.problem[:400])
        self.warning.setVisible(bool(self.problem))
        self.text.setVisible(not self.problem)
        self.text.say(activity.text if activity else self._idle)
        if activity:
            self._bar.setRange(0, 0 if activity.done is None else 1000)
            self._bar.setValue(round(1000 * (activity.done or 0)))
