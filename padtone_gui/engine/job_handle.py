"""One panel's job on an engine thread, with only that job's events."""

from collections.abc import Callable
from typing import Generic, TypeVar

from PySide6.QtCore import QObject, Signal

from padtone_engine.core.result import Progress
from padtone_engine.jobs.client import Priority
from padtone_engine.jobs.protocol import Event, Failed, Finished, Job
from padtone_gui.engine.activity import Activity
from padtone_gui.engine.thread import EngineThread

Service = TypeVar("Service")
Reply = TypeVar("Reply")


def ignore_reply(reply: object) -> None:
    """For a job whose results are read from the workspace."""


class JobHandle(QObject, Generic[Service, Reply]):
    """It takes only jobs that the thread's process can run, and whose replies `on_reply` accepts."""

    failed = Signal(str)
    activity_changed = Signal()  # it started, progressed or ended
    finished = Signal()  # by itself, well or badly

    def __init__(
        self,
        thread: EngineThread[Service],
        parent: QObject,
        on_reply: Callable[[Reply], object],
        priority: Priority = Priority.INTERACTIVE,
    ) -> None:
        super().__init__(parent)
        self._client, self._on_reply, self._priority, self._slot = thread.client, on_reply, priority, object()
        self.activity: Activity | None = None
        self._next: Job[Service, Reply] | None = None
        thread.happened.connect(self._on_event)

    def start(self, job: Job[Service, Reply]) -> None:
        """It replaces the one that is running."""
        self.activity, self._next = Activity(job, Progress("Waiting for the engine")), None
        self._client.submit(job, self._slot, self._priority)
        self.activity_changed.emit()

    def start_when_free(self, job: Job[Service, Reply]) -> None:
        """After the one that is running, so that frequent changes cannot keep every reply from arriving."""
        if self.activity:
            self._next = job
        else:
            self.start(job)

    def cancel(self) -> None:
        if self.activity:
            self._client.cancel(self._slot)
            self.activity = self._next = None
            self.activity_changed.emit()

    def _on_event(self, event: Event[Reply]) -> None:
        if self.activity is None or event.job is not self.activity.job:
            return
        content = event.content
        if isinstance(content, Progress):
            self.activity.update(content)
            self.activity_changed.emit()
        elif isinstance(content, Failed):
            self.failed.emit(content.message)
        elif not isinstance(content, Finished):
            self._on_reply(content)
        elif self._next:
            self.start(self._next)
        else:
            self.activity = None
            self.activity_changed.emit()
            self.finished.emit()
