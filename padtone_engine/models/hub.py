"""Files from the Hugging Face hub, kept in its usual cache. `HF_HUB_OFFLINE=1` stops every connection."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

from filelock import FileLock
from tqdm import tqdm

from padtone_engine.spec.errors import PadtoneError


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
    """The cached snapshot that has `anchor`, so that a model never changes unasked, or else a new one."""
    from huggingface_hub import hf_hub_download, snapshot_download, try_to_load_from_cache

    with _explained(hub_id):
        found = None if refresh else try_to_load_from_cache(hub_id, anchor)
        if not isinstance(found, str):
            snapshot = snapshot_download(
                hub_id, allow_patterns=list(small_files), ignore_patterns=[anchor], tqdm_class=_counter(lambda _: None)
            )
            # Last, so that a snapshot which has it has the rest.
            found = hf_hub_download(hub_id, anchor, revision=Path(snapshot).name, tqdm_class=_counter(lambda _: None))
    return Repo(Path(found).parents[len(PurePosixPath(anchor).parts) - 1], hub_id)


def list_files(repo: Repo) -> list[RemoteFile]:
    from huggingface_hub import RepoFile, list_repo_tree

    assert repo.hub_id
    with _explained(repo.hub_id):
        return [
            RemoteFile(repo, file.path, file.size, file.lfs.sha256 if file.lfs else None)
            for file in list_repo_tree(repo.hub_id, revision=repo.root.name, recursive=True)
            if isinstance(file, RepoFile)
        ]


def download(file: RemoteFile, on_bytes: Callable[[int], None]) -> None:
    """`on_bytes` gets how much of the file is there. If it raises, the next call goes on from that point."""
    from huggingface_hub import hf_hub_download

    hub_id, revision = file.repo.hub_id, file.repo.root.name
    assert hub_id
    if file.sha256:
        _fetch_blob(hub_id, file, file.repo.root.parents[1] / "blobs" / file.sha256, on_bytes)
    with _explained(hub_id):
        hf_hub_download(hub_id, file.path, revision=revision, tqdm_class=_counter(lambda _: None))


def _fetch_blob(hub_id: str, file: RemoteFile, blob: Path, on_bytes: Callable[[int], None]) -> None:
    """Puts a large file where the hub's client will find it. Left to itself, that starts each file afresh."""
    from huggingface_hub import hf_hub_url
    from huggingface_hub.file_download import http_get
    from huggingface_hub.utils._headers import build_hf_headers

    partial = blob.with_suffix(".resumable")

    def report(count: int) -> None:
        try:
            on_bytes(count)
        except Exception as error:
            raise _Cancelled from error

    with _explained(hub_id):
        blob.parent.mkdir(exist_ok=True)
        with FileLock(blob.with_suffix(".lock")):
            if blob.exists():
                return
            with partial.open("ab") as stream:
                url = hf_hub_url(hub_id, file.path, revision=file.repo.root.name)
                options = {"resume_size": stream.tell(), "expected_size": file.size, "tqdm_class": _counter(report)}
                http_get(url, stream, headers=build_hf_headers(), **options)
            with partial.open("rb") as written:
                is_whole = hashlib.file_digest(written, "sha256").hexdigest() == file.sha256
            if not is_whole:
                partial.unlink()
                raise OSError(f"{file.path} arrived damaged. Try again.")
            partial.replace(blob)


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

    return Counter


@contextmanager
def _explained(hub_id: str) -> Iterator[None]:
    from huggingface_hub import constants, errors

    try:
        yield
    except _Cancelled as cancelled:
        raise cancelled.__cause__ or cancelled from None
    except errors.GatedRepoError as error:
        raise PadtoneError(
            f"{hub_id} is gated. Accept its licence at https://huggingface.co/{hub_id}, then run: hf auth login"
        ) from error
    except errors.RepositoryNotFoundError as error:
        raise PadtoneError(
            f"Unknown model {hub_id!r}: it is no folder here and no public model on the hub. "
            "For a private one, run: hf auth login"
        ) from error
    except errors.RemoteEntryNotFoundError as error:
        raise PadtoneError(
            f"{hub_id} is not in the diffusers format. If it is one .safetensors file, download that and open it."
        ) from error
    except Exception as error:  # the hub's client passes on the errors of whichever HTTP library it uses
        if constants.HF_HUB_OFFLINE:
            raise PadtoneError(f"{hub_id} is not all on this machine, and offline mode is on. Turn it off.") from error
        cause = str(error.__cause__ or error).strip().partition("\n")[0].rstrip(".")
        raise PadtoneError(
            f"{hub_id} is no folder here, and fetching it from the hub failed ({cause}). Check the name and the "
            "connection, and that you have accepted its licence and run: hf auth login"
        ) from error
