"""Puts Padtone in a Linux desktop's menu."""

import re
import sys
from pathlib import Path

from platformdirs import user_data_path

from padtone_engine.core.resources import PACKAGING
from padtone_engine.workspace.files import write_atomically

_PLACES = {
    "padtone.desktop": "applications",
    "padtone.svg": "icons/hicolor/scalable/apps",
    "org.padtone.Padtone.metainfo.xml": "metainfo",
}


def install_launcher() -> list[Path]:
    """The entry names this very program, since a virtual environment is not on the desktop's PATH."""
    program = re.sub(r'["`$\\]', r"\\\g<0>", str(Path(sys.argv[0]).absolute())).replace("\\", "\\\\").replace("%", "%%")
    paths = [user_data_path() / folder / name for name, folder in _PLACES.items()]
    for path in paths:
        write_atomically(
            path, (PACKAGING / path.name).read_bytes().replace(b"Exec=padtone-gui", f'Exec="{program}"'.encode())
        )
    return paths
