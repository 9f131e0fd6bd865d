"""The menu bar and its shortcuts."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, get_args

from PySide6.QtCore import QUrl
from PySide6.QtGui import QAction, QActionGroup, QDesktopServices, QKeySequence
from PySide6.QtWidgets import QApplication, QMenu, QMessageBox, QWidget

from padtone_engine.core.log import LOG_FILE
from padtone_engine.core.options import Dtype, Quantize
from padtone_engine.export.saving import FIGURE_SUFFIXES
from padtone_gui.common.files import ask_open, ask_prompt_file
from padtone_gui.common.widgets import Field
from padtone_gui.experiment.controller import Controller
from padtone_gui.shell.storage import StorageDialog
from padtone_gui.strip.panel import SPAN_HELP

if TYPE_CHECKING:
    from padtone_gui.shell.window import Window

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

Drop an exported figure to restore its experiment, or a prompt file to start a study.

Spans
{SPAN_HELP}"""


def build_menus(window: "Window") -> None:
    controller, centre, bar = window.controller, window.centre, window.menuBar()

    file = bar.addMenu("&File")
    _add(file, "Open &workspace…", window.choose_workspace, _Key.Open)
    recent = file.addMenu("&Recent workspaces")
    recent.aboutToShow.connect(partial(_fill_recent, recent, window))
    _add(file, "&Disk use…", lambda: StorageDialog(controller, window).open())
    file.addSeparator()
    _add(
        file,
        "Restore from a fi&gure…",
        lambda: window.open_path(ask_open(window, "Choose an exported figure", FIGURE_SUFFIXES)),
    )
    _add(file, "Open &model folder…", window.prompt_bar.open_folder)
    _add(file, "Open model &file…", window.prompt_bar.open_file)
    file.addSeparator()
    _add(file, "&Export grid…", centre.exporter.grid, "Ctrl+Shift+E")
    _add(file, "&Save image as…", window.save_image, _Key.Save)
    file.addSeparator()
    _add(file, "&Quit", window.close, "Ctrl+Q")

    edit = bar.addMenu("&Edit")
    _add(edit, "&Undo", controller.undo, _Key.Undo)
    _add(edit, "&Redo", controller.redo, "Ctrl+Shift+Z", "Ctrl+Y")
    edit.addSeparator()
    _add(edit, "Go to the &prompt", window.prompt_bar.prompt.setFocus, "Ctrl+L")
    _add(edit, "Go to the &strip", window.selection.strip.setFocus, "Ctrl+T")
    _add(edit, "&Invert selection", window.selection.invert, "Ctrl+I")
    _add(edit, "&Clear selection", partial(controller.change, span="", earlier=()))
    _add(edit, "Pi&n as column", controller.pin, "Ctrl+P")
    edit.addMenu(window.selection.more.menu())

    view = bar.addMenu("&View")
    for index in range(centre.count()):
        _add(view, centre.tabText(index), partial(centre.setCurrentIndex, index), f"Ctrl+{index + 1}")
    view.addSeparator()
    _add(view, "Zoom &in", partial(window.lens.zoom, 1.5), "Ctrl++", "Ctrl+=")
    _add(view, "Zoom &out", partial(window.lens.zoom, 1 / 1.5), "Ctrl+-")
    _add(view, "&Whole images", window.lens.reset, "Ctrl+0")
    view.addSeparator()
    view.addActions([dock.toggleViewAction() for dock in window.docks])
    _add(view, "&Reset layout", window.reset_layout)
    _add(view, "Switch &dark and light", window.switch_theme)

    run = bar.addMenu("&Run")
    _add(run, "&Generate", controller.generate, "Ctrl+Return", "F5")
    _add(run, "&Cancel", partial(_escape, window), "Esc")
    run.addSeparator()
    _add_setting(run.addMenu("&Device"), controller, "device", ("cuda", "mps", "cpu"))
    _add_setting(run.addMenu("D&type"), controller, "dtype", get_args(Dtype))
    _add_setting(run.addMenu("&Quantise"), controller, "quantize", get_args(Quantize), default="No")
    offline = _add(run, "Work &offline", lambda: controller.set_offline(not controller.offline))
    offline.setCheckable(True)
    offline.setChecked(controller.offline)
    run.addSeparator()
    _add(run, "Check &model…", window.check.start)

    def in_tab(tab: QWidget, act: Callable[[], object]) -> None:
        centre.setCurrentWidget(tab)
        act()

    study = bar.addMenu("&Study")
    _add(study, "Run &examples", partial(in_tab, centre.images, centre.images.run_examples), "Ctrl+R")
    _add(study, "&New study…", partial(in_tab, centre.study, centre.study.dialog.start_new), "Ctrl+N")
    _add(study, "&Open study file…", lambda: window.open_path(ask_open(window, "Open a study file", [".toml"])))
    _add(study, "&Import prompts…", lambda: window.open_path(ask_prompt_file(window)))
    _add(study, "&Audit this model", partial(in_tab, centre.audit, centre.audit.run))

    help_menu = bar.addMenu("&Help")
    _add(help_menu, "&How it works", lambda: QMessageBox.about(window, "How Padtone works", _HELP), "F1")
    _add(help_menu, "Open the &log", lambda: QDesktopServices.openUrl(QUrl.fromLocalFile(LOG_FILE)))


def _escape(window: "Window") -> None:
    """Stops the most urgent job, or else clears the selection. A study is paused only by its own button."""
    centre = window.centre
    short = [
        handle for handle in (centre.images.running, centre.causal.running, centre.audit.running) if handle.activity
    ]
    if window.controller.activity:
        window.controller.cancel()
    elif short:
        short[0].cancel()
    else:
        window.controller.change(span="", earlier=())


def _fill_recent(menu: QMenu, window: "Window") -> None:
    menu.clear()
    for folder in window.recent_workspaces:
        menu.addAction(folder.replace("&", "&&"), partial(window.use_workspace, Path(folder))).setEnabled(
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
