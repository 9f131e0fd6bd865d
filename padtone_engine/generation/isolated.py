"""Calls a function in the background, in a process of its own, where a crash or a hang harms nothing."""

import faulthandler
import os
import pickle
import subprocess
import sys
import threading
import weakref
from collections.abc import Callable
from contextlib import suppress
from tempfile import TemporaryFile
from typing import IO, Any, NamedTuple

import psutil

_NICENESS = 10


class Ending(NamedTuple):
    status: int
    output: str


class Isolated:
    """The process ends after `seconds`, when this object goes, and when its parent does."""

    def __init__(self, seconds: float, function: Callable[..., object], *args: Any) -> None:
        self._output = TemporaryFile()  # noqa: SIM115
        with TemporaryFile() as call:
            pickle.dump((function, args), call)
            call.seek(0)
            # Not multiprocessing: the window's generator and Dask's workers are daemons, which it allows no children.
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, str(os.getpid()), str(seconds)],
                stdin=call,
                stdout=self._output,
                stderr=subprocess.STDOUT,
                env=os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
                start_new_session=True,  # Ctrl+C is for the parent
            )
        self.stop = weakref.finalize(self, _end, self._process, self._output)

    def ending(self) -> Ending | None:
        """None while it runs."""
        if (status := self._process.poll()) is None:
            return None
        self._output.seek(0)
        return Ending(status, self._output.read().decode(errors="replace").strip())


def _end(process: "subprocess.Popen[bytes]", output: IO[bytes]) -> None:
    process.kill()
    process.wait()
    output.close()


def _exit_with(parent: int) -> None:
    with suppress(psutil.NoSuchProcess):
        psutil.Process(parent).wait()
    os._exit(1)


def _main(parent: str, seconds: str) -> None:
    faulthandler.enable()
    faulthandler.dump_traceback_later(float(seconds), exit=True)  # it works even if the hang holds Python's lock
    threading.Thread(target=_exit_with, args=(int(parent),), daemon=True).start()
    with suppress(psutil.Error):
        psutil.Process().nice(getattr(psutil, "BELOW_NORMAL_PRIORITY_CLASS", _NICENESS))
    function, args = pickle.load(sys.stdin.buffer)
    function(*args)


if __name__ == "__main__":
    _main(*sys.argv[1:])
