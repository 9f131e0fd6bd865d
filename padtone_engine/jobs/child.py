"""The loop of a child process: one job at a time, until the client goes."""

import multiprocessing
import os
import signal
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection

from padtone_engine.core.errors import OutOfMemoryError, PadtoneError, bug_message, log_cause
from padtone_engine.core.log import start_log
from padtone_engine.core.result import Progress
from padtone_engine.jobs.protocol import Crashed, Failed, Finished, Interrupt, Job, Service, Started

_PROGRESS_INTERVAL = 0.05


class _Stop(BaseException):
    """Unwinds the running job. It is no Exception, so that no library's handler swallows it."""


class _Channel:
    """The child's end of the pipe. A pipe that has closed means that the client has gone, and is nobody's fault."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._reported_at, self._reported_stage = 0.0, ""

    def receive(self) -> object:
        try:
            return self._connection.recv()
        except (EOFError, ConnectionError):
            raise SystemExit from None

    def send(self, content: object) -> None:
        if isinstance(content, Progress):
            if self._connection.poll():  # during a job, only an Interrupt can be waiting
                raise _Stop
            is_soon = time.monotonic() - self._reported_at < _PROGRESS_INTERVAL
            if is_soon and content.done and content.stage == self._reported_stage:
                return  # it would only move a bar
            self._reported_at, self._reported_stage = time.monotonic(), content.stage
        try:
            self._connection.send(content)
        except ConnectionError:
            raise SystemExit from None


def serve(connection: Connection, start_service: Callable[[], object]) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    start_log()
    channel = _Channel(connection)
    try:
        service = start_service()
        channel.send(Started())
        while True:
            job = channel.receive()
            if isinstance(job, Job):
                _run(job, service, channel)
            else:
                assert isinstance(job, Interrupt)  # the job that it was meant for has ended
    except PadtoneError as error:
        log_cause(error)
        channel.send(Crashed(str(error)))
    except Exception as error:  # after a bug, such as a CUDA fault, nothing in this process can be trusted
        channel.send(Crashed(bug_message(error)))


def _run(job: Job[Service, object], service: Service, channel: _Channel) -> None:
    try:
        with suppress(_Stop):
            job.run(service, channel.send)
    except OutOfMemoryError:
        raise  # only a new process is sure to give all the memory back
    except PadtoneError as error:
        log_cause(error)
        channel.send(Failed(str(error)))
    channel.send(Finished())


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(0)
