"""A prompt file's other columns and keys, as fields."""

import datetime
import json

import pytest

from padtone_engine.core.fields import MAX_FIELDS, fill
from padtone_engine.prompts.files import (
    Prompt,
    columns,
    read_prompts,
)
from tests.support.prompt_files import book, edited, short


@pytest.mark.parametrize(
    ("suffix", "content"),
    [
        ("csv", " seed ,prompt,colour\n4294967295,a cat,red \n007,a dog,"),
        ("tsv", "seed\tprompt\tcolour\n4294967295\ta cat\tred\n007\ta dog"),
        ("xlsx", book(s=[["seed", "prompt", "colour"], [4294967295.0, "a cat", "red"], ["007", "a dog"]])),
        ("jsonl", '{"seed": 4294967295, "prompt": "a cat", "colour": "red"}\n{"prompt": "a dog", "seed": "007"}'),
        ("json", '[["seed", "prompt", "colour"], [4294967295, "a cat", "red"], ["007", "a dog", null]]'),
        ("json", '{"seed": [4294967295, "007"], "prompt": ["a cat", "a dog"], "colour": ["red", null]}'),
        (
            "json",
            '{"seed": {"1": "007", "0": 4294967295}, "prompt": {"0": "a cat", "1": "a dog"}, '
            '"colour": {"0": "red", "1": NaN}}',
        ),
        (
            "json",
            '{"1": {"prompt": "a cat", "seed": 4294967295, "colour": "red"}, "2": {"prompt": "a dog", "seed": "007"}}',
        ),
    ],
    ids=short,
)
def test_other_columns_are_fields_of_every_prompt(save, suffix, content):
    assert read_prompts(save(suffix, content), None, notes := []) == [
        Prompt(prompt="a cat", seed="4294967295", colour="red"),
        Prompt(prompt="a dog", seed="007", colour=""),
    ]
    assert notes == []


@pytest.mark.parametrize(
    ("suffix", "content", "expected"),
    [
        (
            "csv",
            "prompt,counterfactual,question,answer\na red cat,a blue cat,Is the cat red?,Yes",
            [{"counterfactual": "a blue cat", "question": "Is the cat red?", "answer": "Yes"}],
        ),
        (
            "csv",
            ",case_number,prompt,evaluation_seed,empty,\n0,3,a cat,41,,",
            [{"column 1": "0", "case_number": "3", "evaluation_seed": "41", "empty": ""}],
        ),
        ("csv", "prompt,span\nred boat,prompt\nblue car,pads", [{"span": "prompt"}, {"span": "pads"}]),
        ("csv", "prompt,CATEGORY\na cat,x", [{"category": "x"}]),
        ("csv", "prompt,tag\na cat,x", [{"category": "x", "tag": "x"}]),
        ("tsv", "Prompt\tCategory\tChallenge\na cat\tp\tx", [{"category": "x", "Category": "p", "Challenge": "x"}]),
        (
            "json",
            '[{"prompt": "a cat", "Category": "x"}, {"prompt": "a dog", "category": null}]',
            [{"category": "x"}, {}],
        ),
        (
            "jsonl",
            '{"tag": "x", "include": [{"class": "cat", "count": 1}, {"class": "dog"}], "exclude": [], "prompt": "two"}',
            [{"category": "x", "tag": "x", "include.0.class": "cat", "include.0.count": "1", "include.1.class": "dog"}],
        ),
        (
            "json",
            '[{"in": {"prompt": "a cat", "seed": 123456789012345678901234}, "scale": 7.50, "safe": false}]',
            [{"in.seed": "123456789012345678901234", "scale": "7.50", "safe": "false"}],
        ),
        ("json", '[{"colour": "red", "prompts": ["a cat", "a dog"]}]', [{"colour": "red"}] * 2),
        ("json", '[{"tag": "x", "all": [{"prompt": "a cat", "n": 1}]}]', [{"category": "x", "tag": "x", "n": "1"}]),
        ("json", '{"prompts": ["a cat", "a dog"], "seeds": [1, 2, 3]}', [{}, {}]),
        (
            "xlsx",
            edited(book(s=[["prompt", *"abcde"], ["a cat", 11, 12, 13, 0.1 + 0.2, True]]), b">11<", b">12345.0<"),
            [{"a": "12345", "b": "12", "c": "13", "d": "0.3", "e": "TRUE"}],
        ),
        ("xlsx", edited(book(s=[["prompt", "a"], ["a cat", 11]]), b">11<", b">%d<" % 2**64), [{"a": str(2**64)}]),
        ("xlsx", edited(book(s=[["prompt", "a"], ["a cat", 11]]), b">11<", b">1.5E+15<"), [{"a": "15" + "0" * 14}]),
    ],
    ids=short,
)
def test_fields(save, suffix, content, expected):
    found = read_prompts(save(suffix, content))
    assert [one.model_dump(exclude={"prompt"}, exclude_none=True) for one in found] == expected


@pytest.mark.parametrize(
    ("suffix", "content", "column", "names"),
    [
        ("csv", "prompt,idea\n1,a cat", "idea", ["prompt 2"]),
        ("json", '[{"prompt": 1, "idea": "a cat"}]', "idea", ["prompt 2"]),
        ("csv", "prompt,category,challenge\na cat,1,2", None, ["category 2", "challenge"]),
        ("json", '[{"prompt": "a cat", "category": 1, "challenge": 2}]', None, ["category 2", "challenge"]),
        ("csv", "prompt,n,n,n 2\na cat,1,2,3", None, ["n", "n 3", "n 2"]),
        ("csv", "prompt,{n},n,{category},{}\na cat,1,2,3,4", None, ["n 2", "n", "category 2", "unnamed"]),
        ("csv", f'prompt,"first\ncolour",{"x" * 500}\na cat,1,2', None, ["first colour", "x" * 100]),
        ("json", '[{"prompt": "a cat", "a.b": 1, "\\ud800": 2, "a": {"b": 3}}]', None, ["a.b", "unnamed", "a.b 2"]),
    ],
    ids=short,
)
def test_a_header_that_cannot_name_a_field_is_renamed(save, suffix, content, column, names):
    (found,) = read_prompts(save(suffix, content), column, notes := [])
    assert (found.prompt, list(found.fields)) == ("a cat", names)
    assert [fill(f"{{{name}}}", found.values) for name in names] == list("1234"[: len(names)])
    assert [" Renamed " in note for note in notes] == [True]


@pytest.mark.parametrize(
    ("suffix", "content", "cause"),
    [
        ("csv", f"prompt,odd,n\na cat,x,1\na dog,{'x' * 10_001},2", "line 3 is longer than 10,000 characters"),
        (
            "json",
            '[{"prompt": "a cat", "odd": "\\ud800", "n": 1}, {"prompt": "a dog", "n": 2}]',
            "not valid Unicode text",
        ),
        (
            "xlsx",
            book(s=[["prompt", "odd", "n"], ["a cat", datetime.time(1, 3), 1], ["a dog", "x", 2]]),
            "a date or time",
        ),
        ("xlsx", book(s=[["prompt", "odd", "n"], ["a cat", "=A2", 1], ["a dog", "x", 2]]), "no saved result"),
    ],
    ids=short,
)
def test_a_column_with_a_value_that_cannot_be_a_field_is_left_out(save, suffix, content, cause):
    found = read_prompts(save(suffix, content), None, notes := [])
    assert found == [Prompt(prompt="a cat", n="1"), Prompt(prompt="a dog", n="2")]
    assert [note.endswith(f"{cause}: 'odd'.") for note in notes] == [True]


def test_a_long_list_does_not_crowd_out_a_plain_key(save):
    path = save("json", json.dumps([{"vector": list(range(768)), "prompt": "a cat", "seed": 7}]))
    (found,) = read_prompts(path, None, notes := [])
    assert (len(found.fields), found.fields["seed"], found.fields["vector.98"]) == (MAX_FIELDS, "7", "98")
    assert "at most 100 fields: 'vector.99'" in notes[0]


@pytest.mark.parametrize(
    ("limit", "cause"), [("MAX_VALUES", "at most 2 fields"), ("MAX_FILE_BYTES", "over 5 characters")]
)
def test_fields_cannot_expand_a_small_file_without_limit(save, monkeypatch, limit, cause):
    monkeypatch.setattr(columns, limit, 5)
    found = read_prompts(save("json", '[{"prompts": ["a cat", "a dog"], "a": 1, "b": 2, "c": 3}]'), None, notes := [])
    assert [one.fields for one in found] == [{"a": "1", "b": "2"}] * 2
    assert [note.endswith(f"{cause}: 'c'.") for note in notes] == [True]
