"""The generator process's jobs. The window never imports this, since it imports torch."""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import groupby
from uuid import UUID

from PIL.Image import Image

from padtone_engine.core.attention import Focus
from padtone_engine.core.errors import PadtoneError
from padtone_engine.core.options import Condition, Options
from padtone_engine.core.result import GENERATING, Progress, Result
from padtone_engine.generation.engine import Engine
from padtone_engine.generation.image_jobs import ImageJob
from padtone_engine.generation.model_cache import ModelCache
from padtone_engine.models.checkpoints.checkpoint import open_checkpoint
from padtone_engine.models.devices import choose_device
from padtone_engine.models.loading import import_libraries
from padtone_engine.statistics.effects import read_map
from padtone_engine.studies.auditing import audit
from padtone_engine.studies.check import check
from padtone_engine.studies.pool import WorkerPool
from padtone_engine.studies.preview import plan_for
from padtone_engine.studies.runner import StudyRun
from padtone_engine.workspace.store import Workspace
from padtone_gui.engine import messages
from padtone_gui.engine.child import Send

_MAP_SECONDS = 0.3
_KEPT_RUNS = 3


class Generator:
    def __init__(self) -> None:
        import_libraries()
        self._models = ModelCache()
        self._pool = WorkerPool(self._models)
        self._interrupted: dict[UUID, StudyRun] = {}

    def serve(self, job: object, send: Send) -> None:
        match job:
            case messages.Generate():
                self._generate(job, send)
            case messages.Attend():
                self._attend(job, send)
            case messages.Check(options):
                settings = options.model_dump(
                    include={"seed", "size", "guidance", "lora", "alpha", "quantize", "device", "dtype"}
                )
                for verdict in check(options.model, send, self._models, **settings):
                    send(verdict)
            case messages.RunStudy(workspace, study, ticket):
                send(Progress("Checking the study"))
                self._run(ticket, lambda: StudyRun(study, Workspace(workspace), self._pool)).go(send)
                del self._interrupted[ticket]
            case messages.RunSweep():
                self._sweep(job, send)
            case messages.RunAudit(workspace, options, scorer, prompts):
                settings = options.model_dump(exclude={"model", "prompt", *Condition.model_fields})
                send(audit(options.model, workspace, send, prompts=prompts, scorer=scorer, pool=self._pool, **settings))

    def _generate(self, job: messages.Generate, send: Send) -> None:
        engine = Engine(job.workspace, self._models)
        # On a CPU a batch would only hold back the first picture.
        together = bool(job.cells) and choose_device(job.cells[0].device).type != "cpu"
        for _, group in groupby(job.cells, key=lambda cell: cell.condition if together else cell):
            cells = list(group)
            size = self._batch(cells[0], send) if len(cells) > 1 else 1
            # A run that is patched inside its blocks can skip work, unless all its attention is wanted.
            attends = job.attends or all(part.level != "diffusion" for part in cells[0].interventions)
            for start in range(0, len(cells), size):
                send(Progress(GENERATING, 0.0))
                batch = cells[start : start + size]
                outcomes = engine.generate_together(
                    batch,
                    send,
                    attention=Focus() if attends else None,
                    only_if_new=True,
                    on_preview=partial(_send_preview, send, batch),
                )
                for cell, outcome in zip(batch, outcomes, strict=True):
                    send(
                        messages.Generated(
                            cell, replace(outcome, attention=None) if isinstance(outcome, Result) else str(outcome)
                        )
                    )

    def _batch(self, options: Options, send: Send) -> int:
        image = ImageJob.of(options, send)
        return self._models.batch(image.spec, image.plan.settings)

    def _attend(self, job: messages.Attend, send: Send) -> None:
        engine = Engine(job.workspace, self._models)
        for options, key in job.wanted:
            if open_checkpoint(options.model).needs_download:
                raise PadtoneError("These maps need the model, which is not on this machine.")
            if ImageJob.of(options, send).request.key != key:
                raise PadtoneError(
                    "This image was made with other weights or on another kind of device, so its maps cannot "
                    "be made here."
                )
            send((key, engine.generate(options, send, attention=job.focus).attention))

    def _sweep(self, job: messages.RunSweep, send: Send) -> None:
        plan, due = plan_for(job.sweep), 0.0
        run = self._run(job.ticket, lambda: StudyRun(plan.study, Workspace(job.workspace), self._pool, "sweep"))

        def report(progress: Progress) -> None:
            nonlocal due
            send(progress)
            if run.ledger and (started := time.monotonic()) >= due:
                send(read_map(run.ledger, plan))
                due = started + max(_MAP_SECONDS, 20 * (time.monotonic() - started))

        send(read_map(run.go(report), plan))
        del self._interrupted[job.ticket]

    def _run(self, ticket: UUID, begin: Callable[[], StudyRun]) -> StudyRun:
        """A job that gave way to the grid goes on with the statistics that it had."""
        run = self._interrupted.pop(ticket, None) or begin()
        self._interrupted = dict(list(self._interrupted.items())[1 - _KEPT_RUNS :]) | {ticket: run}
        return run


def _send_preview(send: Send, cells: list[Options], options: Options, image: Image) -> None:
    send(messages.Previewed(next(cell for cell in cells if cell.seed == options.seed), image))
