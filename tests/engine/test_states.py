"""The plain executor, its states and edits, against plain hooks on each family's stock pipeline."""

from contextlib import ExitStack

import pytest
import torch

from padtone_engine import Focus, PadtoneError
from padtone_engine.generation import states as reading
from tests.support.images import gap
from tests.support.studies import images_in
from tests.support.subjects import ONE_OF_EACH, PROMPT, STEPS, Subject, is_pad, is_red, subject_named

ENCODERS = {"clip": ["text_encoder"], "clip2": ["text_encoder_2"], "bert": ["bert"], "llm": ["text_encoder"]}
ENCODERS["t5"] = ["text_encoder_3", "text_encoder_2", "text_encoder"]


@pytest.fixture(scope="module", params=[*ONE_OF_EACH, "flux-schnell", "sd2", "sd3-no-t5", "lavi-t5"])
def subject(request, tiny, tmp_path_factory):
    return subject_named(request.param, tiny, tmp_path_factory.mktemp("states"))


@pytest.fixture
def flux(tiny, tmp_path):
    return Subject(tiny("flux-schnell"), tmp_path)


def hooked_states(reference, run):
    """[step, block, row, feature] of the last pipeline call that `run` makes, read after the reference's patches."""
    rows, seen = len(reference.inputs("")["text"]), {}

    def read(_block, _args, kwargs, _output):
        text = kwargs["hidden_states" if kwargs["encoder_hidden_states"] is None else "encoder_hidden_states"]
        if reference.site == (0, 0) and any(step for step, _ in seen):
            seen.clear()
        if reference.site:
            seen.setdefault(reference.site, text[-1, :rows].clone())

    with ExitStack() as hooks:
        for block in reference.blocks:
            hooks.enter_context(block.register_forward_hook(read, with_kwargs=True))
        run()
    return torch.stack([torch.stack([seen[step, b] for b in range(len(reference.blocks))]) for step in range(STEPS)])


def test_the_plain_executor_matches_the_reference(subject):
    for direction, span, chooses, how in (
        ("keep", "pads", is_pad, {"level": "diffusion"}),
        ("replace", '"red"', is_red, {"level": "encoder"}),
    ):
        expected = subject.reference.image(PROMPT, direction, chooses, False, clean="empty", **how)
        assert (
            gap(subject.engine.generate(subject.options(**{direction: span}, **how), store=False).image, expected) == 0
        )


@pytest.mark.parametrize(
    "condition",
    [
        {"replace": '"red"', "fill": "mask", "level": "diffusion", "blocks": "1:3", "during": "1:"},
        {"keep": "prompt", "level": "diffusion", "swap": "a tree", "also": [{"replace": "2", "level": "diffusion"}]},
        {"replace": '"red"', "level": "input", "also": [{"replace": "0", "fill": "zeros"}]},
    ],
    ids=["mask", "two donors", "input and encoder"],
)
def test_the_caching_executor_equals_the_plain_one_maps_included(subject, condition):
    options = subject.options(**condition)
    plain, cached = (subject.engine.generate(options, attention=Focus(), store=store) for store in (False, True))
    assert gap(plain.image, cached.image) == 0 < gap(plain.image, subject.image())
    assert (plain.attention.maps == cached.attention.maps).all() and plain.request == cached.request


def test_states_equal_plain_hooks_whatever_is_cached(subject):
    reference, full = subject.reference, subject.reference.inputs(PROMPT)
    untouched = hooked_states(reference, lambda: reference.run(lambda step: full))
    patched = hooked_states(
        reference,
        lambda: reference.image(PROMPT, "replace", is_red, False, level="diffusion", clean="empty", during=[1, 2]),
    )
    condition = {"replace": '"red"', "level": "diffusion", "during": "1:"}
    subject.image(), subject.image(**condition)
    assert subject.engine.states(subject.options())["states"].equal(untouched)
    assert subject.engine.states(subject.options(**condition))["states"].equal(patched)
    assert not patched.equal(untouched)


def test_each_lanes_encoder_layers_are_transformers_own(subject):
    pipe, found = subject.reference.pipe, subject.engine.states(subject.options(), at_step=0)
    lanes = [lane.name for lane in subject.engine.generate(subject.options()).tokens.lanes]
    lanes = lanes[:2] if subject.name == "sd3-no-t5" else lanes
    assert sorted(found) == [*(f"encoder.{lane}" for lane in sorted(lanes)), "states"]
    for lane in lanes:
        encoder, calls = next(filter(None, (getattr(pipe, name, None) for name in ENCODERS[lane]))), []
        with encoder.register_forward_pre_hook(lambda _, *call, calls=calls: calls.append(call), with_kwargs=True):
            subject.reference.stock(PROMPT)
        with torch.no_grad():
            outputs = [
                encoder(*args, **kwargs | {"output_hidden_states": True, "return_dict": True}) for args, kwargs in calls
            ]
        # One of the calls is of the negative prompt.
        assert [found[f"encoder.{lane}"].equal(torch.cat(one.hidden_states)) for one in outputs].count(True) == 1


def test_an_edit_that_copies_rows_equals_the_built_in_patch(subject):
    clean = subject.engine.states(subject.options(keep="none"))["states"]
    # PixArt's patch also moves a row's mask, which is the same in both runs only for the first row.
    span = "0" if subject.name == "pixart" else "0,3:6"

    def copy(state, site):
        if site.step >= 1 and site.block in (1, 2):
            state[site.rows(span)] = clean[site.step, site.block, site.rows(span)]
        return state

    built_in = subject.image(replace=span, level="diffusion", blocks="1:3", during="1:")
    assert gap(subject.engine.generate(subject.options(), edit=copy).image, built_in) == 0
    assert gap(built_in, subject.image()) > 0


def test_states_can_be_narrowed_and_their_size_is_stated_before_the_run(flux):
    said, whole = [], flux.engine.states(flux.options())
    narrow = flux.engine.states(flux.options(), said.append, span='"red"', at_step=1, at_block=2)
    rows = [row for row, _ in flux.reference.cells(PROMPT, is_red)]
    assert narrow["states"].equal(whole["states"][1:2, 2:3, rows]) and len(rows) == 2
    assert narrow["encoder.t5"].equal(whole["encoder.t5"][:, rows])
    assert said[0].stage.startswith("The states take ") and said[1].stage == "Generating"


@pytest.mark.parametrize(
    ("narrowing", "cause"),
    [
        ({"at_step": 3}, "no step 3"),
        ({"at_block": -1}, "no block -1"),
        ({"span": "pooled"}, "no row"),
        ({"span": '"x"'}, "x"),
    ],
)
def test_states_that_do_not_exist_are_refused(flux, narrowing, cause):
    with pytest.raises(PadtoneError, match=cause):
        flux.engine.states(flux.options(), **narrowing)


def test_states_that_would_not_fit_are_refused(flux, monkeypatch):
    monkeypatch.setattr(reading, "_MAX_SHARE_OF_FREE_MEMORY", 1e-9)
    with pytest.raises(PadtoneError, match="Narrow them"):
        flux.engine.states(flux.options())


def test_an_edit_sees_every_site_once_and_leaves_no_trace(flux):
    condition, sites = {"keep": "pads", "level": "diffusion"}, []
    before = flux.image(**condition)
    stored = images_in(flux.engine.workspace.folder)

    def erase(state, site):
        sites.append((site.run, site.step, site.block))
        return state.zero_()

    edited = flux.engine.generate(flux.options(**condition), edit=erase)
    assert sites == [("clean", step, block) for step in range(STEPS) for block in range(len(flux.reference.blocks))]
    assert gap(edited.image, before) > 5 and (edited.options.edit, edited.reused) == ("erase", False)
    assert f"{edited.request.key}.png" not in stored and images_in(flux.engine.workspace.folder) == stored
    assert not flux.engine.states(flux.options(), edit=erase)["states"].any()
    assert gap(flux.image(), flux.reference.stock(PROMPT)) == 0


def test_without_store_a_private_hook_fires_alike_each_time_and_its_image_is_not_kept(flux):
    flux.image(seed=1)
    block, calls = flux.engine.models._loaded.model.blocks(1)[0].module, []
    with block.register_forward_hook(lambda _, __, output: calls.append(1) or tuple(2 * part for part in output)):
        hooked = [flux.engine.generate(flux.options(), store=False).image for _ in range(2)]
    assert len(calls) == 2 * STEPS and gap(*hooked) == 0
    assert gap(flux.image(), flux.reference.stock(PROMPT)) == 0 < gap(flux.image(), hooked[0])
