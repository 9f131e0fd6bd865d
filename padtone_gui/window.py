"""Puts the panels together, and remembers them between runs."""

from contextlib import suppress
from pathlib import Path

from pydantic import ValidationError
from PySide6.QtCore import QByteArray, QSettings, QSize, Qt
from PySide6.QtGui import QCloseEvent, QGuiApplication
from PySide6.QtWidgets import QDockWidget, QFileDialog, QHBoxLayout, QMainWindow, QSizePolicy, QVBoxLayout, QWidget

from padtone_engine.spec.errors import PadtoneError
from padtone_engine.spec.result import Result
from padtone_engine.workspace.files import typed_path
from padtone_engine.workspace.store import HistoryEntry, default_folder
from padtone_gui.controller import Controller, Notice
from padtone_gui.engine.messages import Event, ExportGrid, Failed, OpenEntry, Saved, SaveImage
from padtone_gui.menus import build_menus
from padtone_gui.panels.check import CheckDialog
from padtone_gui.panels.controls import Controls
from padtone_gui.panels.grid import Grid
from padtone_gui.panels.history import HistoryPanel
from padtone_gui.panels.inspector import Inspector
from padtone_gui.panels.prompt_bar import PromptBar
from padtone_gui.panels.selection import SelectionPanel
from padtone_gui.panels.status import NoticeBar, StatusBar
from padtone_gui.picture import Lens
from padtone_gui.state.experiment import Experiment
from padtone_gui.theme import DARK, LIGHT, apply_theme, theme_of
from padtone_gui.widgets import Line, Scrolled, button

_Area = Qt.DockWidgetArea


class Window(QMainWindow):
    def __init__(self, workspace: Path | None, settings: QSettings) -> None:
        super().__init__()
        self._settings = settings
        prefers_light = QGuiApplication.styleHints().colorScheme() == Qt.ColorScheme.Light
        apply_theme(LIGHT if settings.value("light", prefers_light, bool) else DARK)
        experiment = Experiment()
        with suppress(ValidationError, PadtoneError):
            experiment = Experiment.model_validate_json(str(settings.value("experiment", "{}")))
        folder = typed_path(workspace or str(settings.value("workspace", default_folder()))).absolute()
        self.controller = Controller(experiment, folder, live=bool(settings.value("live", True, bool)))
        # A history entry's own image, which needs no model. It is inspected until the user moves on.
        self._opened: Result | None = None

        self.lens = Lens()
        self.prompt_bar = PromptBar(self.controller)
        self.selection = SelectionPanel(self.controller)
        self.controls = Controls(self.controller)
        self.history = HistoryPanel(self.controller)
        self.notice = NoticeBar(self.controller)
        self.grid = Grid(self.controller, self.lens)
        self.inspector = Inspector(self.lens)
        self.status = StatusBar(self.controller)
        self.check = CheckDialog(self.controller, self)
        self._arrange()
        build_menus(self)

        self.controller.changed.connect(self._remember)
        self.controller.board_changed.connect(self._inspect)
        self.controller.reader.happened.connect(self._on_reader_event)
        self.grid.cell_chosen.connect(self._inspect_cell)
        self.history.opened.connect(self._open_entry)
        self.history.reload()
        self._remembered = experiment
        self.controller.start()
        self.selection.strip.setFocus()

    def reset_layout(self) -> None:
        self.restoreState(self._default_layout)
        self._size_docks()

    def switch_theme(self) -> None:
        light = theme_of(self) is DARK
        self._settings.setValue("light", light)
        apply_theme(LIGHT if light else DARK)

    def choose_workspace(self) -> None:
        if folder := QFileDialog.getExistingDirectory(
            self, "Choose a workspace", str(self.controller.workspace.parent)
        ):
            self._settings.setValue("workspace", folder)
            self._opened = None
            self.controller.use_workspace(Path(folder))
            self.history.reload()

    def export_grid(self) -> None:
        try:
            columns = self.controller.board.finished_columns()
        except PadtoneError as error:
            self.controller.notify(Notice(str(error)))
            return
        if path := self._ask_png("Export grid", "grid.png"):
            self.controller.reader.submit(ExportGrid(columns, path))
            if failed := sum(bool(column.error) for column in self.controller.board.columns):
                self.controller.notify(Notice(f"{path.name} leaves out {failed} of the columns, which cannot run."))

    def save_image(self) -> None:
        if self.inspector.stale:
            self.controller.notify(Notice("This image is out of date. Generate it first."))
        elif (result := self.inspector.result) and (path := self._ask_png("Save image", "image.png")):
            self.controller.reader.submit(SaveImage(result, path))

    def closeEvent(self, event: QCloseEvent) -> None:
        self._settings.setValue("geometry", self.saveGeometry())
        self._settings.setValue("layout", self.saveState())
        self.controller.stop()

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

        hint = Line("muted")
        hint.say("Each row shares its starting noise. Ctrl+wheel zooms all images.")
        tools = QHBoxLayout()
        tools.addWidget(hint, 1)
        tools.addWidget(button("Check model…", "Test the method's laws on this model and device", self.check.start))
        tools.addWidget(button("Export grid…", "Save the grid as a labelled PNG (Ctrl+Shift+E)", self.export_grid))
        centre = QWidget()
        layout = QVBoxLayout(centre)
        layout.setContentsMargins(4, 0, 0, 0)
        layout.addWidget(self.notice)
        layout.addLayout(tools)
        layout.addWidget(self.grid, 1)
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

    def _ask_png(self, title: str, name: str) -> Path | None:
        dialog = QFileDialog(self, title, name, "PNG image (*.png)")
        dialog.setAcceptMode(QFileDialog.AcceptMode.AcceptSave)
        dialog.setDefaultSuffix("png")
        path = Path(dialog.selectedFiles()[0]) if dialog.exec() else None
        dialog.deleteLater()
        if path and path.suffix.lower() != ".png":
            self.controller.notify(Notice(f"{path.name} was not written: the name must end in .png."))
            return None
        return path

    def _remember(self) -> None:
        """After every change, so that a kill loses nothing."""
        experiment = self.controller.experiment
        if experiment != self._remembered:
            self._remembered, self._opened = experiment, None
            self._settings.setValue("experiment", experiment.model_dump_json())
        self._settings.setValue("live", self.controller.live)
        self.setWindowTitle(f"Padtone — {self.controller.workspace.name}")

    def _inspect_cell(self) -> None:
        self._opened = None
        self._inspect()

    def _inspect(self) -> None:
        cell = self.grid.chosen_cell
        result = self._opened or cell.shown
        full = self.controller.board.full_of(result) if result else None
        is_other = self._opened and cell.shown and not cell.stale and cell.shown.request != self._opened.request
        remark = "from history, other weights" if is_other else ""
        self.inspector.show_result(result, full, stale=cell.stale and not self._opened, remark=remark)

    def _open_entry(self, entry: HistoryEntry) -> None:
        self.controller.reader.submit(OpenEntry(self.controller.workspace, entry))
        self.controller.become(self.controller.experiment.restoring(entry))
        if place := self.controller.board.locate(entry.options.condition, entry.options.seed):
            self.grid.choose(*place)

    def _on_reader_event(self, event: Event) -> None:
        match event.content:
            case Result() as result:
                self._opened = result
                self._inspect()
            case Saved(path):
                self.status.showMessage(f"Saved {path}", 6000)
            case Failed(message) if isinstance(event.job, OpenEntry | ExportGrid | SaveImage):
                self.controller.notify(Notice(message))
