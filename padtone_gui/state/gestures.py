"""What dragging and arrow keys do to a selection."""

from dataclasses import dataclass

from padtone_engine.spec.tokens import Position, Selection


@dataclass(frozen=True)
class Gesture:
    """Adds to `base`, or takes from it, the rows between `anchor` and wherever the pointer is."""

    anchor: Position
    base: Selection = frozenset()
    adding: bool = True

    @classmethod
    def toggling(cls, position: Position, selection: Selection) -> "Gesture":
        return cls(position, selection, adding=position not in selection)

    @classmethod
    def resizing(cls, fixed_end: Position, moving_end: Position, selection: Selection) -> "Gesture":
        return cls(fixed_end, selection - cls(fixed_end).reaching(moving_end))

    def reaching(self, position: Position) -> Selection:
        if position.lane == self.anchor.lane:
            low, high = sorted((self.anchor.row, position.row))
            rows = frozenset(Position(position.lane, row) for row in range(low, high + 1))
        else:
            rows = frozenset((self.anchor, position))
        return self.base | rows if self.adding else self.base - rows
