"""Runs a plug-in's file and the modules beside it as they are on disk now, never as Python has cached them."""

import hashlib
import sys
import traceback
from collections.abc import Collection
from contextlib import suppress
from importlib import invalidate_caches
from importlib.util import cache_from_source
from pathlib import Path
from types import ModuleType

from padtone_engine.core.errors import PadtoneError


def run_file(file: Path, reads: Collection[Path]) -> tuple[ModuleType, list[Path]]:
    """Gives its module, and the files of the modules that it imported from its own folder."""
    _forget_modules({path for path in reads if path.suffix == ".py" and path != file})
    module = ModuleType(f"padtone_plugin_{hashlib.sha256(bytes(file)).hexdigest()[:12]}")
    module.__file__, sys.modules[module.__name__] = str(file), module
    source, earlier = file.read_bytes(), set(sys.modules)
    sys.path.append(str(file.parent))  # last, so that a file there never hides a library
    try:
        exec(compile(source, file, "exec", dont_inherit=True), vars(module))
    except (Exception, SystemExit) as error:  # it is the user's code, and may raise anything
        raise PadtoneError(f"Cannot load the plug-in: {describe_failure(error, file)}") from error
    finally:
        del sys.path[len(sys.path) - 1 - sys.path[::-1].index(str(file.parent))]
        own = {path for name in set(sys.modules) - earlier if (path := _file_beside(name, file.parent))}
        _forget_modules(own)  # the plug-in keeps them, and the next one to import them is seen to
    return module, sorted(own)


def describe_failure(error: BaseException, plugin: Path) -> str:
    lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(plugin)]
    where = f"line {lines[-1]} of {plugin.name}" if lines else plugin.name
    return f"{type(error).__name__} in {where}: {error!s:.300}"


def _file_beside(name: str, folder: Path) -> Path | None:
    place, path = folder.joinpath(*name.split(".")), _file_of(sys.modules[name])
    is_own = path in (place.with_suffix(".py"), place / "__init__.py") and not name.startswith("padtone_")
    return path if is_own else None


def _file_of(module: object) -> Path | None:
    """Some libraries' modules import more when they are asked for an attribute."""
    file = getattr(module, "__dict__", {}).get("__file__")
    return Path(file) if isinstance(file, str) else None


def _forget_modules(files: set[Path]) -> None:
    """Their bytecode goes too, since Python takes it to be current after a change within the same second."""
    if not files:
        return
    names, real = {path.name for path in files}, {path.resolve() for path in files}
    for name, module in list(sys.modules.items()):
        if name != "__main__" and (path := _file_of(module)) and path.name in names and path.resolve() in real:
            del sys.modules[name]
    for path in files:
        with suppress(OSError):
            Path(cache_from_source(str(path))).unlink()
    invalidate_caches()
