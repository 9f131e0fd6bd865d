"""Keeps two programs from running one study."""

from collections.abc import Iterator
from contextlib import contextmanager

from filelock import BaseFileLock, FileLock, Timeout

from padtone_engine.core.errors import PadtoneError
from padtone_engine.workspace.index import digest
from padtone_engine.workspace.store import Workspace


@contextmanager
def running(workspace: Workspace, name: str) -> Iterator[None]:
    """The system frees the lock when its process ends, however that happens."""
    lock = _lock(workspace, name)
    try:
        lock.acquire(timeout=0.3)  # a reader holds it for an instant to see whether it is held
    except Timeout:
        raise PadtoneError(f"The study {name!r} is already running in {workspace.folder}.") from None
    except OSError as error:
        raise PadtoneError(f"Cannot lock {lock.lock_file}: {error.strerror}.") from error
    try:
        yield
    finally:
        lock.release()


def is_running(workspace: Workspace, name: str) -> bool:
    try:
        with _lock(workspace, name).acquire(blocking=False):
            return False
    except OSError as error:  # a folder that cannot be written to has no study running in it
        return isinstance(error, Timeout)


def _lock(workspace: Workspace, name: str) -> BaseFileLock:
    return FileLock(workspace.folder / "locks" / digest(name)[:32])
