"""Who makes a study's images. By default this process does, while a second thread scores and stores them."""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack

import torch

from padtone_engine.core.options import Options
from padtone_engine.core.request import Weights
from padtone_engine.core.result import OnProgress
from padtone_engine.core.scorers import ScorerChoice, Sources
from padtone_engine.generation.model_cache import ModelCache
from padtone_engine.measures.scorer import Features
from padtone_engine.studies.worker import Outcome, Task, Worker
from padtone_engine.workspace.store import Workspace

Deliver = Callable[[list[Outcome], Features], None]
_MAX_WAITING = 2


class WorkerPool:
    def __init__(self, models: ModelCache | None = None) -> None:
        self.worker = Worker(models)

    def describe(self, options: Options, scorers: ScorerChoice, on_progress: OnProgress) -> tuple[Weights, Sources]:
        return self.worker.describe(options, scorers, on_progress)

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
