"""Fits labels into pixels, by the rule that exports follow."""

from functools import lru_cache

from PySide6.QtGui import QFont, QFontMetrics

from padtone_engine.export.labels import shortened


@lru_cache(maxsize=32)  # playback draws the same labels at every step
def fitted(texts: tuple[str, ...], font: QFont, pixels: int) -> list[str]:
    metrics = QFontMetrics(font)
    return shortened(texts, lambda text: metrics.horizontalAdvance(text) <= pixels)
