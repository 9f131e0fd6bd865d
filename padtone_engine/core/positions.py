"""Which positions an intervention or a patch covers."""

from itertools import accumulate
from random import Random

from padtone_engine.core.conditions import Intervention
from padtone_engine.core.errors import AbsentError
from padtone_engine.core.request import Patch
from padtone_engine.core.spans import select
from padtone_engine.core.tokens import POOLED, Position, Selection, Tokens


def chosen_rows(part: Intervention, tokens: Tokens) -> Selection:
    """The span's positions, or those of its random control."""
    rows = select("none" if part.span is None else part.span, tokens)
    return rows if part.control is None else _control(rows, tokens, Random(f"{part.control} {tokens.prompt}").random())


def cleaned_positions(patch: Patch | None, tokens: Tokens) -> Selection:
    """The positions that do not come from the full run at the patch's sites."""
    cleaned = tokens.positions if patch and patch.direction == "keep" else frozenset()
    for part in patch.parts if patch else ():
        rows = select(part.rows, tokens)
        cleaned = cleaned | rows if part.direction == "replace" else cleaned - rows
    return cleaned


def _control(selection: Selection, tokens: Tokens, lot: float) -> Selection:
    """In each lane, a run of as many rows that overlaps the span least, and then is most like it in kind."""
    control = set(selection & {POOLED})
    for lane in tokens.lanes:
        rows = set(lane.rows_in(selection))
        # Start and end tokens are no fair stand-ins for words or pads.
        kinds = [(row in lane.pads, lane.is_special(row)) for row in range(len(lane.ids))]
        wanted = {kinds[row] for row in rows}
        costs = [0, *accumulate(len(kinds) * (row in rows) + (kind not in wanted) for row, kind in enumerate(kinds))]
        totals = [costs[start + len(rows)] - costs[start] for start in range(len(kinds) - len(rows) + 1)]
        least = min(totals)
        starts = [start for start, total in enumerate(totals) if total == least]
        start = starts[int(lot * len(starts))]
        control.update(Position(lane.name, row) for row in range(start, start + len(rows)))
    if selection and control == selection:
        raise AbsentError("There is no other span of this size to be its control.")
    return frozenset(control)
