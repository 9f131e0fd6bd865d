"""From a model's name to a folder on this machine."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from padtone_engine.spec.catalogue import catalogue_entry, list_models
from padtone_engine.spec.errors import PadtoneError
from padtone_engine.spec.resources import RESOURCES

# Enough to describe a model and to tokenize, at a few megabytes.
_SMALL_FILES = ["model_index.json", "*/*config.json", "tokenizer*/*"]


def locate(model: str) -> tuple[Path, str | None]:
    """The model's folder, and its hub id if it comes from the hub. Its weights may not be there yet."""
    entry = catalogue_entry(model)
    path = Path(model).expanduser()
    if entry and entry.folder:
        return RESOURCES / entry.folder, None
    if entry and entry.hub_id and model == entry.name:
        return _fetch_small_files(entry.hub_id), entry.hub_id
    if model and path.is_dir():
        return path.resolve(), None
    if path.is_file():
        raise PadtoneError(f"{model} is a file. Give the diffusers folder that holds model_index.json.")
    if re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", model):
        return _fetch_small_files(model), model
    names = [entry.name for entry in list_models()]
    guess = "".join(f" Did you mean {name}?" for name in get_close_matches(model, names, 1))
    raise PadtoneError(
        f"Unknown model {model!r}: it is no folder, no hub id (owner/name) and none of {', '.join(names)}.{guess}"
    )


def download_weights(hub_id: str, folder: Path) -> None:
    """Complete `folder`, at the revision that its small files came from."""
    from diffusers import DiffusionPipeline

    with _explained(hub_id):
        DiffusionPipeline.download(hub_id, revision=folder.name)


def _fetch_small_files(hub_id: str) -> Path:
    from huggingface_hub import snapshot_download
    from tqdm import tqdm

    class NoBar(tqdm):  # type: ignore[misc]
        def __init__(self, *args: Any, **options: Any) -> None:
            super().__init__(*args, **options | {"disable": True})

    with _explained(hub_id):
        # The cached revision comes first, so that a model does not change in the middle of a study.
        with suppress(FileNotFoundError):
            folder = Path(snapshot_download(hub_id, allow_patterns=_SMALL_FILES, local_files_only=True))
            if (folder / "model_index.json").exists():
                return folder
        return Path(snapshot_download(hub_id, allow_patterns=_SMALL_FILES, tqdm_class=NoBar))


@contextmanager
def _explained(hub_id: str) -> Iterator[None]:
    from huggingface_hub.errors import GatedRepoError, RepositoryNotFoundError

    try:
        yield
    except GatedRepoError as error:
        raise PadtoneError(
            f"{hub_id} is gated. Accept its licence at https://huggingface.co/{hub_id}, then run: hf auth login"
        ) from error
    except RepositoryNotFoundError as error:
        raise PadtoneError(
            f"Unknown model {hub_id!r}: it is no folder here and no public model on the hub. "
            "For a private one, run: hf auth login"
        ) from error
    except Exception as error:  # the hub's client passes on the errors of whichever HTTP library it uses
        cause = " ".join(str(error).split())
        raise PadtoneError(f"{hub_id} is no folder here, and fetching it from the hub failed: {cause}") from error
