"""Where each row of a lane lies along the strip."""

from bisect import bisect_right
from collections.abc import Callable
from dataclasses import dataclass
from itertools import accumulate

from padtone_engine.core.tokens import Lane

PAD_CHIP_WIDTH = 34.0
_MIN_CHIP_WIDTH = 24.0
_MIN_TICK_WIDTH = 0.4
_CHIP_MARGIN = 16.0


@dataclass(frozen=True)
class LaneGeometry:
    lane: Lane
    labels: list[str]  # of the prompt's rows
    edges: list[float]  # row i lies between edges i and i + 1
    pad_width: float

    @classmethod
    def fit(cls, lane: Lane, room: float, zoom: float, text_width: Callable[[str], float]) -> "LaneGeometry":
        """Pads share the room that the prompt leaves, and `zoom` widens them up to full chips."""
        labels = [_label(lane, row) for row in range(lane.prompt_length)]
        widths = [max(_MIN_CHIP_WIDTH, text_width(label) + _CHIP_MARGIN) for label in labels]
        share = (room - sum(widths)) / max(len(lane.pads), 1)
        pad_width = min(PAD_CHIP_WIDTH, max(_MIN_TICK_WIDTH, share) * zoom)
        return cls(lane, labels, [0.0, *accumulate(widths + [pad_width] * len(lane.pads))], pad_width)

    def row_at(self, x: float) -> int:
        """The nearest row."""
        return min(max(bisect_right(self.edges, x) - 1, 0), len(self.edges) - 2)

    def middle(self, row: int) -> float:
        return (self.edges[row] + self.edges[row + 1]) / 2


def _label(lane: Lane, row: int) -> str:
    return {lane.bos: "▸ BOS", lane.eos: "EOS ◂"}.get(row, lane.labels[row])
