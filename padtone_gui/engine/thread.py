"""The background thread on which a client runs. It only carries the client's events to the window's thread."""

from collections.abc import Callable
from typing import Generic

from PySide6.QtCore import QThread, Signal

from padtone_engine.jobs.client import Client
from padtone_engine.jobs.protocol import Service


class EngineThread(QThread, Generic[Service]):
    happened = Signal(object)  # an Event
    crashed = Signal(str)

    def __init__(self, start_service: Callable[[], Service], *, eager: bool = True) -> None:
        super().__init__()
        self.client = Client(start_service, self.happened.emit, self.crashed.emit, eager=eager)

    def run(self) -> None:
        self.client.run()

    def stop(self) -> None:
        self.client.stop()
        self.wait()
