"""Opens workspaces and files, and remembers the recent workspaces."""

from pathlib import Path

from PySide6.QtCore import QSettings
from PySide6.QtWidgets import QFileDialog, QWidget

from padtone_engine.core.errors import PadtoneError
from padtone_engine.export.saving import FIGURE_SUFFIXES
from padtone_engine.workspace.index import INDEX_NAME
from padtone_gui.common.widgets import confirm
from padtone_gui.experiment.controller import Controller
from padtone_gui.shell.centre import Centre
from padtone_gui.shell.recipes import Restorer

_MAX_RECENT = 8


class Opener:
    def __init__(self, controller: Controller, settings: QSettings, centre: Centre, window: QWidget) -> None:
        self._controller, self._settings, self._centre, self._window = controller, settings, centre, window
        self._restorer = Restorer(controller, window)
        self._note_workspace()

    @property
    def recent_workspaces(self) -> list[str]:
        return str(self._settings.value("recent", "")).splitlines()

    def choose_workspace(self) -> None:
        beside = str(self._controller.workspace.parent)
        if folder := QFileDialog.getExistingDirectory(self._window, "Choose a workspace", beside):
            self.use_workspace(Path(folder))

    def use_workspace(self, folder: Path) -> None:
        question = "Pause the running study and change the workspace?"
        if not self._centre.study.running.activity or confirm(self._window, question, "Pause"):
            self._settings.setValue("workspace", str(folder))
            self._controller.use_workspace(folder)
            self._note_workspace()

    def open_path(self, path: Path | None) -> None:
        """A workspace, a model, an exported figure, a study file or a prompt file. Never a plug-in: it would run."""
        if path is None:
            return
        centre, suffix = self._centre, path.suffix.lower()
        try:
            if (path / INDEX_NAME).exists():
                self.use_workspace(path)
            elif path.is_dir() or suffix == ".safetensors":
                self._controller.change(model=str(path))
            elif suffix in FIGURE_SUFFIXES:
                centre.setCurrentWidget(centre.images)
                self._restorer.restore(path)
            elif suffix == ".toml":
                centre.setCurrentWidget(centre.study)
                centre.study.dialog.open_file(path)
            else:
                centre.setCurrentWidget(centre.study)
                centre.study.dialog.start_new(path)
        except (PadtoneError, OSError) as error:
            self._controller.show_problem(str(error))

    def _note_workspace(self) -> None:
        recent = dict.fromkeys([str(self._controller.workspace), *self.recent_workspaces])
        self._settings.setValue("recent", "\n".join(list(recent)[:_MAX_RECENT]))
