"""Makes a study's images, in this process or on one of a cluster's workers."""

import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import torch

from padtone_engine.core.errors import AbsentError, PadtoneError
from padtone_engine.core.options import Options
from padtone_engine.core.request import EditCode, Weights
from padtone_engine.core.result import OnProgress, Progress, Result, ignore
from padtone_engine.core.scorers import NONE, ScorerChoice, Sources
from padtone_engine.generation.drafts import draft
from padtone_engine.generation.image_jobs import ImageJob, generate_images
from padtone_engine.generation.model_cache import ModelCache, ModelSpec
from padtone_engine.generation.roundings import can_go_on
from padtone_engine.measures.scorer import Scorer
from padtone_engine.models.checkpoints.checkpoint import open_checkpoint
from padtone_engine.models.devices import choose_device, failures_explained, gpu_room
from padtone_engine.planning.plan import Plan
from padtone_engine.prompts.sets import Averaged
from padtone_engine.sites.plugins import PluginFunction, edit_as_it_was
from padtone_engine.studies.preview import require_spans
from padtone_engine.workspace.drafts import StoredDraft
from padtone_engine.workspace.ledger import Item
from padtone_engine.workspace.store import Workspace

# What a GPU must have left, beside the model, to hold the scorers too.
_SCORER_ROOM = 8 * 10**9
_DRAFT_SECONDS = 0.3  # between deliveries


class Job(NamedTuple):
    arm: int
    prompt: int
    replicate: int
    options: Options
    averaged: Averaged | None  # as the study read them when it began
    edit: tuple[Path | None, EditCode] | None  # the plug-in, and what its edit was then
    absence: str | None = None  # why the prompt is left out: it has an empty field

    def failed(self, reason: str) -> "Outcome":
        return Outcome(Item(self.arm, self.prompt, self.replicate, self.options.seed, "failed", reason=reason))


class Outcome(NamedTuple):
    item: Item
    result: Result | None = None


@dataclass(frozen=True)
class Task:
    jobs: Sequence[Job]
    weights: Weights  # what the jobs' model must still be
    scorers: ScorerChoice
    remembers: bool  # later tasks have the same prompt and seed, or its cells start from their base's blocks


@dataclass(frozen=True)
class DraftTask:
    """The cells of a causal map for one prompt and seed, with the map's two ends."""

    base: Job
    donor: Job
    cells: Sequence[Job]
    weights: Weights


class Worker:
    def __init__(self, models: ModelCache | None = None) -> None:
        self.models = models or ModelCache()
        self._scorer: Scorer | None = None

    def describe(
        self, options: Options, scorers: ScorerChoice, on_progress: OnProgress, began: Sequence[Weights] = ()
    ) -> tuple[Weights, Sources]:
        """This downloads whatever is not here. `began` are the weights of the study that this may resume."""
        spec = ModelSpec.resolve(open_checkpoint(options.model), options, on_progress)
        earlier = next((one for one in began if one == spec.weights.rounded(one.rounding)), None)
        if earlier and can_go_on(earlier, spec.device):
            spec = spec.rounded(earlier.rounding)
        elif spec.weights.rounding == "compiled" and self.models.get(spec, on_progress).paths.obstacle:
            spec = spec.rounded(None)
        if self._scorer and self._scorer.sources.problems:
            self._scorer = None  # it may load now
        if scorers != (NONE, NONE) and not self._holds(scorers):
            self.models.get(spec, on_progress)  # so that the scorer takes only the room that is left
            on_progress(Progress("Loading the scorer"))
        return spec.weights, self.scorer(scorers, options.device, on_progress).sources

    def scorer(self, choice: ScorerChoice, device_name: str | None, on_progress: OnProgress = ignore) -> Scorer:
        if self._scorer is None or not self._holds(choice):
            self._scorer = None
            self._scorer = Scorer(choice, spare_device(device_name), on_progress)
        return self._scorer

    def _holds(self, choice: ScorerChoice) -> bool:
        return self._scorer is not None and self._scorer.choice == choice and not self._scorer.changed_file()

    def make(self, task: Task, workspace: Workspace | None, on_progress: OnProgress) -> list[Outcome]:
        spec = _spec_for(task.jobs[0], task.weights, on_progress)
        outcomes, todo = [], list[tuple[Job, ImageJob]]()
        for job in task.jobs:
            edit = edit_as_it_was(*job.edit) if job.edit else None
            try:
                image = _image_job(spec, job, edit)
            except PadtoneError as error:
                outcomes.append(_outcome(job, error))
                continue
            if stored := workspace and workspace.find(image.request.key, image.options):
                outcomes.append(_outcome(job, stored))
            else:
                todo.append((job, image))
        images = [image for _, image in todo]
        generated = generate_images(images, self.models, on_progress, remembers=task.remembers)
        return outcomes + [_outcome(job, outcome) for (job, _), outcome in zip(todo, generated, strict=True)]

    def draft(self, task: DraftTask, deliver: Callable[[list[StoredDraft]], None], on_progress: OnProgress) -> None:
        """It delivers from time to time, and also when it is interrupted."""
        spec, plans = _spec_for(task.base, task.weights, on_progress), list[Plan | None]()
        for job in (task.base, task.donor, *task.cells):
            try:
                plans.append(_image_job(spec, job, None).plan)
            except AbsentError:
                plans.append(None)
        base, donor, *cells = plans
        suited = {place: plan for place, plan in enumerate(cells) if base and donor and plan}
        ready = [StoredDraft(*job[:3], None, None) for place, job in enumerate(task.cells) if place not in suited]
        if not (base and donor and suited):
            deliver(ready)
            return
        jobs, due = [task.cells[place] for place in suited], time.monotonic() + _DRAFT_SECONDS
        with failures_explained(spec.device), ExitStack() as scope:
            loaded = self.models.get(spec, on_progress)
            execution = scope.enter_context(loaded.running(base.settings, len(jobs), on_progress))
            try:
                for drafts in draft(
                    loaded.executor,
                    (base, donor),
                    list(suited.values()),
                    lambda done: on_progress(Progress.generating(done)),
                    execution,
                ):
                    ready += [StoredDraft(*jobs[one.cell][:3], one.change, one.gap) for one in drafts]
                    if time.monotonic() >= due:
                        loaded.check_unchanged()
                        deliver(ready)
                        ready, due = [], time.monotonic() + _DRAFT_SECONDS
            finally:
                loaded.check_unchanged()
                deliver(ready)


def _spec_for(job: Job, weights: Weights, on_progress: OnProgress) -> ModelSpec:
    spec = ModelSpec.resolve(open_checkpoint(job.options.model), job.options, on_progress).rounded(weights.rounding)
    if spec.weights != weights:
        raise PadtoneError(
            f"The files or the device of {job.options.model} are not those that this study started with."
        )
    return spec


def _image_job(spec: ModelSpec, job: Job, edit: PluginFunction | None) -> ImageJob:
    if job.absence:
        raise AbsentError(job.absence)
    image = ImageJob.with_model(spec, job.options, job.averaged, edit)
    require_spans(job.options, image.plan.tokens)
    return image


def spare_device(name: str | None) -> torch.device:
    """For a network that runs beside the model."""
    device = choose_device(name)
    return device if (gpu_room(device) or 0) >= _SCORER_ROOM else torch.device("cpu")


def _outcome(job: Job, outcome: Result | PadtoneError) -> Outcome:
    if isinstance(outcome, AbsentError):
        return Outcome(job.failed(str(outcome)).item._replace(state="skipped"))
    if isinstance(outcome, PadtoneError):
        return job.failed(str(outcome))
    if outcome.provenance.blanked:
        return job.failed("The checkpoint's safety checker blanked this image.")._replace(result=outcome)
    return Outcome(Item(job.arm, job.prompt, job.replicate, job.options.seed, "done", outcome.request.key), outcome)
