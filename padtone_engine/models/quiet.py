"""For Padtone's own programs, which report progress and errors themselves, and share the processor."""

import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib import import_module


def quieten_libraries() -> None:
    """Call it before they are imported. The user's own settings win."""
    for library in ("TRANSFORMERS", "DIFFUSERS", "HF_HUB"):
        os.environ.setdefault(f"{library}_VERBOSITY", "critical")
    # By default torch's idle threads spin 100 times as long, and on a busy machine starve the ones with work.
    os.environ.setdefault("GOMP_SPINCOUNT", "3000")
    if not sys.warnoptions:
        warnings.simplefilter("ignore")


@contextmanager
def without_progress_bars(*libraries: str) -> Iterator[None]:
    with ExitStack() as restore:
        for logging in (import_module(f"{library}.utils.logging") for library in libraries):
            if logging.is_progress_bar_enabled():
                logging.disable_progress_bar()
                restore.callback(logging.enable_progress_bar)
        yield
