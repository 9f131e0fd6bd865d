"""Fits a judge's answer under an image."""

from PySide6.QtCore import Qt
from PySide6.QtGui import QFontMetrics


def answer_lines(text: str, probability: str, metrics: QFontMetrics, width: int, most: int) -> list[str]:
    """It wraps before it cuts, since any word may be the one that matters. The probability is never cut."""
    lines: list[str] = []
    for word in text.split():
        if lines and (len(lines) >= most or metrics.horizontalAdvance(f"{lines[-1]} {word}") <= width):
            lines[-1] += f" {word}"
        else:
            lines.append(word)
    if not lines or (len(lines) < most and metrics.horizontalAdvance(f"{lines[-1]} {probability}") > width):
        lines.append("")
    rooms = [width] * (len(lines) - 1) + [width - metrics.horizontalAdvance(f" {probability}")]
    *first, last = (
        line if metrics.horizontalAdvance(line) <= room else metrics.elidedText(line, Qt.TextElideMode.ElideRight, room)
        for line, room in zip(lines, rooms, strict=True)
    )
    return [*first, f"{last} {probability}".lstrip()]
