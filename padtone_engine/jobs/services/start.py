"""Starts a service in its child process. The imports are inside the functions, because the client names these.

Each service has a process of its own, so that nothing waits behind slower work: the reader cuts prompts, the generator
makes images, the scorer scores the grid, and the analyst reads results and draws figures.
"""

import threading
from typing import TYPE_CHECKING

from padtone_engine.models.quiet import quieten_libraries

if TYPE_CHECKING:
    from padtone_engine.jobs.services.generator import Generator
    from padtone_engine.jobs.services.reader import Reader
    from padtone_engine.jobs.services.scorer import ImageScorer


def start_reader() -> "Reader":
    _prepare_process()
    from padtone_engine.jobs.services.reader import Reader

    return Reader()


def start_generator() -> "Generator":
    _prepare_process()
    _lower_priority(5)  # below the window's
    from padtone_engine.jobs.services.generator import Generator

    return Generator()


def start_scorer() -> "ImageScorer":
    _prepare_process()
    _lower_priority(5)  # any lower, and other programs would starve it
    from padtone_engine.jobs.services.scorer import ImageScorer

    return ImageScorer()


def start_analyst() -> None:
    """It runs only simple jobs, and keeps nothing between them."""


def _lower_priority(niceness: int) -> None:
    import psutil

    process = psutil.Process()
    process.nice(getattr(psutil, "BELOW_NORMAL_PRIORITY_CLASS", None) or max(niceness, process.nice()))


def _prepare_process() -> None:
    from tqdm import tqdm

    quieten_libraries()
    tqdm.set_lock(threading.RLock())  # its own is a semaphore, which a killed process would leak
