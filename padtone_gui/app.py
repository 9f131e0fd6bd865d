"""`padtone-gui [WORKSPACE]`. Child processes import this module too, so Qt is imported only in `main`."""

import argparse
import gc
import os
import signal
import sys
from pathlib import Path

from padtone_engine.core.errors import PadtoneError
from padtone_gui.startup import explain_qt_failure


def main() -> None:
    parser = argparse.ArgumentParser(prog="padtone-gui", description="Open the Padtone workstation.")
    parser.add_argument("workspace", nargs="?", type=Path, help="the folder that keeps results")
    parser.add_argument(
        "--install-launcher", action="store_true", help="add Padtone to a Linux desktop's menu, and exit"
    )
    arguments = parser.parse_args()
    if arguments.install_launcher:
        from padtone_gui.launcher import install_launcher

        try:
            print("Wrote", *install_launcher(), sep="\n  ")
        except PadtoneError as error:
            sys.exit(f"Error: {error}")
        return
    try:
        from PySide6.QtCore import QtMsgType, qInstallMessageHandler
        from PySide6.QtWidgets import QApplication
    except ImportError as error:
        sys.exit(explain_qt_failure(str(error), imported=False))

    said: list[str] = []

    def explain_instead_of_abort(kind: QtMsgType, _context: object, message: str) -> None:
        said.append(message)
        if kind == QtMsgType.QtFatalMsg:
            print(explain_qt_failure(said[0], imported=True), file=sys.stderr, flush=True)
            os._exit(1)

    qInstallMessageHandler(explain_instead_of_abort)
    app = QApplication(sys.argv[:1])
    qInstallMessageHandler(None)
    app.setOrganizationName("padtone")
    app.setApplicationName("Padtone")
    app.setStyle("Fusion")

    from PySide6.QtCore import QSettings
    from PySide6.QtGui import QIcon

    from padtone_engine.core.log import start_log
    from padtone_engine.core.resources import PACKAGING
    from padtone_gui.shell.bugs import BugReporter
    from padtone_gui.shell.window import Window

    start_log()
    app.setDesktopFileName("padtone")
    app.setWindowIcon(QIcon(str(PACKAGING / "padtone.svg")))

    gc.disable()
    window = Window(arguments.workspace, QSettings())
    BugReporter(window.controller).install()
    _collector = collect_on_this_thread()
    signal.signal(signal.SIGINT, lambda *_: window.close())
    window.show()
    sys.exit(app.exec())


def collect_on_this_thread() -> object:
    """A collection on an engine thread would destroy widgets there. What exists by now is left out, for speed."""
    from pyqtgraph.util.garbage_collector import GarbageCollector

    gc.freeze()
    return GarbageCollector()
