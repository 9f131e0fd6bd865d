"""Every rival ablation against plain hooks or the stock pipeline, exactly, on each family."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from padtone_engine import Options, PadtoneError, select, tokenize
from padtone_engine.core.conditions import Condition, Intervention
from padtone_engine.core.option_text import condition_text, parse_condition
from padtone_engine.core.positions import chosen_rows
from padtone_engine.wording.descriptions import label, sentence
from tests.support.attention import intercepted
from tests.support.images import gap
from tests.support.subjects import ONE_OF_EACH, PROMPT, is_pad, is_red, subject_named

OTHER = "a blue house left of a blue boat"
WINDOW = {"level": "diffusion", "blocks": "1:3", "during": "1:"}


@pytest.fixture(scope="module", params=[*ONE_OF_EACH, "sd2", "sd3-no-t5", "lavi-t5"])
def subject(request, tiny, tmp_path_factory):
    return subject_named(request.param, tiny, tmp_path_factory.mktemp("rivals"))


def in_window(step, block):
    return step >= 1 and block in (1, 2)


def zero(parts, cells):
    for row, features in cells:
        parts["text"][row, features] = 0


def same(subject, expected, **condition):
    assert gap(subject.image(**condition), expected) == 0
    assert gap(expected, subject.image()) > 0


def test_zeros(subject):
    reference = subject.reference
    cells, full = reference.cells(PROMPT, is_red), reference.inputs(PROMPT)
    windowed = reference.run(
        lambda step: full, lambda call, step, block, parts: in_window(step, block) and zero(parts, cells)
    )
    same(subject, windowed, replace='"red"', fill="zeros", **WINDOW)
    zero(full, reference.cells(PROMPT, lambda *row: not is_red(*row)))
    full |= {"pooled": torch.zeros_like(full["pooled"])} if reference.has_pooled else {}
    same(subject, reference.run(lambda step: full), keep='"red"', fill="zeros")


@pytest.mark.parametrize(
    ("direction", "level"), [("replace", "encoder"), ("replace", "diffusion"), ("keep", "diffusion")]
)
def test_another_prompt_and_the_mean(subject, tmp_path, direction, level):
    reference, prompts = subject.reference, [OTHER, "a tree"]
    each = [reference.inputs(prompt) for prompt in prompts]
    expected = reference.image(PROMPT, direction, is_red, False, level=level, clean=each[0])
    same(subject, expected, **{direction: '"red"'}, level=level, swap=OTHER)
    mean = {
        name: reference.inputs(PROMPT)[name] if name == "mask" else (each[0][name] + each[1][name]) / 2
        for name in each[0]
    }
    (file := tmp_path / "prompts.txt").write_text("\n".join(prompts))
    expected = reference.image(PROMPT, direction, is_red, False, level=level, clean=mean)
    same(subject, expected, **{direction: '"red"'}, level=level, fill="mean", mean_of=str(file))


def test_a_mask(subject):
    reference = subject.reference
    rows, full = [row for row, _ in reference.cells(PROMPT, is_red)], reference.inputs(PROMPT)
    for how, applies in (({}, lambda *site: True), (WINDOW, in_window)):

        def hide(step, block, query, key, mask, text, applies=applies):
            if not applies(step, block):
                return mask
            bias = torch.zeros(len(query), 1, 1, key.shape[2])
            bias[-1, ..., [text[row] for row in rows]] = -torch.inf
            return bias if mask is None else mask + bias

        with intercepted(reference, hide):
            expected = reference.run(lambda step: full)
        same(subject, expected, replace='"red"', fill="mask", **how)


def test_the_input_level(subject):
    reference, hooks = subject.reference, []
    for suffix in ("", "_2", "_3"):
        pipe = reference.pipe
        if encoder := getattr(pipe, f"text_encoder{suffix}", None if suffix else getattr(pipe, "bert", None)):
            tokenizer = getattr(pipe, f"tokenizer{suffix}")

            def swap(_, args, kwargs, tokenizer=tokenizer):
                ids = args[0] if args else kwargs.pop("input_ids")
                is_word = torch.tensor([[tokenizer.decode([token]).strip() == "red" for token in row] for row in ids])
                if kwargs.get("attention_mask") is not None:
                    kwargs["attention_mask"] = kwargs["attention_mask"] * ~is_word
                return (ids.masked_fill(is_word, tokenizer.pad_token_id),), kwargs

            hooks.append((encoder, swap))
    inputs = reference.inputs(PROMPT, hooks)
    inputs |= {"pooled": reference.inputs(PROMPT.replace("red ", ""))["pooled"]} if reference.has_pooled else {}
    for row, _ in reference.cells(PROMPT, is_red) if "mask" in inputs else ():
        inputs["mask"][row] = 0
    same(subject, reference.run(lambda step: inputs), replace='"red"', level="input")


def test_shorter_padding(subject):
    reference = subject.reference
    used = sum(list(reference.lanes(PROMPT))[-1][3])
    assert gap(subject.image(padding=0), subject.image(length="prompt")) == 0
    assert gap(subject.image(padding="100%"), subject.image()) == 0
    if reference.takes_length and "Diffusion3" not in reference.kind:
        expected = reference.stock(PROMPT, max_sequence_length=used + 2)
    else:
        assert (
            subject.engine.generate(subject.options(padding=2)).request.settings.lengths[0]
            == sum(next(reference.lanes(PROMPT))[3]) + 2
        )
        with reference.shortened(PROMPT, 2):
            expected = reference.stock(PROMPT)
    assert gap(subject.image(padding=2), expected) == 0


def test_several_interventions_in_one_condition(subject):
    reference = subject.reference
    inputs, other, cells = reference.inputs(PROMPT), reference.inputs(OTHER), reference.cells(PROMPT, is_red)
    for row, features in reference.cells(PROMPT, is_pad):
        inputs["text"][row, features] = other["text"][row, features]
    expected = reference.run(
        lambda step: inputs, lambda call, step, block, parts: in_window(step, block) and zero(parts, cells)
    )
    same(subject, expected, replace="pads", swap=OTHER, also=[{"replace": '"red"', "fill": "zeros", **WINDOW}])
    two_keeps = {"keep": "pads", "level": "diffusion", "also": [{"keep": '"red"', "level": "diffusion"}]}
    assert gap(subject.image(**two_keeps), subject.image(keep='pads,"red"', level="diffusion")) == 0


def test_a_control_is_the_run_of_its_random_rows(subject):
    result = subject.engine.generate(subject.options(replace='"house"', control=1))
    rows = select(result.request.patch.rows, result.tokens)
    places = {
        (index, lane.first_row + row) for index, lane in enumerate(result.tokens.lanes) for row in lane.rows_in(rows)
    }
    expected = subject.reference.image(
        PROMPT, "replace", lambda lane, row, *_: (lane, row) in places, False, level="encoder", clean="empty"
    )
    assert gap(result.image, expected) == 0
    assert rows.isdisjoint(select('"house"', result.tokens))


@given(st.integers(0, 31), st.integers(1, 8), st.integers(0, 99))
def test_a_control_has_the_spans_size_and_kind_and_avoids_it(start, size, number):
    tokens = tokenize("mini-flux", "a red house left of a blue boat on grass at night")
    span = f"{min(start, 32 - size)}:{min(start, 32 - size) + size}"
    own, control = select(span, tokens), chosen_rows(Intervention(replace=span, control=number), tokens)
    assert len(control) == size and control.isdisjoint(own)
    for kind in (select("pads", tokens), select("0:12", tokens)):
        assert size > 4 or not own <= kind or control <= kind


@pytest.mark.parametrize(
    ("condition", "message"),
    [
        ({"replace": "1", "level": "input", "fill": "zeros"}, "no fill or swap"),
        ({"replace": "1", "fill": "zeros", "swap": "x"}, "not both"),
        ({"fill": "zeros"}, "need a span"),
        ({"replace": "1", "also": [{"keep": "2", "level": "diffusion"}]}, "must come first"),
        ({"replace": "1", "also": [{"replce": "2"}]}, "nearest is 'replace'"),
        ({"replace": "all", "fill": "mask"}, "nothing to attend to"),
        ({"replace": "all", "control": 0}, "no other span"),
        ({"padding": "101%"}, "Invalid padding"),
        ({"replace": "1", "fill": "mean", "mean_of": "absent.txt"}, "absent.txt"),
    ],
)
def test_what_has_no_meaning_is_refused(engine, condition, message):
    with pytest.raises(PadtoneError, match=message):
        engine.generate(Options(model="mini-sd", prompt="a red boat", **condition))


def test_each_rival_has_its_own_key_wording_and_command_line_form(engine):
    rivals = [{}, {"fill": "zeros"}, {"fill": "mean"}, {"fill": "mask"}, {"swap": "a 'blue' boat"}, {"level": "input"}]
    rivals += [
        {"control": 0},
        {"padding": "50%"},
        {"also": [{"replace": "eos", "fill": "zeros"}]},
        {"clean": "all-pads"},
    ]
    conditions = [Condition(replace='"red"', **rival) for rival in rivals]
    results = [
        engine.generate(Options(model="mini-flux", prompt="a red boat", steps=1).under(one)) for one in conditions
    ]
    assert len({result.request.key for result in results}) == len(set(map(label, conditions))) == len(rivals)
    assert len({sentence(one, results[0].tokens) for one in conditions[:-1]}) == len(rivals) - 1
    assert [parse_condition(condition_text(one)) for one in conditions] == conditions
