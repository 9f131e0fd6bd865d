"""Shows an exception that nothing in the window caught as a bug, where Qt would only print it."""

import sys
from types import TracebackType

from PySide6.QtCore import QObject, Qt, Signal

from padtone_engine.core.errors import PadtoneError, bug_message, log_cause
from padtone_gui.experiment.controller import Controller, Notice


class BugReporter(QObject):
    _raised = Signal(str)

    def __init__(self, controller: Controller) -> None:
        super().__init__(controller)
        self._controller = controller
        # Queued, because the exception may come from another thread, or from the middle of painting.
        self._raised.connect(self._show, Qt.ConnectionType.QueuedConnection)

    def install(self) -> None:
        sys.excepthook = self._on_exception

    def _on_exception(self, _kind: type[BaseException], error: BaseException, _trace: TracebackType | None) -> None:
        if isinstance(error, PadtoneError):
            log_cause(error)
            self._raised.emit(str(error))
        else:
            self._raised.emit(bug_message(error))

    def _show(self, message: str) -> None:
        if self._controller.notice != Notice(message):  # showing it may be what raises it
            self._controller.show_problem(message)
