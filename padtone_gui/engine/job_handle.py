"""One panel's job on an engine thread, with only that job's events."""

from collections.abc import Callable

from PySide6.QtCore import QObject, Signal

from padtone_engine.core.result import Progress
from padtone_gui.engine.activity import Activity
from padtone_gui.engine.messages import Ask, Event, Failed, Idle
from padtone_gui.engine.thread import EngineThread

# Images for the grid have rank 0, and go ahead of all of these.
ATTENTION, SHORT_STUDY, LONG_STUDY = 1, 2, 3


class JobHandle(QObject):
    answered = Signal(object)
    failed = Signal(str)
    moved = Signal()  # it started, progressed or ended
    ended = Signal()  # by itself, well or badly

    def __init__(self, thread: EngineThread, parent: QObject, rank: int = 0) -> None:
        super().__init__(parent)
        self._thread, self._rank, self._slot = thread, rank, object()
        self.activity: Activity | None = None
        self._next: Ask | None = None
        thread.happened.connect(self._on_event)

    @property
    def job(self) -> object:
        return self.activity.job if self.activity else None

    def start(self, job: object) -> None:
        """It replaces the one that is running."""
        self.activity, self._next = Activity(job, Progress("Waiting for the engine")), None
        self._thread.submit(job, self._slot, self._rank)
        self.moved.emit()

    def ask(self, function: Callable[..., object], *arguments: object) -> None:
        self.start(Ask(function, arguments))

    def ask_again(self, function: Callable[..., object], *arguments: object) -> None:
        """After the one that is running, so that frequent changes cannot keep every answer from arriving."""
        if self.activity:
            self._next = Ask(function, arguments)
        else:
            self.ask(function, *arguments)

    def cancel(self) -> None:
        if self.activity:
            self._thread.cancel(self._slot)
            self.activity = self._next = None
            self.moved.emit()

    def _on_event(self, event: Event) -> None:
        if self.activity is None or event.job is not self.activity.job:
            return
        match event.content:
            case Progress() as progress:
                self.activity.update(progress)
                self.moved.emit()
            case Failed(message):
                self.failed.emit(message)
            case Idle() if self._next:
                self.start(self._next)
            case Idle():
                self.activity = None
                self.moved.emit()
                self.ended.emit()
            case content:
                self.answered.emit(content)
