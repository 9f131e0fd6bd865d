"""Makes a causal map, by running its sweep as a study: first its draft if that is wanted, then its exact cells."""

from collections.abc import Iterator, Sequence
from itertools import product
from pathlib import Path
from typing import Any, Literal

from padtone_engine.core.errors import PadtoneError
from padtone_engine.core.options import Options
from padtone_engine.core.result import OnProgress, Phase, Progress, ignore
from padtone_engine.core.scorers import NONE
from padtone_engine.planning.sweep import FIRST_CELL, FULL, OTHER_END, Sweep, SweepPlan
from padtone_engine.prompts.files import Prompt
from padtone_engine.statistics.drafts import read_cell_drafts, strongest_first
from padtone_engine.statistics.effects import CausalMap, read_map
from padtone_engine.studies.pool import WorkerPool
from padtone_engine.studies.runner import StudyRun
from padtone_engine.studies.sweep_plans import plan_for
from padtone_engine.studies.worker import DraftTask
from padtone_engine.workspace.drafts import StoredDraft, add_drafts, read_drafts
from padtone_engine.workspace.ledger import Ledger, VariantRecord, study_names
from padtone_engine.workspace.store import Workspace

Stages = Literal["exact", "draft", "draft, then exact"]
_FIRST_WAVE = 8  # cells


class SweepRun(StudyRun):
    def __init__(
        self, plan: SweepPlan, workspace: Workspace, pool: WorkerPool | None = None, stages: Stages = "exact"
    ) -> None:
        super().__init__(plan.study, workspace, pool, "sweep")
        if not plan.sweep.has_draft and stages == "draft":
            raise PadtoneError("A cumulative map over steps has no draft, since all its cells start at the same step.")
        self._plan, self._stages = plan, stages if plan.sweep.has_draft else "exact"

    def _forerunners(self) -> list[str]:
        """A map's name ends in a hash, which more seeds or another measure change."""
        stem = self._study.name.rpartition(" (")[0]
        return [name for name in study_names(self._workspace, ("sweep",)) if name.rpartition(" (")[0] == stem][-1:]

    def _run_variant(self, ledger: Ledger, on_progress: OnProgress) -> None:
        if self._stages != "exact":
            self._draft(ledger, on_progress)
        if self._stages != "draft":
            super()._run_variant(ledger, on_progress)

    def _waves(self, ledger: Ledger, variant: VariantRecord) -> Iterator[Sequence[int]]:
        """The strongest cells get all their prompts and seeds first. Waves double, since each may remake its donors."""
        if self._stages == "exact":
            yield variant.arms
            return
        order = [variant.arms[FIRST_CELL + cell] for cell in strongest_first(read_cell_drafts(ledger).by_cell)]
        arms, start, stop = list(dict.fromkeys([*variant.arms[:FIRST_CELL], *order])), 0, FIRST_CELL + _FIRST_WAVE
        while start < len(arms):
            yield arms[start:stop]
            start, stop = stop, 2 * stop + _FIRST_WAVE

    def _draft(self, ledger: Ledger, on_progress: OnProgress) -> None:
        variant, stored = ledger.record.variants[0], {one[:3] for one in read_drafts(ledger)}
        templates = {arm: variant.options.under(one) for arm, one in zip(variant.arms, self._study.arms, strict=True)}
        ends = (FULL, OTHER_END) if self._plan.sweep.intervention.direction == "replace" else (OTHER_END, FULL)
        pairs: list[tuple[int, tuple[int, Prompt]]] = list(product(range(self._study.seeds), ledger.prompts().items()))
        for place, (replicate, (number, prompt)) in enumerate(pairs):
            arms = [arm for arm in dict.fromkeys(variant.arms[FIRST_CELL:]) if (arm, number, replicate) not in stored]
            if not arms:
                continue
            base, donor, *cells = (
                self._job(arm, number, replicate, templates[arm], prompt)
                for arm in (*(variant.arms[end] for end in ends), *arms)
            )

            def report(progress: Progress, place: int = place) -> None:
                is_work = progress.phase is Phase.GENERATING
                on_progress(Progress("Drafting", (place + (progress.done or 0)) / len(pairs)) if is_work else progress)

            def deliver(drafts: list[StoredDraft]) -> None:
                add_drafts(ledger, drafts)

            self._pool.draft(DraftTask(base, donor, cells, variant.weights), deliver, report)


def sweep(
    options: Options,
    over: str | Sequence[str],
    workspace: str | Path | None = None,
    on_progress: OnProgress = ignore,
    *,
    draft: bool = False,
    **design: Any,
) -> CausalMap:
    """`design` takes the other options of `padtone sweep`, such as `tokens`, `seeds`, `prompts` and `measures`."""
    if draft:
        design.setdefault("scorer", NONE)
    plan = plan_for(Sweep.asked_for(options, over, **design))
    return run_sweep(plan, Workspace(workspace), on_progress, draft=draft)


def run_sweep(
    plan: SweepPlan,
    workspace: Workspace,
    on_progress: OnProgress,
    pool: WorkerPool | None = None,
    *,
    draft: bool = False,
) -> CausalMap:
    return read_map(SweepRun(plan, workspace, pool, "draft" if draft else "exact").go(on_progress), plan)
