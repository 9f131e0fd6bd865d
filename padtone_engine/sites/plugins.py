"""The user's own edits. Only `load_plugin` runs a file's code; everything else only names an edit."""

import hashlib
import sys
import traceback
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar, overload
from uuid import uuid4

from padtone_engine.core.errors import PadtoneError
from padtone_engine.core.request import EditCode
from padtone_engine.models.checkpoints.fingerprint import FileStamp, changed_file, digest, stamp
from padtone_engine.sites.site import Site
from padtone_engine.workspace.files import typed_path

EditFunction = Callable[[Any, Site], Any]
_Function = TypeVar("_Function", bound=EditFunction)
_MARK = "padtone_edit_reads"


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
        own, source = stamp(file), file.read_bytes()
    except OSError as error:
        raise PadtoneError(f"Cannot read the plug-in {path}: {error.strerror}.") from error
    members = vars(_run(file, source)).items()
    found = {name: _described(name, value, own, source) for name, value in members if _is_edit(value)}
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


def describe_failure(error: BaseException, plugin: Path) -> str:
    lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(plugin)]
    where = f"line {lines[-1]} of {plugin.name}" if lines else plugin.name
    return f"{type(error).__name__} in {where}: {error!s:.300}"


def _run(file: Path, source: bytes) -> ModuleType:
    """The bytes that are hashed are the ones that run. An import could use stale bytecode."""
    module = ModuleType(f"padtone_plugin_{hashlib.sha256(bytes(file)).hexdigest()[:12]}")
    module.__file__, sys.modules[module.__name__] = str(file), module
    try:
        exec(compile(source, file, "exec", dont_inherit=True), vars(module))
    except (Exception, SystemExit) as error:  # it is the user's code, and may raise anything
        raise PadtoneError(f"Cannot load the plug-in: {describe_failure(error, file)}") from error
    return module


def _is_edit(value: object) -> bool:
    return callable(value) and _MARK in getattr(value, "__dict__", ())


def _described(name: str, function: EditFunction, plugin: FileStamp, source: bytes) -> Edit:
    try:
        reads = [stamp(plugin.path.parent / typed_path(other)) for other in getattr(function, _MARK)]
    except OSError as error:
        raise PadtoneError(f"The edit {name} reads {error.filename}: {error.strerror}.") from error
    hashes = " ".join([hashlib.sha256(source).hexdigest(), *map(digest, reads)])
    code = EditCode(name=name, digest=hashlib.sha256(hashes.encode()).hexdigest())
    return Edit(code, function, plugin.path, (plugin, *reads))
