"""How far the running job has come."""

import time
from dataclasses import dataclass, field
from typing import Any

from padtone_engine.core.options import Options
from padtone_engine.core.result import Phase, Progress
from padtone_engine.jobs.protocol import Job
from padtone_engine.jobs.replies import Previewed
from padtone_engine.wording.phrases import duration


@dataclass
class Activity:
    job: Job[Any, object]
    progress: Progress
    missing: set[Options] = field(default_factory=set)  # the images that it has yet to make
    preview: Previewed | None = None

    def __post_init__(self) -> None:
        self.total = len(self.missing)
        self._since = (time.monotonic(), 0.0)

    def update(self, progress: Progress) -> None:
        is_new_stage, self.progress = progress.stage != self.progress.stage or not self._since[1], progress
        if is_new_stage:
            self._since = (time.monotonic(), self.done or 0.0)

    @property
    def done(self) -> float | None:
        if self.progress.done is None or self.progress.phase is not Phase.GENERATING or not self.total:
            return self.progress.done
        return min(1.0, (self.total - len(self.missing) + self.progress.done) / max(self.total, 1))

    @property
    def seconds_left(self) -> float:
        """At the pace since this stage began, or 0 if that is not known yet."""
        done, (began, done_then) = self.done or 0.0, self._since
        return (time.monotonic() - began) * (1 - done) / (done - done_then) if done > done_then else 0.0

    @property
    def text(self) -> str:
        if self.done is None:
            return f"{self.progress.stage}…"
        is_counted = self.total and self.progress.phase is Phase.GENERATING
        count = f"{self.total - len(self.missing)} of {self.total} images" if is_counted else f"{self.done:.0%}"
        text = f"{self.progress.stage} · {count}"
        if (seconds := self.seconds_left) >= 1:
            text += f" · about {duration(seconds)} left"
        return text
