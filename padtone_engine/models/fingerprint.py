"""A hash of a checkpoint's content, so that changed weights never get another's stored images."""

import hashlib
import json
import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from platformdirs import user_cache_path

from padtone_engine.spec.errors import PadtoneError
from padtone_engine.workspace.files import write_atomically

_REMEMBER_FROM_BYTES = 2**26


class FileStamp(NamedTuple):
    """Changes whenever the file's content does."""

    name: str
    size: int
    modified: int
    changed: int


def stamp_files(folder: Path) -> tuple[FileStamp, ...]:
    """The index and the files of the components that it lists. Other files do not affect images."""
    index = folder / "model_index.json"
    paths = [index] + [
        path
        for component in json.loads(index.read_bytes())
        for path in (folder / component).glob("[!.]*")
        if path.is_file()
    ]
    stats = ((path.relative_to(folder).as_posix(), path.stat()) for path in paths)
    return tuple(sorted(FileStamp(name, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for name, stat in stats))


def fingerprint(folder: Path, stamps: tuple[FileStamp, ...]) -> str:
    with ThreadPoolExecutor(min(8, os.cpu_count() or 1)) as pool:
        digests = pool.map(lambda stamp: f"{_digest(folder, stamp)} {stamp.name}\n", stamps)
        return hashlib.sha256("".join(digests).encode()).hexdigest()


def _digest(folder: Path, stamp: FileStamp) -> str:
    memo_name = hashlib.sha256(repr((folder, stamp)).encode()).hexdigest()
    memo = user_cache_path("padtone", appauthor=False) / "digests" / memo_name
    if memo.exists():
        return memo.read_text()
    with (folder / stamp.name).open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    if stamp.size >= _REMEMBER_FROM_BYTES:
        with suppress(PadtoneError):  # without a writable cache it is only slower
            write_atomically(memo, digest.encode())
    return digest
