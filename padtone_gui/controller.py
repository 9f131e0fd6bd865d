"""Holds the experiment, turns its changes into jobs, and turns the jobs' events into what the panels show."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from PySide6.QtCore import QObject, Signal

from padtone_engine.spec.errors import PadtoneError
from padtone_engine.spec.options import Options
from padtone_engine.spec.result import Progress
from padtone_gui.engine.messages import Describe, Described, Event, Failed, Generate, Generated, Idle
from padtone_gui.engine.services import start_generator, start_reader
from padtone_gui.engine.thread import EngineThread
from padtone_gui.state.board import Board
from padtone_gui.state.experiment import Experiment
from padtone_gui.state.timeline import Timeline


@dataclass(frozen=True)
class Notice:
    """A problem, and a button that deals with it."""

    message: str
    action: str = ""
    act: Callable[[], None] | None = None


@dataclass
class Activity:
    job: Generate
    missing: set[Options]
    total: int
    progress: Progress
    began: float | None = None

    @property
    def done(self) -> float | None:
        if self.progress.done is None:
            return None
        return min(1.0, (self.total - len(self.missing) + self.progress.done) / max(self.total, 1))

    @property
    def seconds_left(self) -> float | None:
        done = self.done
        return (time.monotonic() - self.began) * (1 - done) / done if done and self.began else None


class Controller(QObject):
    changed = Signal()  # the experiment, or what is known about its model
    board_changed = Signal()
    activity_changed = Signal()
    notice_changed = Signal()

    def __init__(self, experiment: Experiment, workspace: Path, *, live: bool) -> None:
        super().__init__()
        self.timeline = Timeline(experiment)
        self.workspace = workspace
        self.live = live
        self.board = Board()
        self.activity: Activity | None = None
        # The newest description of this model. It may be of the prompt one keystroke ago.
        self.described: Described | None = None
        self.is_described = False
        self.reader, self.generator = EngineThread(start_reader), EngineThread(start_generator)
        self.reader.happened.connect(self._on_reader_event)
        self.generator.happened.connect(self._on_generator_event)
        self._asked: Describe | None = None
        self._notice: Notice | None = None
        self._run_wanted = live
        self._may_download: set[str] = set()

    @property
    def experiment(self) -> Experiment:
        return self.timeline.present

    @property
    def notice(self) -> Notice | None:
        if self._notice is None and self.board.error:
            return Notice(self.board.error)
        if self._notice is None and self._awaits_consent:
            message = f"{self.experiment.model} is not on this machine yet, and its weights may be tens of gigabytes."
            return Notice(message, "Download", self._download)
        return self._notice

    def start(self) -> None:
        self.reader.start()
        self.generator.start()
        self._refresh()

    def stop(self) -> None:
        self.reader.stop()
        self.generator.stop()

    def change(self, **changes: Any) -> None:
        self.become(self.experiment.changed(**changes))

    def become(self, experiment: Experiment) -> None:
        self.timeline.record(experiment)
        self._refresh(run=self.live)

    def type_prompt(self, prompt: str) -> None:
        """The strip follows each keystroke, but no image is made of half a prompt."""
        self.timeline.record(self.experiment.changed(prompt=prompt), typing=True)
        self._run_wanted = False
        self._refresh()

    def undo(self) -> None:
        self.timeline.undo()
        self._refresh(run=self.live)

    def redo(self) -> None:
        self.timeline.redo()
        self._refresh(run=self.live)

    def pin(self) -> None:
        try:
            self.become(self.experiment.with_pin())
        except PadtoneError as error:
            self.notify(Notice(str(error)))

    def set_live(self, live: bool) -> None:
        self.live = live
        self._refresh(run=live)

    def use_workspace(self, workspace: Path) -> None:
        self.workspace, self.board = workspace, Board()
        self.cancel()
        self._refresh(run=self.live)

    def generate(self) -> None:
        if not self.is_described:
            self._asked = None  # the model may have been put right on disk
        self._refresh(run=True)

    def cancel(self) -> None:
        self.generator.cancel(Generate)
        self._run_wanted, self.activity = False, None
        if self.described and self.described.needs_download:
            self._may_download.discard(self.experiment.model)
        self.activity_changed.emit()
        self.notice_changed.emit()

    def notify(self, notice: Notice | None) -> None:
        self._notice = notice
        self.notice_changed.emit()

    @property
    def _awaits_consent(self) -> bool:
        return (
            bool(self.described and self.described.needs_download) and self.experiment.model not in self._may_download
        )

    def _download(self) -> None:
        self._may_download.add(self.experiment.model)
        self.generate()

    def _refresh(self, *, run: bool = False) -> None:
        experiment = self.experiment
        ask = Describe(experiment.model, experiment.prompt, experiment.length)
        if ask != self._asked:
            if self._asked and ask.model != self._asked.model:
                self.described = None
                self.reader.cancel(Describe)
                self.cancel()
            self._asked, self.is_described, self._notice = ask, False, None
            self.reader.submit(ask)
        elif self.is_described and run:
            self._notice = None
        self._run_wanted |= run
        self.board.arrange(experiment, self.described if self.is_described else None)
        if self._run_wanted and self.is_described and not self._awaits_consent:
            self._submit()
        self.changed.emit()
        self.board_changed.emit()
        self.notice_changed.emit()

    def _submit(self) -> None:
        # Cells that have an image are asked for again, last, in case the model's files have changed.
        job = Generate(self.workspace, tuple(self.board.wanted()))
        missing = {cell for cell in job.cells if not self.board.has(cell)}
        self._run_wanted = False
        if self.activity and set(job.cells) == set(self.activity.job.cells):
            return
        progress = self.activity.progress if self.activity else Progress("Starting the engine")
        self.activity = Activity(job, missing, len(missing), progress)
        self.generator.submit(job)
        self.activity_changed.emit()

    def _on_reader_event(self, event: Event) -> None:
        match event.content:
            case Failed(message, fatal=True):
                self.notify(Notice(message, "Try again", self.generate))
            case Failed(message) if event.job is self._asked:
                self.described = None
                self._notice = Notice(message, "Try again", self.generate)
                self._refresh()
            case Described() if event.job is self._asked:
                self.described, self.is_described = event.content, True
                self._refresh()

    def _on_generator_event(self, event: Event) -> None:
        activity = self.activity if self.activity and event.job is self.activity.job else None
        match event.content:
            case Failed(message, fatal) if fatal or activity:
                self.notify(Notice(message, "Try again", self.generate))
            case Generated(cell, outcome):
                self.board.accept(cell, outcome)
                if activity:
                    activity.missing.discard(cell)
                    activity.progress = Progress("Generating", 0.0)
                self.board_changed.emit()
            case Progress(done=done) as progress if activity:
                activity.progress = progress
                activity.began = None if done is None else activity.began or time.monotonic()
            case Idle() if activity:
                self.activity = None
        self.activity_changed.emit()
