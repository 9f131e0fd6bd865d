"""The prompt sets that come with Padtone, and one name for a set or a file."""

import hashlib
import json
import os
from functools import lru_cache
from pathlib import Path

from padtone_engine.core.catalogue import catalogue_entry
from padtone_engine.core.errors import PadtoneError
from padtone_engine.core.resources import RESOURCES
from padtone_engine.prompts.files import Prompt, read_prompts

MAX_AVERAGED = 1000
Averaged = tuple[tuple[str, ...], str]  # the prompts of a mean, and their hash
PROMPT_SETS = {path.stem: path for path in sorted((RESOURCES / "prompts").glob("*.csv"))}


def usual_prompts(model: str) -> str:
    entry = catalogue_entry(model)
    return entry.prompts if entry and entry.prompts else "padtone-500"


def usual_pairs(model: str) -> str:
    """Minimal pairs for attribute binding."""
    return "scene-pairs" if usual_prompts(model) == "scenes" else "binding-pairs"


def located(source: str, folder: Path) -> str:
    """A set's name as it is, or a file's full path."""
    return source if source in PROMPT_SETS else str(folder / os.path.expanduser(source))  # noqa: PTH111


def load_prompts(source: str, column: str | None = None, notes: list[str] | None = None) -> list[Prompt]:
    return read_prompts(_path(source), column, notes)


def file_notes(source: str, column: str | None = None) -> list[str]:
    """What is left out of the file, or may be misread."""
    notes: list[str] = []
    load_prompts(source, column, notes)
    return notes


def prompts_to_average(source: str) -> Averaged:
    try:
        status = _path(source).stat()
    except OSError as error:
        raise PadtoneError(f"Cannot read the prompts {source}: {error.strerror}.") from error
    return _to_average(str(_path(source).absolute()), status.st_mtime_ns, status.st_ctime_ns, status.st_size)


@lru_cache(maxsize=4)
def _to_average(source: str, *_stamp: int) -> Averaged:
    prompts = tuple(entry.prompt for entry in load_prompts(source))
    if len(prompts) > MAX_AVERAGED:
        raise PadtoneError(f"A mean takes at most {MAX_AVERAGED:,} prompts, and {source} has {len(prompts):,}.")
    return prompts, hashlib.sha256(json.dumps(prompts).encode()).hexdigest()


def _path(source: str) -> Path:
    return PROMPT_SETS.get(source, Path(source))
