"""Runs a study to its end, or goes on with one: it makes what is planned and not yet in the workspace."""

import json
from collections.abc import Iterator
from itertools import islice, product
from pathlib import Path

from padtone_engine.core.conditions import Condition
from padtone_engine.core.request import METHOD_VERSION, Settings, Weights
from padtone_engine.core.result import OnProgress, Phase, Progress, ignore
from padtone_engine.core.scorers import ScorerChoice, choose_scorers
from padtone_engine.core.settings import MAX_SEED
from padtone_engine.generation.batching import task_size
from padtone_engine.planning.study import Kind, Study, Variant, derived_seed
from padtone_engine.planning.study_files import with_paths_from
from padtone_engine.prompts.files import Prompt
from padtone_engine.prompts.sets import prompts_to_average, usual_prompts
from padtone_engine.sites.plugins import find_edit
from padtone_engine.statistics.report import Report, read_report
from padtone_engine.studies.pool import WorkerPool
from padtone_engine.studies.preview import check_study
from padtone_engine.studies.result_writer import ResultWriter
from padtone_engine.studies.worker import Job, Task
from padtone_engine.workspace.ledger import Ledger, StudyRecord, VariantRecord, arm_ids
from padtone_engine.workspace.locks import running
from padtone_engine.workspace.store import Workspace

_CHECKED_BETWEEN_REPORTS = 64


class StudyRun:
    """`go` can be interrupted and called again, and then loses no more than one task."""

    def __init__(
        self, study: Study, workspace: Workspace, pool: WorkerPool | None = None, kind: Kind = "study"
    ) -> None:
        study = with_paths_from(study, Path.cwd())  # so that it can be resumed from anywhere
        self._study, self._workspace, self._pool, self._kind = study, workspace, pool or WorkerPool(), kind
        self._prompts = study.read_prompts()
        self._means = {one.mean_of: prompts_to_average(one.mean_of) for one in study.arms if one.mean_of}
        edits = (find_edit(one.edit) for one in study.arms)
        self._edits = {edit.code.name: (edit.plugin, edit.code) for edit in edits if edit and edit.plugin}
        self._settings = check_study(study, self._prompts)
        self.ledger: Ledger | None = None
        self._writer: ResultWriter | None = None
        self._place = 0

    def go(self, on_progress: OnProgress = ignore) -> Ledger:
        with running(self._workspace, self._study.name):
            self.ledger = ledger = self.ledger or self._begin(on_progress)
            ledger.require_current()
            while self._place < len(ledger.record.variants):
                self._run_variant(ledger, on_progress)
                self._place, self._writer = self._place + 1, None
        return ledger

    def _begin(self, on_progress: OnProgress) -> Ledger:
        study, variants = self._study, []
        for variant, settings in zip(study.variants, self._settings, strict=True):
            weights, sources = self._pool.describe(variant.options, self._scorers(variant.options.model), on_progress)
            for problem in sources.problems:
                on_progress(Progress(f"{problem} The images are made without it.", is_warning=True))
            arms = arm_ids(
                self._workspace, [self._identity(variant, weights, settings, arm.condition) for arm in study.arms]
            )
            variants.append(
                VariantRecord(
                    label=variant.label,
                    options=variant.options,
                    weights=weights,
                    settings=settings,
                    sources=sources,
                    arms=arms,
                    edits=tuple(code for _, code in self._edits.values()),
                )
            )
        source = study.prompts or usual_prompts(study.model[0])
        record = StudyRecord(
            kind=self._kind,
            study=study.model_copy(update={"prompts": None}),
            prompts=len(self._prompts),
            prompt_set=Path(source).name if isinstance(source, str) else "its own list",
            variants=tuple(variants),
        )
        return Ledger.begin(self._workspace, record, self._prompts)

    def _run_variant(self, ledger: Ledger, on_progress: OnProgress) -> None:
        variant, variants = ledger.record.variants[self._place], len(ledger.record.variants)
        scorers = self._scorers(variant.options.model)
        if self._writer is None:
            ledger.mark_lost(self._lost(ledger.keys(variant), on_progress))
        self._writer = writer = self._writer or ResultWriter(
            ledger, self._place, lambda: self._pool.worker.scorer(scorers, self._study.device)
        )
        writer.score({}, tick=lambda done: on_progress(Progress("Scoring stored images", done)))
        settled, writer.delivered = ledger.settled(variant), 0
        planned = len(self._prompts) * self._study.seeds * len(set(variant.arms))

        def report(progress: Progress) -> None:
            done = (self._place + min((len(settled) + writer.delivered) / planned, 1)) / variants
            on_progress(Progress.generating(done) if progress.phase is Phase.GENERATING else progress)

        if len(settled) < planned:
            writer.summarise()
            self._pool.work(self._tasks(ledger, variant, settled), self._workspace, writer.deliver, report)
        if writer.delivered or (ledger.summary(self._place) or ("",))[0] != ledger.stamp(variant):
            writer.summarise()

    def _lost(self, keys: list[str], on_progress: OnProgress) -> Iterator[str]:
        for place, key in enumerate(keys):
            if place % _CHECKED_BETWEEN_REPORTS == 0:
                on_progress(Progress("Checking stored images", place / len(keys)))
            if self._workspace.png(key) is None:
                yield key

    def _tasks(self, ledger: Ledger, variant: VariantRecord, settled: set[tuple[int, int, int]]) -> Iterator[Task]:
        """Tasks are cut from the whole plan, so that each image has the same batch however the study is resumed."""
        conditions = {arm: variant.options.under(one) for arm, one in zip(variant.arms, self._study.arms, strict=True)}
        size = task_size(variant.settings)
        if len(conditions) <= size:
            size -= size % len(conditions)
        plan = product(range(self._study.seeds), ledger.prompts().items(), conditions)
        while chunk := list(islice(plan, size)):
            jobs = [
                Job(
                    arm,
                    number,
                    replicate,
                    conditions[arm].model_copy(update={"prompt": prompt.prompt, "seed": self._seed(prompt, replicate)}),
                    self._means.get(conditions[arm].mean_of or ""),
                    self._edits.get(conditions[arm].edit or ""),
                )
                for replicate, (number, prompt), arm in chunk
                if (arm, number, replicate) not in settled
            ]
            if jobs:
                yield Task(jobs, variant.weights, self._scorers(variant.options.model), len(conditions) > size)

    def _seed(self, prompt: Prompt, replicate: int) -> int:
        base = self._study.seed
        return (
            (base + replicate) % (MAX_SEED + 1)
            if self._kind == "sweep"
            else derived_seed(base, prompt.prompt, replicate)
        )

    def _scorers(self, model: str) -> ScorerChoice:
        return choose_scorers(model, self._study.scorer, self._study.kid_features)

    def _identity(self, variant: Variant, weights: Weights, settings: Settings, condition: Condition) -> str:
        """All that decides an arm's images, besides the prompt and the replicate."""
        if any(part.fill == "mean" for part in condition.interventions):
            read = self._means.get(condition.mean_of or "") or prompts_to_average(usual_prompts(variant.options.model))
            condition = condition.model_copy(update={"mean_of": read[1]})
        edit = [self._edits[condition.edit][1]] if condition.edit else []
        parts = [part.model_dump(mode="json", exclude_none=True) for part in (weights, settings, condition, *edit)]
        return json.dumps(
            [METHOD_VERSION, self._study.seed, self._kind == "sweep", self._study.length == "prompt", parts],
            sort_keys=True,
        )


def run_study(
    study: Study, workspace: str | Path | None = None, on_progress: OnProgress = ignore, pool: WorkerPool | None = None
) -> Report:
    return read_report(StudyRun(study, Workspace(workspace), pool).go(on_progress))
