"""The background thread that owns a job queue and supervises the child process that runs the jobs."""

import multiprocessing
import time
from collections.abc import Callable, Hashable
from multiprocessing.connection import wait
from queue import SimpleQueue
from typing import NamedTuple, cast

from PySide6.QtCore import QThread, Signal

from padtone_engine.core.result import DOWNLOADING, Progress
from padtone_gui.engine.child import Service, serve
from padtone_gui.engine.messages import Event, Failed, Idle, Interrupt

# How long an abandoned load or download may go on before its process is replaced.
_GRACE_SECONDS = 1.0


class _Entry(NamedTuple):
    job: object
    slot: Hashable
    rank: int


class _Child:
    def __init__(self, start_service: Callable[[], Service]) -> None:
        context = multiprocessing.get_context("spawn")
        self.connection, far_end = context.Pipe()
        self.process = context.Process(target=serve, args=(far_end, start_service), daemon=True)
        self.process.start()
        far_end.close()
        self.started = False
        self.entry: _Entry | None = None
        self.superseded = False
        self.deaf = False  # in a stage that may not look for an Interrupt in time
        self.kill_at: float | None = None

    @property
    def job(self) -> object:
        return self.entry.job if self.entry else None

    def end(self) -> int | None:
        self.process.kill()
        self.process.join()
        self.connection.close()
        return self.process.exitcode


class EngineThread(QThread):
    """A job replaces any waiting or running job in its slot, which by default is its type.

    A job of a lower rank interrupts a running one, which then runs again.
    Every job that is not replaced ends with Idle.
    """

    happened = Signal(object)

    def __init__(self, start_service: Callable[[], Service], *, eager: bool = True) -> None:
        """If not `eager`, the process starts with the first job."""
        super().__init__()
        self._start_service, self._eager = start_service, eager
        self._commands: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        self._woken, self._wake = multiprocessing.Pipe(duplex=False)
        # Only the thread itself touches these.
        self._waiting: dict[Hashable, _Entry] = {}
        self._child: _Child | None = None

    @property
    def child_pid(self) -> int | None:
        child = self._child
        return child.process.pid if child else None

    def submit(self, job: object, slot: Hashable = None, rank: int = 0) -> None:
        entry = _Entry(job, slot or cast(Hashable, type(job)), rank)

        def enqueue() -> None:
            self._drop(entry.slot, abandon=False)
            if (child := self._child) and (running := child.entry) and running.rank > rank and not child.superseded:
                self._drop(running.slot, abandon=False)
                self._waiting[running.slot] = running
            self._waiting[entry.slot] = entry

        self._command(enqueue)

    def cancel(self, slot: Hashable) -> None:
        """Drop the job, even if it is in the middle of a download or a load."""
        self._command(lambda: self._drop(slot, abandon=True))

    def restart(self) -> None:
        """Start the running job again in a new process, which sees this one's environment as it is now."""

        def replace_child() -> None:
            if child := self._child:
                child.end()
                if child.entry and not child.superseded:
                    self._waiting.setdefault(child.entry.slot, child.entry)
                self._child = _Child(self._start_service)

        self._command(replace_child)

    def stop(self) -> None:
        self._command(None)
        self.wait()

    def run(self) -> None:
        self._child = _Child(self._start_service) if self._eager else None
        try:
            while self._take_commands():
                try:
                    self._dispatch()
                    self._listen()
                except (EOFError, OSError):
                    self._recover(None)
        finally:
            if self._child:
                self._child.end()

    def _command(self, command: Callable[[], None] | None) -> None:
        self._commands.put(command)
        self._wake.send_bytes(b"!")

    def _take_commands(self) -> bool:
        while self._woken.poll():
            self._woken.recv_bytes()
            if (command := self._commands.get()) is None:
                return False
            command()
        return True

    def _drop(self, slot: Hashable, *, abandon: bool) -> None:
        self._waiting.pop(slot, None)
        child = self._child
        if child and child.entry and child.entry.slot == slot:
            if not child.superseded:
                child.superseded = True
                try:
                    child.connection.send(Interrupt())
                except OSError:
                    return  # the next listen finds that it died
            if abandon:
                child.kill_at = time.monotonic() + _GRACE_SECONDS

    def _dispatch(self) -> None:
        if not self._waiting:
            return
        child = self._child = self._child or _Child(self._start_service)
        if child.started and child.entry is None:
            child.entry = self._waiting.pop(min(self._waiting.values(), key=lambda entry: entry.rank).slot)
            child.superseded, child.deaf, child.kill_at = False, False, None
            child.connection.send(child.job)

    def _listen(self) -> None:
        child = self._child
        if child is None:
            wait([self._woken])
            return
        timeout = max(0, child.kill_at - time.monotonic()) if child.deaf and child.kill_at else None
        ready = wait([self._woken, child.connection], timeout)
        if not ready:
            child.end()
            self._child = _Child(self._start_service)
        elif child.connection in ready:
            self._receive(child, child.connection.recv())

    def _receive(self, child: _Child, content: object) -> None:
        if isinstance(content, Failed) and content.fatal:
            self._recover(content.message)
            return
        if not child.superseded:
            self.happened.emit(Event(child.job, content))
        child.deaf = isinstance(content, Progress) and (content.done is None or content.stage.startswith(DOWNLOADING))
        if isinstance(content, Idle):
            child.started, child.entry = True, None

    def _recover(self, message: str | None) -> None:
        child = self._child
        assert child
        code = child.end()
        killed = " The system does this when memory runs out." * (code == -9)
        message = message or f"The engine's process stopped (exit code {code}).{killed}"
        # One that could not even start is tried again only for the next job, or it would loop.
        lost = [] if child.superseded else [child.job]
        if child.started:
            self._child = _Child(self._start_service)
            message += " The engine has been restarted, and your work is kept."
        else:
            self._child, lost = None, lost + [entry.job for entry in self._waiting.values()]
            self._waiting.clear()
        self.happened.emit(Event(None, Failed(message, fatal=True)))
        for job in lost:
            self.happened.emit(Event(job, Failed(message)))
            self.happened.emit(Event(job, Idle()))
