"""One log file for the window and its child processes."""

import logging
import sys
from contextlib import suppress

from platformdirs import user_log_path

LOG_FILE = user_log_path("padtone", appauthor=False) / "padtone.log"
_MAX_BYTES = 5 * 10**6


def start_log() -> None:
    log = logging.getLogger("padtone_gui")
    log.setLevel(logging.INFO)
    errors = logging.StreamHandler()
    errors.setLevel(logging.ERROR)
    log.addHandler(errors)
    with suppress(OSError):  # the window works without a log
        LOG_FILE.parent.mkdir(parents=True, exist_ok=True)
        if LOG_FILE.exists() and LOG_FILE.stat().st_size > _MAX_BYTES:
            LOG_FILE.replace(LOG_FILE.with_suffix(".old.log"))
        file = logging.FileHandler(LOG_FILE, encoding="utf-8", errors="replace")
        file.setFormatter(logging.Formatter("%(asctime)s %(process)d %(levelname)s %(message)s"))
        log.addHandler(file)
    sys.excepthook = lambda _kind, error, _trace: log.error("Unexpected error", exc_info=error)
