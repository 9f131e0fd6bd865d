"""The measure that Add starts from: a question that suits the prompts' fields."""

import re
from collections.abc import Collection, Iterator
from itertools import count

from padtone_engine.core.fields import as_template
from padtone_engine.core.measures import IMAGE_COLUMNS, MAX_ANSWERS, SCORES, Measure
from padtone_engine.prompts.sample import PromptSample

_COLOUR = re.compile("colou?r", re.IGNORECASE)
_MAX_WORDS = 3  # of a value that can be asked about


def example_measure(sample: PromptSample, taken: Collection[str]) -> Measure:
    """`taken` are the names of the study's measures."""
    return next(one for one in _examples(sample) if one.name not in taken)


def _examples(sample: PromptSample) -> Iterator[Measure]:
    words = [name for name in sample.fields if _holds_words(sample, name)]
    colours = [name for name in words if _COLOUR.search(name)]
    things = [name for name in words if name not in colours]
    for place, colour in enumerate(colours):
        rivals = [f"{{{other}}}" for other in colours if other != colour]
        yield Measure(
            name=colour.replace("_", " "),
            question=f"What color is the {_thing_of(colour, place, things)}? Answer with one word.",
            answer=f"{{{colour}}}",
            against=tuple(rivals or _every_answer(sample, colour))[:MAX_ANSWERS],
        )
    for thing in things:
        yield _yes_or_no(f"shows {thing.replace('_', ' '):.90}", f"Is there a {{{thing}}} in the image?")
    for number in count(1):
        yield _yes_or_no(f"matches {number}" if number > 1 else "matches", 'Does the image show "{prompt}"?')


def _holds_words(sample: PromptSample, name: str) -> bool:
    values = sample.values_of(name)
    if name in (*IMAGE_COLUMNS, *SCORES) or len(name) > 100 or re.search("[{}]", name):
        return False
    return bool(values) and all(len(value.split()) <= _MAX_WORDS and value[0].isalpha() for value in values)


def _thing_of(colour: str, place: int, things: list[str]) -> str:
    """`first_colour` goes with `first_thing`. Failing that, the nth colour goes with the nth other field."""
    mark = _COLOUR.sub("", colour)
    found = [thing for thing in things if mark and mark in thing] or things[place:] or things
    return f"{{{found[0]}}}" if found else "object"


def _every_answer(sample: PromptSample, field: str) -> list[str]:
    values = sample.values_of(field)
    return list(map(as_template, values)) if len(values) > 1 else []


def _yes_or_no(name: str, question: str) -> Measure:
    return Measure(name=name, question=f"{question} Answer Yes or No.", answer="Yes", against=("No",))
