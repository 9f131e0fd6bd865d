"""Caches, resuming, batches and skipped rows change no image, and do save the work that they are for."""

from functools import partial
from itertools import chain, combinations
from random import Random
from statistics import median
from types import SimpleNamespace

import pytest
import torch

from padtone_engine import Engine, tokenize
from padtone_engine.core.request import Settings
from padtone_engine.generation import caching, model_cache, runs, shortcuts
from padtone_engine.generation.batching import Batching
from tests.support.images import gap
from tests.support.loras import save_lora
from tests.support.subjects import PROMPT, Subject, is_pad

SPANS = ["pads", "prompt", '"red"', "all", "2:9", "pads[0:50%]"]


def random_request(rng, subjects, loras):
    subject = rng.choice(subjects)
    condition = {
        rng.choice(["keep", "replace"]): rng.choice(SPANS),
        "level": rng.choice(["encoder", "diffusion", "diffusion"]),
    }
    if condition["level"] == "diffusion":
        condition |= {"blocks": rng.choice([None, "1:", "2", ":2"]), "during": rng.choice([None, "1:", "2", ":1"])}
    condition |= rng.choice([{}, {}, {"fill": "zeros"}, {"swap": "a red tree"}])
    lora = [f"{loras[subject]}:{rng.choice([0.5, 1, 1, 1])}"] if subject in loras else []
    return subject.options(seed=rng.choice([1, 1, 2]), lora=lora, **rng.choice([{}, condition, condition, condition]))


@pytest.mark.parametrize("budget_share", [0.25, 1e-6, 0])
def test_random_sequences_of_requests_equal_the_plain_path(tiny, tmp_path, monkeypatch, budget_share):
    subjects = [Subject(tiny(name), tmp_path / "unused") for name in ("flux-dev", "sd3.5", "klein-base", "sd1")]
    loras = {subject: save_lora(subject, tmp_path / f"lora {index}") for index, subject in enumerate(subjects[::3])}
    rng, plain = Random(budget_share), Engine(tmp_path / "plain")
    sequences = [[random_request(rng, [subject], loras) for _ in range(6)] for subject in (*subjects, subjects[0])]
    expected = [[plain.generate(options, store=False).image for options in asked] for asked in sequences]
    monkeypatch.setattr(model_cache, "_DONOR_SHARE_OF_FREE_MEMORY", budget_share)
    monkeypatch.setattr(shortcuts, "_WORTH_LEAVING_OUT", 1)
    engine = Engine(tmp_path / "fast")
    for asked, images in zip(sequences, expected, strict=True):
        made = (
            [engine.generate(options) for options in asked[:2]]
            + engine.generate_together(asked[2:5])
            + [engine.generate(asked[5])]
        )
        assert max(gap(result.image, image) for result, image in zip(made, images, strict=True)) <= 1


@pytest.fixture
def counted(tiny, tmp_path):
    """A FLUX whose full and clean runs are made, and the rows that each later block runs on."""
    subject, rows = Subject(tiny("flux-schnell"), tmp_path), []
    subject.image(), subject.image(keep="none")
    model = subject.engine.models._loaded.model
    for block in model.blocks(1):
        block.module.attn.to_q.register_forward_pre_hook(lambda _, args: rows.append(args[0].shape[:2]))
    return subject, rows, len(model.blocks(1))


def test_a_further_span_costs_one_run_and_a_window_only_what_follows_its_start(counted):
    subject, rows, blocks = counted
    subject.image(replace="2", level="diffusion")
    assert len(rows) == 3 * blocks
    rows.clear()
    subject.image(prompt="a blue boat", replace="2", level="diffusion")  # all prompts share one clean run
    assert len(rows) == 3 * blocks
    rows.clear()
    subject.image(replace="2", level="diffusion", blocks="2", during="1")
    assert len(rows) == 2 * blocks - 2


def test_overwritten_rows_are_left_out_and_the_image_is_the_references(counted, monkeypatch):
    subject, rows, _ = counted
    monkeypatch.setattr(shortcuts, "_WORTH_LEAVING_OUT", 1)
    subject.image(replace="0", level="diffusion")
    whole = rows[-2][1] + 1
    image = subject.image(keep="pads", level="diffusion")
    assert rows[-2][1] == whole - len(subject.reference.cells(PROMPT, is_pad))
    assert (
        rows[-1][1] == whole - tokenize(subject.options().model, PROMPT, subject.options().length).rows + 1
    )  # nothing reads the last block's text
    assert gap(image, subject.reference.image(PROMPT, "keep", is_pad, False, level="diffusion", clean="empty")) <= 1


def test_a_batch_shares_calls_of_the_denoiser(counted):
    subject, rows, blocks = counted
    subject.engine.generate_together([subject.options(seed=seed) for seed in range(20, 25)])
    assert [shape[0] for shape in rows] == [5] * 3 * blocks


@pytest.mark.parametrize("name", ["flux-dev", "klein", "sdxl", "ldm", "sd1-checked"])
def test_previews_are_small_change_no_image_and_never_pass_a_safety_checker(tiny, tmp_path, monkeypatch, name):
    subject, previews = Subject(tiny(name), tmp_path), []
    for module, setting, value in (
        (caching, "_PREVIEW_SECONDS", 0),
        (caching, "_MAX_PREVIEW_SHARE", 1e9),
        (runs, "_PREVIEW_LATENTS", 2),
    ):
        monkeypatch.setattr(module, setting, value)
    (result,) = subject.engine.generate_together(
        [subject.options()], on_preview=lambda _, image: previews.append(image)
    )
    assert gap(result.image, subject.reference.stock(PROMPT)) == 0
    assert bool(previews) == (name != "sd1-checked") and all(image.width < result.image.width for image in previews)


def test_a_batch_skips_the_blocks_that_all_of_it_shares_with_its_base(counted):
    subject, rows, blocks = counted
    subject.engine.generate_together(
        [subject.options(replace="2", level="diffusion", blocks=block, during="2") for block in "32"]
    )
    assert [shape[0] for shape in rows] == [2] * (blocks - 2)


def test_a_batch_is_the_same_whether_or_not_its_donor_was_kept(counted):
    subject, rows, blocks = counted
    subject.engine.generate_together([subject.options(seed=20, replace=span, level="diffusion") for span in "234"])
    assert [shape[0] for shape in rows] == ([1] * blocks + [3] * blocks) * 3


@pytest.mark.parametrize("size", [2, 3])
@pytest.mark.parametrize("name", ["flux-dev", "sd3.5", "klein-base", "pixart"])
def test_every_size_of_batch_gives_the_images_made_alone(tiny, tmp_path, monkeypatch, name, size):
    subject = Subject(tiny(name), tmp_path / "alone")
    cell = partial(subject.options, replace="all", level="diffusion")
    asked = [
        [cell(seed=1, blocks="0"), subject.options(seed=1), subject.options(seed=2), cell(seed=2, during="1:")],
        [cell(seed=seed, blocks=blocks, during="1:") for seed, blocks in ((1, "1:"), (2, "1:"), (2, "1"))],
    ]
    alone = [subject.engine.generate(options, store=False).image for options in chain(*asked)]
    monkeypatch.setattr(Batching, "batch", lambda *_: size)
    together = chain(*map(Engine(tmp_path / "together").generate_together, asked))
    assert max(gap(result.image, image) for result, image in zip(together, alone, strict=True)) <= 1
    assert median(gap(*pair) for pair in combinations(alone, 2)) >= 5


def test_a_result_records_the_largest_batch_that_went_into_it(counted):
    subject, _, _ = counted
    subject.engine.generate_together([subject.options(seed=seed, keep="none") for seed in range(20, 23)])
    alone, taking = (
        subject.engine.generate(subject.options(seed=seed, replace="2", level="diffusion")) for seed in (19, 20)
    )
    assert (alone.provenance.batch, taking.provenance.batch) == (1, 3)


@pytest.mark.parametrize(
    ("device", "side", "rows", "free_gb", "batch"),
    [
        ("cuda", 512, 256, 40, 2),
        ("cuda", 1024, 256, 40, 1),
        ("cuda", 512, 256, 3, 1),
        ("cuda", 64, 512, 3, 5),
        ("cpu", 256, 256, 40, 1),
    ],
)
def test_a_large_mm_dit_is_batched_only_on_a_gpu_with_room(device, side, rows, free_gb, batch):
    denoiser = torch.nn.Linear(10**5, 10**5, device="meta")
    model = SimpleNamespace(denoiser=denoiser, device=torch.device(device), dtype=torch.bfloat16)
    settings = Settings(prompt="", seed=0, steps=4, width=side, height=side, guidance=None, lengths=(rows,))
    batching = Batching(model, SimpleNamespace(cross_attention=False), free_gb * 10**9)
    assert (batching.execution(settings, 100).batch, batching.execution(settings, 1).batch) == (batch, 1)
