"""Failures that are shown to the user as one message, with no traceback."""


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


class NoBaseError(PadtoneError):
    """A single-file checkpoint whose base is not known, or cannot be had."""
