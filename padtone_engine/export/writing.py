"""Writes an export's files in place of the earlier export's, all or none, and touches no other file."""

import hashlib
import json
import os
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from uuid import uuid4

from padtone_engine.core.errors import PadtoneError
from padtone_engine.export.recognising import FolderKind, later_pages, unlisted_files
from padtone_engine.workspace.files import write_atomically

_MAIN_FILES: dict[FolderKind, str] = {"report": "report.html", "sweep": "sweep.json"}


def check_target(path: Path, suffixes: Sequence[str], *, force: bool) -> None:
    try:
        if path.suffix.lower() not in suffixes or path.is_dir():
            raise PadtoneError(f"The output must be a {' or '.join(suffixes)} file, and {path} is none.")
        if path.exists() and not force:
            raise PadtoneError(f"{path} exists. Add --force to overwrite it.")
    except OSError as error:
        raise PadtoneError(f"Cannot write {path}: {error.strerror}.") from error


def check_folder(folder: Path, kind: FolderKind, *, force: bool) -> None:
    """Refuses before the work what `write_folder` would refuse after it, as far as that can be known."""
    main = folder / _MAIN_FILES[kind]
    _check_all([main], _earlier_files(folder, kind)[0], main, force=force)


def check_lone_page(path: Path) -> None:
    """A page that is saved alone must not take the place of a whole report's, whose other files would stay."""
    if path.name == _MAIN_FILES["report"] and set(_earlier_files(path.parent, "report")[0]) - {path}:
        raise PadtoneError(
            f"{path.parent} holds the tables and figures of an earlier report. Choose another name or folder."
        )


def write_pages(path: Path, pages: Sequence[bytes], *, force: bool) -> list[Path]:
    """One file, or a figure's pages as `grid.png`, `grid-2.png` and so on. It gives their paths."""
    paths = [path, *(path.with_stem(f"{path.stem}-{page}") for page in range(2, len(pages) + 1))]
    earlier = later_pages(path)
    _check_all(paths, earlier, path, force=force)
    _replace(dict(zip(paths, pages, strict=True)), earlier)
    return paths


def write_folder(folder: Path, kind: FolderKind, files: Mapping[Path, bytes], *, force: bool) -> list[Path]:
    """It gives the earlier export's files that stay because someone has changed them."""
    earlier, changed = _earlier_files(folder, kind)
    _check_all(list(files), earlier, folder / _MAIN_FILES[kind], force=force)
    hashes = {path.relative_to(folder).as_posix(): _hash(content) for path, content in files.items()}
    _replace({**files, _list_path(folder, kind): json.dumps(hashes, indent=1).encode()}, earlier)
    for subfolder in {path.parent for path in earlier} - {folder}:
        with suppress(OSError):  # it is not empty
            subfolder.rmdir()
    return [path for path in changed if path not in files]


def _earlier_files(folder: Path, kind: FolderKind) -> tuple[list[Path], list[Path]]:
    """Those that are as they were written, and those that are not."""
    listing = _list_path(folder, kind)
    try:
        if not listing.exists():
            return unlisted_files(folder, kind), []
        names = {Path(name): digest for name, digest in json.loads(listing.read_bytes()).items()}
        listed = {folder / name: digest for name, digest in names.items() if not name.anchor and ".." not in name.parts}
        is_same = {path: _hash(path.read_bytes()) == digest for path, digest in listed.items() if path.is_file()}
    except OSError as error:
        raise PadtoneError(f"Cannot read {error.filename}: {error.strerror}.") from error
    except (ValueError, AttributeError) as error:
        raise PadtoneError(f"{listing} is damaged. Delete it, or export to another folder.") from error
    return [path for path in is_same if is_same[path]], [path for path in is_same if not is_same[path]]


def _check_all(paths: Sequence[Path], earlier: Sequence[Path], main: Path, *, force: bool) -> None:
    """`force` allows replacing the earlier export's files and the main one, which the user has named."""
    allowed = {main, *earlier}
    for path in paths:
        if path not in allowed and os.path.lexists(path):
            raise PadtoneError(
                f"{path} is in the way: it is no part of the earlier export, or it has been changed. "
                "Move it, or export under another name."
            )
    for path in (*sorted(paths, key=lambda path: path != main), *earlier):
        check_target(path, [path.suffix.lower()], force=force)


def _replace(files: Mapping[Path, bytes], earlier: Sequence[Path]) -> None:
    """The old files go only when all new ones are on the disk, and come back if anything fails."""
    staged = {path: _hidden_beside(path) for path in files}
    aside = {path: _hidden_beside(path) for path in (*files, *earlier) if os.path.lexists(path)}
    try:
        with ExitStack() as undo:
            for path, content in files.items():
                write_atomically(staged[path], content)
                undo.callback(staged[path].unlink, missing_ok=True)
            for path in aside:
                path.replace(aside[path])
                undo.callback(aside[path].replace, path)
            for path in files:
                staged[path].replace(path)
                undo.callback(path.unlink)
            undo.pop_all()
        for path in aside.values():
            path.unlink()
    except (OSError, PadtoneError) as error:
        raise PadtoneError(f"Cannot write {path}: {getattr(error.__cause__ or error, 'strerror', error)}.") from error


def _list_path(folder: Path, kind: FolderKind) -> Path:
    return folder / f".padtone-{kind}.json"


def _hidden_beside(path: Path) -> Path:
    return path.with_name(f".{uuid4().hex}.partial")


def _hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
