"""Holds the experiment, turns its changes into jobs, and turns the jobs' events into what the panels show."""

import logging
import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from PySide6.QtCore import QObject, Signal

from padtone_engine.core.errors import PadtoneError
from padtone_engine.core.result import Progress
from padtone_engine.jobs.generating import CheckModel, Generate
from padtone_engine.jobs.protocol import Event, Failed, Finished
from padtone_engine.jobs.reading import Describe
from padtone_engine.jobs.replies import Described, Generated, LacksBase, Previewed
from padtone_engine.jobs.services.start import start_analyst, start_generator, start_reader, start_scorer
from padtone_engine.wording.row_ranges import Cover, RowRange, covers_in
from padtone_gui.engine.activity import Activity
from padtone_gui.engine.thread import EngineThread
from padtone_gui.experiment.board import Board
from padtone_gui.experiment.plugins import Plugins
from padtone_gui.experiment.remarks import cleared_remark
from padtone_gui.experiment.state import Experiment
from padtone_gui.experiment.timeline import Timeline

_OFFLINE = "HF_HUB_OFFLINE"


@dataclass(frozen=True)
class Notice:
    """A problem, and a button that deals with it."""

    message: str
    action: str = ""
    act: Callable[[], None] | None = None


class Controller(QObject):
    changed = Signal()  # the experiment, or what is known about its model
    board_changed = Signal()
    activity_changed = Signal()
    notice_changed = Signal()
    check_stopped = Signal()
    base_wanted = Signal()
    workspace_changed = Signal()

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
        self.scorer, self.analyst = EngineThread(start_scorer, eager=False), EngineThread(start_analyst, eager=False)
        self.wants_attention = False  # attention is on show, so every image needs it
        self.remark = ""  # what changed besides what the user asked for
        self.reader.happened.connect(self._on_reader_event)
        self.generator.happened.connect(self._on_generator_event)
        for thread in (self.reader, self.generator):
            thread.crashed.connect(self._offer_retry)
        for other in (self.scorer, self.analyst):
            other.crashed.connect(self.show_problem)
        self.plugins = Plugins(self.generator, self)
        self.plugins.changed.connect(self.changed)
        self.plugins.loaded.connect(self._use_new_plugin)
        self.plugins.failed.connect(self.show_problem)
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
            size = self.described and self.described.download_bytes
            amount = f"{size / 1e9:.1f} GB" if size else "perhaps tens of gigabytes"
            return Notice(
                f"The weights of {self.experiment.model} are not here yet: {amount}.", "Download", self._download
            )
        return self._notice

    @property
    def covers(self) -> dict[RowRange, Cover]:
        """What the rows that the grid's columns give by number hold in this prompt."""
        return covers_in(self.experiment.conditions, self.described.tokens) if self.described else {}

    @property
    def edits(self) -> tuple[str, ...]:
        """The names of the loaded plug-ins' edits."""
        return self.plugins.edits

    def start(self) -> None:
        for thread in self._threads:
            thread.start()
        self._refresh()

    def stop(self) -> None:
        for thread in self._threads:
            thread.stop()

    def change(self, **changes: Any) -> None:
        # Stepping through the list of models must not wipe the remark before it is read.
        standing = self.remark if "model" in changes else ""
        self.become(self.experiment.changed(**changes), cleared_remark(self.experiment, changes) or standing)

    def become(self, experiment: Experiment, remark: str = "") -> None:
        self.remark = remark
        self.timeline.record(experiment)
        self._refresh(run=self.live)

    def type_prompt(self, prompt: str) -> None:
        """The strip follows each keystroke, but no image is made of half a prompt."""
        self.timeline.record(self.experiment.changed(prompt=prompt), typing=True)
        self._run_wanted = False
        self._refresh()

    def undo(self) -> None:
        self.remark = ""
        self.timeline.undo()
        self._refresh(run=self.live)

    def redo(self) -> None:
        self.remark = ""
        self.timeline.redo()
        self._refresh(run=self.live)

    def apply(self, step: Callable[[Experiment], Experiment]) -> None:
        try:
            self.become(step(self.experiment))
        except PadtoneError as error:
            self.show_problem(str(error))

    def pin(self) -> None:
        self.apply(Experiment.with_pin)

    def set_live(self, live: bool) -> None:
        self.live = live
        self._refresh(run=live)

    def use_workspace(self, workspace: Path) -> None:
        self.workspace, self.board = workspace, Board()
        self.cancel()
        self._refresh(run=self.live)
        self.workspace_changed.emit()

    @property
    def is_ready(self) -> bool:
        """Whether the model can run now. If not, the notice says why."""
        return self.is_described and not self._awaits_consent and not self.board.error

    def generate(self) -> None:
        if not self.is_described:
            self._asked = None  # the model may have been put right on disk
        self._refresh(run=True)

    def check_model(self) -> CheckModel | None:
        """Starts the job, unless the notice on show says why it cannot run."""
        if not self.is_ready:
            return None
        self.generator.client.cancel(Generate)
        job = CheckModel(self.experiment.full_options(self.experiment.seeds[0]))
        self.activity = Activity(job, Progress("Starting the check"))
        self.generator.client.submit(job)
        self.activity_changed.emit()
        return job

    @property
    def offline(self) -> bool:
        return os.environ.get(_OFFLINE, "").upper() in ("1", "ON", "YES", "TRUE")

    def set_offline(self, offline: bool) -> None:
        """The hub's client reads this once, so the processes start again."""
        os.environ[_OFFLINE] = str(int(offline))
        self.cancel()
        for thread in self._threads:
            thread.client.restart()
        self._asked = None
        self._refresh(run=self.live)

    def cancel(self) -> None:
        self.generator.client.cancel(Generate)
        self._stop_check()
        self._run_wanted, self.activity = False, None
        if self._needs_download:
            self._may_download.discard(self.experiment.model)
        self.activity_changed.emit()
        self.notice_changed.emit()
        if self.board.columns:
            self.board_changed.emit()  # a preview goes with its job

    def cancel_by_user(self) -> None:
        """This also gives up a plug-in that is loading, which a change of model or workspace must not."""
        self.plugins.cancel()
        self.cancel()

    def notify(self, notice: Notice | None) -> None:
        self._notice = notice
        if notice:
            logging.getLogger(__name__).info("Notice: %s", notice.message)
        self.notice_changed.emit()

    def show_problem(self, message: str) -> None:
        self.notify(Notice(message))

    def dismiss(self) -> None:
        self.remark = ""
        self.notify(None)

    @property
    def _threads(self) -> tuple[EngineThread[Any], ...]:
        return self.reader, self.generator, self.scorer, self.analyst

    @property
    def _needs_download(self) -> bool:
        return self.described is not None and self.described.download_bytes is not None

    @property
    def _awaits_consent(self) -> bool:
        return self._needs_download and self.experiment.model not in self._may_download

    def _offer_retry(self, message: str) -> None:
        self.notify(Notice(message, "Try again", self.generate))

    def _use_new_plugin(self) -> None:
        self._refresh(run=self.live)

    def _stop_check(self) -> None:
        if self.activity and isinstance(self.activity.job, CheckModel):
            self.generator.client.cancel(CheckModel)
            self.check_stopped.emit()

    def _download(self) -> None:
        self._may_download.add(self.experiment.model)
        self.generate()

    def _refresh(self, *, run: bool = False) -> None:
        experiment = self.experiment
        swaps = tuple(
            swap for swap in (*(part.swap for part in experiment.earlier), experiment.swap) if swap is not None
        )
        job = Describe(experiment.model, experiment.prompt, experiment.length, swaps)
        if job != self._asked:
            if self._asked and job.model != self._asked.model:
                self.described = None
                self.reader.client.cancel(Describe)
                self.cancel()
            self._asked, self.is_described, self._notice = job, False, None
            self.reader.client.submit(job)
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
        job = Generate(self.workspace, tuple(self.board.wanted()), self.wants_attention)
        missing = self.board.missing()
        self._run_wanted = False
        running = self.activity
        is_same = running and isinstance(running.job, Generate) and set(job.cells) == set(running.job.cells)
        if running and is_same and missing <= running.missing:
            return
        self._stop_check()
        self.activity = Activity(
            job, self.activity.progress if self.activity else Progress("Starting the engine"), missing
        )
        self.generator.client.submit(job)
        self.activity_changed.emit()

    def _on_reader_event(self, event: Event[object]) -> None:
        match event.content:
            case Failed(message) if event.job is self._asked:
                self.described = None
                self._notice = Notice(message, "Try again", self.generate)
                self._refresh()
            case LacksBase(message) if event.job is self._asked:
                self.described = None
                self._notice = Notice(message, "Choose base…", self.base_wanted.emit)
                self._refresh()
            case Described() if event.job is self._asked:
                self.described, self.is_described = event.content, True
                self._refresh()

    def _on_generator_event(self, event: Event[object]) -> None:
        activity = self.activity if self.activity and event.job is self.activity.job else None
        match event.content:
            case Failed(message) if activity:
                self._offer_retry(message)
            case Generated(cell, outcome):
                self.board.accept(cell, outcome)
                if self.described and self._needs_download and cell.model == self.experiment.model:
                    self.described = replace(self.described, download_bytes=None)
                if activity and isinstance(event.job, Generate):
                    outdated = (self.board.missing() & set(event.job.cells)) - activity.missing
                    activity.total += len(outdated)
                    activity.missing = (activity.missing - {cell}) | outdated
                    activity.update(Progress.generating(0.0))
                self.board_changed.emit()
            case Previewed() as preview if activity:
                activity.preview = preview
                self.board_changed.emit()
            case Progress() as progress if activity:
                activity.update(progress)
            case Finished() if activity:
                self.activity = None
        self.activity_changed.emit()
