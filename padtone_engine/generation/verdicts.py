"""What the self-tests found, kept in the user's cache folder."""

import hashlib
import json
import logging
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from time import perf_counter
from uuid import uuid4

from filelock import FileLock
from platformdirs import user_cache_path

from padtone_engine.core.errors import PadtoneError
from padtone_engine.core.frozen import Frozen
from padtone_engine.workspace.files import write_atomically

_log = logging.getLogger(__name__)
# A process may also end because the user quits, so one such end proves nothing.
_MOST_DEATHS = 3
_unwritten: dict[Path, "Verdict"] = {}


class Verdict(Frozen):
    is_equal: bool  # to the plain path: within rounding, or bit for bit if the path must not change the key
    is_faster: bool = False
    reason: str

    @property
    def is_on(self) -> bool:
        return self.is_equal and self.is_faster


class Verdicts:
    """Of the fast paths for one subject: all that a result could depend on, such as the device and the libraries."""

    def __init__(self, subject: Mapping[str, object]) -> None:
        self._subject = json.dumps(subject, sort_keys=True)
        name = hashlib.sha256(self._subject.encode()).hexdigest()[:32]
        self.folder = user_cache_path("padtone", appauthor=False) / "fast-paths" / name

    def get(self, path: str) -> Verdict | None:
        """None if the path is untested. A damaged file counts as none."""
        if len(self._marks_of_the_dead(path)) >= _MOST_DEATHS:
            return Verdict(is_equal=False, reason=f"{_MOST_DEATHS} processes ended while they were trying it")
        file = self.folder / f"{path}.json"
        try:
            return _unwritten.get(file) or Verdict.model_validate_json(file.read_bytes())
        except (OSError, ValueError):
            return None

    def is_on(self, path: str) -> bool:
        verdict = self.get(path)
        return verdict is not None and verdict.is_on

    def put(self, path: str, verdict: Verdict) -> None:
        level, state = logging.INFO if verdict.is_equal else logging.WARNING, "on" if verdict.is_on else "off"
        _log.log(level, "The fast path %r is %s: %s. This holds for %s", path, state, verdict.reason, self._subject)
        file = self.folder / f"{path}.json"
        try:
            write_atomically(file, verdict.model_dump_json().encode())
        except PadtoneError:
            _unwritten[file] = verdict

    def fail(self, path: str, reason: str) -> None:
        self.put(path, Verdict(is_equal=False, reason=reason[-2000:]))

    @contextmanager
    def attempting(self, path: str) -> Iterator[None]:
        """Leaves a mark that outlives this scope only if the process dies in it, as after a crash or a hang."""
        mark = self.folder / f"{path}.{uuid4().hex}.attempt"
        with ExitStack() as undo:
            with suppress(OSError):
                lock = _lock(mark)
                undo.callback(_remove, Path(lock.lock_file))
                undo.enter_context(lock)
                undo.callback(_remove, mark)
                mark.touch()
            yield
            for earlier in self._marks_of_the_dead(path):  # those were quits, and not the path's fault
                _remove(earlier)

    def _marks_of_the_dead(self, path: str) -> list[Path]:
        marks = []
        with suppress(OSError):
            for mark in self.folder.glob(f"{path}.*.attempt"):
                with suppress(OSError), _lock(mark).acquire(blocking=False):  # a living process holds its lock
                    marks += [mark] if mark.exists() else []
        return marks


def timed(usual: Callable[[], object], candidate: Callable[[], object], rounds: int, margin: float) -> Verdict:
    """For a candidate that is equal. The two take turns and only their best times count, which other work spares."""
    seconds: tuple[list[float], list[float]] = [], []
    for _ in range(rounds):
        for work, own in zip((usual, candidate), seconds, strict=True):
            started = perf_counter()
            work()
            own.append(perf_counter() - started)
    speed = min(seconds[0]) / min(seconds[1])
    reason = f"it is equal and {speed:.2f} times as fast, where {margin:g} is needed"
    return Verdict(is_equal=True, is_faster=speed >= margin, reason=reason)


def _lock(mark: Path) -> FileLock:
    return FileLock(mark.with_suffix(".lock"))


def _remove(file: Path) -> None:
    with suppress(OSError):
        file.unlink()
