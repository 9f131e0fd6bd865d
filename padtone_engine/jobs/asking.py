"""The scorer's jobs that put a question to a judge."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from padtone_engine.core.measures import Region
from padtone_engine.core.scorers import Source
from padtone_engine.jobs.protocol import Job, Send
from padtone_engine.workspace.measurements import Measurement

if TYPE_CHECKING:
    from padtone_engine.jobs.services.scorer import ImageScorer


class Inquiry(NamedTuple):
    """All that an answer depends on, besides its image."""

    workspace: Path
    judge: str
    question: str
    region: Region | None


@dataclass(frozen=True)
class Answered:
    inquiry: Inquiry
    source: Source
    replies: dict[str, Measurement]  # by the images' keys: the probability, and the answer as its note


@dataclass(frozen=True)
class Ask(Job["ImageScorer", Answered]):
    """It answers in parts, and can be interrupted between them."""

    inquiry: Inquiry
    keys: tuple[str, ...]
    device: str | None  # the image model's

    def run(self, service: "ImageScorer", send: Send[Answered]) -> None:
        for answered in service.ask(self.inquiry, self.keys, self.device, send):
            send(answered)


@dataclass(frozen=True)
class FreeJudge(Job["ImageScorer", None]):
    def run(self, service: "ImageScorer", send: Send[None]) -> None:
        service.free_judge()
