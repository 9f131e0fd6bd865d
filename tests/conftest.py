import os
import tempfile
from functools import cache

import pytest
from hypothesis import settings

from padtone_gui.startup import explain_qt_failure

# Set before any library reads them; child processes inherit them.
_HOME = tempfile.TemporaryDirectory(prefix="padtone-tests-")
os.environ.update(
    QT_QPA_PLATFORM="offscreen",
    XDG_DATA_HOME=f"{_HOME.name}/data",
    XDG_CONFIG_HOME=f"{_HOME.name}/config",
    XDG_STATE_HOME=f"{_HOME.name}/state",
    TRANSFORMERS_VERBOSITY="error",
    DIFFUSERS_VERBOSITY="error",
    # Tiny models gain nothing from more threads, and slow down badly when a core is busy.
    OMP_NUM_THREADS="1",
)
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config):
    if not config.pluginmanager.has_plugin("pytest-qt"):
        return  # the engine's tests also run where there is no Qt, as on a GPU server
    try:
        import PySide6.QtWidgets  # noqa: F401
    except ImportError as error:
        raise pytest.UsageError(explain_qt_failure(str(error), imported=False)) from None


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """Gives a small random model by its name, building each once."""
    from tests.support.pipelines import build

    root = tmp_path_factory.mktemp("pipelines")

    @cache
    def model_named(name):
        return build(name, root / name, model_named)

    return model_named


@pytest.fixture(scope="session")
def replica(tmp_path_factory):
    """Gives the folder of a catalogue model's replica by its name, building each once."""
    from tests.support.replicas import save_replica

    root = tmp_path_factory.mktemp("replicas")
    return cache(lambda name: save_replica(name, root / name))


@pytest.fixture
def engine(tmp_path):
    from padtone_engine import Engine

    return Engine(tmp_path / "workspace")


@pytest.fixture
def save(tmp_path):
    """Writes a prompt file, and gives its path."""

    def save(suffix, content):
        path = tmp_path / f"list.{suffix}"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save
