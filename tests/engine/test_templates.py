"""Templates that are filled from lists."""

from collections import Counter
from itertools import product

import pytest

from padtone_engine.core.errors import PadtoneError
from padtone_engine.prompts.files import MAX_PROMPTS, Prompt
from padtone_engine.prompts.templates import expand

PAIR = "a {colour} {thing} left of a {other colour} {other thing}"
COLOURS, THINGS = ["red", "orange", "green", "blue"], ["house", "boat", "car"]
LISTS = {"colour": COLOURS, "other colour": COLOURS[::-1], "thing": THINGS, "other thing": THINGS}
HUGE = {name: [f"{name}{number}" for number in range(1000)] for name in "abcd"}


def test_every_name_becomes_a_field_and_the_text_stays_as_typed():
    lists = {"colour": ["red", " orange ", "", "red"], "category": ["{x}"], "unused": []}
    assert expand("a {colour} {{sign}}, { colour }, {category}", lists) == [
        Prompt(prompt="a red {sign}, red, {x}", colour="red", category="{x}"),
        Prompt(prompt="a orange {sign}, orange, {x}", colour="orange", category="{x}"),
    ]
    assert expand("a cat", {}) == [Prompt(prompt="a cat")]


@pytest.mark.parametrize("distinct", [True, False])
def test_names_with_the_same_values_differ_unless_told_otherwise(distinct):
    expected = [
        f"a {colour} {thing} left of a {other_colour} {other_thing}"
        for colour, thing, other_colour, other_thing in product(COLOURS, THINGS, COLOURS, THINGS)
        if not distinct or (colour != other_colour and thing != other_thing)
    ]
    found = expand(PAIR, LISTS, distinct=distinct)
    assert sorted(one.prompt for one in found) == sorted(expected)
    assert list(found[0].fields) == ["colour", "thing", "other colour", "other thing"]
    assert expand(PAIR, LISTS, distinct=distinct, limit=10**9) == found


def test_lists_that_only_overlap_may_give_the_same_value():
    assert [one.prompt for one in expand("{a} {b}", {"a": ["x"], "b": ["x", "y"]})] == ["x x", "x y"]


def test_a_sample_of_any_size_is_even_and_has_no_repeats():
    every = {one.prompt for one in expand(PAIR, LISTS)}
    for limit in range(1, len(every)):
        found = expand(PAIR, LISTS, limit=limit, seed=limit)
        assert len(found) == len({one.prompt for one in found} & every) == limit
        for name, values in LISTS.items():
            counts = Counter(one.fields[name] for one in found)
            assert all(abs(counts[value] - limit / len(values)) <= 2 for value in values)


def test_a_sample_of_a_huge_product_follows_its_seed():
    first, again, other = (expand("{a} {b} {c} {d}", HUGE, limit=1000, seed=seed) for seed in (0, 0, 1))
    assert first == again != other
    assert all({one.fields[name] for one in first} == set(values) for name, values in HUGE.items())


def test_a_sample_does_not_tie_one_name_to_another():
    found = expand("{size} {shade} {a}", HUGE | {"size": ["big", "small"], "shade": ["dark", "pale"]}, limit=400)
    pairs = Counter((one.fields["size"], one.fields["shade"]) for one in found)
    assert len(pairs) == 4
    assert min(pairs.values()) > 75


@pytest.mark.parametrize(
    ("template", "lists", "limit", "message"),
    [
        ("{a} {b} {c} {d}", HUGE, None, "1,000,000,000,000 prompts; the limit is 100,000"),
        ("{a} {b}", HUGE, MAX_PROMPTS + 1, "100,001 prompts"),
        ("{a}", HUGE, 0, "at least 1"),
        ("a {color}", LISTS, None, "{color}, which has no list"),
        ("{a}", {"a": [" "]}, None, "list for {a} is empty"),
        ("{a}", {"a": "red"}, None, "needs a list"),
        ("{a} {b}", {"a": ["x"], "b": ["x"]}, None, "{a}, {b} must differ .* needs 2 values"),
        ("a {prompt}", {"prompt": ["x"]}, None, "another name"),
        ("a {colour", LISTS, None, "braces"),
        (" ", {}, None, "empty"),
        ("".join(f"{{n{number}}}" for number in range(101)), {}, None, "101 names"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_errors_name_the_cause(template, lists, limit, message):
    with pytest.raises(PadtoneError, match=message):
        expand(template, lists, limit=limit)
