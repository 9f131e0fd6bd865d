"""The token columns of a map over many prompts. They line up by role: a field's word, the end token, the nth pad."""

import json
import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from statistics import mean

from padtone_engine.core.errors import SpanError
from padtone_engine.core.fields import fill
from padtone_engine.core.ranges import format_range
from padtone_engine.core.spans import phrases, readable_span, select
from padtone_engine.core.tokens import Selection, Tokens
from padtone_engine.prompts.files import Prompt

Role = tuple[str, str]  # its label, and its span as a template


def word_fields(prompts: Sequence[Prompt]) -> list[str]:
    """The fields whose values are words of at least half of the prompts, in the order in which they stand there."""
    places: dict[tuple[range | None, ...], str] = {}  # two fields may always hold the same words
    for name in dict.fromkeys(name for prompt in prompts for name in prompt.fields):
        own = tuple(place_of(name, prompt) for prompt in prompts)
        if 2 * sum(place is not None for place in own) >= len(prompts):
            places.setdefault(own, name)
    return [places[own] for own in sorted(places, key=lambda own: mean(place.start for place in own if place))]


def place_of(name: str, prompt: Prompt) -> range | None:
    return next(iter(places_of(name, prompt)), None)


def places_of(name: str, prompt: Prompt) -> list[range]:
    """The characters where the field's value stands in the prompt."""
    value = prompt.fields.get(name, "")
    return phrases(json.dumps(value))[0].places_in(prompt.prompt) if 0 < len(value.strip()) < 1000 else []


def token_roles(
    grouping: str, width: int, fields: Sequence[str], typical: Prompt, tokens: Tokens, within: Selection
) -> Iterator[Role]:
    """Those that lie in the swept span, as a typical prompt has it. `tokens` are that prompt's."""
    named = [*((f"{{{name}}}", f'"{{{name}}}"') for name in fields), ("EOS", "eos")]
    for label, span in named if grouping in ("single", "words") else ():
        lanes = [f"{lane.name}/{span}" for lane in tokens.lanes]
        for spans in ([span], lanes):
            if kept := [one for one in spans if (rows := _rows(one, typical, tokens)) and rows <= within]:
                yield label, ",".join(kept)
                break
    for label, span in _pad_roles(grouping, width, min(len(lane.pads) or math.inf for lane in tokens.lanes)):
        rows = _rows(span, typical, tokens)
        if rows and rows <= within:
            yield label, span
        elif rows & within and grouping != "window":
            yield (part := readable_span(rows & within, tokens)), part
    if grouping in ("single", "words") and (rows := _rows("pooled", typical, tokens)) and rows <= within:
        yield "pooled", "pooled"


def _pad_roles(grouping: str, width: int, pads: float) -> list[Role]:
    if grouping == "words":
        return [("pads", "pads")]
    if grouping == "segments":
        # Rounded up, so that a share that is a whole number of pads does not fall just short of it.
        bounds = [f"{-(-(10**11) * part // width) / 10**9:.9f}".rstrip("0").rstrip(".") for part in range(width + 1)]
        return [(f"pads {part + 1}/{width}", f"pads[{bounds[part]}%:{bounds[part + 1]}%]") for part in range(width)]
    width = width if grouping == "window" else 1
    starts = range(int(pads) - width + 1 if pads < math.inf else 0)
    return [(span := f"pads[{format_range(range(start, start + width))}]", span) for start in starts]


def _rows(span: str, prompt: Prompt, tokens: Tokens) -> Selection:
    with suppress(SpanError):
        return select(fill(span, prompt.values, is_span=True), tokens)
    return frozenset()
