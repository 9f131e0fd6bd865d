"""A pool of Dask workers. They make and score images; only the coordinator writes."""

import logging
import os
import signal
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache
from ipaddress import ip_address
from itertools import islice
from multiprocessing import resource_tracker
from typing import Any
from urllib.parse import urlsplit

import torch

from padtone_engine.core.errors import PadtoneError
from padtone_engine.core.options import Options
from padtone_engine.core.request import Weights
from padtone_engine.core.result import OnProgress, Progress, ignore
from padtone_engine.core.scorers import ScorerChoice, Sources
from padtone_engine.measures.scorer import Features
from padtone_engine.models.quiet import quieten_libraries
from padtone_engine.studies.pool import Deliver, WorkerPool
from padtone_engine.studies.worker import DraftTask, Outcome, Task, Worker
from padtone_engine.workspace.drafts import StoredDraft
from padtone_engine.workspace.store import Workspace

MAX_WORKERS = 64
_LOOPBACK = "127.0.0.1"
_TASKS_PER_WORKER = 2
# For Windows, which has no signal masks.
_IGNORE_CTRL_C = "import signal; signal.signal(signal.SIGINT, signal.SIG_IGN)"


class ClusterPool(WorkerPool):
    def __init__(self, client: Any) -> None:
        super().__init__()
        self.client = client

    def describe(
        self, options: Options, scorers: ScorerChoice, on_progress: OnProgress, began: Sequence[Weights] = ()
    ) -> tuple[Weights, Sources]:
        on_progress(Progress("Waiting for a worker"))
        future = self.client.submit(_describe, options, scorers, began, pure=False)
        described: tuple[Weights, Sources] = future.result()
        return described

    def _own_device(self, device_name: str | None) -> str | None:
        """The workers' GPU may be on another machine."""
        return device_name if device_name == "cpu" else None

    def draft(self, task: DraftTask, deliver: Callable[[list[StoredDraft]], None], on_progress: OnProgress) -> None:
        on_progress(Progress.generating(0.0))
        deliver(self.client.submit(_draft, task, pure=False).result())

    def work(self, tasks: Iterator[Task], workspace: Workspace, deliver: Deliver, on_progress: OnProgress) -> None:
        from distributed import KilledWorker, wait

        running: dict[Any, Task] = {}
        try:
            while True:
                room = _TASKS_PER_WORKER * max(1, len(self.client.nthreads())) - len(running)
                running |= {self.client.submit(_make, task, pure=False): task for task in islice(tasks, max(room, 0))}
                if not running:
                    return
                for future in wait(list(running), return_when="FIRST_COMPLETED").done:
                    task = running.pop(future)
                    try:
                        deliver(*future.result())
                    except KilledWorker:  # Dask has already tried it on several
                        deliver([job.failed("Every worker that tried this image died.") for job in task.jobs], {})
                    on_progress(Progress.generating(0.0))
        finally:
            for future in running:
                future.release()


@contextmanager
def cluster_pool(workers: int | None, address: str | None, *, on_cpu: bool = False) -> Iterator[ClusterPool]:
    """Starts `workers` local workers, or joins the scheduler at `address`."""
    if (workers is None) == (address is None):
        raise PadtoneError("Give --workers or --cluster, not both.")
    try:
        import distributed
    except ImportError:
        raise PadtoneError("Workers need Dask. Install it with: pip install 'padtone[cluster]'") from None

    with ExitStack() as stack:
        try:
            client = (
                _join(address)
                if address is not None
                else distributed.Client(_start(stack, workers or 0, 0 if on_cpu else torch.cuda.device_count()))
            )
            stack.enter_context(client)
            if any(threads > 1 for threads in client.nthreads().values()):
                raise PadtoneError("Each worker holds one model, so start the workers with --nthreads 1.")
            yield ClusterPool(client)
        except (OSError, CancelledError) as error:
            raise PadtoneError(
                f"No connection to the cluster: {str(error) or 'it closed'}. What is done is kept."
            ) from error


def _join(address: str) -> Any:
    """Whoever reaches a scheduler can run code on it, and it on us."""
    from distributed import Client, Security

    try:
        parts = urlsplit(address if "://" in address else f"tcp://{address}")
        if parts.scheme not in ("tcp", "tls") or not parts.hostname or not parts.port or "@" in parts.netloc:
            raise ValueError
    except ValueError:
        raise PadtoneError(
            f"Cannot read the address {address!r:.80}: give tls://HOST:PORT or tcp://127.0.0.1:PORT."
        ) from None
    if parts.scheme == "tcp" and not _is_loopback(parts.hostname):
        raise PadtoneError(f"{address} is not loopback, so it needs TLS. Use a tls:// address or an SSH tunnel.")
    security = Security(require_encryption=parts.scheme == "tls")
    if parts.scheme == "tls" and not (security.tls_ca_file and security.tls_client_cert):
        raise PadtoneError(
            "TLS needs a CA file and a client certificate in Dask's configuration (distributed.comm.tls)."
        )
    # Results come through the scheduler, so that no other address is ever contacted.
    return Client(f"{parts.scheme}://{parts.netloc}", security=security, timeout=20, direct_to_workers=False)


def _is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ip_address(host).is_loopback
    except ValueError:
        return False


def _start(stack: ExitStack, count: int, gpu_count: int) -> Any:
    """In a thread of its own, so that Ctrl+C cannot leave a cluster half started, which `stack` would not close."""
    with ThreadPoolExecutor(1, initializer=_block_ctrl_c) as thread:
        return thread.submit(lambda: stack.enter_context(_local_cluster(count, gpu_count))).result()


def _block_ctrl_c() -> None:
    """A terminal sends it to the workers too. They inherit this thread's mask, and leave stopping to us."""
    if sys.platform != "win32":
        resource_tracker.ensure_running()  # starting it later would clear the mask
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])


def _local_cluster(count: int, gpu_count: int) -> Any:
    from distributed import Nanny, Scheduler, SpecCluster

    gpus = os.environ.get("CUDA_VISIBLE_DEVICES", ",".join(map(str, range(gpu_count)))).split(",")
    most = gpu_count or MAX_WORKERS
    if not 1 <= count <= most:
        reason = ", one for each GPU" if gpu_count else ""
        raise PadtoneError(f"--workers must be from 1 to {most}{reason}.")
    threads = str(max(1, torch.get_num_threads() // count))
    listening = {"host": _LOOPBACK, "dashboard": False, "dashboard_address": f"{_LOOPBACK}:0"}
    # A task's error reaches us with its result. Dask would log it too, and each connection that closing cuts.
    quiet = {"silence_logs": logging.CRITICAL}

    def worker(number: int) -> dict[str, Any]:
        env = {"OMP_NUM_THREADS": threads, "MKL_NUM_THREADS": threads}
        env |= {"CUDA_VISIBLE_DEVICES": gpus[number]} if gpu_count else {}
        # Dask would kill a worker whose model takes more than its share of the memory.
        own = {"nthreads": 1, "memory_limit": 0, "env": env, "preload": [_IGNORE_CTRL_C]}
        return {"cls": Nanny, "options": listening | quiet | own}

    scheduler = {"cls": Scheduler, "options": listening | {"port": 0}}
    return SpecCluster({number: worker(number) for number in range(count)}, scheduler, **quiet)


@cache
def _worker() -> Worker:
    quieten_libraries()
    return Worker()


def _describe(options: Options, scorers: ScorerChoice, began: Sequence[Weights]) -> tuple[Weights, Sources]:
    return _worker().describe(options, scorers, ignore, began)


def _draft(task: DraftTask) -> list[StoredDraft]:
    drafts: list[StoredDraft] = []
    _worker().draft(task, drafts.extend, ignore)
    return drafts


def _make(task: Task) -> tuple[list[Outcome], Features]:
    outcomes = _worker().make(task, None, ignore)
    results = [one.result for one in outcomes if one.result and one.item.state == "done"]
    scorer = _worker().scorer(task.scorers, task.jobs[0].options.device)
    return outcomes, scorer.extract(
        {result.request.key: result.image for result in results}, {result.options.prompt for result in results}
    )
