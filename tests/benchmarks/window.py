"""Times the window as a user meets it: `python -m tests.benchmarks.window`. It needs a display or xvfb-run."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

DRAGS = [(1, 2), (6, 7), (9, 9), (11, 11), (13, 20), (1, 1), (6, 6), (0, 7)]


def measure(launched):
    from PySide6.QtCore import QEventLoop, QSettings, QTimer
    from PySide6.QtTest import QTest
    from PySide6.QtWidgets import QApplication

    app = QApplication([])
    app.setStyle("Fusion")
    from pyqtgraph.util.garbage_collector import GarbageCollector

    from padtone_gui.window import Window
    from tests.support.driver import drag

    _collector, folder = GarbageCollector(), tempfile.TemporaryDirectory()
    window = Window(Path(folder.name), QSettings(f"{folder.name}/settings.ini", QSettings.Format.IniFormat))
    window.show()
    QTest.qWaitForWindowExposed(window)
    print(f"window on screen            {time.time() - launched:6.2f} s")
    ticks, heartbeat, board = [], QTimer(interval=2), window.controller.board
    heartbeat.timeout.connect(lambda: ticks.append(time.perf_counter()))
    heartbeat.start()

    def wait(condition):
        while not condition():
            app.processEvents(QEventLoop.ProcessEventsFlag.WaitForMoreEvents)

    wait(lambda: window.selection.strip.tokens)
    print(f"token strip filled          {time.time() - launched:6.2f} s")
    wait(lambda: board.columns[0].cells[0].shown)
    print(f"first picture               {time.time() - launched:6.2f} s")
    for level in ("encoder", "diffusion"):
        window.controller.change(level=level, span="")
        delays = []
        for start, end in DRAGS:
            wait(lambda: not window.controller.activity)
            released = time.perf_counter()
            drag(QTest, window.selection.strip, start, end)
            wait(lambda: (cell := board.columns[-1].cells[0]).shown and not cell.stale)
            delays.append(time.perf_counter() - released)
        print(f"drag to picture, {level:10} {median(delays):6.2f} s (median)")
    wait(lambda: not window.controller.activity)
    print(f"longest pause               {max(b - a for a, b in zip(ticks, ticks[1:], strict=False)):6.3f} s")  # noqa: RUF007
    window.close()


if __name__ == "__main__":
    if sys.argv[1:]:
        measure(float(sys.argv[1]))
    else:  # a new interpreter, so that its start counts
        subprocess.run([sys.executable, "-m", "tests.benchmarks.window", str(time.time())], check=True)
