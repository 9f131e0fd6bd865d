"""Half-open ranges as typed: `7`, `3:9`, `3:`, `:9`. Rows, blocks and steps all use them."""

import re
from collections.abc import Iterable
from itertools import groupby

from padtone_engine.core.errors import PadtoneError

RANGE = r"\d{0,9}\s*:\s*\d{0,9}|\d{1,9}"


def parse_range(text: str, count: int, things: str, error: type[PadtoneError] = PadtoneError) -> range:
    """The range that `text` names among `count` `things`. It is never empty."""
    if not re.fullmatch(RANGE, text.strip()):
        raise error(f"Cannot read {text!r:.80} as {things}: give an index such as 2, or a range such as 0:2.")
    first, colon, last = (part.strip() for part in text.partition(":"))
    start = int(first or 0)
    stop = int(last or count) if colon else start + 1
    if start >= count or stop > count:
        raise error(f"{text} is out of range: there are {count} {things}, so the whole range is 0:{count}.")
    if start >= stop:
        raise error(f"{text} names no {things}: a range stops before its end, so {start} alone is {start}:{start + 1}.")
    return range(start, stop)


def format_range(rows: range) -> str:
    return str(rows.start) if len(rows) == 1 else f"{rows.start}:{rows.stop}"


def runs(indexes: Iterable[int]) -> list[range]:
    """The fewest ranges that cover the indexes."""
    groups = groupby(enumerate(sorted(indexes)), key=lambda pair: pair[1] - pair[0])
    members = ([index for _, index in group] for _, group in groups)
    return [range(run[0], run[-1] + 1) for run in members]
