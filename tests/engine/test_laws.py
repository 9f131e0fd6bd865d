"""The method's laws, and agreement with the plain-hooks reference. Every comparison is exact."""

from itertools import combinations, product
from random import Random

import pytest
import torch

from padtone_engine import Engine, Options
from padtone_engine.generation import engine as engine_module
from tests.support.images import gap
from tests.support.pipelines import MINI_FLUX
from tests.support.reference import Reference

PROMPT = "a red house left of a red boat"
LENGTH, PROMPT_ROWS, STEPS = 20, 9, 3
SETTINGS = {"prompt": PROMPT, "seed": 7, "steps": STEPS, "size": "24x16", "length": LENGTH, "guidance": 2.3}
STOCK = {"seed": 7, "num_inference_steps": STEPS, "width": 24, "height": 16, "guidance_scale": 2.3}
# Each span with the rows that it means, and whether it holds the pooled vector.
SPANS = {
    "prompt": (list(range(PROMPT_ROWS)), True),
    "pads": (list(range(PROMPT_ROWS, LENGTH)), False),
    "pads,pooled": (list(range(PROMPT_ROWS, LENGTH)), True),
    '"red"': ([1, 6], False),
    "pooled": ([], True),
    "0,eos,pads[0:2]": ([0, 8, 9, 10], False),
}


class Subject:
    def __init__(self, folder, workspace):
        self.folder, self.engine, self.reference = folder, Engine(workspace), Reference(folder)

    def image(self, **options):
        return self.engine.generate(Options(model=str(self.folder), device="cpu", **SETTINGS | options)).image


@pytest.fixture(scope="module", params=["flux-schnell", "flux-dev", "mini-flux"])
def subject(request, tiny, tmp_path_factory):
    return Subject(MINI_FLUX if request.param == "mini-flux" else tiny(request.param), tmp_path_factory.mktemp("laws"))


@pytest.mark.parametrize("level", ["encoder", "diffusion"])
def test_replace_none_and_keep_all_are_the_stock_pipeline(subject, level):
    stock = subject.reference.stock(prompt=PROMPT, max_sequence_length=LENGTH, **STOCK)
    assert gap(subject.image(replace="none", level=level), stock) == 0
    assert gap(subject.image(keep="all", level=level), stock) == 0
    assert gap(subject.image(keep="all", level=level, clean="all-pads"), stock) == 0


@pytest.mark.parametrize("level", ["encoder", "diffusion"])
def test_replace_all_and_keep_none_are_the_stock_empty_prompt(subject, level):
    stock = subject.reference.stock(prompt="", max_sequence_length=LENGTH, **STOCK)
    assert gap(subject.image(replace="all", level=level), stock) == 0
    assert gap(subject.image(keep="none", level=level), stock) == 0
    all_pads = subject.image(replace="all", level=level, clean="all-pads")
    assert gap(all_pads, subject.image(keep="none", clean="all-pads")) == 0
    assert gap(all_pads, stock) > 0


@pytest.mark.parametrize("name", ["flux-schnell", "flux-dev"])
def test_conditions_differ_by_far_more_than_rounding(tiny, tmp_path, name):
    subject = Subject(tiny(name), tmp_path)
    conditions = [{}, {"keep": "none"}, {"keep": "none", "clean": "all-pads"}, {"replace": "pooled"}]
    conditions += [{"keep": span, "level": level} for span in ("prompt", "pads") for level in ("encoder", "diffusion")]
    conditions += [
        {"replace": "prompt", "level": "diffusion"},
        {"keep": "pads", "level": "diffusion", "blocks": "1:4"},
        {"keep": "pads", "level": "diffusion", "during": "0:2"},
    ]
    images = [subject.image(**condition) for condition in conditions]
    assert min(gap(first, second) for first, second in combinations(images, 2)) >= 8


@pytest.mark.parametrize(
    ("direction", "level", "clean"), list(product(["keep", "replace"], ["encoder", "diffusion"], ["empty", "all-pads"]))
)
def test_spans_match_the_reference(subject, direction, level, clean):
    for span, (rows, pooled) in SPANS.items():
        expected = subject.reference.image(
            PROMPT, direction, rows, pooled, level=level, clean=clean, length=LENGTH, **STOCK
        )
        assert gap(subject.image(**{direction: span}, level=level, clean=clean), expected) == 0, span


def test_random_rows_and_windows_match_the_reference(subject):
    rng, count = Random(0), len(subject.reference.blocks)
    for _ in range(25):
        direction, clean = rng.choice(["keep", "replace"]), rng.choice(["empty", "all-pads"])
        rows, pooled = rng.sample(range(LENGTH), rng.randint(1, LENGTH)), rng.random() < 0.6
        blocks = rng.choice([range(count), range(*sorted(rng.sample(range(count + 1), 2)))])
        during = range(*sorted(rng.sample(range(STEPS + 1), 2)))
        how = {"level": "diffusion", "clean": clean}
        expected = subject.reference.image(
            PROMPT, direction, rows, pooled, blocks=blocks, during=during, length=LENGTH, **how, **STOCK
        )
        span = ",".join([*map(str, rows), *["pooled"] * pooled])
        windows = {"blocks": f"{blocks.start}:{blocks.stop}", "during": f"{during.start}:{during.stop}"}
        assert gap(subject.image(**{direction: span}, **windows, **how), expected) == 0, (direction, span, windows)


@pytest.mark.parametrize("prompt", ["", "RED house! 日本語 🙂 <pad> </s>", "red house " * 60])
def test_odd_prompts_match_the_stock_pipeline(subject, prompt):
    stock = subject.reference.stock(prompt=prompt, max_sequence_length=LENGTH, **STOCK)
    assert gap(subject.image(prompt=prompt), stock) == 0
    assert gap(subject.image(prompt=prompt, keep="prompt,pads", level="diffusion"), stock) == 0


def test_no_padding_matches_the_stock_pipeline(subject):
    stock = subject.reference.stock(prompt=PROMPT, max_sequence_length=PROMPT_ROWS, **STOCK)
    assert gap(subject.image(length="prompt"), stock) == 0
    assert gap(subject.image(length="prompt", keep="pads"), subject.image(length="prompt", keep="none")) == 0


def test_a_run_that_has_been_a_donor_is_unchanged(subject, tmp_path):
    fresh = Subject(subject.folder, tmp_path)
    fresh.image(keep="pads", level="diffusion")
    fresh.image(replace="0:5", level="diffusion", during="0:1")
    for prompt, condition in ((PROMPT, {}), ("", {"keep": "none"})):
        stock = subject.reference.stock(prompt=prompt, max_sequence_length=LENGTH, **STOCK)
        assert gap(fresh.image(**condition), stock) == 0


def test_lockstep_gives_the_cached_donors_images(subject, tmp_path, monkeypatch):
    conditions = [{"keep": "pads", "level": "diffusion", "during": during} for during in ("1:3", "0:2")] + [{}]
    expected = [subject.image(**condition) for condition in conditions]
    monkeypatch.setattr(engine_module, "free_bytes", lambda device: 0)
    starved = Subject(subject.folder, tmp_path)
    assert [gap(starved.image(**condition), image) for condition, image in zip(conditions, expected, strict=True)] == [
        0
    ] * 3


@pytest.mark.parametrize("calls", [2, 6, 11, 15])
def test_a_cancel_at_any_block_leaves_later_images_right(tiny, tmp_path, calls):
    subject = Subject(tiny("flux-dev"), tmp_path)
    options = Options(model=str(subject.folder), device="cpu", keep="pads", level="diffusion", **SETTINGS)
    allowed = iter(range(calls))
    with pytest.raises(StopIteration):
        subject.engine.generate(options, lambda progress: progress.done is None or next(allowed))
    assert subject.engine.workspace.history() == []
    expected = subject.reference.image(
        PROMPT, "keep", *SPANS["pads"], level="diffusion", clean="empty", length=LENGTH, **STOCK
    )
    assert gap(subject.engine.generate(options).image, expected) == 0


def test_a_scheduler_that_draws_noise_draws_the_same_in_both_runs(tiny, tmp_path):
    subject = Subject(tiny("flux-stochastic"), tmp_path)
    assert gap(subject.image(keep="all", level="diffusion"), subject.image()) == 0
    assert gap(subject.image(), Subject(tiny("flux-schnell"), tmp_path).image()) > 8


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
def test_sixteen_bit_types_match_the_stock_pipeline(tiny, tmp_path, dtype):
    subject = Subject(tiny("flux-dev"), tmp_path)
    stock = Reference(subject.folder, getattr(torch, dtype)).stock(prompt=PROMPT, max_sequence_length=LENGTH, **STOCK)
    assert gap(subject.image(dtype=dtype), stock) == 0
    assert gap(subject.image(dtype=dtype, keep="all", level="diffusion"), stock) == 0


@pytest.mark.skipif(not (torch.cuda.is_available() or torch.backends.mps.is_available()), reason="needs a GPU")
def test_the_default_device_is_the_gpu_and_keeps_the_laws(engine):
    full = engine.generate(Options(model="mini-flux", prompt=PROMPT))
    kept = engine.generate(Options(model="mini-flux", prompt=PROMPT, keep="all", level="diffusion"))
    assert full.request.device != "cpu"
    assert gap(full.image, kept.image) <= 1
