"""Every family is held to the method's laws, to the stock pipeline and to the plain-hooks reference, exactly."""

from itertools import combinations, product
from random import Random

import pytest
import torch

from padtone_engine import check
from padtone_engine.generation import model_cache
from padtone_engine.models import placement
from tests.support.images import gap
from tests.support.pipelines import MINI_FLUX
from tests.support.subjects import PROMPT, STEPS, Subject

FAMILIES = ["flux-schnell", "flux-dev", "klein", "klein-base", "sd1", "sd2", "sd-turbo", "sdxl", "sdxl-turbo"]
FAMILIES += ["sd3", "sd3-no-t5", "sd3.5", "ldm", "lavi-llama", "lavi-t5", "pixart", "mini-flux"]
LEVELS = ["encoder", "diffusion"]
# Each span with the test of whether a row is in it, and whether it holds the pooled vector.
SPANS = {
    "prompt": (lambda lane, row, token, is_prompt: is_prompt, True),
    "pads": (lambda lane, row, token, is_prompt: not is_prompt, False),
    '"red"': (lambda lane, row, token, is_prompt: token == "red", False),
    "pads,pooled": (lambda lane, row, token, is_prompt: not is_prompt, True),
}


@pytest.fixture(scope="module", params=FAMILIES)
def subject(request, tiny, tmp_path_factory):
    model = MINI_FLUX if request.param == "mini-flux" else tiny(request.param)
    subject = Subject(model, tmp_path_factory.mktemp("laws"), guidance=0 if "turbo" in request.param else 2.3)
    subject.name = request.param
    subject.cleans = ["empty"] if request.param == "pixart" else ["empty", "all-pads"]
    return subject


def skip_close_relatives(subject):
    """For the slow tests of loading, which these share with a family that stays."""
    if subject.name in ("flux-schnell", "klein", "sd-turbo", "sdxl-turbo", "sd3.5"):
        pytest.skip("a close relative is tested")


def fresh(subject, workspace):
    return Subject(subject.model, workspace, subject.settings["guidance"])


def test_replace_none_and_keep_all_are_the_stock_pipeline(subject):
    stock = subject.reference.stock(PROMPT)
    for level, clean in product(LEVELS, subject.cleans):
        assert gap(subject.image(replace="none", level=level, clean=clean), stock) == 0
        assert gap(subject.image(keep="all", level=level, clean=clean), stock) == 0


def test_replace_all_and_keep_none_are_the_clean_run(subject):
    assert gap(subject.image(keep="none"), subject.reference.stock("")) == 0
    for clean in subject.cleans:
        expected = subject.reference.image(PROMPT, "keep", lambda *_: False, False, level="encoder", clean=clean)
        for level, condition in product(LEVELS, ({"replace": "all"}, {"keep": "none"})):
            assert gap(subject.image(**condition, level=level, clean=clean), expected) == 0


def test_conditions_differ_by_far_more_than_rounding(subject):
    conditions = [{}, {"keep": "none"}, {"replace": '"red"'}, {"keep": "prompt", "level": "diffusion", "during": "1:"}]
    conditions += [{"keep": "prompt", "level": "diffusion", "blocks": "1:"}]
    conditions += [{"keep": "pads", "level": "diffusion"}] * (subject.name != "pixart")
    conditions += [{"replace": "prompt", "level": "diffusion"}] * (
        not subject.reference.cross_attention and subject.name != "mini-flux"
    )
    images = [subject.image(**condition) for condition in conditions]
    gaps = {(i, j): gap(images[i], images[j]) for i, j in combinations(range(len(images)), 2)}
    assert min(gaps.values()) >= 5, gaps


@pytest.mark.parametrize(("direction", "level"), list(product(["keep", "replace"], LEVELS)))
def test_spans_match_the_reference(subject, direction, level):
    for (span, (chooses, pooled)), clean in zip(SPANS.items(), subject.cleans * 4, strict=False):
        if "pooled" not in span or subject.reference.has_pooled:
            expected = subject.reference.image(PROMPT, direction, chooses, pooled, level=level, clean=clean)
            assert gap(subject.image(**{direction: span}, level=level, clean=clean), expected) == 0, (span, clean)


def test_random_rows_and_windows_match_the_reference(subject):
    rng, count = Random(subject.name), len(subject.reference.blocks)
    total = max(first + len(tokens) for first, _, tokens, _ in subject.reference.lanes(PROMPT))
    for _ in range(6):
        direction, how = rng.choice(["keep", "replace"]), {"level": "diffusion", "clean": rng.choice(subject.cleans)}
        rows, pooled = rng.sample(range(total), total // 2), subject.reference.has_pooled and rng.random() < 0.6
        blocks = rng.choice([range(count), range(*sorted(rng.sample(range(count + 1), 2)))])
        during = range(*sorted(rng.sample(range(STEPS + 1), 2)))
        expected = subject.reference.image(
            PROMPT, direction, lambda _, row, *__, rows=rows: row in rows, pooled, blocks=blocks, during=during, **how
        )
        span = ",".join([*map(str, rows), *["pooled"] * pooled])
        windows = {"blocks": f"{blocks.start}:{blocks.stop}", "during": f"{during.start}:{during.stop}"}
        assert gap(subject.image(**{direction: span}, **windows, **how), expected) == 0, (direction, span, windows)


@pytest.mark.parametrize(
    "prompt", ["", " RED house!! 日本語 🙂 ΟΔΟΣ <pad> </s> ", "red house " * 60], ids=["empty", "odd", "long"]
)
def test_odd_prompts_match_the_stock_pipeline(subject, prompt):
    stock = subject.reference.stock(prompt)
    assert gap(subject.image(prompt=prompt), stock) == 0
    assert gap(subject.image(prompt=prompt, keep="prompt,pads", level="diffusion"), stock) == 0


@pytest.mark.parametrize("prompt", ["a red house! a boat", "a red house!! a boat"])
def test_a_typed_pad_character_is_prompt_in_each_lanes_own_features(subject, prompt):
    # Inside an MM-DiT the lanes cannot be parted; test_lanes has the rule for that.
    for level in LEVELS[: 1 if "sd3" in subject.name and "!!" in prompt else 2]:
        expected = subject.reference.image(prompt, "keep", *SPANS["pads"], level=level, clean="empty")
        assert gap(subject.image(prompt=prompt, keep="pads", level=level), expected) == 0


def test_a_textual_inversion_token(subject, tmp_path):
    skip_close_relatives(subject)
    if subject.name.startswith("lavi"):
        pytest.skip("LaVi-Bridge has no pipeline to save the token in")
    pipe, prompt = fresh(subject, tmp_path).reference.pipe, "a <toy> on a red <toy>"
    for name, tokenizer in pipe.components.items():
        if name.startswith("tokenizer") and tokenizer is not None:
            encoder = pipe.components.get(name.replace("tokenizer", "text_encoder")) or pipe.bert.model
            tokenizer.add_tokens(["<toy>", "<toy>_1"])
            encoder.resize_token_embeddings(len(tokenizer), mean_resizing=False)
            encoder.get_input_embeddings().weight.data[-2:].normal_(generator=torch.Generator().manual_seed(0))
    if subject.name == "ldm":
        pipe.bert.to_logits = torch.nn.Linear(pipe.bert.config.d_model, len(pipe.tokenizer))
    pipe.save_pretrained(tmp_path / "inverted")
    inverted = Subject(tmp_path / "inverted", tmp_path, subject.settings["guidance"])
    assert gap(inverted.image(prompt=prompt), inverted.reference.stock(prompt)) == 0
    expected = inverted.reference.image(prompt, "keep", *SPANS["prompt"], level="diffusion", clean="empty")
    assert gap(inverted.image(prompt=prompt, keep="prompt", level="diffusion"), expected) == 0


def test_the_levels_agree_exactly_where_the_image_cannot_write_to_the_text(subject):
    difference = gap(subject.image(keep="pads", level="diffusion"), subject.image(keep="pads"))
    assert difference == 0 if subject.reference.cross_attention else difference >= 5


def test_a_run_that_has_been_a_donor_is_unchanged(subject, tmp_path):
    other = fresh(subject, tmp_path)
    other.image(keep="pads", level="diffusion")
    other.image(replace="0:5", level="diffusion", during="0:1")
    assert gap(other.image(), subject.reference.stock(PROMPT)) == 0
    assert gap(other.image(keep="none"), subject.reference.stock("")) == 0


def test_with_no_memory_to_spare_the_images_are_the_same(subject, tmp_path, monkeypatch):
    """Donors run in lockstep, and the encoders and every block are offloaded."""
    skip_close_relatives(subject)
    conditions = [{"keep": "pads", "level": "diffusion", "during": during} for during in ("1:3", "0:2")] + [{}]
    expected = [subject.image(**condition) for condition in conditions]
    monkeypatch.setattr(model_cache, "free_bytes", lambda device: 0)
    monkeypatch.setattr(model_cache, "place", lambda model, _, profile: placement.place(model, 0, profile))
    starved = fresh(subject, tmp_path)
    results = [starved.engine.generate(starved.options(**condition)) for condition in conditions]
    assert [gap(result.image, image) for result, image in zip(results, expected, strict=True)] == [0] * 3
    assert "blocks offloaded" in results[0].provenance.placement
    verdicts = check(
        str(subject.model), models=starved.engine.models, size=subject.settings["size"], steps=2, device="cpu"
    )
    assert all(verdict.passed for verdict in verdicts)


def test_no_padding_leaves_no_pads_to_keep(subject):
    full, pads, clean = (
        subject.engine.generate(subject.options(length="prompt", keep=span)) for span in (None, "pads", "none")
    )
    assert pads.request.key == clean.request.key
    assert gap(full.image, clean.image) >= 5


def test_the_check_command_passes(subject):
    verdicts = list(check(str(subject.model), size=None if subject.name == "mini-flux" else "32x16", device="cpu"))
    assert [str(verdict) for verdict in verdicts if not verdict.passed] == []
    assert len(verdicts) == 8 + subject.reference.cross_attention
