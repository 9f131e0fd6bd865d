"""One log file for the command line, the window and its child processes. The Python API does not start it."""

import logging
import os
import re
import sys
from contextlib import suppress

from platformdirs import user_log_path

LOG_FILE = user_log_path("padtone", appauthor=False) / "padtone.log"
_LOGGERS = [logging.getLogger(package) for package in ("padtone_engine", "padtone_gui")]
_MAX_BYTES = 5 * 10**6
_HIDDEN = "[hidden]"
_TOKEN_VARIABLES = ("HF_TOKEN", "HUGGING_FACE_HUB_TOKEN")
# People attach the log to bug reports, and a library's error may quote the request that failed.
_SECRETS = (
    r"()\bhf_(?:oauth_[\w.-]+|[A-Za-z0-9]{20,})",  # the hub's tokens
    r"(\bBearer )[^\s'\"]+",
    r"(://)[^/\s]+(?=@)",  # a proxy's user and password
    r"(\bhttps?://[^\s?]+\?)[^\s'\"]+",  # a download's signature
)


def start_log(*, print_errors: bool = True) -> None:
    """`print_errors` also writes the tracebacks of bugs to standard error."""
    handlers: list[logging.Handler] = [logging.NullHandler()]  # with none, logging would print them anyway
    if print_errors:
        printer = logging.StreamHandler()
        printer.setLevel(logging.ERROR)
        printer.setFormatter(_SecretsHidden())
        handlers.append(printer)
        sys.excepthook = lambda _kind, error, _trace: _LOGGERS[0].error("Unexpected error", exc_info=error)
    with suppress(OSError):  # there is none yet, or on Windows another process has it open
        if LOG_FILE.stat().st_size > _MAX_BYTES:
            LOG_FILE.replace(LOG_FILE.with_suffix(".old.log"))
    with suppress(OSError):  # Padtone works without a log
        LOG_FILE.parent.mkdir(parents=True, exist_ok=True)
        file = logging.FileHandler(LOG_FILE, encoding="utf-8", errors="replace")
        file.setFormatter(_SecretsHidden("%(asctime)s %(process)d %(levelname)s %(message)s"))
        handlers.append(file)
    for logger in _LOGGERS:
        logger.setLevel(logging.INFO)
        logger.handlers = list(handlers)
        logger.propagate = False  # a library may have given the root logger a handler that prints


def is_log_open() -> bool:
    return any(isinstance(handler, logging.FileHandler) for handler in _LOGGERS[0].handlers)


def without_secrets(text: str) -> str:
    for variable in _TOKEN_VARIABLES:
        if token := os.environ.get(variable, "").strip():
            text = text.replace(token, _HIDDEN)
    for pattern in _SECRETS:
        text = re.sub(pattern, rf"\1{_HIDDEN}", text)
    return text


class _SecretsHidden(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return without_secrets(super().format(record))
