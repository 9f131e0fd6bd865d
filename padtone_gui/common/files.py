"""Asks for files."""

from collections.abc import Sequence
from pathlib import Path

from PySide6.QtWidgets import QFileDialog, QWidget

from padtone_engine.prompts.files import SUFFIXES
from padtone_gui.common.widgets import confirm


def ask_open(parent: QWidget, title: str, suffixes: Sequence[str]) -> Path | None:
    patterns = " ".join(f"*{suffix}" for suffix in suffixes)
    file, _ = QFileDialog.getOpenFileName(parent, title, filter=f"Supported files ({patterns});;All files (*)")
    return Path(file) if file else None


def ask_prompt_file(parent: QWidget) -> Path | None:
    return ask_open(parent, "Choose a prompt file", SUFFIXES)


def ask_save(parent: QWidget, title: str, stem: str, suffixes: Sequence[str]) -> Path | None:
    """A name with none of the suffixes gets the chosen format's. The user has agreed to any overwriting."""
    filters = {f"{suffix[1:].upper()} (*{suffix})": suffix for suffix in suffixes}
    file, chosen = QFileDialog.getSaveFileName(parent, title, stem, ";;".join(filters))
    if not file:
        return None
    path = Path(file)
    if path.suffix.lower() in suffixes:
        return path
    path = path.with_name(path.name + filters.get(chosen, suffixes[0]))
    return path if not path.exists() or confirm(parent, f"{path.name} exists. Replace it?", "Replace") else None
