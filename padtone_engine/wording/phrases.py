"""Counts, amounts and lines of text, as they are shown."""

import re

# A terminal acts on these, or XML and UTF-8 cannot hold them.
CONTROL_CHARACTER = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


def one_line(text: str) -> str:
    """Line breaks and tabs become spaces, and other control characters are spelled out, as in `\\x1b`."""
    return CONTROL_CHARACTER.sub(
        lambda found: found[0].encode("unicode_escape").decode(), re.sub(r"[\t-\r]+", " ", text)
    )


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{max(seconds, 1):.0f} s"
    if seconds < 5400:
        return f"{seconds / 60:.0f} min"
    return f"{seconds / 3600:.1f} h"


def counted(number: int, noun: str) -> str:
    return f"1 {noun}" if number == 1 else f"{number:,} {noun}s"


def amount(size: int) -> str:
    return f"{size / 1e9:.1f} GB" if size >= 10**9 else f"{size / 1e6:.1f} MB"
