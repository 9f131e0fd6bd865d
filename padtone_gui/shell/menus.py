"""The menu bar and its shortcuts."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import get_args

from PySide6.QtCore import QUrl
from PySide6.QtGui import QAction, QActionGroup, QDesktopServices, QKeySequence
from PySide6.QtWidgets import QApplication, QDockWidget, QMainWindow, QMenu, QMessageBox, QWidget

from padtone_engine.core.log import LOG_FILE
from padtone_engine.core.settings import Dtype, Quantize
from padtone_engine.export.saving import FIGURE_SUFFIXES
from padtone_gui.common.files import ask_open, ask_prompt_file
from padtone_gui.common.widgets import Field, confirm
from padtone_gui.experiment.controller import Controller
from padtone_gui.experiment.prompt_bar import PromptBar
from padtone_gui.images.picture import LinkedZoom
from padtone_gui.shell.centre import Centre
from padtone_gui.shell.check import CheckDialog
from padtone_gui.shell.opener import Opener
from padtone_gui.shell.storage import StorageDialog
from padtone_gui.strip.panel import SPAN_HELP, SelectionPanel

_Key = QKeySequence.StandardKey
_HELP = f"""Every image is the full run (your prompt) or the clean run (clean pads), with chosen rows copied in \
from the other. Replace asks whether rows are needed. Keep only asks what is recoverable from them alone.

Rows are not words: an encoder may spread a word into other rows, and the pooled vector sums up the prompt.

In the strip
Drag selects, and a selection's edges resize it. Ctrl adds or removes, Shift extends, Esc clears.
Arrows, Home and End move; with Shift they select. Space adds or removes a row, Enter selects it alone.
Up and Down change the lane. With several lanes, words are selected in all unless All lanes is off.
Ctrl+wheel, + and − zoom the pads. Pointing at a token shows its attention map; the bars are its share.

In the grid
Ctrl+wheel zooms all images and dragging pans them. Arrows choose an image; Delete unpins its column.
A question typed under the grid is answered for every image. Shift+drag then asks it about a region.

Drop an exported figure to restore its experiment, or a prompt file to start a study.

Spans
{SPAN_HELP}"""


def add_file_menu(
    window: QMainWindow, controller: Controller, centre: Centre, opener: Opener, prompt_bar: PromptBar
) -> None:
    file = window.menuBar().addMenu("&File")
    _add(file, "Open &workspace…", opener.choose_workspace, _Key.Open)
    recent = file.addMenu("&Recent workspaces")
    recent.aboutToShow.connect(partial(_fill_recent, recent, opener))
    _add(file, "&Disk use…", lambda: StorageDialog(controller, window).open())
    file.addSeparator()
    _add(
        file,
        "Restore from a fi&gure…",
        lambda: opener.open_path(ask_open(window, "Choose an exported figure", FIGURE_SUFFIXES)),
    )
    _add(file, "Open &model folder…", prompt_bar.open_folder)
    _add(file, "Open model &file…", prompt_bar.open_file)
    _add(file, "&Load plug-in…", partial(_load_plugin, window, controller))
    file.addSeparator()
    _add(file, "&Export grid…", centre.exporter.grid, "Ctrl+Shift+E")
    _add(file, "&Save image as…", centre.save_image, _Key.Save)
    file.addSeparator()
    _add(file, "&Quit", window.close, "Ctrl+Q")


def add_edit_menu(
    window: QMainWindow, controller: Controller, prompt_bar: PromptBar, selection: SelectionPanel
) -> None:
    edit = window.menuBar().addMenu("&Edit")
    _add(edit, "&Undo", controller.undo, _Key.Undo)
    _add(edit, "&Redo", controller.redo, "Ctrl+Shift+Z", "Ctrl+Y")
    edit.addSeparator()
    _add(edit, "Go to the &prompt", prompt_bar.prompt.setFocus, "Ctrl+L")
    _add(edit, "Go to the &strip", selection.strip.setFocus, "Ctrl+T")
    _add(edit, "&Invert selection", selection.invert, "Ctrl+I")
    _add(edit, "&Clear selection", partial(controller.change, span="", earlier=()))
    _add(edit, "Pi&n as column", controller.pin, "Ctrl+P")
    edit.addMenu(selection.more.menu())


def add_view_menu(
    window: QMainWindow,
    centre: Centre,
    zoom: LinkedZoom,
    docks: Sequence[QDockWidget],
    reset_layout: Callable[[], None],
    switch_theme: Callable[[], None],
) -> None:
    view = window.menuBar().addMenu("&View")
    for index in range(centre.count()):
        _add(view, centre.tabText(index), partial(centre.setCurrentIndex, index), f"Ctrl+{index + 1}")
    view.addSeparator()
    _add(view, "Zoom &in", partial(zoom.scale, 1.5), "Ctrl++", "Ctrl+=")
    _add(view, "Zoom &out", partial(zoom.scale, 1 / 1.5), "Ctrl+-")
    _add(view, "&Whole images", zoom.reset, "Ctrl+0")
    view.addSeparator()
    view.addActions([dock.toggleViewAction() for dock in docks])
    _add(view, "&Reset layout", reset_layout)
    _add(view, "Switch &dark and light", switch_theme)


def add_run_menu(window: QMainWindow, controller: Controller, centre: Centre, check: CheckDialog) -> None:
    run = window.menuBar().addMenu("&Run")
    _add(run, "&Generate", controller.generate, "Ctrl+Return", "F5")
    _add(run, "&Cancel", partial(_escape, controller, centre), "Esc")
    run.addSeparator()
    _add_setting(run.addMenu("&Device"), controller, "device", ("cuda", "mps", "cpu"))
    _add_setting(run.addMenu("D&type"), controller, "dtype", get_args(Dtype))
    _add_setting(run.addMenu("&Quantise"), controller, "quantize", get_args(Quantize), default="No")
    offline = _add(run, "Work &offline", lambda: controller.set_offline(not controller.offline))
    offline.setCheckable(True)
    offline.setChecked(controller.offline)
    run.addSeparator()
    _add(run, "Check &model…", check.start)


def add_study_menu(window: QMainWindow, centre: Centre, opener: Opener) -> None:
    def in_tab(tab: QWidget, act: Callable[[], object]) -> None:
        centre.setCurrentWidget(tab)
        act()

    study = window.menuBar().addMenu("&Study")
    _add(study, "Ask a &question", partial(in_tab, centre.images, centre.images.question.field.setFocus), "Ctrl+K")
    _add(study, "Run &examples", partial(in_tab, centre.images, centre.images.run_examples), "Ctrl+R")
    _add(study, "&New study…", partial(in_tab, centre.study, centre.study.dialog.start_new), "Ctrl+N")
    _add(study, "&Open study file…", lambda: opener.open_path(ask_open(window, "Open a study file", [".toml"])))
    _add(study, "&Import prompts…", lambda: opener.open_path(ask_prompt_file(window)))
    _add(study, "&Audit this model", partial(in_tab, centre.audit, centre.audit.run))


def add_help_menu(window: QMainWindow) -> None:
    help_menu = window.menuBar().addMenu("&Help")
    _add(help_menu, "&How it works", lambda: QMessageBox.about(window, "How Padtone works", _HELP), "F1")
    _add(help_menu, "Open the &log", lambda: QDesktopServices.openUrl(QUrl.fromLocalFile(LOG_FILE)))


def _load_plugin(window: QWidget, controller: Controller) -> None:
    if (path := ask_open(window, "Choose a plug-in", [".py"])) is None:
        return
    question = (
        f"Loading {path} runs its Python code, which can do anything that you can do on this computer. "
        "It runs again when the file changes or the engine restarts, until you close the window. "
        "Load it only if you trust it."
    )
    if confirm(window, question, "Run and load"):
        controller.plugins.load(path)


def _escape(controller: Controller, centre: Centre) -> None:
    """Stops the most urgent job, or else clears the selection. A study is paused only by its own button."""
    short = [
        handle for handle in (centre.images.running, centre.causal.running, centre.audit.running) if handle.activity
    ]
    if controller.activity or controller.plugins.loading:
        controller.cancel_by_user()
    elif short:
        short[0].cancel()
    else:
        controller.change(span="", earlier=())


def _fill_recent(menu: QMenu, opener: Opener) -> None:
    menu.clear()
    for folder in opener.recent_workspaces:
        menu.addAction(folder.replace("&", "&&"), partial(opener.use_workspace, Path(folder))).setEnabled(
            Path(folder).is_dir()
        )


def _add(menu: QMenu, text: str, act: Callable[[], object], *keys: str | QKeySequence.StandardKey) -> QAction:
    action = menu.addAction(text)
    action.setShortcuts([QKeySequence(key) for key in keys])

    def run() -> None:
        # A shortcut leaves the focus in a field, so what is typed there has not taken effect.
        if isinstance(field := QApplication.focusWidget(), Field):
            field.commit()
        act()

    action.triggered.connect(run)
    return action


def _add_setting(
    menu: QMenu, controller: Controller, name: str, values: tuple[str, ...], default: str = "Automatic"
) -> None:
    group = QActionGroup(menu)
    actions = {
        value: _add(menu, value or default, partial(controller.change, **{name: value})) for value in (None, *values)
    }
    for action in actions.values():
        action.setCheckable(True)
        group.addAction(action)

    def tick_current() -> None:
        for value, action in actions.items():
            action.setChecked(value == getattr(controller.experiment, name))

    menu.aboutToShow.connect(tick_current)
