"""Who makes a study's images. By default this process does, while a second thread scores and stores them."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack

import torch

from padtone_engine.core.options import Options
from padtone_engine.core.request import Weights
from padtone_engine.core.result import OnProgress
from padtone_engine.core.scorers import ScorerChoice, Sources
from padtone_engine.generation.model_cache import ModelCache
from padtone_engine.measures.instruments import Distances
from padtone_engine.measures.scorer import Features, Scorer
from padtone_engine.models.devices import choose_device, free_bytes
from padtone_engine.studies.worker import DraftTask, Outcome, Task, Worker, spare_device
from padtone_engine.workspace.drafts import StoredDraft
from padtone_engine.workspace.store import Workspace

Deliver = Callable[[list[Outcome], Features], None]
_MAX_WAITING = 2
_JUDGE_WORKING_ROOM = 3 * 10**9


class WorkerPool:
    def __init__(self, models: ModelCache | None = None) -> None:
        self.worker = Worker(models)
        self.distances = Distances()

    def describe(
        self, options: Options, scorers: ScorerChoice, on_progress: OnProgress, began: Sequence[Weights] = ()
    ) -> tuple[Weights, Sources]:
        return self.worker.describe(options, scorers, on_progress, began)

    def scorer(self, choice: ScorerChoice, device_name: str | None) -> Scorer:
        return self.worker.scorer(choice, self._own_device(device_name))

    def spare_device(self, device_name: str | None) -> torch.device:
        return spare_device(self._own_device(device_name))

    def make_room(self, weight_bytes: int, device_name: str | None) -> torch.device:
        """For a judge. The images are made by then, so the model gives way where both do not fit."""
        device = choose_device(self._own_device(device_name))
        # Its file may hold in 16 bits what a CPU runs in 32.
        needed = weight_bytes * (2 if device.type == "cpu" else 1) + _JUDGE_WORKING_ROOM
        if free_bytes(device) < needed:
            self.worker.models.release()
        return device if free_bytes(device) >= needed else torch.device("cpu")

    def _own_device(self, device_name: str | None) -> str | None:
        """Of this process, for a study on that device."""
        return device_name

    def draft(self, task: DraftTask, deliver: Callable[[list[StoredDraft]], None], on_progress: OnProgress) -> None:
        self.worker.draft(task, deliver, on_progress)

    def work(self, tasks: Iterator[Task], workspace: Workspace, deliver: Deliver, on_progress: OnProgress) -> None:
        """`deliver` is called once for each task, and never twice at a time. A cancel waits for it."""
        waiting = deque[Future[None]]()
        threads = torch.get_num_threads()
        # Two full teams of threads on the same cores would wait for each other.
        with ExitStack() as stack:
            stack.callback(torch.set_num_threads, threads)
            storing = stack.enter_context(
                ThreadPoolExecutor(1, initializer=torch.set_num_threads, initargs=(max(1, threads // 2),))
            )
            for task in tasks:
                waiting.append(storing.submit(deliver, self.worker.make(task, workspace, on_progress), {}))
                while waiting and (waiting[0].done() or len(waiting) > _MAX_WAITING):
                    waiting.popleft().result()
            for future in waiting:
                future.result()
