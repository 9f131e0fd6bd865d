"""Makes a causal map, by running its sweep as a study."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from padtone_engine.core.options import Options
from padtone_engine.core.result import OnProgress, ignore
from padtone_engine.planning.sweep import Sweep, SweepPlan
from padtone_engine.statistics.effects import CausalMap, read_map
from padtone_engine.studies.pool import WorkerPool
from padtone_engine.studies.runner import StudyRun
from padtone_engine.studies.sweep_plans import plan_for
from padtone_engine.workspace.store import Workspace


def sweep(
    options: Options,
    over: str | Sequence[str],
    workspace: str | Path | None = None,
    on_progress: OnProgress = ignore,
    **design: Any,
) -> CausalMap:
    """`design` takes the other options of `padtone sweep`, such as `tokens`, `seeds`, `prompts` and `measures`."""
    return run_sweep(plan_for(Sweep.asked_for(options, over, **design)), Workspace(workspace), on_progress)


def run_sweep(
    plan: SweepPlan, workspace: Workspace, on_progress: OnProgress, pool: WorkerPool | None = None
) -> CausalMap:
    return read_map(StudyRun(plan.study, workspace, pool, "sweep").go(on_progress), plan)
