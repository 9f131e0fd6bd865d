"""Says when the workspace's index has changed, whichever program changed it."""

from PySide6.QtCore import QObject, QTimer, Signal

from padtone_engine.workspace.index import INDEX_NAME
from padtone_gui.experiment.controller import Controller

_MILLISECONDS = 400


class WorkspaceWatch(QObject):
    """It polls, because file notifications do not cross a network folder."""

    changed = Signal()

    def __init__(self, controller: Controller) -> None:
        super().__init__(controller)
        self._controller = controller
        self._seen: object = ()
        timer = QTimer(self, interval=_MILLISECONDS)
        timer.timeout.connect(self._look)
        timer.start()
        controller.workspace_changed.connect(self._look)

    def _look(self) -> None:
        index = self._controller.workspace / INDEX_NAME
        try:
            now: object = index, index.stat().st_mtime_ns, index.stat().st_size
        except OSError:
            now = index
        if now != self._seen:
            self._seen = now
            self.changed.emit()
