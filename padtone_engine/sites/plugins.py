"""The user's own edits and measures. Only `load_plugin` runs a file's code; everything else only names a function."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, TypeVar, overload
from uuid import uuid4

from padtone_engine.core.conditions import ROUNDING_EDIT
from padtone_engine.core.errors import PadtoneError
from padtone_engine.core.request import EditCode
from padtone_engine.models.checkpoints.fingerprint import FileStamp, changed_file, digest, stamp
from padtone_engine.sites import rounding
from padtone_engine.sites.plugin_code import run_file
from padtone_engine.sites.site import Site
from padtone_engine.workspace.files import typed_path

EditFunction = Callable[[Any, Site], Any]
Role = Literal["edit", "measure"]
_Function = TypeVar("_Function", bound=Callable[[Any, Any], Any])
_MARK = "padtone_role_and_reads"
_MAX_RUNS = 3


@dataclass(frozen=True)
class PluginFunction:
    role: Role
    code: EditCode
    function: Callable[[Any, Any], Any]
    plugin: Path | None = None  # None: a Python program passed the function itself, or it is Padtone's own
    stamps: tuple[FileStamp, ...] = ()  # of the files in its hash


_ROUNDING = PluginFunction("edit", EditCode(name=ROUNDING_EDIT, digest=rounding.VERSION), rounding.nudge)
_functions: dict[str, PluginFunction] = {}  # by name, for this process


@overload
def edit(function: _Function, /) -> _Function: ...
@overload
def edit(*, reads: Sequence[str | Path]) -> Callable[[_Function], _Function]: ...
def edit(function: Any = None, /, *, reads: Sequence[str | Path] = ()) -> Any:
    """Marks a plug-in's function of (state, site) as an edit.

    `reads` names the other files that decide what it does, from the plug-in's folder, so that they are in its hash.
    """
    return _marked(function, "edit", reads)


@overload
def measure(function: _Function, /) -> _Function: ...
@overload
def measure(*, reads: Sequence[str | Path]) -> Callable[[_Function], _Function]: ...
def measure(function: Any = None, /, *, reads: Sequence[str | Path] = ()) -> Any:
    """Marks a plug-in's function of (image, fields), which gives one number, as a measure. `reads` is as for `edit`."""
    return _marked(function, "measure", reads)


def load_plugin(path: str | Path) -> list[str]:
    """Runs the file, and gives the names of its edits and measures, which can then be used until the process ends."""
    file = typed_path(path).resolve()
    try:
        found = _read_functions(file)
    except OSError as error:
        raise PadtoneError(f"The plug-in {file.name} needs {error.filename}: {error.strerror}.") from error
    if not found:
        raise PadtoneError(
            f"The plug-in {file.name} has no function that is marked @padtone_engine.edit or @padtone_engine.measure."
        )
    if ROUNDING_EDIT in found:
        raise PadtoneError(f"Padtone has an edit called {ROUNDING_EDIT} of its own. Rename the one in {file.name}.")
    for name, earlier in _functions.items():
        if name in found and earlier.plugin != file:
            raise PadtoneError(f"Both {earlier.plugin} and {file} have a function called {name}. Rename one.")
    for name in [name for name, earlier in _functions.items() if earlier.plugin == file]:
        del _functions[name]
    _functions.update(found)
    return list(found)


def loaded_names(role: Role) -> list[str]:
    return [name for name, function in _functions.items() if function.role == role]


def passed_edit(function: EditFunction) -> PluginFunction:
    """Nothing says what a program's own function depends on, so no two of its runs share a key."""
    name = getattr(function, "__name__", "")
    return PluginFunction(
        "edit", EditCode(name=name if name.isidentifier() else "function", digest=uuid4().hex), function
    )


def find_edit(name: str | None) -> PluginFunction | None:
    if name is None:
        return None
    return _ROUNDING if name == ROUNDING_EDIT else _find(name, "edit")


def find_measure(name: str) -> PluginFunction:
    return _find(name, "measure")


def edit_as_it_was(plugin: Path | None, code: EditCode) -> PluginFunction:
    """For a study's worker, which may be a process that has not loaded the user's plug-in yet."""
    if plugin and code.name not in _functions:
        load_plugin(plugin)
    found = find_edit(code.name)
    if found is None or found.code != code:
        raise PadtoneError(f"The edit {code.name} has changed since the study started. Start the study again.")
    return found


def require_unchanged(function: PluginFunction) -> None:
    """Call it after the function has run, so that its hash names what ran."""
    if path := changed_file(function.stamps):
        raise PadtoneError(f"{path} changed while the {function.role} {function.code.name} was running. Try again.")


def _marked(function: Any, role: Role, reads: Sequence[str | Path]) -> Any:
    def mark(function: Any) -> Any:
        setattr(function, _MARK, (role, [reads] if isinstance(reads, str | Path) else list(reads)))
        return function

    return mark if function is None else mark(function)


def _find(name: str, role: Role) -> PluginFunction:
    """As its files are now: a plug-in that has changed is run again."""
    if (known := _functions.get(name)) and known.plugin and changed_file(known.stamps):
        load_plugin(known.plugin)
    if name not in (names := loaded_names(role)):
        loaded = f" The loaded ones are {', '.join(sorted(names))}." if names else ""
        raise PadtoneError(
            f"There is no {role} called {name}. Load its file with --plugin, or with the window's Load plug-in.{loaded}"
        )
    return _functions[name]


def _read_functions(file: Path) -> dict[str, PluginFunction]:
    """A hash must be of the files as the code read them. Only running it tells which they are, so it may run twice."""
    files = {file, *(one.path for known in _functions.values() if known.plugin == file for one in known.stamps)}
    for _ in range(_MAX_RUNS):
        before = {path: stamp(path) for path in files if path.exists()}
        module, imported = run_file(file, files)
        marked = {name: value for name, value in vars(module).items() if _is_marked(value)}
        reads = {
            name: [file, *imported, *(file.parent / typed_path(other) for other in getattr(function, _MARK)[1])]
            for name, function in marked.items()
        }
        files = {path for paths in reads.values() for path in paths}
        if all(before.get(path) == stamp(path) for path in files):
            return {name: _hashed(name, marked[name], [before[path] for path in reads[name]]) for name in marked}
    raise PadtoneError(f"The files that the plug-in {file.name} reads keep changing while it loads.")


def _is_marked(value: object) -> bool:
    return callable(value) and _MARK in getattr(value, "__dict__", ())


def _hashed(name: str, function: Any, stamps: list[FileStamp]) -> PluginFunction:
    """The first file is the plug-in's own."""
    code = EditCode(name=name, digest=hashlib.sha256(" ".join(map(digest, stamps)).encode()).hexdigest())
    return PluginFunction(getattr(function, _MARK)[0], code, function, stamps[0].path, tuple(stamps))
