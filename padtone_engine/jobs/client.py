"""Owns a queue of jobs, and supervises the child process that runs them."""

import multiprocessing
import time
from collections.abc import Callable, Hashable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from enum import IntEnum
from multiprocessing.connection import wait
from queue import SimpleQueue
from typing import Any, Generic

from padtone_engine.core.errors import bug_message
from padtone_engine.core.result import Progress
from padtone_engine.jobs.child import serve
from padtone_engine.jobs.protocol import Crashed, Event, Failed, Finished, Interrupt, Job, Service, Started

# How long a cancelled load or download may go on before its process is replaced.
_GRACE_SECONDS = 1.0
_KILLED = -9  # the exit code after SIGKILL


class Priority(IntEnum):
    """A job interrupts a running one of a lower priority, which runs again afterwards."""

    LONG_STUDY = 0
    SHORT_STUDY = 1
    ATTENTION = 2
    INTERACTIVE = 3


@dataclass(frozen=True)
class _Entry:
    job: Job[Any, object]
    slot: Hashable
    priority: Priority


@dataclass
class _Running:
    entry: _Entry
    is_dropped: bool = False  # it has been told to stop, and what it still sends is stale
    has_failed: bool = False
    is_interruptible: bool = True
    kill_at: float | None = None


class _Child:
    def __init__(self, start_service: Callable[[], object], setup: Iterable[Hashable]) -> None:
        context = multiprocessing.get_context("spawn")
        self.connection, far_end = context.Pipe()
        self.process = context.Process(target=serve, args=(far_end, start_service), daemon=True)
        self.process.start()
        far_end.close()
        self.has_started = False
        self.setup = list(setup)  # the slots of the setup jobs that it has yet to run
        self.running: _Running | None = None

    @property
    def awaited(self) -> _Entry | None:
        """The running job, if anyone still wants it."""
        return self.running.entry if self.running and not self.running.is_dropped else None

    def end(self) -> int | None:
        self.process.kill()
        self.process.join()
        self.connection.close()
        return self.process.exitcode


class Client(Generic[Service]):
    """Give `run` a thread of its own, on which it calls `on_event` and `on_crash`. Any thread may call the rest."""

    def __init__(
        self,
        start_service: Callable[[], Service],
        on_event: Callable[[Event[object]], None],
        on_crash: Callable[[str], None],
        *,
        eager: bool = True,
    ) -> None:
        """If not `eager`, the process starts with the first job."""
        self._start_service, self._on_event, self._on_crash, self._eager = start_service, on_event, on_crash, eager
        self._commands: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        self._woken, self._wake = multiprocessing.Pipe(duplex=False)
        # Only `run` touches these.
        self._waiting: dict[Hashable, _Entry] = {}
        self._setup: dict[Hashable, _Entry] = {}
        self._child: _Child | None = None

    @property
    def child_pid(self) -> int | None:
        child = self._child
        return child.process.pid if child else None

    def submit(
        self, job: Job[Service, object], slot: Hashable = None, priority: Priority = Priority.INTERACTIVE
    ) -> None:
        """The job replaces any waiting or running one in its slot, which by default is its type."""
        entry = _Entry(job, type(job) if slot is None else slot, priority)
        self._command(lambda: self._enqueue(entry))

    def cancel(self, slot: Hashable) -> None:
        """Drop the job, even if it is in the middle of a download or a load."""
        self._command(lambda: self._cancel(slot))

    def restart(self) -> None:
        """Start the running job again in a new process, which sees this one's environment as it is now."""
        self._command(self._restart)

    def stop(self) -> None:
        """Make `run` end the process and return."""
        self._command(None)

    def run(self) -> None:
        if self._eager:
            self._start_child()
        try:
            while self._take_commands():
                if self._waiting and self._child is None:
                    self._start_child()
                if self._child is None:
                    wait([self._woken])
                else:
                    self._supervise(self._child)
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

    def _enqueue(self, entry: _Entry) -> None:
        self._drop(entry.slot)
        if self._child and (running := self._child.awaited) and running.priority < entry.priority:
            self._drop(running.slot)
            self._waiting[running.slot] = running
        self._waiting[entry.slot] = entry

    def _cancel(self, slot: Hashable) -> None:
        self._setup.pop(slot, None)
        if running := self._drop(slot):
            running.kill_at = time.monotonic() + _GRACE_SECONDS

    def _drop(self, slot: Hashable) -> _Running | None:
        """Gives the slot's job if it is running."""
        self._waiting.pop(slot, None)
        child = self._child
        if child is None or child.running is None or child.running.entry.slot != slot:
            return None
        if not child.running.is_dropped:
            child.running.is_dropped = True
            with suppress(OSError):  # listening will find that it has died
                child.connection.send(Interrupt())
        return child.running

    def _restart(self) -> None:
        if child := self._child:
            child.end()
            if entry := child.awaited:
                self._waiting.setdefault(entry.slot, entry)
            self._start_child()

    def _start_child(self) -> None:
        self._child = _Child(self._start_service, self._setup)

    def _supervise(self, child: _Child) -> None:
        try:
            self._dispatch(child)
            if not self._has_message(child):
                return
            content = child.connection.recv()
        except (EOFError, OSError):
            content = Crashed(_why_stopped(child.end()))
        except Exception as error:  # something could not be pickled; if this thread ended, every job would hang
            content = Crashed(bug_message(error))
        self._receive(child, content)

    def _dispatch(self, child: _Child) -> None:
        if child.has_started and child.running is None and (entry := self._next_entry(child)):
            child.running = _Running(entry)
            child.connection.send(entry.job)

    def _next_entry(self, child: _Child) -> _Entry | None:
        while child.setup:
            if entry := self._setup.get(child.setup.pop(0)):
                return entry
        if not self._waiting:
            return None
        return self._waiting.pop(max(self._waiting.values(), key=lambda entry: entry.priority).slot)

    def _has_message(self, child: _Child) -> bool:
        """Waits for one, or for a command. A process that is stuck in a cancelled job is replaced meanwhile."""
        running, timeout = child.running, None
        if running and running.kill_at is not None and not running.is_interruptible:
            timeout = max(0, running.kill_at - time.monotonic())
        ready = wait([self._woken, child.connection], timeout)
        if not ready:
            self._restart()
        return child.connection in ready

    def _receive(self, child: _Child, content: object) -> None:
        if isinstance(content, Started):
            child.has_started = True
        elif isinstance(content, Crashed):
            self._recover(child, content.message)
        elif running := child.running:
            running.is_interruptible = not isinstance(content, Progress) or content.is_interruptible
            if isinstance(content, Finished):
                child.running = None
            if not running.is_dropped:
                self._report(running, content)

    def _report(self, running: _Running, content: object) -> None:
        entry = running.entry
        if isinstance(content, Failed):
            running.has_failed = True
        if isinstance(content, Finished) and entry.job.is_setup:
            if running.has_failed:
                self._setup.pop(entry.slot, None)
            else:
                self._setup[entry.slot] = entry
        self._on_event(Event(entry.job, content))

    def _recover(self, child: _Child, message: str) -> None:
        child.end()
        lost = [child.awaited] if child.awaited else []
        if child.has_started:
            message += " The engine has been restarted, and your work is kept."
        else:
            lost += self._waiting.values()
            self._waiting.clear()
        for entry in lost:
            self._setup.pop(entry.slot, None)  # it may be the cause
        # One that could not even start is tried again only for the next job, or it would loop.
        self._child = None
        if child.has_started:
            self._start_child()
        self._on_crash(message)
        for entry in lost:
            self._on_event(Event(entry.job, Failed(message)))
            self._on_event(Event(entry.job, Finished()))


def _why_stopped(exit_code: int | None) -> str:
    message = f"The engine's process stopped (exit code {exit_code})."
    if exit_code == _KILLED:
        message += " The system does this when memory runs out."
    return message
