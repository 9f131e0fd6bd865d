"""Tells a library's complaint about the user's file from a lack of memory, and from a bug."""

from collections.abc import Iterator
from contextlib import contextmanager

from padtone_engine.core.errors import PadtoneError


@contextmanager
def library_errors(prefix: str = "") -> Iterator[None]:
    """Goes around a library's call that reads the user's file, since a damaged one can make it raise anything.

    Keep our own logic outside it, or a bug there would be blamed on the file.
    """
    try:
        yield
    except Exception as error:
        if is_out_of_memory(error):
            raise
        raise PadtoneError(prefix + " ".join(str(error).split())) from error


def is_out_of_memory(error: BaseException) -> bool:
    # The CPU and MPS allocators raise a plain RuntimeError.
    signs = ("out of memory", "can't allocate memory", "cannot allocate memory", "not enough memory")
    return isinstance(error, MemoryError) or (
        isinstance(error, RuntimeError) and any(sign in str(error).lower() for sign in signs)
    )
