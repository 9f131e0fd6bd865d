"""Runs the pad audit: a short study that grows until its data decide."""

from pathlib import Path
from typing import Any

from padtone_engine.core.errors import PadtoneError
from padtone_engine.core.options import Options
from padtone_engine.core.result import OnProgress, ignore
from padtone_engine.core.scorers import NONE, choose_scorers
from padtone_engine.planning.audit import LOOKS, audit_study
from padtone_engine.statistics.audit import Audit, read_audit
from padtone_engine.studies.pool import WorkerPool
from padtone_engine.studies.preview import check_study
from padtone_engine.studies.runner import StudyRun
from padtone_engine.workspace.store import Workspace


def audit(
    model: str,
    workspace: str | Path | None = None,
    on_progress: OnProgress = ignore,
    *,
    prompts: str | None = None,
    scorer: str | None = None,
    pool: WorkerPool | None = None,
    **settings: Any,
) -> Audit:
    """`settings` are options such as `size`, `steps` and `lora`."""
    options, opened, pool = Options(model=model, prompt="", **settings), Workspace(workspace), pool or WorkerPool()
    options.refuse_condition("The audit")
    whole = audit_study(options, prompts, scorer, LOOKS[-1])
    check_study(whole, whole.read_prompts())
    clip = pool.describe(options, choose_scorers(model, scorer, NONE), on_progress)[1].clip
    if not clip.id:
        raise PadtoneError(f"The audit compares CLIP scores, so it needs a scorer. {clip.problem}".strip())
    for count in LOOKS:
        found = read_audit(
            StudyRun(audit_study(options, prompts, scorer, count), opened, pool, "audit").go(on_progress)
        )
        if "unclear" not in found.verdicts.values():
            break
    if used := [level for level, verdict in found.verdicts.items() if verdict == "used"]:
        found = read_audit(
            StudyRun(audit_study(options, prompts, scorer, count, used), opened, pool, "audit").go(on_progress)
        )
    return found
