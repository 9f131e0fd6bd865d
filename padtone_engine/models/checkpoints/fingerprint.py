"""Hashes of files' content, so that changed weights never get another's stored images."""

import hashlib
import os
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from platformdirs import user_cache_path

from padtone_engine.core.errors import PadtoneError
from padtone_engine.workspace.files import write_atomically

_REMEMBER_FROM_BYTES = 2**26


class FileStamp(NamedTuple):
    """Changes whenever the file's content does."""

    path: Path
    size: int
    modified: int
    changed: int


def stamp(path: Path) -> FileStamp:
    status = path.stat()
    return FileStamp(path, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


def changed_file(files: Iterable[FileStamp]) -> Path | None:
    """The first that is no longer as it was stamped."""
    for file in files:
        try:
            if stamp(file.path) != file:
                return file.path
        except OSError:
            return file.path
    return None


def fingerprint(files: Iterable[tuple[str, FileStamp]], mark: str = "") -> str:
    """One hash of files under the names that they have within a model."""
    with ThreadPoolExecutor(min(8, os.cpu_count() or 1)) as pool:
        lines = pool.map(lambda file: f"{digest(file[1])} {file[0]}\n", sorted(files))
        return hashlib.sha256("".join([*lines, mark]).encode()).hexdigest()


@lru_cache(maxsize=256)
def digest(file: FileStamp) -> str:
    memo = user_cache_path("padtone", appauthor=False) / "digests" / hashlib.sha256(repr(file).encode()).hexdigest()
    if memo.exists():
        return memo.read_text()
    try:
        with file.path.open("rb") as stream:
            content_hash = hashlib.file_digest(stream, "sha256").hexdigest()
    except OSError as error:
        raise PadtoneError(f"Cannot read {file.path}: {error.strerror}.") from error
    if file.size >= _REMEMBER_FROM_BYTES:
        with suppress(PadtoneError):  # without a writable cache it is only slower
            write_atomically(memo, content_hash.encode())
    return content_hash
