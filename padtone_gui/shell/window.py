"""Puts the panels together, and remembers them between runs."""

from pathlib import Path
from typing import Any

from pydantic import ValidationError
from PySide6.QtCore import QByteArray, QSettings, QSize, Qt
from PySide6.QtGui import QCloseEvent, QDragEnterEvent, QDropEvent, QGuiApplication
from PySide6.QtWidgets import QDockWidget, QMainWindow, QSizePolicy, QVBoxLayout, QWidget

from padtone_engine.core.errors import PadtoneError
from padtone_engine.jobs.stored import DeleteHistory
from padtone_engine.workspace.files import typed_path
from padtone_engine.workspace.store import HistoryEntry, default_folder
from padtone_gui.common.theme import DARK, LIGHT, apply_theme, theme_of
from padtone_gui.common.widgets import Scrolled, button, confirm, dropped_file, in_a_row
from padtone_gui.engine.job_handle import JobHandle, ignore_reply
from padtone_gui.experiment.controller import Controller
from padtone_gui.experiment.controls import Controls
from padtone_gui.experiment.prompt_bar import PromptBar
from padtone_gui.experiment.state import Experiment
from padtone_gui.experiment.workspace_watch import WorkspaceWatch
from padtone_gui.images.history import HistoryPanel
from padtone_gui.images.picture import LinkedZoom
from padtone_gui.shell import menus
from padtone_gui.shell.centre import Centre
from padtone_gui.shell.check import CheckDialog
from padtone_gui.shell.opener import Opener
from padtone_gui.shell.status import NoticeBar, StatusBar
from padtone_gui.strip.panel import SelectionPanel

_Area = Qt.DockWidgetArea


class Window(QMainWindow):
    def __init__(self, workspace: Path | None, settings: QSettings) -> None:
        super().__init__()
        self._settings = settings
        prefers_light = QGuiApplication.styleHints().colorScheme() == Qt.ColorScheme.Light
        apply_theme(LIGHT if settings.value("light", prefers_light, bool) else DARK)
        experiment, remark = Experiment(), ""
        try:
            experiment = Experiment.model_validate_json(str(settings.value("experiment", "{}")))
        except (ValidationError, PadtoneError):
            remark = "The last experiment's settings could not be read, so this is the example."
        folder = typed_path(workspace or str(settings.value("workspace", default_folder()))).absolute()
        self.controller = Controller(experiment, folder, live=bool(settings.value("live", True, bool)))
        self.controller.remark = remark
        watch = WorkspaceWatch(self.controller)
        self.zoom = LinkedZoom()
        self.prompt_bar = PromptBar(self.controller)
        self.selection = SelectionPanel(self.controller)
        self.controls = Controls(self.controller)
        self.history = HistoryPanel(self.controller, watch)
        self.notice = NoticeBar(self.controller)
        self.centre = centre = Centre(self.controller, settings, self.selection, self.zoom, watch, self)
        self.grid, self.inspector = centre.images.grid, centre.inspector
        background: dict[str, JobHandle[Any, Any]] = {
            "Examples": centre.images.running,
            "Causal map": centre.causal.running,
            "Study": centre.study.running,
            "Audit": centre.audit.running,
        }
        self.status = StatusBar(self.controller, background)
        self.check = CheckDialog(self.controller, self)
        self.opener = Opener(self.controller, settings, centre, self)
        self._deleting = JobHandle(self.controller.analyst, self, ignore_reply)
        self._arrange()
        self._add_menus()
        self.setAcceptDrops(True)

        self.controller.changed.connect(self._remember)
        self.history.opened.connect(centre.open_entry)
        self.history.discarded.connect(self._discard)
        self._deleting.failed.connect(self.controller.show_problem)
        for said in (centre.exporter.said, self.controller.plugins.loaded):
            said.connect(lambda message: self.status.showMessage(message, 6000))
        self.history.reload()
        self._remembered = experiment
        self.controller.start()
        self.selection.strip.setFocus()

    def reset_layout(self) -> None:
        self.restoreState(self._default_layout)
        self._size_docks()
        self.centre.images.reset_sizes()

    def switch_theme(self) -> None:
        light = theme_of(self) is DARK
        self._settings.setValue("light", light)
        apply_theme(LIGHT if light else DARK)

    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        event.setAccepted(dropped_file(event.mimeData()) is not None)

    def dropEvent(self, event: QDropEvent) -> None:
        self.opener.open_path(dropped_file(event.mimeData()))

    def closeEvent(self, event: QCloseEvent) -> None:
        self._settings.setValue("geometry", self.saveGeometry())
        self._settings.setValue("layout", self.saveState())
        self.controller.stop()

    def _add_menus(self) -> None:
        controller, centre = self.controller, self.centre
        menus.add_file_menu(self, controller, centre, self.opener, self.prompt_bar)
        menus.add_edit_menu(self, controller, self.prompt_bar, self.selection)
        menus.add_view_menu(self, centre, self.zoom, self.docks, self.reset_layout, self.switch_theme)
        menus.add_run_menu(self, controller, centre, self.check)
        menus.add_study_menu(self, centre, self.opener)
        menus.add_help_menu(self)

    def _arrange(self) -> None:
        top = QWidget()
        top_layout = QVBoxLayout(top)
        top_layout.setContentsMargins(0, 0, 0, 0)
        top_layout.addWidget(self.prompt_bar)
        top_layout.addWidget(self.selection)
        top.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Fixed)
        self._dock("Prompt", top, _Area.TopDockWidgetArea)
        left = QWidget()
        left_layout = QVBoxLayout(left)
        left_layout.setContentsMargins(0, 0, 0, 0)
        left_layout.addWidget(Scrolled(self.controls), 1000)
        left_layout.addWidget(self.history, 1)
        self.docks = [
            self._dock("Settings and history", left, _Area.LeftDockWidgetArea),
            self._dock("Inspector", self.inspector, _Area.RightDockWidgetArea),
        ]

        tools = QWidget()
        check = button("Check model…", "Test the method's laws on this model and device", self.check.start)
        export = button("Export grid…", "Save the grid as a figure (Ctrl+Shift+E)", self.centre.exporter.grid)
        tools.setLayout(row := in_a_row(check, export))
        row.setContentsMargins(0, 0, 0, 2)
        self.centre.setCornerWidget(tools)
        centre = QWidget()
        layout = QVBoxLayout(centre)
        layout.setContentsMargins(4, 0, 0, 0)
        layout.addWidget(self.notice)
        layout.addWidget(self.centre, 1)
        self.setCentralWidget(centre)
        self.setStatusBar(self.status)
        self.setContentsMargins(8, 2, 8, 0)
        self.setContextMenuPolicy(Qt.ContextMenuPolicy.NoContextMenu)

        title_bar = QSize(0, 32)
        self.resize((self.screen().availableSize() - title_bar).boundedTo(QSize(1600, 1000)))
        self._size_docks()
        self._default_layout = self.saveState()
        for name, restore in (("geometry", self.restoreGeometry), ("layout", self.restoreState)):
            if isinstance(saved := self._settings.value(name), QByteArray):
                restore(saved)

    def _dock(self, name: str, panel: QWidget, area: Qt.DockWidgetArea) -> QDockWidget:
        dock = QDockWidget(name, self)
        dock.setObjectName(name)
        dock.setTitleBarWidget(QWidget())
        dock.setWidget(panel)
        self.addDockWidget(area, dock)
        return dock

    def _size_docks(self) -> None:
        self.resizeDocks(self.docks, [236, max(250, self.width() // 5)], Qt.Orientation.Horizontal)

    def _remember(self) -> None:
        """After every change, so that a kill loses nothing."""
        experiment = self.controller.experiment
        if experiment != self._remembered:
            self._remembered = experiment
            self._settings.setValue("experiment", experiment.model_dump_json())
        self._settings.setValue("live", self.controller.live)
        self.setWindowTitle(f"Padtone — {self.controller.workspace.name}")

    def _discard(self, entry: HistoryEntry) -> None:
        if confirm(self, f"Delete these {len(entry.seeds)} images from the workspace for good?", "Delete"):
            self._deleting.start(DeleteHistory(self.controller.workspace, entry))
