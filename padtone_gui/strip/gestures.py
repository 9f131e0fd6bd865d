"""What dragging and arrow keys do to a selection."""

from dataclasses import dataclass

from padtone_engine.core.spans import pad_slices
from padtone_engine.core.tokens import Position, Selection, Tokens


@dataclass(frozen=True)
class Gesture:
    """Adds to `base`, or takes from it, the rows between `anchor` and wherever the pointer is."""

    anchor: Position
    base: Selection = frozenset()
    adding: bool = True
    linked: Tokens | None = None  # the gesture acts in all these lanes

    def reaching(self, position: Position) -> Selection:
        if position.lane == self.anchor.lane:
            low, high = sorted((self.anchor.row, position.row))
            rows = frozenset(Position(position.lane, row) for row in range(low, high + 1))
        else:
            rows = frozenset((self.anchor, position))
        rows = in_every_lane(rows, self.linked) if self.linked else rows
        return self.base | rows if self.adding else self.base - rows


def in_every_lane(selection: Selection, tokens: Tokens) -> Selection:
    """Adds the same words and end tokens in the other lanes, and the same pads: by count if shared, or all for all."""
    added: set[Position] = set()
    for lane in tokens.lanes:
        rows = set(lane.rows_in(selection))
        letters = {letter for row in rows if row not in lane.pads for letter in range(*lane.characters[row])}
        has_all_pads = bool(lane.pads) and rows.issuperset(lane.pads)
        for other in (other for other in tokens.lanes if other is not lane):
            alike = [row for row, covered in enumerate(other.characters) if not letters.isdisjoint(range(*covered))]
            alike += [
                twin for row, twin in ((lane.bos, other.bos), (lane.eos, other.eos)) if row in rows and twin is not None
            ]
            if has_all_pads:
                alike += other.pads
            elif other.first_row == lane.first_row:
                alike += [row for pads in pad_slices(rows, lane) for row in other.pads[pads]]
            added.update(Position(other.name, row) for row in alike)
    return selection | added
