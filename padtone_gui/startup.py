"""Names what keeps Qt from starting, with its cure. Qt's own words are an ImportError or an abort."""

import ctypes
import os
import sys

# Library, and the Debian package that has it.
_BASE_LIBRARIES = {
    "libEGL.so.1": "libegl1",
    "libGL.so.1": "libgl1",
    "libglib-2.0.so.0": "libglib2.0-0",
    "libdbus-1.so.3": "libdbus-1-3",
    "libfontconfig.so.1": "libfontconfig1",
    "libxkbcommon.so.0": "libxkbcommon0",
}
_X11_LIBRARIES = {
    "libxkbcommon-x11.so.0": "libxkbcommon-x11-0",
    "libX11-xcb.so.1": "libx11-xcb1",
    "libxcb-cursor.so.0": "libxcb-cursor0",
    "libxcb-icccm.so.4": "libxcb-icccm4",
    "libxcb-image.so.0": "libxcb-image0",
    "libxcb-keysyms.so.1": "libxcb-keysyms1",
    "libxcb-randr.so.0": "libxcb-randr0",
    "libxcb-render-util.so.0": "libxcb-render-util0",
    "libxcb-shape.so.0": "libxcb-shape0",
    "libxcb-xkb.so.1": "libxcb-xkb1",
}
_WITHOUT_WINDOW = "Run it from a desktop or through `ssh -X`, or use the `padtone` command, which needs no display."


def explain_qt_failure(qt_message: str, *, imported: bool) -> str:
    if sys.platform != "linux":
        return f"Qt cannot start: {qt_message}"
    display = os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")
    if imported and not display:
        return f"Padtone's window has no display: neither DISPLAY nor WAYLAND_DISPLAY is set. {_WITHOUT_WINDOW}"
    missing = {name: package for name, package in (_BASE_LIBRARIES | _X11_LIBRARIES).items() if not _loads(name)}
    if missing:
        return (
            f"Qt needs system libraries that are missing: {', '.join(missing)}.\n"
            f"On Debian or Ubuntu: sudo apt-get install {' '.join(missing.values())}"
        )
    if imported:
        return f"Padtone's window cannot connect to the display {display}. {_WITHOUT_WINDOW}\nQt says: {qt_message}"
    return f"Qt cannot be imported: {qt_message}\nReinstall it: pip install --force-reinstall PySide6-Essentials"


def _loads(library: str) -> bool:
    try:
        ctypes.CDLL(library)
    except OSError:
        return False
    return True
