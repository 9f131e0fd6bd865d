import pytest
from hypothesis import given
from hypothesis import strategies as st

from padtone_engine import PadtoneError, select, tokenize
from padtone_engine.core.spans import exact_span, readable_span
from padtone_engine.core.tokens import POOLED

#         0 1   2     3   4 5   6   7 8     9=EOS, pads 10:32
PROMPT = "a red house and a RED car , there"
TOKENS = tokenize("mini-flux", PROMPT.replace(" ,", ","))


def rows(span, tokens=TOKENS):
    selection = select(span, tokens)
    return tokens.lanes[0].rows_in(selection) + ["pooled"] * (POOLED in selection)


@pytest.mark.parametrize(
    ("span", "expected"),
    [
        ("prompt", [*range(10), "pooled"]),
        ("pads", [*range(10, 32)]),
        ("all", [*range(32), "pooled"]),
        ("none", []),
        ("eos", [9]),
        (" Pooled , 7 ,", [7, "pooled"]),
        ("3:6,5:7", [3, 4, 5, 6]),
        (":2,30:", [0, 1, 30, 31]),
        ("t5/3:5", [3, 4]),
        ("t5/prompt", [*range(10)]),
        ('"red"', [1, 5]),
        ('"Red   car"', [5, 6]),
        ('"car,",0', [0, 6, 7]),
        ('"\\u0072ed house"', [1, 2]),
        ('"a"', [0, 4]),
        ('"a"[0]', [0]),
        ('t5/"red" [ 1 ],"a red"[0]', [0, 1, 5]),
        ("pads[0:5]", [10, 11, 12, 13, 14]),
        ("pads[20:]", [30, 31]),
        ("pads[1]", [11]),
        ("pads[0:20%]", [10, 11, 12, 13]),
        ("pads[0:1%]", []),
    ],
)
def test_spans(span, expected):
    assert rows(span) == expected


@pytest.mark.parametrize(
    ("span", "cause"),
    [
        ("32", "out of range"),
        ("3:33", "32 rows"),
        ("5:5", "names no rows"),
        ("9:3", "names no rows"),
        ("-1", "Cannot read"),
        ("red", "double quotes"),
        ('"red', "Cannot read"),
        ('"\\x"', "escapes"),
        ('""', "no word"),
        ('"boat"', '"boat" is not in the prompt'),
        ('"the"', "whole word"),
        ('"red"[2]', r'last "red" is "red"\[1\]'),
        ('"boat"[0]', "whole word"),
        ('"red"[0:1]', "Cannot read"),
        ("bos", "no start token"),
        ("clip/3", "no lane 'clip'"),
        ("pads[0:23]", "22 pads"),
        ("pads[0:120%]", "100%"),
        ("pads[50%]", "Cannot read"),
        ("", "empty"),
        ("1," * 6000, "limit"),
    ],
)
def test_bad_spans_name_the_cause(span, cause):
    with pytest.raises(PadtoneError, match=cause):
        select(span, TOKENS)


def test_a_typed_pad_token_is_prompt():
    tokens = tokenize("mini-flux", "a <pad> house </s>", 8)
    assert tokens.lanes[0].ids[1] == tokens.lanes[0].pad_id
    assert (rows("pads", tokens), rows("eos", tokens)) == ([5, 6, 7], [4])


def test_truncation_is_counted_and_a_cut_word_is_refused():
    tokens = tokenize("mini-flux", "a red house and a boat", 4)
    assert (tokens.lanes[0].tokens_cut, rows("pads", tokens), rows("pads[0:5]", tokens)) == (3, [], [])
    assert not tokenize("mini-flux", "a red house", 4).lanes[0].truncated
    with pytest.raises(PadtoneError, match="truncated before it"):
        select('"boat"', tokens)


def test_words_of_other_scripts_and_emoji():
    tokens = tokenize("mini-flux", "red 一只猫在 🙂 किताब")
    assert all(rows(span, tokens) for span in ('"猫"', '"🙂"', '"किताब"'))
    with pytest.raises(PadtoneError, match="whole word"):
        select('"क"', tokens)


@given(st.integers(10, 200))
def test_fifths_tile_the_pads(length):
    tokens = tokenize("mini-flux", TOKENS.prompt, length)
    fifths = [row for start in range(0, 100, 20) for row in rows(f"pads[{start}%:{start + 20}%]", tokens)]
    assert fifths == rows("pads", tokens)


@given(st.lists(st.sampled_from(["a", "red", "house", "xq", '"', "\\", ",", "猫", "\n"]), max_size=12), st.data())
def test_a_selection_survives_being_written_as_a_span(words, data):
    tokens = tokenize("mini-flux", " ".join(words), 16)
    selection = data.draw(st.frozensets(st.sampled_from(sorted(tokens.positions))))
    assert select(readable_span(selection, tokens), tokens) == selection
    assert select(exact_span(selection), tokens) == selection


@pytest.mark.parametrize(
    "span",
    ['"red house"', '"red"', '"red"[0]', "pads", "prompt", "t5/prompt", "pads,pooled", "eos", "pads[2:10]", "all"],
)
def test_the_readable_span_prefers_names_and_unique_words(span):
    assert readable_span(select(span, TOKENS), TOKENS) == span


@pytest.mark.parametrize(
    ("prompt", "length", "dragged", "span"),
    [
        ("a red house", 16, "4:7", "pads[0:3]"),
        ("a red house", 16, "5", "pads[1]"),
        ("a red house", 16, "7:", "pads[3:]"),
        ("a red house", 16, "15", "pads[11]"),
        ("a red house", 16, "2:6", '"house",eos,pads[0:2]'),
        ("a red house", 16, "1:", '"red house",eos,pads'),
        ("a red house", 16, ":6", "t5/prompt,pads[0:2]"),
        ("a red house and a red car", 16, "1:3,5", '"red house","red"'),
        ("a red house and a red car", 16, "4:6", '"a red"[1]'),
        ("a house and a car and a boat", 16, "0,6", '"a"[0],"a"[2]'),
        ("a red zyx", 16, "1:4", '"red",2:4'),
        ("a red house", "prompt", "all", "prompt"),
        ("", 16, "0", "eos"),
    ],
)
def test_rows_are_written_as_what_they_cover(prompt, length, dragged, span):
    tokens = tokenize("mini-flux", prompt, length)
    assert readable_span(select(dragged, tokens), tokens) == span


@given(st.text('pads[]:%,"\\/t5 019-', max_size=12))
def test_any_text_is_a_span_or_a_clear_error(span):
    try:
        assert select(span, TOKENS) <= TOKENS.positions
    except PadtoneError as error:
        assert str(error).endswith((".", '".'))
