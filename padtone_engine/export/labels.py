"""The one rule for shortening labels that stand side by side: what sets them apart is the last to go."""

import re
import textwrap
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from itertools import accumulate, pairwise
from os.path import commonprefix
from unicodedata import east_asian_width

from padtone_engine.wording.names import file_name
from padtone_engine.wording.phrases import one_line

Fits = Callable[[str], bool]
_MOST_PROMPT_LETTERS = 240
# A number or a range is kept or dropped whole, since a part of it would read as another.
_PIECE = re.compile(r"\d[\d:.%]*|\S")
_WORD = re.compile(r"\d[\d:.%]*|[^\W\d_]{1,12}")


def shortened(texts: Sequence[str], fits: Fits) -> list[str]:
    """Different texts stay different. Where there is no room for what differs, each gets its number."""
    whole = {text: " ".join(one_line(text).split()) for text in texts}
    ordered = sorted(set(whole.values()))
    shared = [len(commonprefix(pair)) for pair in pairwise(ordered)]  # noqa: RUF071
    short = {}
    for place, text in enumerate(ordered):
        if not fits(text):
            forks = {*accumulate(shared[place:], min), *accumulate(reversed(shared[:place]), min)}
            neighbours = [other for other in (place - 1, place + 1) if 0 <= other < len(ordered)]
            nearest = max(neighbours, key=lambda other: shared[min(place, other)], default=place)
            short[text] = _cut(text, _by_need(text, sorted(forks, reverse=True), ordered[nearest]), fits)
    labels = {text: short.get(whole[text], whole[text]) for text in whole}
    counts = Counter(labels.values())
    if len(counts) < len(labels):
        for number, text in enumerate(whole, 1):
            if counts[labels[text]] > 1 or "#" in labels[text]:
                labels[text] = _with_number(whole[text], number, fits)
    return [labels[text] for text in texts]


def wrapped_labels(texts: Sequence[str], ems: float, most_lines: int) -> list[str]:
    """Shortened only where these lines cannot hold them."""

    def lines(text: str) -> list[str]:
        return _lines(re.sub(r"…(?=\w)", "… ", text), ems)  # a line may end at a gap

    return ["\n".join(lines(text)) for text in shortened(texts, lambda text: len(lines(text)) <= most_lines)]


def wrapped(text: str, ems: float, most_lines: int | None = None) -> str:
    """For a text that stands alone."""
    return "\n".join(_lines(one_line(text), ems, most_lines))


def quoted(prompt: str) -> str:
    """Short enough to leave room in a title for the condition."""
    return f"“{prompt}”" if len(prompt) <= _MOST_PROMPT_LETTERS else f"“{prompt[:_MOST_PROMPT_LETTERS]}…”"


def numbered(names: Sequence[str]) -> list[str]:
    """Things that share a name are counted, as in `a #1` and `a #2`."""
    counts, seen, distinct = Counter(names), Counter[str](), []
    for name in names:
        seen[name] += 1
        distinct.append(f"{name} #{seen[name]}" if counts[name] > 1 else name)
    return distinct


def file_names(paths: Iterable[str]) -> dict[str, str]:
    """A name of its own for each path, with no folder in it."""
    unique = list(dict.fromkeys(paths))
    return dict(zip(unique, numbered([file_name(path) for path in unique]), strict=True))


def _lines(text: str, ems: float, most_lines: int | None = None) -> list[str]:
    letter_ems = 1.0 if any(east_asian_width(letter) in "WF" for letter in text) else 0.64
    return textwrap.wrap(text, max(4, int(ems / letter_ems)), max_lines=most_lines, placeholder="…")


def _by_need(text: str, forks: list[int], nearest: str) -> list[range]:
    """The stretches that matter most, in order. `forks` are where the text parts from the others, the last first."""
    words, theirs = list(_WORD.finditer(text)), set(_WORD.findall(nearest))
    ends = [word.end() for word in words]
    at_forks = {min(bisect_left(ends, fork + 1), len(words) - 1): fork for fork in forks if words}
    own = [at for at, word in enumerate(words) if word[0] not in theirs]
    if 3 * len(own) > len(words):  # unlike texts read best from their start
        own = []
    # The word before a number says what it counts.
    units = [at - 1 for at in (*at_forks, *own) if at and words[at][0][0].isdigit()]
    return [
        *(range(words[at].start(), max(fork, words[at].start()) + 1) for at, fork in at_forks.items()),
        *(range(*words[at].span()) for at in (*at_forks, *own, *units)),
    ]


def _cut(text: str, needed: list[range], fits: Fits) -> str:
    """Keeps as much as fits: first what is needed, and then the text from its start."""
    pieces = {piece.start(): piece for piece in _PIECE.finditer(text)}
    places = (place for stretch in (*needed, range(len(text))) for place in stretch)
    ranked = list(dict.fromkeys(pieces[place] for place in places if place in pieces))
    count = bisect_left(range(1, len(ranked)), True, key=lambda count: not fits(_joined(text, ranked[:count])))
    return _joined(text, ranked[:count])


def _joined(text: str, pieces: list[re.Match[str]]) -> str:
    """With an ellipsis for each gap that is longer than one."""
    joined, end = "", 0
    for start, stop in [*sorted(piece.span() for piece in pieces), (len(text), len(text))]:
        joined += text[end:stop] if start - end <= 1 else f"…{text[start:stop]}"
        end = stop
    return joined


def _with_number(text: str, number: int, fits: Fits) -> str:
    mark = f"#{number}"
    if fits(f"{text} {mark}"):
        return f"{text} {mark}"
    return _cut(text, [], lambda start: fits(start + mark)) + mark if text and fits(f"…{mark}") else mark
