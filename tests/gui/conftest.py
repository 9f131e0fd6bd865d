import gc

import pytest
from PySide6.QtCore import QSettings

from padtone_gui.experiment import scoring
from padtone_gui.shell.window import Window
from tests.support.driver import Driver


@pytest.fixture(autouse=True)
def collect_only_between_tests():
    """As in the application, no collection may run on an engine thread."""
    gc.disable()
    yield
    gc.collect()
    gc.enable()


@pytest.fixture(autouse=True)
def score_only_where_it_is_tested(request, monkeypatch):
    """Starting the scorer's process would add seconds to every test."""
    if not request.node.get_closest_marker("scores_the_grid"):
        monkeypatch.setattr(scoring.JobHandle, "start", without_scores(scoring.JobHandle.start))


def without_scores(start):
    return lambda handle, job: None if isinstance(job, scoring.Score) else start(handle, job)


@pytest.fixture
def open_window(qtbot, tmp_path):
    """Opens real windows, with real child processes, that share a workspace and settings."""

    def opened(**stored):
        settings = QSettings(str(tmp_path / "settings.ini"), QSettings.Format.IniFormat)
        for name, value in stored.items():
            settings.setValue(name, value)
        window = Window(tmp_path / "workspace", settings)
        qtbot.addWidget(window)
        window.resize(1280, 800)
        window.show()
        window.activateWindow()
        return Driver(qtbot, window)

    return opened


@pytest.fixture
def user(open_window):
    driver = open_window()
    driver.settle()
    return driver
