"""The user's own edits. Only `load_plugin` runs a file's code; everything else only names an edit."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar, overload
from uuid import uuid4

from padtone_engine.core.errors import PadtoneError
from padtone_engine.core.request import EditCode
from padtone_engine.models.checkpoints.fingerprint import FileStamp, changed_file, digest, stamp
from padtone_engine.sites.plugin_code import run_file
from padtone_engine.sites.site import Site
from padtone_engine.workspace.files import typed_path

EditFunction = Callable[[Any, Site], Any]
_Function = TypeVar("_Function", bound=EditFunction)
_MARK = "padtone_edit_reads"
_MAX_RUNS = 3


@dataclass(frozen=True)
class Edit:
    code: EditCode
    function: EditFunction
    plugin: Path | None = None  # None: a Python program passed the function itself
    stamps: tuple[FileStamp, ...] = ()  # of the files in its hash


_edits: dict[str, Edit] = {}  # by name, for this process


@overload
def edit(function: _Function, /) -> _Function: ...
@overload
def edit(*, reads: Sequence[str | Path]) -> Callable[[_Function], _Function]: ...
def edit(function: Any = None, /, *, reads: Sequence[str | Path] = ()) -> Any:
    """Marks a plug-in's function of (state, site) as an edit.

    `reads` names the other files that decide what it does, from the plug-in's folder, so that they are in its hash.
    """

    def mark(function: Any) -> Any:
        setattr(function, _MARK, [reads] if isinstance(reads, str | Path) else list(reads))
        return function

    return mark if function is None else mark(function)


def load_plugin(path: str | Path) -> list[str]:
    """Runs the file, and gives the names of its edits. Options can then name them, until the process ends."""
    file = typed_path(path).resolve()
    try:
        found = _read_edits(file)
    except OSError as error:
        raise PadtoneError(f"The plug-in {file.name} needs {error.filename}: {error.strerror}.") from error
    if not found:
        raise PadtoneError(f"The plug-in {file.name} has no function that is marked @padtone_engine.edit.")
    for name, earlier in _edits.items():
        if name in found and earlier.plugin != file:
            raise PadtoneError(f"Both {earlier.plugin} and {file} have an edit called {name}. Rename one.")
    for name in [name for name, earlier in _edits.items() if earlier.plugin == file]:
        del _edits[name]
    _edits.update(found)
    return list(found)


def passed_edit(function: EditFunction) -> Edit:
    """Nothing says what a program's own function depends on, so no two of its runs share a key."""
    name = getattr(function, "__name__", "")
    return Edit(EditCode(name=name if name.isidentifier() else "function", digest=uuid4().hex), function)


def find_edit(name: str | None) -> Edit | None:
    """As its files are now: a plug-in that has changed is run again."""
    if name is None:
        return None
    if (known := _edits.get(name)) and known.plugin and changed_file(known.stamps):
        load_plugin(known.plugin)
    if name not in _edits:
        loaded = f" The loaded ones are {', '.join(sorted(_edits))}." if _edits else ""
        raise PadtoneError(
            f"There is no edit called {name}. Load its file with --plugin, or with the window's Load plug-in.{loaded}"
        )
    return _edits[name]


def edit_as_it_was(plugin: Path, code: EditCode) -> Edit:
    """For a study's worker, which may be a process that has not loaded the user's plug-in yet."""
    if code.name not in _edits:
        load_plugin(plugin)
    found = find_edit(code.name)
    if found is None or found.code != code:
        raise PadtoneError(f"The edit {code.name} has changed since the study started. Start the study again.")
    return found


def _read_edits(file: Path) -> dict[str, Edit]:
    """A hash must be of the files as the code read them. Only running it tells which they are, so it may run twice."""
    files = {file, *(one.path for edit in _edits.values() if edit.plugin == file for one in edit.stamps)}
    for _ in range(_MAX_RUNS):
        before = {path: stamp(path) for path in files if path.exists()}
        module, imported = run_file(file, files)
        functions = {name: value for name, value in vars(module).items() if _is_edit(value)}
        reads = {
            name: [file, *imported, *(file.parent / typed_path(other) for other in getattr(function, _MARK))]
            for name, function in functions.items()
        }
        files = {path for paths in reads.values() for path in paths}
        if all(before.get(path) == stamp(path) for path in files):
            return {name: _edit(name, functions[name], [before[path] for path in reads[name]]) for name in functions}
    raise PadtoneError(f"The files that the plug-in {file.name} reads keep changing while it loads.")


def _is_edit(value: object) -> bool:
    return callable(value) and _MARK in getattr(value, "__dict__", ())


def _edit(name: str, function: EditFunction, stamps: list[FileStamp]) -> Edit:
    """The first file is the plug-in's own."""
    code = EditCode(name=name, digest=hashlib.sha256(" ".join(map(digest, stamps)).encode()).hexdigest())
    return Edit(code, function, stamps[0].path, tuple(stamps))
