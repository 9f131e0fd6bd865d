"""Models with several lanes, chat templates, masked pads and added tokens."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from padtone_engine import Options, PadtoneError, select, tokenize
from padtone_engine.core.spans import exact_span, readable_span
from padtone_engine.models.checkpoints.checkpoint import open_checkpoint
from padtone_engine.wording.notes import prompt_notes, span_notes
from tests.support.images import gap
from tests.support.subjects import PROMPT, Subject


def rows(model, prompt, span):
    tokens = tokenize(str(model), prompt)
    return {lane.name: lane.rows_in(select(span, tokens)) for lane in tokens.lanes}


@pytest.mark.parametrize(
    ("name", "lanes", "ids"),
    [
        ("sd1", {"clip": 77}, (49406, 320, 2368, 49407, 49407)),
        ("sd2", {"clip": 77}, (49406, 320, 2368, 49407, 0)),
        ("sdxl", {"clip": 77, "clip2": 77}, (49406, 320, 2368, 49407, 0)),
        ("sd3", {"clip": 77, "clip2": 77, "t5": 256}, (3, 9, 1712, 1, 0)),
        ("flux-schnell", {"t5": 256}, (3, 9, 1712, 1, 0)),
        ("flux-dev", {"t5": 512}, (3, 9, 1712, 1, 0)),
        ("ldm", {"bert": 77}, (101, 1037, 4937, 102, 0)),
        ("lavi-t5", {"t5": 77}, (3, 9, 1712, 1, 0)),
        ("pixart", {"t5": 300}, (3, 9, 1712, 1, 0)),
    ],
)
def test_lanes_and_real_ids(tiny, name, lanes, ids):
    tokens = tokenize(str(tiny(name)), "a cat")
    assert {lane.name: len(lane.ids) for lane in tokens.lanes} == lanes
    assert (tokens.lanes[-1].ids[:5], tokens.lanes[-1].prompt_length, tokens.lanes[-1].eos) == (ids, 4, 3)


def test_llama_has_a_start_token_no_end_token_and_pads_on_the_right(tiny):
    (lane,) = tokenize(tiny("lavi-llama"), "a red").lanes
    assert (lane.name, lane.tokens[:4], lane.bos, lane.eos) == ("llm", ("<s>", "▁a", "▁red", "<unk>"), 0, None)


def test_indexes_count_rows_as_the_denoiser_sees_them(tiny):
    assert rows(tiny("sd3"), "a cat", "76:79") == {"clip": [76], "clip2": [76], "t5": [0, 1]}
    assert rows(tiny("sd3"), "a cat", 't5/1,clip2/"cat",bos') == {"clip": [0], "clip2": [0, 2], "t5": [1]}
    assert rows(tiny("sdxl"), "a cat!!", "eos") == {"clip": [4], "clip2": [5]}
    with pytest.raises(PadtoneError, match="333 rows"):
        rows(tiny("sd3"), "a cat", "333")
    with pytest.raises(PadtoneError, match="no pooled vector"):
        rows(tiny("sd1"), "a cat", "pooled")


@pytest.mark.parametrize("level", ["encoder", "diffusion"])
def test_one_clip_of_sdxl_is_patched_in_its_own_features(tiny, tmp_path, level):
    subject = Subject(tiny("sdxl"), tmp_path)
    images = [subject.image(replace=f"{lane}/prompt", level=level) for lane in ("clip", "clip2")]
    for number, image in enumerate(images):
        expected = subject.reference.image(
            PROMPT, "replace", lambda lane, _, __, mask, n=number: lane == n and mask, False, level=level, clean="empty"
        )
        assert gap(image, expected) == 0
    assert gap(*images) > 8


@pytest.mark.parametrize(
    ("span", "copied"),
    [("pads", "clip/6:77,clip2/6:77,t5/5:256"), ("clip/eos", "clip/4,clip2/4"), ("clip2/eos", "clip/5,clip2/5")],
)
def test_inside_sd3_a_shared_row_is_copied_whole_and_pads_carry_no_word(tiny, span, copied):
    options = Options(model=str(tiny("sd3")), prompt="a cat!!", keep=span, level="diffusion")
    plan = open_checkpoint(options.model).plan(options)
    assert plan.patch.rows == copied
    assert "whole rows" in span_notes(options, plan.patch, plan.tokens)[0]


def test_a_chat_templates_tokens_are_special_prompt_and_hold_no_word(tiny):
    (lane,) = tokenize(str(tiny("klein")), "the user").lanes
    assert [lane.labels[row] for row in range(lane.prompt_length) if not lane.is_special(row)] == ["the", "user"]
    assert lane.labels[:3] == ("<|im_start|>", "user", "⏎")
    assert rows(tiny("klein"), "the user", '"user"') == {"llm": [4]}
    assert lane.clean_name(3, "empty") == "<|im_end|>"


def test_masked_pads_are_announced_and_change_nothing(tiny, tmp_path):
    subject = Subject(tiny("pixart"), tmp_path)
    assert "masks its pads" in prompt_notes("", tokenize(str(subject.model), PROMPT))[0]
    assert rows(subject.model, "  İ RED house", '"house"') == {
        "t5": [tokenize(str(subject.model), "İ red").lanes[0].eos]
    }
    for level in ("encoder", "diffusion"):
        assert gap(subject.image(keep="pads", level=level), subject.image(keep="none")) == 0
        assert gap(subject.image(keep="prompt", level=level), subject.image()) == 0
    with pytest.raises(PadtoneError, match="no row to read"):
        subject.image(keep="pads", clean="all-pads")


def test_a_textual_inversion_token_covers_all_its_rows(tiny, tmp_path):
    subject, prompt = Subject(tiny("sd1-inversion"), tmp_path), "a <toy> on a red <toy>"
    assert rows(subject.model, prompt, '"<toy>"') == {"clip": [2, 3, 4, 8, 9, 10]}
    assert rows(subject.model, prompt, '"red"') == {"clip": [7]}
    assert gap(subject.image(prompt=prompt), subject.reference.stock(prompt)) == 0
    expected = subject.reference.image(
        prompt, "replace", lambda _, __, token, ___: "<toy>" in token, False, level="diffusion", clean="empty"
    )
    assert gap(subject.image(prompt=prompt, replace='"<toy>"', level="diffusion"), expected) == 0


@given(data=st.data())
def test_a_selection_of_several_lanes_survives_being_written_as_a_span(tiny, data):
    tokens = tokenize(str(tiny("sd3")), "a red cat!! red", data.draw(st.sampled_from([8, "prompt"])))
    named = data.draw(st.sampled_from(["none", '"red"', "pads", "clip/prompt", "2:9"]))
    selection = select(named, tokens) ^ data.draw(st.frozensets(st.sampled_from(sorted(tokens.positions)), max_size=4))
    assert select(readable_span(selection, tokens), tokens) == selection == select(exact_span(selection), tokens)
