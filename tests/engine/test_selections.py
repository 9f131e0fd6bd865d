"""A selection keeps its meaning in other prompts and models, or the preview says that it does not."""

import shutil
from functools import cache

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from padtone_engine import Options, PadtoneError, Study, Workspace, select, tokenize
from padtone_engine.core.conditions import Condition
from padtone_engine.core.errors import SpanError
from padtone_engine.core.spans import numbered_parts, readable_span
from padtone_engine.core.tokens import POOLED, Position
from padtone_engine.models.checkpoints.checkpoint import open_checkpoint
from padtone_engine.models.tokenizing import Tokenizers
from padtone_engine.studies.preview import check_study, grid_warnings, preview_study
from padtone_engine.wording.row_ranges import covers_in, range_warnings
from padtone_gui.strip.gestures import Gesture
from tests.support.exports import run

MODELS = ["mini-flux", "mini-sd", "mini-ldm", "sdxl", "sd3", "klein"]
PROMPTS = st.lists(st.sampled_from(["a", "red", "house", "boat", "zyx", "cat!!", ",", "猫", ""]), max_size=7).map(
    " ".join
)
LENGTHS = st.sampled_from([12, 24, "prompt"])
MANY = [f"a red boat {'at night ' * (number % 5)}{number} dusk" for number in range(3000)]


@pytest.fixture(scope="module")
def model_named(tiny):
    return lambda name: name if name.startswith("mini") else str(tiny(name))


@pytest.fixture(scope="module")
def cut():
    """As `tokenize`, which keeps fewer models open than are used here."""
    opened = cache(open_checkpoint)
    return lambda model, prompt, length: opened(model).tokenizers.cut(prompt, length)


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    return Workspace(tmp_path_factory.mktemp("previews"))


@pytest.fixture
def cuts(monkeypatch):
    """The prompts that were cut one by one, which is the slow way."""
    prompts, real = [], Tokenizers.cut

    def counting(tokenizers, prompt, length):
        prompts.append(prompt)
        return real(tokenizers, prompt, length)

    monkeypatch.setattr(Tokenizers, "cut", counting)
    return prompts


def study_of(span, prompts, model="mini-flux", **keys):
    return Study(model=model, prompts=prompts, seeds=1, conditions=[{"replace": span}], **keys)


def kinds(selection, tokens):
    found = {"pooled"} if POOLED in selection else set()
    for lane in tokens.lanes:
        for row in lane.rows_in(selection):
            usual = "pad" if row in lane.pads else "template" if lane.is_special(row) else "word"
            found.add({lane.bos: "bos", lane.eos: "eos"}.get(row, usual))
    return found


def selected_or_nothing(span, tokens):
    try:
        return select(span, tokens)
    except SpanError:
        return frozenset()  # the user is told, or the prompt is left out and counted


@settings(max_examples=400)
@given(data=st.data())
def test_a_drag_means_the_same_everywhere_or_is_warned_of(model_named, cut, workspace, data):
    own = cut(model_named(data.draw(st.sampled_from(MODELS))), data.draw(PROMPTS), data.draw(LENGTHS))
    dragged = frozenset()
    for _ in range(data.draw(st.integers(1, 2))):
        lane = data.draw(st.sampled_from(own.lanes))
        rows = st.sampled_from(range(len(lane.ids))) | st.sampled_from(range(lane.prompt_length))
        gesture = Gesture(Position(lane.name, data.draw(rows)), dragged, linked=data.draw(st.sampled_from([own, None])))
        dragged = gesture.reaching(Position(lane.name, data.draw(rows)))
    span = readable_span(dragged, own)
    assert select(span, own) == dragged
    for part in numbered_parts(span):
        assert kinds(select(part, own), own) & {"word", "template"}

    model, prompt, length = model_named(data.draw(st.sampled_from(MODELS))), data.draw(PROMPTS), data.draw(LENGTHS)
    other, allowed = cut(model, prompt, length), kinds(dragged, own)
    if any(lane.rows_in(dragged)[: lane.prompt_length] == [*range(lane.prompt_length)] for lane in own.lanes):
        allowed |= {"bos", "eos", "template", "pooled"}  # a whole prompt has whatever its model wraps it in
    if kinds(selected_or_nothing(span, other), other) <= allowed:
        return
    assert numbered_parts(span)
    for_numbers = study_of(",".join(numbered_parts(span)), [prompt], model, length=length)
    assert range_warnings(preview_study(for_numbers, workspace).surveys, covers_in([Condition(replace=span)], own))


@pytest.mark.parametrize("model", MODELS)
def test_a_drag_over_a_repeated_word_means_that_occurrence_on_every_model(model_named, cut, model):
    own = cut("mini-flux", "a red house and a red boat", 24)
    span = readable_span(select("5", own), own)
    other = cut(model_named(model), "red sand, a red car", None)
    rows = select(span, other)
    assert {lane.name for lane in other.lanes if lane.rows_in(rows)} == {lane for lane, _ in select('"red"', other)}
    for lane in other.lanes:
        for row in lane.rows_in(rows):
            start, stop = lane.characters[row]
            assert len("red sand, a") <= start < stop <= len("red sand, a red")


def test_linked_lanes_take_the_same_pads_where_their_prompts_differ_in_length(tiny):
    tokens = tokenize(str(tiny("sdxl")), "a cat!!")
    first_pad = tokens.lanes[0].pads[0]
    gesture = Gesture(Position("clip", first_pad + 1), linked=tokens)
    spans = [readable_span(gesture.reaching(Position("clip", row)), tokens) for row in (first_pad + 3, 76)]
    assert spans == ["pads[1:4]", "pads[1:]"]


@pytest.mark.parametrize("model", ["mini-flux", "sd3"])
def test_the_preview_counts_what_a_range_covers(model_named, workspace, cuts, model):
    prompts, model = MANY[:300], model_named(model)
    warning, _advice = preview_study(study_of("8:10", prompts, model), workspace).notes
    assert len(cuts) < 50
    covered = [kinds(select("8:10", tokens), tokens) for tokens in (tokenize(model, prompt) for prompt in prompts)]
    assert "rows 8:10" in warning
    for kind, name in (("word", "varying words"), ("eos", "the end token"), ("pad", "pads")):
        assert f"{name} in {sum(kind in own for own in covered)}" in warning


@pytest.mark.parametrize(
    ("span", "model", "prompts", "warning"),
    [
        ("20:24", "mini-flux", ["a red boat", "a tree"], None),
        ("0", "mini-flux", ["a red boat", "a tree"], None),
        ("1:", "mini-sd", ["a red boat", "a tree"], None),
        ("1", "mini-flux", ["a red boat"], None),
        ('"a",eos,pads[0:3]', ["mini-flux", "mini-sd"], ["a red boat", "a tree"], None),
        ("0:3", "klein", ["red boat", "a tree"], None),
        ("1", "mini-flux", ["a red boat", "a blue boat"], "varying words in 2 of 2 prompts"),
        ("pads, t5/ 2", "mini-flux", ["a red boat", "a tree"], "row t5/2"),
        ("1", ["mini-flux", "mini-sd"], ["a red boat"], "“red” in 1 of 1 prompt. On mini-sd they include “a” in 1"),
        ("6", "klein", ["a red boat", "a tree"], "template tokens in 2 of 2 prompts"),
    ],
)
def test_only_a_range_whose_tokens_differ_is_warned_of(model_named, workspace, span, model, prompts, warning):
    model = model if isinstance(model, list) else model_named(model)
    notes = preview_study(study_of(span, prompts, model), workspace).notes
    assert warning in notes[0] if warning else notes == ()


def test_the_command_line_warns_before_a_study(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "s.toml").write_text('model = "mini-flux"\nfirst = 30\n[[conditions]]\nreplace = "13:16"')
    said = " ".join(run("study s.toml --workspace w --dry-run").stderr.split())
    assert "pads in 20 of 30 prompts, varying words in 11 and the end token in 9" in said


def test_a_grid_is_warned_of_only_if_its_prompts_differ_in_a_range():
    rows = [Options(model="mini-flux", prompt=prompt) for prompt in ("a tree", "a tree", "a red boat at night")]
    assert grid_warnings(rows[:2], [Condition(replace="3:5")]) == grid_warnings(rows, [Condition(replace="pads")]) == []
    warning, _advice = grid_warnings(rows, [Condition(replace="3:5")])
    assert "pads in 1" in warning and "varying words in 1" in warning


def test_many_ranges_are_named_without_a_warning_for_each(workspace):
    notes = preview_study(study_of("1,2,3,4,5", ["a red boat at night", "a tree"]), workspace).notes
    assert (len(notes), notes[3]) == (5, "The tokens also differ in row 4 and row 5.")


@pytest.mark.parametrize(
    ("condition", "length", "cause"),
    [
        ({"replace": '"zebra"'}, None, "not in the prompt"),
        ({"replace": '"red",pads[40:]'}, None, "out of range"),
        ({"replace": '"night"[4]'}, None, "not in the prompt"),
        ({"replace": '"night"[1]'}, 7, "truncated before it"),
        ({"replace": '"dusk"'}, 4, "truncated before it"),
        ({"replace": "all", "control": 0}, None, "no other span"),
    ],
)
def test_a_span_that_no_prompt_has_is_refused_without_cutting_each(cuts, condition, length, cause):
    study = Study(model="mini-flux", prompts=MANY, seeds=1, length=length, conditions=[condition])
    with pytest.raises(PadtoneError, match=f"No prompt suits.*{cause}"):
        check_study(study, study.read_prompts())
    assert len(cuts) < 50


@pytest.mark.parametrize(
    ("span", "length", "last"),
    [
        ('"zebra"', None, "a zebra"),
        ("pads[28:]", None, "a"),
        ('"dusk"', 4, "a red dusk boat at night 7 at night"),
        ('"night"[1]', 7, "a red boat at night night 7 at dusk"),
    ],
)
def test_one_last_prompt_that_has_the_span_is_enough(cuts, span, length, last):
    study = study_of(span, [*MANY, last], length=length)
    assert len(check_study(study, study.read_prompts())) == 1
    assert cuts[-1] == last


@pytest.mark.parametrize("template", [None, "{% for %}", "no place for a prompt"])
def test_a_missing_or_broken_chat_template_is_named(tiny, tmp_path, template):
    file = shutil.copytree(tiny("klein"), tmp_path / "klein") / "tokenizer/chat_template.jinja"
    file.unlink()
    if template:
        file.write_text(template)
    with pytest.raises(PadtoneError, match=r"chat_template\.jinja"):
        tokenize(str(tmp_path / "klein"), "a boat")


def test_the_grid_command_warns_of_row_numbers(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    asked = "--prompt 'a tree' --prompt 'a red boat at night' --column '--replace 3:5' --steps 1 --size 16"
    assert "varying words in 1" in " ".join(
        run(f"grid --model mini-flux {asked} --out g.png --workspace w").stderr.split()
    )
