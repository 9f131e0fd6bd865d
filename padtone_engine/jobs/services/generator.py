"""Keeps one model loaded, and makes the images of the grid, of studies and of checks with it."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby
from pathlib import Path
from uuid import UUID

from PIL.Image import Image

from padtone_engine.core.attention import Attention, Focus
from padtone_engine.core.conditions import Condition
from padtone_engine.core.errors import PadtoneError
from padtone_engine.core.laws import Verdict
from padtone_engine.core.levels import LEVELS
from padtone_engine.core.options import Options
from padtone_engine.core.result import OnProgress, Progress, Result
from padtone_engine.core.settings import CHECK_SETTINGS
from padtone_engine.generation.engine import Engine
from padtone_engine.generation.image_jobs import ImageJob
from padtone_engine.generation.model_cache import ModelCache
from padtone_engine.jobs.protocol import Send
from padtone_engine.jobs.replies import Generated, PluginLoaded, Previewed
from padtone_engine.models.checkpoints.checkpoint import open_checkpoint
from padtone_engine.models.devices import choose_device
from padtone_engine.models.loading import import_libraries
from padtone_engine.planning.study import Study
from padtone_engine.planning.sweep import Sweep
from padtone_engine.sites.plugins import find_edit, load_plugin, loaded_names
from padtone_engine.statistics.audit import Audit
from padtone_engine.statistics.effects import CausalMap, read_map
from padtone_engine.studies.auditing import audit
from padtone_engine.studies.check import check
from padtone_engine.studies.pool import WorkerPool
from padtone_engine.studies.runner import StudyRun
from padtone_engine.studies.sweep_plans import plan_for
from padtone_engine.studies.sweeping import SweepRun
from padtone_engine.workspace.store import Workspace

_MAP_SECONDS = 0.3
_KEPT_RUNS = 3


class Generator:
    def __init__(self) -> None:
        import_libraries()
        self._models = ModelCache()
        self._pool = WorkerPool(self._models)
        self._interrupted: dict[UUID, StudyRun] = {}

    def generate(
        self, workspace: Path, cells: Sequence[Options], wants_attention: bool, send: Send[Generated | Previewed]
    ) -> None:
        engine = Engine(workspace, self._models)
        for batch in self._batches(_with_loaded_edits(cells, send), send):
            send(Progress.generating(0.0))
            # A run that is patched inside its blocks can skip work, unless all its attention is wanted.
            has_shortcut = any(LEVELS[part.level].in_denoiser for part in batch[0].interventions)
            outcomes = engine.generate_together(
                batch,
                send,
                attention=Focus() if wants_attention or not has_shortcut else None,
                only_if_new=True,
                on_preview=partial(_send_preview, send, batch),
                among=cells,
            )
            for cell, outcome in zip(batch, outcomes, strict=True):
                send(Generated(cell, replace(outcome, attention=None) if isinstance(outcome, Result) else str(outcome)))

    def capture_attention(
        self, workspace: Path, options: Options, key: str, focus: Focus, on_progress: OnProgress
    ) -> Attention | None:
        if open_checkpoint(options.model).needs_download:
            raise PadtoneError("These maps need the model, which is not on this machine.")
        return Engine(workspace, self._models).attention_of(options, key, focus, on_progress)

    def check(self, options: Options, on_progress: OnProgress) -> Iterator[Verdict]:
        # The check chooses its own few steps, where the grid's could take minutes.
        settings = options.model_dump(include=set(CHECK_SETTINGS) - {"steps"})
        return check(options.model, on_progress, self._models, **settings)

    def run_study(self, workspace: Path, study: Study, run_id: UUID, on_progress: OnProgress) -> None:
        self._resume_or_begin(run_id, lambda: StudyRun(study, Workspace(workspace), self._pool)).go(on_progress)
        del self._interrupted[run_id]

    def run_sweep(self, workspace: Path, sweep: Sweep, run_id: UUID, send: Send[CausalMap]) -> None:
        plan, due = plan_for(sweep), 0.0
        run = self._resume_or_begin(
            run_id, lambda: SweepRun(plan, Workspace(workspace), self._pool, "draft, then exact")
        )

        def report(progress: Progress) -> None:
            nonlocal due
            send(progress)
            if run.ledger and (started := time.monotonic()) >= due:
                send(read_map(run.ledger, plan))
                due = started + max(_MAP_SECONDS, 20 * (time.monotonic() - started))

        send(read_map(run.go(report), plan))
        del self._interrupted[run_id]

    def audit(
        self, workspace: Path, options: Options, scorer: str | None, prompts: str | None, on_progress: OnProgress
    ) -> Audit:
        settings = options.model_dump(exclude={"model", "prompt", *Condition.model_fields})
        return audit(options.model, workspace, on_progress, prompts=prompts, scorer=scorer, pool=self._pool, **settings)

    def load_plugin(self, path: Path) -> PluginLoaded:
        names, edits = load_plugin(path), loaded_names("edit")
        return PluginLoaded(
            tuple(one for one in names if one in edits), tuple(one for one in names if one not in edits)
        )

    def _batches(self, cells: Sequence[Options], on_progress: OnProgress) -> Iterator[list[Options]]:
        """Each size is chosen when its turn comes, since it is known only once the model is loaded."""
        # On a CPU a batch would only hold back the first picture.
        together = bool(cells) and choose_device(cells[0].device).type != "cpu"
        for _, group in groupby(cells, key=lambda cell: cell.condition if together else cell):
            alike, size = list(group), 1
            if len(alike) > 1:
                first = ImageJob.of(alike[0], on_progress)
                size = self._models.batch(first.spec, first.plan.settings)
            for start in range(0, len(alike), size):
                yield alike[start : start + size]

    def _resume_or_begin(self, run_id: UUID, begin: Callable[[], StudyRun]) -> StudyRun:
        """A job that gave way to the grid goes on with the statistics that it had."""
        run = self._interrupted.pop(run_id, None) or begin()
        self._interrupted = dict(list(self._interrupted.items())[1 - _KEPT_RUNS :]) | {run_id: run}
        return run


def _with_loaded_edits(cells: Sequence[Options], send: Send[Generated]) -> list[Options]:
    """The others are answered with the reason, so that a plug-in that is not loaded holds up only its own column."""
    runnable = []
    for cell in cells:
        try:
            find_edit(cell.edit)
        except PadtoneError as error:
            send(Generated(cell, str(error)))
        else:
            runnable.append(cell)
    return runnable


def _send_preview(send: Send[Previewed], cells: list[Options], options: Options, image: Image) -> None:
    send(Previewed(next(cell for cell in cells if cell.seed == options.seed), image))
