"""Runs a study to its end, or goes on with one: it makes what is planned and not yet in the workspace."""

import json
from collections.abc import Iterator, Sequence
from itertools import islice, product
from pathlib import Path
from typing import get_args

from padtone_engine.core.conditions import Condition
from padtone_engine.core.fields import EmptyFieldError, filled, literal
from padtone_engine.core.measures import Measure
from padtone_engine.core.options import Options
from padtone_engine.core.request import METHOD_VERSION, Settings, Weights
from padtone_engine.core.result import OnProgress, Phase, Progress, ignore
from padtone_engine.core.scorers import ScorerChoice, Source, Sources, choose_judge, choose_scorers
from padtone_engine.core.settings import MAX_SEED
from padtone_engine.generation.batching import task_size
from padtone_engine.planning.study import Kind, Study, Variant
from padtone_engine.planning.study_files import with_paths_from
from padtone_engine.prompts.files import Prompt
from padtone_engine.prompts.sets import prompts_to_average, usual_prompts
from padtone_engine.sites.plugins import find_edit
from padtone_engine.statistics.report import Report, read_report
from padtone_engine.studies.measuring import Measuring, check_measures, instrument_of
from padtone_engine.studies.pool import WorkerPool
from padtone_engine.studies.preview import check_study
from padtone_engine.studies.result_writer import ResultWriter
from padtone_engine.studies.worker import Job, Task
from padtone_engine.workspace.ledger import Ledger, StudyRecord, VariantRecord, arm_ids, study_names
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
        self._edits = {edit.code.name: (edit.plugin, edit.code) for edit in edits if edit}
        self._settings = check_study(study, self._prompts)
        self._judges = check_measures(study, self._prompts)
        # A map of one prompt shows the grid's own seeds.
        self._counts_seeds = kind == "sweep" and len(self._prompts) == 1 and isinstance(study.seed, int)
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
        began = [one.weights for name in self._forerunners() for one in Ledger(self._workspace, name).record.variants]
        for variant, settings in zip(study.variants, self._settings, strict=True):
            scorers = self._scorers(variant.options.model)
            weights, sources = self._pool.describe(variant.options, scorers, on_progress, began)
            for problem in sources.problems:
                on_progress(Progress(f"{problem} The images are made without it.", is_warning=True))
            instruments = [self._instrument(measure, variant, sources, on_progress) for measure in study.measures]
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
                    instruments=tuple(instruments),
                )
            )
        source = study.prompt_source
        record = StudyRecord(
            kind=self._kind,
            study=study.model_copy(update={"prompts": None}),
            prompts=len(self._prompts),
            repeats=len(self._prompts) - len({one.prompt for one in self._prompts}),
            prompt_set=Path(source).name if isinstance(source, str) else "its own list",
            variants=tuple(variants),
        )
        return Ledger.begin(self._workspace, record, self._prompts)

    def _forerunners(self) -> list[str]:
        """The studies whose images this one goes on from, and whose rounding it therefore keeps."""
        return [name for name in study_names(self._workspace, get_args(Kind)) if name == self._study.name]

    def _instrument(self, measure: Measure, variant: Variant, sources: Sources, on_progress: OnProgress) -> Source:
        judge = self._judges[choose_judge(variant.options.model, measure.judge)] if measure.question else None
        return instrument_of(measure, judge, sources.clip, self._pool, self._study.device, on_progress)

    def _run_variant(self, ledger: Ledger, on_progress: OnProgress) -> None:
        variant, variants = ledger.record.variants[self._place], len(ledger.record.variants)
        scorers = self._scorers(variant.options.model)
        if self._writer is None:
            ledger.mark_lost(self._lost(ledger.keys(variant), on_progress))
        self._writer = writer = self._writer or ResultWriter(
            ledger,
            self._place,
            lambda: self._pool.scorer(scorers, self._study.device),
            Measuring(ledger, self._place, self._pool),
        )
        writer.score({}, tick=lambda done: on_progress(Progress("Scoring stored images", done)))
        settled, writer.delivered = ledger.settled(variant), 0
        planned = len(self._prompts) * self._study.seeds * len(set(variant.arms))

        def report(progress: Progress) -> None:
            done = (self._place + min((len(settled) + writer.delivered) / planned, 1)) / variants
            on_progress(Progress.generating(done) if progress.phase is Phase.GENERATING else progress)

        def report_measuring(progress: Progress) -> None:
            writer.summarise_if_due()
            on_progress(progress)

        if len(settled) < planned:
            writer.summarise()
        for wave in self._waves(ledger, variant):
            if len(settled) < planned:
                self._pool.work(self._tasks(ledger, variant, wave, settled), self._workspace, writer.deliver, report)
            writer.measuring.finish(report_measuring)
        if writer.delivered or (ledger.summary(self._place) or ("",))[0] != ledger.stamp(variant):
            writer.summarise()

    def _lost(self, keys: list[str], on_progress: OnProgress) -> Iterator[str]:
        for place, key in enumerate(keys):
            if place % _CHECKED_BETWEEN_REPORTS == 0:
                on_progress(Progress("Checking stored images", place / len(keys)))
            if self._workspace.png(key) is None:
                yield key

    def _tasks(
        self, ledger: Ledger, variant: VariantRecord, wave: Sequence[int], settled: set[tuple[int, int, int]]
    ) -> Iterator[Task]:
        """Tasks are cut from the whole wave, so that each image has the same batch however the study is resumed."""
        conditions = {arm: variant.options.under(one) for arm, one in zip(variant.arms, self._study.arms, strict=True)}
        arms, size = dict.fromkeys(wave), task_size(variant.settings)
        if len(arms) <= size:
            size -= size % len(arms)
        plan, remembers = (
            product(range(self._study.seeds), ledger.prompts().items(), arms),
            self._kind == "sweep" or len(arms) > size,
        )
        while chunk := list(islice(plan, size)):
            jobs = [
                self._job(arm, number, replicate, conditions[arm], prompt)
                for replicate, (number, prompt), arm in chunk
                if (arm, number, replicate) not in settled
            ]
            if jobs:
                yield Task(jobs, variant.weights, self._scorers(variant.options.model), remembers)

    def _waves(self, ledger: Ledger, variant: VariantRecord) -> Iterator[Sequence[int]]:
        """Groups of arms, each of which gets all its prompts, seeds and measures before the next."""
        yield variant.arms

    def _job(self, arm: int, number: int, replicate: int, template: Options, prompt: Prompt) -> Job:
        options, seed, absence = template, 0, None
        try:
            seed = self._seed(prompt, replicate)
            options = filled(template, prompt.values)
        except EmptyFieldError as error:
            absence = str(error)
        options = options.model_copy(update={"prompt": prompt.prompt, "seed": seed})
        averaged, edit = self._means.get(options.mean_of or ""), self._edits.get(options.edit or "")
        return Job(arm, number, replicate, options, averaged, edit, absence)

    def _seed(self, prompt: Prompt, replicate: int) -> int:
        if self._counts_seeds:
            return (int(self._study.seed) + replicate) % (MAX_SEED + 1)
        return self._study.seed_of(prompt, replicate)

    def _scorers(self, model: str) -> ScorerChoice:
        return choose_scorers(model, self._study.scorer, self._study.kid_features)

    def _identity(self, variant: Variant, weights: Weights, settings: Settings, condition: Condition) -> str:
        """All that decides an arm's images, besides the prompt and the replicate."""
        if any(part.fill == "mean" for part in condition.interventions):
            read = self._means.get(condition.mean_of or "") or prompts_to_average(usual_prompts(variant.options.model))
            condition = condition.model_copy(update={"mean_of": read[1]})
        edit = [self._edits[condition.edit][1]] if condition.edit else []
        decisive = weights, settings, literal(condition), *edit
        parts: list[object] = [part.model_dump(mode="json", exclude_none=True) for part in decisive]
        if self._study.fields_of(condition):  # "{colour}" as a template is not "{colour}" as text
            parts += [self._study.negative, condition.model_dump(mode="json", exclude_none=True)]
        return json.dumps(
            [METHOD_VERSION, self._study.seed, self._counts_seeds, self._study.length == "prompt", parts],
            sort_keys=True,
        )


def run_study(
    study: Study, workspace: str | Path | None = None, on_progress: OnProgress = ignore, pool: WorkerPool | None = None
) -> Report:
    return read_report(StudyRun(study, Workspace(workspace), pool).go(on_progress))
