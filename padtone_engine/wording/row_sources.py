"""What each row and the pooled vector hold under a patch."""

from padtone_engine.core.levels import LEVELS
from padtone_engine.core.positions import cleaned_positions
from padtone_engine.core.ranges import format_range
from padtone_engine.core.request import Patch
from padtone_engine.core.spans import select
from padtone_engine.core.tokens import POOLED, Position, Selection, Tokens

IN_PART = ", in part"


def pooled_source(patch: Patch | None, tokens: Tokens, steps: int) -> str:
    """Whose pooled vector the image gets."""
    parts = [part for part in (patch.parts if patch else ()) if POOLED in select(part.rows, tokens)]
    last = parts[-1] if parts else patch
    name = "swap" if last and last.swap is not None else last.fill if last and last.fill else "clean"
    source, other = (name, "prompt") if POOLED in cleaned_positions(patch, tokens) else ("prompt", name)
    if parts and parts[-1].during and parts[-1].during != (0, steps):
        return f"{source} at steps {format_range(range(*parts[-1].during))}, else {other}"
    return source


def row_stand_ins(
    patch: Patch | None, tokens: Tokens, blocks: range | None = None, steps: range | None = None
) -> dict[Position, str]:
    """For each row that is not the full run's, the token or filling that it holds instead.

    Given the blocks and steps that are looked at, it says where a window covers only some of them.
    """
    names = _stand_ins(patch, tokens, tokens.positions) if patch and patch.direction == "keep" else {}
    for part in sorted(patch.parts if patch else (), key=lambda part: LEVELS[part.level].order):
        rows, is_whole = select(part.rows, tokens), True
        if part.blocks and part.during and blocks and steps:
            if blocks.stop <= part.blocks[0] or steps.stop <= part.during[0] or steps.start >= part.during[1]:
                continue
            is_whole = all(
                own[0] <= seen.start and seen.stop <= own[1]
                for own, seen in ((part.blocks, blocks), (part.during, steps))
            )
        changed = (
            _stand_ins(part, tokens, rows)
            if part.direction == "replace"
            else {row: names.pop(row) for row in rows & names.keys()}
        )
        if not is_whole:
            names |= {row: f"{name.removesuffix(IN_PART)}{IN_PART}" for row, name in changed.items()}
        elif part.direction == "replace":
            names |= changed
    return names


def _stand_ins(part: Patch, tokens: Tokens, rows: Selection) -> dict[Position, str]:
    names, other = {}, tokens.swapped(part.swap)
    for index, lane in enumerate(tokens.lanes):
        for row in lane.rows_in(rows):
            if part.swap is None:
                name = part.fill or lane.clean_name(
                    row, part.clean if LEVELS[part.level].takes_stand_in else "all-pads"
                )
            else:
                name = "swap" if other is None else (*other.lanes[index].labels[row:], "pad")[0]
            names[Position(lane.name, row)] = name
    return names
