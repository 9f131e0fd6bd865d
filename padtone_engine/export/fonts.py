"""Finds installed fonts for a text's characters, since matplotlib's own covers few scripts."""

import logging
from functools import cache
from pathlib import Path

from matplotlib import font_manager, get_data_path

_OWN = "DejaVu Sans"
# It reports every installed font that lacks a normal weight.
logging.getLogger("matplotlib.font_manager").setLevel(logging.ERROR)


def families_for(text: str) -> list[str]:
    return list(dict.fromkeys([_OWN, *filter(None, map(_family_with, dict.fromkeys(text)))]))


def font_warning(text: str) -> str:
    missing = "".join(letter for letter in dict.fromkeys(text) if not _family_with(letter))
    return (
        f"No installed font has {missing:.20}, which is drawn as boxes. Install one, such as Noto Sans."
        if missing
        else ""
    )


@cache
def _family_with(letter: str) -> str | None:
    if letter.isascii() or letter.isspace() or not letter.isprintable() or _has(_OWN, letter):
        return _OWN
    return next((family for family in _installed() if _has(family, letter)), None)


@cache
def _installed() -> list[str]:
    """Sans-serif first. matplotlib's list is a cache, which misses fonts installed since it was made."""
    manager = font_manager.fontManager
    for path in set(font_manager.findSystemFonts()) - {font.fname for font in manager.ttflist}:
        try:
            manager.addfont(path)
        except (OSError, RuntimeError):  # colour emoji fonts hold only bitmaps
            continue
    names = {font.name for font in manager.ttflist if not Path(font.fname).is_relative_to(get_data_path())}
    return sorted(names, key=lambda name: ("Sans" not in name, "Mono" in name, name))


def _has(family: str, letter: str) -> bool:
    font = font_manager.get_font(font_manager.findfont(font_manager.FontProperties(family=[family])))
    return bool(font.get_char_index(ord(letter)))
