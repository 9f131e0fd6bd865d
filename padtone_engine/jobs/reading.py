"""The reader's jobs, which need a model's tokenizer but not its weights."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from padtone_engine.core.result import Progress
from padtone_engine.core.settings import Length
from padtone_engine.jobs.protocol import Job, Send, SimpleJob
from padtone_engine.jobs.replies import ColumnChoice, Described, LacksBase, SweepCost
from padtone_engine.planning.study import Study
from padtone_engine.planning.sweep import Sweep
from padtone_engine.prompts.files import AmbiguousColumnError, Prompt
from padtone_engine.prompts.sample import PromptSample, sample_prompts
from padtone_engine.prompts.sets import file_notes

if TYPE_CHECKING:
    from padtone_engine.jobs.services.reader import Reader
    from padtone_engine.studies.preview import Preview
    from padtone_engine.studies.prompt_preview import PromptPreview


@dataclass(frozen=True)
class Describe(Job["Reader", Described | LacksBase]):
    model: str
    prompt: str
    length: Length
    swaps: tuple[str, ...] = ()

    def run(self, service: "Reader", send: Send[Described | LacksBase]) -> None:
        send(Progress("Reading the tokenizer"))
        send(service.describe(self.model, self.prompt, self.length, self.swaps))


@dataclass(frozen=True)
class PreviewStudy(Job["Reader", "Preview | ColumnChoice"]):
    workspace: Path
    study: Study

    def run(self, service: "Reader", send: "Send[Preview | ColumnChoice]") -> None:
        send(service.preview_study(self.workspace, self.study))


@dataclass(frozen=True)
class PreviewPrompt(Job["Reader", "PromptPreview"]):
    study: Study
    prompt: Prompt
    fields: tuple[str, ...]

    def run(self, service: "Reader", send: "Send[PromptPreview]") -> None:
        send(service.preview_prompt(self.study, self.prompt, self.fields))


@dataclass(frozen=True)
class SamplePrompts(SimpleJob[PromptSample | ColumnChoice]):
    source: str | tuple[str | Prompt, ...]
    column: str | None
    first: int | None

    def reply(self) -> PromptSample | ColumnChoice:
        try:
            return sample_prompts(self.source, self.column, self.first)
        except AmbiguousColumnError as error:
            return ColumnChoice(error.candidates)


@dataclass(frozen=True)
class EstimateSweep(Job["Reader", SweepCost]):
    workspace: Path
    sweep: Sweep

    def run(self, service: "Reader", send: Send[SweepCost]) -> None:
        send(service.sweep_cost(self.workspace, self.sweep))


@dataclass(frozen=True)
class ReadPromptNotes(SimpleJob[list[str]]):
    source: str

    def reply(self) -> list[str]:
        return file_notes(self.source)
