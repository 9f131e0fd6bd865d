"""The jobs of the generator and the scorer, which need a model."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar
from uuid import UUID, uuid4

from padtone_engine.core.attention import Focus
from padtone_engine.core.laws import Verdict
from padtone_engine.core.options import Options
from padtone_engine.core.result import Progress, Result
from padtone_engine.jobs.protocol import Job, Send
from padtone_engine.jobs.replies import AttentionMaps, Generated, PluginLoaded, Previewed, Scored
from padtone_engine.planning.study import Study
from padtone_engine.planning.sweep import Sweep
from padtone_engine.statistics.audit import Audit
from padtone_engine.statistics.effects import CausalMap

if TYPE_CHECKING:
    from padtone_engine.jobs.services.generator import Generator
    from padtone_engine.jobs.services.scorer import ImageScorer


@dataclass(frozen=True)
class Generate(Job["Generator", Generated | Previewed]):
    workspace: Path
    cells: tuple[Options, ...]
    wants_attention: bool = False  # capture it even where that rules out a shortcut

    def run(self, service: "Generator", send: Send[Generated | Previewed]) -> None:
        service.generate(self.workspace, self.cells, self.wants_attention, send)


@dataclass(frozen=True)
class CaptureAttention(Job["Generator", AttentionMaps]):
    workspace: Path
    images: tuple[tuple[Options, str], ...]  # each with its request's key
    focus: Focus

    def run(self, service: "Generator", send: Send[AttentionMaps]) -> None:
        for options, key in self.images:
            send(AttentionMaps(key, service.capture_attention(self.workspace, options, key, self.focus, send)))


@dataclass(frozen=True)
class CheckModel(Job["Generator", Verdict]):
    options: Options

    def run(self, service: "Generator", send: Send[Verdict]) -> None:
        for verdict in service.check(self.options, send):
            send(verdict)


@dataclass(frozen=True, eq=False)
class RunStudy(Job["Generator", None]):
    """It sends only progress: the results are read from the workspace."""

    workspace: Path
    study: Study
    run_id: UUID = field(default_factory=uuid4)  # the same after an interruption

    def run(self, service: "Generator", send: Send[None]) -> None:
        send(Progress("Checking the study"))
        service.run_study(self.workspace, self.study, self.run_id, send)


@dataclass(frozen=True, eq=False)
class RunSweep(Job["Generator", CausalMap]):
    """It makes the draft and then the exact cells, and sends the map from time to time as it fills."""

    workspace: Path
    sweep: Sweep
    run_id: UUID = field(default_factory=uuid4)

    def run(self, service: "Generator", send: Send[CausalMap]) -> None:
        service.run_sweep(self.workspace, self.sweep, self.run_id, send)


@dataclass(frozen=True)
class RunAudit(Job["Generator", Audit]):
    workspace: Path
    options: Options
    scorer: str | None
    prompts: str | None

    def run(self, service: "Generator", send: Send[Audit]) -> None:
        send(service.audit(self.workspace, self.options, self.scorer, self.prompts, send))


@dataclass(frozen=True)
class LoadPlugin(Job["Generator", PluginLoaded]):
    """It runs the file's code."""

    is_setup: ClassVar[bool] = True
    path: Path

    def run(self, service: "Generator", send: Send[PluginLoaded]) -> None:
        send(Progress(f"Loading {self.path.name}"))
        send(service.load_plugin(self.path))


@dataclass(frozen=True)
class Score(Job["ImageScorer", Scored]):
    workspace: Path
    scorer: str
    pairs: tuple[tuple[Result, Result | None], ...]  # each image with its full run

    def run(self, service: "ImageScorer", send: Send[Scored]) -> None:
        send(Progress("Loading the scorer"))
        send(service.score(self.workspace, self.scorer, self.pairs, send))
