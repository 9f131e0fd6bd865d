"""A user's mistake is a PadtoneError, and any other exception is a bug. Either is shown as one message."""

import logging

from padtone_engine.core.log import LOG_FILE, is_log_open, without_secrets

_log = logging.getLogger(__name__)


class PadtoneError(Exception):
    """Something that the user can put right. The message names the cause."""


class SpanError(PadtoneError):
    """A span that cannot be read, or that does not fit the prompt."""


class AbsentError(SpanError):
    """This prompt lacks what a span names; another may have it."""


class OutOfMemoryError(PadtoneError):
    """The model or the image does not fit the device."""


class ImageError(PadtoneError):
    """One image failed; others of the same model may not."""


class SkippedImageError(ImageError, AbsentError):
    """An edit names what this image's prompt lacks."""


class NoBaseError(PadtoneError):
    """A single-file checkpoint whose base is not known, or cannot be had."""


def bug_message(error: BaseException) -> str:
    """What to show for an exception that nothing expected. This logs its traceback."""
    _log.error("Unexpected error", exc_info=error)
    what = type(error).__name__
    if reason := " ".join(without_secrets(str(error)).split()).rstrip("."):
        what += f": {reason:.300}"
    where = f"The details are in {LOG_FILE}." if is_log_open() else f"The log, {LOG_FILE}, could not be written."
    return f"This is a bug in Padtone ({what}). {where}"


def log_cause(error: PadtoneError) -> None:
    """Call it where `error` is shown. If it stands for a library's exception, that traceback is kept."""
    cause = error.__cause__
    while isinstance(cause, PadtoneError):
        cause = cause.__cause__
    if cause is not None:
        _log.info("Shown: %s", error, exc_info=error)
