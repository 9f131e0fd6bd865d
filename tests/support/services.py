"""Small jobs and services that a child process can import."""

import os
import threading
import time
from dataclasses import dataclass
from pathlib import Path

from padtone_engine.core.result import Progress
from padtone_engine.jobs.protocol import Job, SimpleJob


def start_notebook():
    """A service that is a list of words."""
    return []


def fail_to_start():
    raise ImportError("no such library")


@dataclass(frozen=True)
class Echo(SimpleJob):
    value: object

    def reply(self):
        return self.value


@dataclass(frozen=True)
class Raise(SimpleJob):
    error: Exception

    def reply(self):
        raise self.error


@dataclass(frozen=True)
class WorkUntil(Job):
    """It reports, and so can be interrupted, until the file exists."""

    file: Path

    def run(self, service, send):
        while not self.file.exists():
            send(Progress.generating(0.5))
            time.sleep(0.01)
        send("done")


@dataclass(frozen=True)
class Hang(Job):
    after: Progress

    def run(self, service, send):
        send(self.after)
        threading.Event().wait()


@dataclass(frozen=True)
class NoteFile(Job):
    """It adds the file's word to the notebook. The word "die" ends the process."""

    is_setup = True
    file: Path

    def run(self, service, send):
        if (word := self.file.read_text()) == "die":
            os._exit(3)
        service.append(word)


@dataclass(frozen=True)
class ReadNotebook(Job):
    def run(self, service, send):
        send(service)
