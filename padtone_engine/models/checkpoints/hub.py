"""Files from the Hugging Face hub, kept in its usual cache. `HF_HUB_OFFLINE=1` stops every connection."""

import errno
import re
import shutil
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any, TypeVar

from tqdm import tqdm

from padtone_engine.core.errors import PadtoneError
from padtone_engine.core.result import OnProgress, Progress

HUB_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*")
_Answer = TypeVar("_Answer")
_SECONDS_BEFORE_RETRIES = (1, 2, 4)


@dataclass(frozen=True)
class Repo:
    """A folder, which may be a snapshot of a hub repository with only some of its files."""

    root: Path
    hub_id: str | None = None


@dataclass(frozen=True)
class RemoteFile:
    repo: Repo
    path: str
    size: int
    sha256: str | None  # the hub gives one for large files


def open_hub_repo(hub_id: str, anchor: str, small_files: Sequence[str], *, refresh: bool) -> Repo:
    """The cached snapshot that has `anchor`, so that a model never changes unasked, or else a new one.

    `refresh` fetches those of `small_files` that the cached snapshot lacks.
    """
    from huggingface_hub import hf_hub_download, snapshot_download, try_to_load_from_cache

    def root_of(file: str) -> Path:
        return Path(file).parents[len(PurePosixPath(anchor).parts) - 1]

    def fetch() -> Path:
        cached = try_to_load_from_cache(hub_id, anchor)
        root = root_of(cached) if isinstance(cached, str) else None
        if root and not refresh:
            return root
        silent = _counter(lambda _: None)
        snapshot = snapshot_download(
            hub_id,
            revision=root.name if root else None,
            allow_patterns=list(small_files),
            ignore_patterns=[anchor],
            tqdm_class=silent,
        )
        # Last, so that a snapshot which has it has the rest.
        return root_of(hf_hub_download(hub_id, anchor, revision=Path(snapshot).name, tqdm_class=silent))

    return Repo(_ask_hub(hub_id, fetch), hub_id)


def list_files(repo: Repo) -> list[RemoteFile]:
    from huggingface_hub import RepoFile, list_repo_tree

    hub_id = str(repo.hub_id)
    return [
        RemoteFile(repo, file.path, file.size, file.lfs.sha256 if file.lfs else None)
        for file in _ask_hub(hub_id, lambda: list(list_repo_tree(hub_id, revision=repo.root.name, recursive=True)))
        if isinstance(file, RepoFile)
    ]


def download(files: Sequence[RemoteFile], on_progress: OnProgress) -> None:
    """What `on_progress` raises cancels it. The files that are whole by then are not fetched again."""
    from huggingface_hub import hf_hub_download

    files = [file for file in files if not (file.repo.root / file.path).exists()]
    total, before = sum(file.size for file in files), 0
    if files and total > (free := shutil.disk_usage(files[0].repo.root).free):
        raise _no_room(f"The download needs {total / 1e9:.1f} GB, and {free / 1e9:.1f} GB are free")

    def report(count: int) -> None:
        try:
            on_progress(Progress.downloading(total, (before + count) / max(total, 1)))
        except Exception as error:
            raise _Cancelled from error

    for file in files:
        hub_id, root = str(file.repo.hub_id), file.repo.root
        on_progress(Progress.downloading(total, before / max(total, 1)))
        _ask_hub(hub_id, partial(hf_hub_download, hub_id, file.path, revision=root.name, tqdm_class=_counter(report)))
        before += file.size
        # A process that was killed leaves its part of the file behind, and nothing would ever use it.
        for remains in root.parents[1].glob(f"blobs/{file.sha256}.*incomplete"):
            with suppress(OSError):
                remains.unlink()


class _Cancelled(Exception):
    """Carries the caller's own exception past the handlers for the hub's."""


def _counter(report: Callable[[int], None]) -> Any:
    """A progress bar that draws nothing."""

    class Counter(tqdm):  # type: ignore[misc]
        def __init__(self, *args: Any, **options: Any) -> None:
            super().__init__(*args, **options | {"disable": True})

        def update(self, count: int | None = 1) -> None:
            self.n += count or 0
            report(self.n)

        def update_transfer(self, *_: Any, **__: Any) -> None:
            """Without these, Xet would count its compressed bytes on a second bar."""

        set_transfer_postfix_str = update_transfer

    return Counter


def _ask_hub(hub_id: str, request: Callable[[], _Answer]) -> _Answer:
    pauses = list(_SECONDS_BEFORE_RETRIES)
    while True:
        try:
            return request()
        except _Cancelled as cancelled:
            raise cancelled.__cause__ or cancelled from None
        except Exception as error:  # the hub's client passes on the errors of whichever HTTP library it uses
            if not (pauses and _is_busy(_status(error))):
                raise _explained(hub_id, error) from error
        time.sleep(pauses.pop(0))


def _status(error: Exception) -> int:
    """The server's answer, or 0 if there was none."""
    responses = (getattr(one, "response", None) for one in (error, error.__cause__))
    return next((response.status_code for response in responses if response is not None), 0)


def _is_busy(status: int) -> bool:
    return status == 429 or status >= 500


def _explained(hub_id: str, error: Exception) -> PadtoneError:
    from huggingface_hub import constants, errors

    cause = str(error.__cause__ or error).strip().partition("\n")[0].rstrip(".")
    if isinstance(error, errors.GatedRepoError):
        message = f"{hub_id} is gated. Accept its licence at https://huggingface.co/{hub_id}, then run: hf auth login"
    elif isinstance(error, errors.RepositoryNotFoundError):
        message = (
            f"Unknown model {hub_id!r}: it is no folder here and no public model on the hub. "
            "For a private one, run: hf auth login"
        )
    elif isinstance(error, errors.RemoteEntryNotFoundError):
        message = (
            f"{hub_id} has no {PurePosixPath(error.response.url.path).name}, so it is not in a format that Padtone "
            "fetches. If it is one .safetensors file, download that and open it."
        )
    elif constants.HF_HUB_OFFLINE:
        message = f"{hub_id} is not all on this machine, and offline mode is on. Turn it off."
    elif getattr(error, "errno", None) == errno.ENOSPC or "No space left" in cause:  # Xet gives only the words
        return _no_room(f"The disk filled up while {hub_id} was downloading")
    elif _is_busy(status := _status(error)):
        message = f"The hub keeps answering with error {status} for {hub_id}. Try again later; whole files are kept."
    elif status in (401, 403):
        message = f"The hub refuses {hub_id} (error {status}). Check its name and its licence, and run: hf auth login"
    else:
        message = f"{hub_id} is not all on this machine, and fetching it from the hub failed: {cause}."
    return PadtoneError(message)


def _no_room(what: str) -> PadtoneError:
    from huggingface_hub import constants

    return PadtoneError(f"{what}. Make room in {constants.HF_HUB_CACHE}, or set HF_HOME to a folder on another disk.")
