"""The loop of a child process: one job at a time, until the window goes."""

import logging
import multiprocessing
import os
import signal
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection

from padtone_engine.core.errors import OutOfMemoryError, PadtoneError
from padtone_engine.core.log import start_log
from padtone_engine.core.result import Progress
from padtone_gui.engine.messages import Failed, Idle, Interrupt

Send = Callable[[object], None]
Service = Callable[[object, Send], None]
_PROGRESS_INTERVAL = 0.05


class _Interrupted(BaseException):
    """Not an Exception, so that no library's handler swallows it."""


def serve(connection: Connection, start_service: Callable[[], Service]) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    start_log()
    last_progress, last_stage = 0.0, ""

    def send(content: object) -> None:
        nonlocal last_progress, last_stage
        if isinstance(content, Progress):
            if connection.poll():
                raise _Interrupted
            if content.stage == last_stage and content.done and time.monotonic() - last_progress < _PROGRESS_INTERVAL:
                return
            last_progress, last_stage = time.monotonic(), content.stage
        connection.send(content)

    try:
        service = start_service()
        send(Idle())
        while True:
            job = connection.recv()
            if not isinstance(job, Interrupt):
                _run(service, job, send)
    except OutOfMemoryError as error:
        send(Failed(str(error), fatal=True))
    except Exception as error:
        with suppress(OSError):  # the window may be what has gone
            send(Failed(f"The engine failed with {type(error).__name__}: {error}", fatal=True))
            logging.getLogger(__name__).exception("A child process failed")


def _run(service: Service, job: object, send: Send) -> None:
    try:
        service(job, send)
    except _Interrupted:
        pass
    except OutOfMemoryError:
        raise  # only a new process is sure to give all the memory back
    except PadtoneError as error:
        send(Failed(str(error)))
    send(Idle())


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(0)
