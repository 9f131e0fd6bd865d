"""What a job is, and what passes between a client and its child process."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, TypeAlias, TypeVar

from padtone_engine.core.result import Progress

Service = TypeVar("Service", contravariant=True)
Reply = TypeVar("Reply", covariant=True)
# Sending progress is also where a job is interrupted, by an exception that it must let through.
Send: TypeAlias = Callable[[Reply | Progress], None]


class Job(ABC, Generic[Service, Reply]):
    """A frozen dataclass of plain values. `Service` is what its process must hold, and `Reply` what it sends back."""

    # Its effect lives in the process, so each new process runs it again before any other job.
    is_setup: ClassVar[bool] = False

    @abstractmethod
    def run(self, service: Service, send: Send[Reply]) -> None:
        """Called in the child process."""


class SimpleJob(Job[object, Reply]):
    """It has one reply and needs no service, so any process can run it."""

    @abstractmethod
    def reply(self) -> Reply: ...

    def run(self, service: object, send: Send[Reply]) -> None:
        send(self.reply())


@dataclass(frozen=True)
class Failed:
    message: str


@dataclass(frozen=True)
class Finished:
    """The last event of every job that is not cancelled or replaced, whether it failed or not."""


@dataclass(frozen=True)
class Event(Generic[Reply]):
    job: Job[Any, Reply]
    content: Reply | Progress | Failed | Finished


@dataclass(frozen=True)
class Started:
    """From the child: it is ready for its first job."""


@dataclass(frozen=True)
class Crashed:
    """From the child: it has to be replaced."""

    message: str


@dataclass(frozen=True)
class Interrupt:
    """To the child: drop the running job."""
