"""The shipped sets of minimal pairs."""

import re
from collections import Counter
from functools import partial

import pytest

from padtone_engine.miniatures.scenes import COLOURS, SHAPES
from padtone_engine.prompts.sets import PROMPT_SETS, load_prompts

PARTS = ("first_colour", "first_thing", "second_colour", "second_thing")
ANY_COLOUR = r"\b(red|orange|yellow|green|blue|purple|pink|brown|black|white|gr[ae]y|gold(?:en)?|silver)\b"


def phrase(colour, thing, article=None):
    return f"{article or ('an' if colour == 'orange' else 'a')} {colour} {thing}"


@pytest.mark.parametrize(("name", "count"), [("scene-pairs", 100), ("binding-pairs", 120)])
def test_the_counterfactual_exchanges_the_two_colours(name, count):
    prompts = load_prompts(name)
    assert PROMPT_SETS[name].read_text().splitlines()[0] == ",".join(("prompt", *PARTS, "counterfactual"))
    assert len(prompts) == count
    assert len({text for one in prompts for text in (one.prompt, one.fields["counterfactual"])}) == 2 * count
    for one in prompts:
        colour, thing, other_colour, other_thing = words = [one.fields[part] for part in PARTS]
        # Not even inside another word, where a span could find it.
        assert [one.prompt.count(word) for word in set(words)] == [1] * 4
        assert re.findall(ANY_COLOUR, one.prompt) == [colour, other_colour]
        article = "the" if name == "binding-pairs" and "orange" in words else None
        first, second = (partial(phrase, thing=own, article=article) for own in (thing, other_thing))
        before, between, after = re.fullmatch(
            rf"(.*)\b{first(colour)}\b(.*)\b{second(other_colour)}\b(.*)", one.prompt
        ).groups()
        exchanged = f"{before}{first(other_colour)}{between}{second(colour)}{after}"
        assert one.fields["counterfactual"] == exchanged


def test_scene_pairs_have_one_form_in_the_scenes_words():
    for one in load_prompts("scene-pairs"):
        colour, thing, other_colour, other_thing = (one.fields[part] for part in PARTS)
        assert one.prompt == f"{phrase(colour, thing)} left of {phrase(other_colour, other_thing)}"
        assert {colour, other_colour} <= set(COLOURS)
        assert {thing, other_thing} <= set(SHAPES)


@pytest.mark.parametrize(
    ("name", "parts", "values"), [("scene-pairs", PARTS, 6), ("binding-pairs", ("first_colour", "second_colour"), 7)]
)
def test_the_first_rows_are_balanced_wherever_the_set_is_cut(name, parts, values):
    prompts = load_prompts(name)
    for part in parts:
        for first in range(values, len(prompts) + 1):
            counts = Counter(one.fields[part] for one in prompts[:first]).values()
            assert len(counts) == values
            assert max(counts) - min(counts) <= 1


def test_no_object_of_the_binding_pairs_comes_twice():
    assert len({one.fields[part] for one in load_prompts("binding-pairs") for part in PARTS[1::2]}) == 240


def test_each_word_of_a_binding_pair_has_the_same_rows_in_t5():
    """A swap copies rows by number, and T5 cuts "a" into two tokens and "an" into one."""
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained("google-t5/t5-small")
    for one in load_prompts("binding-pairs"):
        ids, others = tokenizer([one.prompt, one.fields["counterfactual"]]).input_ids
        assert sum(own != other for own, other in zip(ids, others, strict=True)) == 2
