"""A real window for benchmarks, with a heartbeat that shows its pauses."""

import gc
import time
from contextlib import contextmanager

import numpy as np
import psutil
from PySide6.QtCore import QEventLoop, QSettings, QTimer
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication

from tests.support.driver import Driver


class Screen(Driver):
    def __init__(self, folder, **stored):
        self.app = QApplication.instance() or QApplication([])
        self.app.setStyle("Fusion")
        from padtone_gui.app import collect_on_this_thread
        from padtone_gui.shell.window import Window

        settings = QSettings(f"{folder}/settings.ini", QSettings.Format.IniFormat)
        for name, value in stored.items():
            settings.setValue(name, value)
        gc.disable()
        super().__init__(QTest, Window(folder, settings))
        self._collector = collect_on_this_thread()
        self.window.show()
        QTest.qWaitForWindowExposed(self.window)
        self._ticks, self._heartbeat = [], QTimer(interval=2)
        self._heartbeat.timeout.connect(lambda: self._ticks.append(time.perf_counter()))
        self._heartbeat.start()

    def wait(self, condition):
        while not condition():
            self.app.processEvents(QEventLoop.ProcessEventsFlag.WaitForMoreEvents)

    def rest(self, seconds):
        end = time.perf_counter() + seconds
        self.wait(lambda: time.perf_counter() >= end)

    @contextmanager
    def timing(self, name):
        self._ticks[:] = [started := time.perf_counter()]
        yield
        pause = np.diff([*self._ticks, now := time.perf_counter()]).max()
        print(f"{name:44} {now - started:7.2f} s   longest pause {1000 * pause:4.0f} ms", flush=True)

    def memory(self):
        """Of the window's process and of its children, in MB."""
        self._ticks.clear()  # or the heartbeat itself would look like a leak
        own = psutil.Process()
        return own.memory_info().rss // 10**6, sum(child.memory_info().rss for child in own.children()) // 10**6
