"""The span language: text to positions, and positions back to text."""

import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from fractions import Fraction
from typing import NamedTuple

import regex

from padtone_engine.core.errors import AbsentError, SpanError
from padtone_engine.core.ranges import RANGE, format_range, parse_range, runs
from padtone_engine.core.tokens import POOLED, Lane, Position, Selection, Tokens

MAX_SPAN_CHARACTERS = 10_000

_PERCENT = r"\d{1,3}(?:\.\d{1,9})?%"
_PART = regex.compile(
    rf"""\s*(?:(?P<lane>[a-z]\w*)\s*/\s*)?
    (?: (?P<quoted>"(?:[^"\\]|\\.)*+") (?:\s*\[\s*(?P<occurrence>[0-9]{{1,9}})\s*\])?
      | pads\s*\[(?P<slice>[^\]]*)\]
      | (?P<name>prompt|pads|all|none|bos|eos|pooled)
      | (?P<range>{RANGE})
    )\s*(?:,|$)""",
    regex.VERBOSE | regex.IGNORECASE,
)
# A letter of a script that puts spaces between words. In the others, any place may be a word's edge.
_LETTER = r"[^\W\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}ー]"
_WORD_EDGE = rf"(?:(?<!{_LETTER})|(?!{_LETTER}))"


class Phrase(NamedTuple):
    """A quoted part of a span."""

    pattern: regex.Pattern[str]
    occurrence: int | None = None  # counted from 0; None for all of them

    def places_in(self, prompt: str) -> list[range]:
        """The characters of each occurrence that it names."""
        places = [range(*match.span()) for match in self.pattern.finditer(prompt, overlapped=True)]
        return places if self.occurrence is None else places[self.occurrence : self.occurrence + 1]


def select(span: str, tokens: Tokens, *, strict: bool = False) -> Selection:
    """The positions that `span` names. If `strict`, naming pads where there are none is an error."""
    selection: set[Position] = set()
    for part in _parts(span):
        positions = list(_select_part(part, tokens))
        if strict and not positions and (part["name"] or "").lower() != "none":
            raise AbsentError(f"{part[0].strip(' ,')} selects nothing in this prompt.")
        selection.update(positions)
    return frozenset(selection)


def numbered_parts(span: str) -> list[str]:
    """The parts that give rows by number, such as `3:9` and `t5/7`."""
    return ["".join(part[0].split()).strip(",").lower() for part in _parts(span) if part["range"]]


def phrases(span: str) -> list[Phrase]:
    return [_phrase(part["quoted"], part["occurrence"]) for part in _parts(span) if part["quoted"]]


def exact_span(selection: Selection) -> str:
    """The one spelling of a selection that uses only lanes and indexes."""
    lanes = sorted({position.lane for position in selection - {POOLED}})
    parts = [
        f"{lane}/{format_range(run)}"
        for lane in lanes
        for run in runs(position.row for position in selection if position.lane == lane)
    ]
    if POOLED in selection:
        parts.append("pooled")
    return ",".join(parts) or "none"


def readable_span(selection: Selection, tokens: Tokens) -> str:
    """A span that says what `selection` covers, so that it keeps its meaning in another prompt or model.

    Row numbers are left only for what has no name: part of a word, or a chat template's rows.
    """
    parts, rest = [], selection

    def take(part: str) -> None:
        nonlocal rest
        with suppress(SpanError):
            if rest and (named := select(part, tokens)) <= selection and named & rest:
                parts.append(part)
                rest -= named

    # What holds in every lane is said once, and only the rest lane by lane.
    scopes = [("", lane) for lane in tokens.lanes] + [(f"{lane.name}/", lane) for lane in tokens.lanes]
    # In another prompt, `all` and `prompt` would add the words or pads that this one lacks.
    if any(word_rows(lane) and lane.pads for lane in tokens.lanes):
        take("all")
    for prefix, lane in scopes:
        if word_rows(lane):
            take(prefix + "prompt")
    for prefix, lane in scopes:
        for name in _names_for(lane.rows_in(selection), lane, tokens.prompt):
            take(prefix + name)
    for prefix, lane in scopes:
        for run in runs(row + (0 if prefix else lane.first_row) for row in lane.rows_in(rest)):
            take(prefix + format_range(run))
    take("pooled")
    return ",".join(parts) or "none"


def without_pooled(span: str, tokens: Tokens) -> str:
    """The same rows, with no pooled vector. A span that names a lane has none."""

    def by_lane(part: regex.Match[str]) -> str:
        if part[1] is None:
            return part[0]
        return "none" if part[1].lower() == "pooled" else ",".join(f"{lane.name}/{part[1]}" for lane in tokens.lanes)

    named = r"""(?i)"(?:[^"\\]|\\.)*+"|(?<=(?:^|,)\s*)(prompt|all|pooled)(?=\s*(?:,|$))"""
    return regex.sub(named, by_lane, span) if tokens.pooled else span


def word_rows(lane: Lane) -> list[int]:
    return [row for row in range(lane.prompt_length) if not lane.is_special(row)]


def pad_slices(rows: Iterable[int], lane: Lane) -> list[slice]:
    """The runs of pads among `rows`, counted from the first pad. Several pads up to the last are an open slice."""
    return [
        slice(run.start, None if run.stop == len(lane.pads) and len(run) > 1 else run.stop)
        for run in runs(row - lane.prompt_length for row in rows if row in lane.pads)
    ]


def words_of(rows: Iterable[int], lane: Lane, prompt: str) -> str:
    """The stretch of the prompt that `rows` cover."""
    covered = [lane.characters[row] for row in rows if row < lane.prompt_length and not lane.is_special(row)]
    return prompt[covered[0][0] : covered[-1][1]].strip() if covered else ""


def _parts(span: str) -> Iterator[regex.Match[str]]:
    if len(span) > MAX_SPAN_CHARACTERS:
        raise SpanError(f"The span has {len(span):,} characters; the limit is {MAX_SPAN_CHARACTERS:,}.")
    if not span.strip():
        raise SpanError("The span is empty. To select nothing, write none.")
    start, end = 0, len(span.rstrip())
    while start < end:
        part = _PART.match(span, start)
        if not part:
            raise SpanError(
                f"Cannot read the span at {span[start:].strip()!r:.80}. Its parts are prompt, pads, all, none, bos, "
                'eos, pooled, 7, 3:9, pads[0:5], pads[0:20%] or words in double quotes: "red car".'
            )
        yield part
        start = part.end()


def _names_for(rows: list[int], lane: Lane, prompt: str) -> Iterator[str]:
    """Parts that may name some of `rows`, the better ones first. Each may select other rows as well."""
    if lane.bos in rows:
        yield "bos"
    for run in runs(set(rows).intersection(word_rows(lane))):
        yield from _names_for_words(run, lane, prompt)
    if lane.eos in rows:
        yield "eos"
    for pads in pad_slices(rows, lane):
        if lane.pads[pads] == lane.pads:
            yield "pads"
        if pads.stop is None:
            yield f"pads[{pads.start}:]"
        else:
            yield f"pads[{format_range(range(pads.start, pads.stop))}]"


def _names_for_words(run: range, lane: Lane, prompt: str) -> Iterator[str]:
    words = words_of(run, lane, prompt).split()
    start, stop = lane.characters[run[0]][0], lane.characters[run[-1]][1]
    # A run may begin or end in the middle of a word.
    for some in filter(None, (words, words[1:], words[:-1], words[1:-1])):
        quoted = json.dumps(" ".join(some), ensure_ascii=False)
        yield quoted
        for occurrence, place in enumerate(_phrase(quoted).places_in(prompt)):
            if start <= place.start and place.stop <= stop:
                yield f"{quoted}[{occurrence}]"


def _select_part(part: regex.Match[str], tokens: Tokens) -> Iterable[Position]:
    lanes = [lane for lane in tokens.lanes if lane.name == (part["lane"] or lane.name).lower()]
    if not lanes:
        names = ", ".join(lane.name for lane in tokens.lanes)
        raise SpanError(f"This model has no lane {part['lane']!r}. It has: {names}.")
    if part["quoted"]:
        return _select_words(part["quoted"], part["occurrence"], lanes, tokens.prompt)
    if part["slice"] is not None:
        return [Position(lane.name, row) for lane in lanes for row in _slice_pads(part["slice"], lane)]
    if part["range"]:
        origin = lanes[0].first_row
        chosen = parse_range(part["range"], lanes[-1].first_row + len(lanes[-1].ids) - origin, "rows", AbsentError)
        return [
            Position(lane.name, row)
            for lane in lanes
            for row in range(len(lane.ids))
            if lane.first_row + row - origin in chosen
        ]

    name = part["name"].lower()
    positions = [Position(lane.name, row) for lane in lanes for row in _named_rows(name, lane)]
    if name in ("prompt", "all", "pooled") and tokens.pooled and not part["lane"]:
        positions.append(POOLED)
    if not positions and name in ("bos", "eos", "pooled"):
        missing = {"bos": "start token (bos)", "eos": "end token (eos)", "pooled": "pooled vector"}[name]
        raise SpanError(f"There is no {missing} in {' or '.join(lane.name for lane in lanes)}.")
    return positions


def _named_rows(name: str, lane: Lane) -> Iterable[int]:
    special = {"bos": lane.bos, "eos": lane.eos}.get(name)
    if special is not None:
        return [special]
    return {"prompt": range(lane.prompt_length), "pads": lane.pads, "all": range(len(lane.ids))}.get(name, ())


def _slice_pads(bounds: str, lane: Lane) -> range:
    def count(percent: regex.Match[str]) -> str:
        if (share := Fraction(percent[0][:-1]) / 100) > 1:
            raise SpanError(f"pads[{bounds}] is out of range: a share cannot pass 100%.")
        return str(int(share * len(lane.pads)))

    counts = regex.sub(_PERCENT, count, bounds).strip()
    if not regex.fullmatch(RANGE, counts) or ("%" in bounds and ":" not in bounds):
        raise SpanError(f"Cannot read pads[{bounds:.80}]: give a range, as in pads[0:5] or pads[0:20%].")
    first, _, last = counts.partition(":")
    # A share of a few pads may round down to none.
    if not lane.pads or ("%" in bounds and int(first.strip() or 0) == int(last.strip() or len(lane.pads))):
        return range(0)
    chosen = parse_range(counts, len(lane.pads), "pads", AbsentError)
    return lane.pads[chosen.start : chosen.stop]


def _phrase(quoted: str, occurrence: str | None = None) -> Phrase:
    try:
        words = json.loads(quoted, strict=False).split()
    except json.JSONDecodeError as error:
        raise SpanError(f"Cannot read {quoted:.80}: {error.msg}. Quoted text takes JSON's escapes.") from None
    if not words:
        raise SpanError("The quotes in the span hold no word.")
    pattern = regex.compile(_WORD_EDGE + r"\s+".join(map(regex.escape, words)) + _WORD_EDGE, regex.IGNORECASE)
    return Phrase(pattern, None if occurrence is None else int(occurrence))


def _select_words(quoted: str, occurrence: str | None, lanes: list[Lane], prompt: str) -> list[Position]:
    places = _phrase(quoted, occurrence).places_in(prompt)
    found = {character for place in places for character in place if not prompt[character].isspace()}
    if not found:
        if count := len(_phrase(quoted).places_in(prompt)):
            last = f"{quoted:.80}[{count - 1}]"
            raise AbsentError(f"{quoted:.80}[{occurrence}] is not in the prompt, whose last {quoted:.80} is {last}.")
        raise AbsentError(f"{quoted:.80} is not in the prompt as a whole word.")
    positions = [
        Position(lane.name, row)
        for lane in lanes
        for row, characters in enumerate(lane.characters)
        if not found.isdisjoint(range(*characters))
    ]
    if not positions:
        cause = "the prompt is truncated before it" if any(lane.truncated for lane in lanes) else "it gives no token"
        raise AbsentError(f"{quoted:.80} has no row: {cause}.")
    return positions
