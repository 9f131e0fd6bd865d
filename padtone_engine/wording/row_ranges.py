"""Warns where rows that are given by number hold other tokens in another prompt or model."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from padtone_engine.core.conditions import Condition
from padtone_engine.core.errors import SpanError
from padtone_engine.core.spans import numbered_parts, select, word_rows, words_of
from padtone_engine.core.tokens import Lane, Tokens
from padtone_engine.wording.phrases import counted

_VARYING = "varying words"
_MAX_SPELLED_OUT = 3
_ADVICE = "To select the same tokens in every prompt, write quoted words, eos or pads[a:b]."


class RowRange(NamedTuple):
    part: str  # of a span, such as 3:9 or t5/7
    padding: str | None  # its condition's, which moves the rows of later lanes

    @property
    def name(self) -> str:
        return f"rows {self.part}" if ":" in self.part else f"row {self.part}"


class Cover(NamedTuple):
    """What a range holds in one prompt. It is empty if the prompt lacks those rows."""

    things: tuple[str, ...] = ()  # in words, such as "the end token" and "pads"
    template: tuple[str, ...] = ()  # the tokens of a chat template among them


# For each model's label, how many prompts have each cover.
Survey = dict[str, Counter[Cover]]


def row_ranges(conditions: Iterable[Condition]) -> list[RowRange]:
    found = []
    for condition in conditions:
        for part in condition.interventions:
            with suppress(SpanError):  # a span that cannot be read is refused when it is planned
                found += [RowRange(rows, condition.padding) for rows in numbered_parts(part.span or "")]
    return list(dict.fromkeys(found))


def shared_opening(prompts: Sequence[str]) -> int:
    """How many characters are sure to be cut alike in all the prompts. A last shared one may begin a longer token."""
    first, last = min(prompts), max(prompts)
    if first == last:
        return len(first)
    return next((place for place, letter in enumerate(first) if letter != last[place]), len(first)) - 1


def cover_of(rows: RowRange, tokens: Tokens, opening: int) -> Cover:
    """`tokens` stands for all prompts of its length, whose words are alike only in the first `opening` characters."""
    tokens = tokens.shortened(rows.padding)
    try:
        selection = select(rows.part, tokens)
    except SpanError:
        return Cover()
    things, template = [], []
    for lane in tokens.lanes:
        chosen = lane.rows_in(selection)
        if lane.bos in chosen:
            things.append("the start token")
        if words := sorted(set(chosen).intersection(word_rows(lane))):
            things.append(_words_in(words, lane, tokens.prompt, opening))
        if marks := [lane.labels[row] for row in chosen if lane.is_special(row) and row not in (lane.bos, lane.eos)]:
            things.append("template tokens")
            template += marks
        if lane.eos in chosen:
            things.append("the end token")
        if chosen and chosen[-1] in lane.pads:
            things.append("pads")
    return Cover(tuple(dict.fromkeys(things)), tuple(template))


def covers_in(conditions: Iterable[Condition], tokens: Tokens) -> dict[RowRange, Cover]:
    """What each of the conditions' ranges holds in one prompt, if that prompt has its rows."""
    covers = {rows: cover_of(rows, tokens, len(tokens.prompt)) for rows in row_ranges(conditions)}
    return {rows: cover for rows, cover in covers.items() if cover.things}


def range_note(covers: Mapping[RowRange, Cover]) -> str:
    """For one prompt, where no other is known yet."""
    held = [f"{_listed(cover.things)} in {rows.name}" for rows, cover in covers.items()]
    return f"This prompt has {', and '.join(held)}. Another prompt or model may have other tokens there."


def range_warnings(surveys: Mapping[RowRange, Survey], in_grid: Mapping[RowRange, Cover] | None = None) -> list[str]:
    """`in_grid` has what the ranges held where they were chosen, which is not among the prompts that were surveyed."""
    origins = in_grid or {}
    unsteady = [rows for rows, survey in surveys.items() if _varies(survey, origins.get(rows))]
    warnings = [_warning(rows, surveys[rows], origins.get(rows)) for rows in unsteady[:_MAX_SPELLED_OUT]]
    if others := unsteady[_MAX_SPELLED_OUT:]:
        warnings.append(f"The tokens also differ in {_listed([rows.name for rows in others])}.")
    return [*warnings, _ADVICE] if warnings else []


def _words_in(rows: list[int], lane: Lane, prompt: str, opening: int) -> str:
    if rows == word_rows(lane):
        return "every word"
    if lane.characters[rows[-1]][1] > opening:
        return _VARYING
    return f"“{words_of(rows, lane, prompt):.60}”"


def _varies(survey: Survey, origin: Cover | None) -> bool:
    # A prompt that lacks the rows is left out of the condition, and so gives no false result.
    covers = {cover for counts in survey.values() for cover in counts if cover.things}
    if origin is not None:
        covers.add(origin)
    return len(covers) > 1 or any(_VARYING in cover.things for cover in covers)


def _warning(rows: RowRange, survey: Survey, origin: Cover | None) -> str:
    sentences = [f"The tokens in {rows.name} are not the same everywhere."]
    if origin is not None:
        sentences.append(f"The grid's prompt has {_listed(origin.things)} there.")
    for model, counts in survey.items():
        prompts_with = Counter[str]()
        for cover, count in counts.items():
            prompts_with.update(dict.fromkeys(cover.things, count))
        if held := [f"{thing} in {count:,}" for thing, count in prompts_with.most_common()]:
            held[0] += f" of {counted(counts.total(), 'prompt')}"
            sentences.append(f"On {model} they include {_listed(held)}.")
    return " ".join(sentences)


def _listed(things: Sequence[str]) -> str:
    *others, last = things
    return f"{', '.join(others)} and {last}" if others else last
