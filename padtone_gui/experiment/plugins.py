"""The plug-ins that the user has loaded. They last until the window closes, and are never stored."""

from pathlib import Path
from typing import Any

from PySide6.QtCore import QObject, Signal

from padtone_engine.core.result import Progress
from padtone_engine.jobs.generating import LoadPlugin
from padtone_engine.jobs.protocol import Event, Failed, Finished
from padtone_engine.jobs.replies import PluginLoaded
from padtone_gui.engine.thread import EngineThread


class Plugins(QObject):
    """The client loads each again in every new process, so a job's events can come more than once."""

    changed = Signal()
    loaded = Signal(str)  # only when the user has asked, with what to tell them
    failed = Signal(str)

    def __init__(self, generator: EngineThread[Any], parent: QObject) -> None:
        super().__init__(parent)
        self._client = generator.client
        self._loaded: dict[Path, PluginLoaded] = {}
        self._requested: set[Path] = set()
        self._jobs: dict[Path, LoadPlugin] = {}
        self.loading: set[Path] = set()
        generator.happened.connect(self._on_event)

    @property
    def edits(self) -> tuple[str, ...]:
        return tuple(name for loaded in self._loaded.values() for name in loaded.edits)

    @property
    def measures(self) -> tuple[str, ...]:
        return tuple(name for loaded in self._loaded.values() for name in loaded.measures)

    def load(self, path: Path) -> None:
        path = path.resolve()
        self._jobs[path] = LoadPlugin(path)
        self._requested.add(path)
        self.loading.add(path)
        self._client.submit(self._jobs[path], slot=path)
        self.changed.emit()

    def cancel(self) -> None:
        """Gives up those that are loading, since a file's code may never return."""
        while self.loading:
            path = self.loading.pop()
            self._client.cancel(path)
            del self._jobs[path]
            self._loaded.pop(path, None)
            self.changed.emit()

    def _on_event(self, event: Event[object]) -> None:
        if not isinstance(event.job, LoadPlugin) or event.job is not self._jobs.get(event.job.path):
            return
        path = event.job.path
        match event.content:
            case Progress():
                self.loading.add(path)
            case PluginLoaded(edits, measures) as loaded:
                self._loaded[path] = loaded
                if path in self._requested:
                    kinds = {"edits": edits, "measures": measures}
                    held = " ".join(f"Its {kind}: {', '.join(names)}." for kind, names in kinds.items() if names)
                    self.loaded.emit(f"Loaded {path.name} until the window closes. {held}")
            case Failed(message):
                if self._loaded.pop(path, None):
                    message = f"The plug-in {path.name} is no longer loaded. {message}"
                self.failed.emit(message)
            case Finished():
                self.loading.discard(path)
                self._requested.discard(path)
        self.changed.emit()
