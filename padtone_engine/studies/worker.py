"""Makes a study's images, in this process or on one of a cluster's workers."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch

from padtone_engine.generation.holder import ModelHolder, Wanted
from padtone_engine.generation.orders import Order, fulfil
from padtone_engine.models.checkpoint import open_checkpoint
from padtone_engine.models.devices import choose_device, gpu_room
from padtone_engine.scoring.scorer import Scorer
from padtone_engine.spec.errors import AbsentError, PadtoneError
from padtone_engine.spec.options import Options
from padtone_engine.spec.prompt_sets import Averaged
from padtone_engine.spec.request import Weights
from padtone_engine.spec.result import OnProgress, Progress, Result, ignore
from padtone_engine.spec.scorers import NONE, ScorerChoice, Sources
from padtone_engine.studies.preview import require_spans
from padtone_engine.workspace.ledger import Item
from padtone_engine.workspace.store import Workspace

# What a GPU must have left, beside the model, to hold the scorers too.
_SCORER_ROOM = 8 * 10**9


class Job(NamedTuple):
    arm: int
    prompt: int
    replicate: int
    options: Options
    averaged: Averaged | None  # as the study read them when it began

    def failed(self, reason: str) -> "Made":
        return Made(Item(self.arm, self.prompt, self.replicate, self.options.seed, "failed", reason=reason))


class Made(NamedTuple):
    item: Item
    result: Result | None = None


@dataclass(frozen=True)
class Task:
    jobs: Sequence[Job]
    weights: Weights  # what the jobs' model must still be
    scorers: ScorerChoice
    remembers: bool  # later tasks have the same prompt and seed


class Worker:
    def __init__(self, models: ModelHolder | None = None) -> None:
        self.models = models or ModelHolder()
        self._scorer: Scorer | None = None

    def describe(self, options: Options, scorers: ScorerChoice, on_progress: OnProgress) -> tuple[Weights, Sources]:
        """This downloads whatever is not here."""
        wanted = Wanted.resolve(open_checkpoint(options.model), options, on_progress)
        if self._scorer and self._scorer.sources.problems:
            self._scorer = None  # it may load now
        if scorers != (NONE, NONE) and not self._holds(scorers):
            self.models.get(wanted, on_progress)  # so that the scorer takes only the room that is left
            on_progress(Progress("Loading the scorer"))
        return wanted.weights, self.scorer(scorers, options.device, on_progress).sources

    def scorer(self, choice: ScorerChoice, device_name: str | None, on_progress: OnProgress = ignore) -> Scorer:
        if self._scorer is None or not self._holds(choice):
            self._scorer, device = None, choose_device(device_name)
            has_room = (gpu_room(device) or 0) >= _SCORER_ROOM
            self._scorer = Scorer(choice, device if has_room else torch.device("cpu"), on_progress)
        return self._scorer

    def _holds(self, choice: ScorerChoice) -> bool:
        return self._scorer is not None and self._scorer.choice == choice and not self._scorer.changed_file()

    def make(self, task: Task, workspace: Workspace | None, on_progress: OnProgress) -> list[Made]:
        first = task.jobs[0].options
        wanted = Wanted.resolve(open_checkpoint(first.model), first, on_progress)
        if wanted.weights != task.weights:
            raise PadtoneError(f"The files or the device of {first.model} are not those that this study started with.")
        made, todo = [], list[tuple[Job, Order]]()
        for job in task.jobs:
            try:
                order = Order.with_model(wanted, job.options, job.averaged)
                require_spans(job.options, order.plan.tokens)
            except PadtoneError as error:
                state = "skipped" if isinstance(error, AbsentError) else "failed"
                made.append(Made(job.failed(str(error)).item._replace(state=state)))  # type: ignore[arg-type]
                continue
            if stored := workspace and workspace.find(order.request.key, order.options):
                made.append(_outcome(job, stored))
            else:
                todo.append((job, order))
        orders = [order for _, order in todo]
        outcomes = fulfil(orders, self.models, on_progress, remembers=task.remembers)
        return made + [_outcome(job, outcome) for (job, _), outcome in zip(todo, outcomes, strict=True)]


def _outcome(job: Job, outcome: Result | PadtoneError) -> Made:
    if isinstance(outcome, PadtoneError):
        return job.failed(str(outcome))
    if outcome.provenance.blanked:
        return job.failed("The checkpoint's safety checker blanked this image.")._replace(result=outcome)
    return Made(Item(job.arm, job.prompt, job.replicate, job.options.seed, "done", outcome.request.key), outcome)
