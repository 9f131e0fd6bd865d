"""Tiles change an image, so they are chosen by the card's size alone, and are part of the request."""

from types import SimpleNamespace

import diffusers
import pytest
import torch

from padtone_engine import Options, PadtoneError, check, run_study
from padtone_engine.core.result import ignore
from padtone_engine.generation.image_jobs import ImageJob
from padtone_engine.generation.plain import PlainExecutor
from padtone_engine.models import memory, tiling
from padtone_engine.models.families.sdxl import Sdxl
from padtone_engine.studies.worker import Worker
from padtone_engine.wording.settings import settings_summary
from tests.support.images import gap
from tests.support.pipelines import vae
from tests.support.studies import small_study

RUN = {"model": "mini-flux", "prompt": "a red boat", "steps": 1, "device": "cpu"}
FLUX, SDXL = (33.7, 2), (6.9, 4)  # gigabytes of weights, and the bytes of a number in the autoencoder


@pytest.fixture
def card(monkeypatch):
    """It has room to decode 32x32 pixels of a built-in model."""
    card = SimpleNamespace(total=2600)
    monkeypatch.setattr(tiling, "gpu_total", lambda _: card.total)
    monkeypatch.setattr(tiling, "decoding_bytes", lambda *_: 1)
    monkeypatch.setattr(memory, "_TILES", (32,))
    return card


@pytest.mark.parametrize(
    ("model", "total", "size", "tile"),
    [
        (FLUX, 80, (2048, 2048), None),
        (FLUX, 40, (2048, 2048), 1024),
        (FLUX, 24, (1536, 1536), None),
        (FLUX, 24, (2048, 2048), 1024),
        (FLUX, 8, (1024, 1024), None),
        (SDXL, 24, (2048, 1920), None),
        (SDXL, 12, (1536, 1536), 1024),
        (SDXL, 6, (1152, 896), None),
        (SDXL, 4, (1024, 1024), 512),
        (SDXL, 4, (512, 512), None),
    ],
)
def test_tiles_are_used_only_where_the_card_has_no_room(model, total, size, tile):
    per_pixel = memory.decoding_bytes({"block_out_channels": (128, 256, 512, 512)}, model[1], 1)
    assert memory.choose_tile(total * 10**9, int(model[0] * 10**9), per_pixel, 1024, size) == tile


def test_sdxls_autoencoder_is_counted_in_the_dtype_that_it_runs_in():
    configs = ({}, {"force_upcast": False})
    chosen = [Sdxl.vae_dtype(dtype, config) for dtype in ("float16", "bfloat16") for config in configs]
    assert chosen == ["float32", "float16", "bfloat16", "bfloat16"]


@pytest.mark.parametrize("shape", [(8, 8), (20, 13), (7, 25)])
@pytest.mark.parametrize("kind", [diffusers.AutoencoderKL, diffusers.AutoencoderKLFlux2])
@torch.no_grad()
def test_the_tiles_are_diffusers_own(kind, shape):
    torch.manual_seed(0)
    model, latents = SimpleNamespace(vae=vae(kind=kind)), torch.randn(2, 4, *shape)
    whole = model.vae.decode(latents).sample
    model.vae.enable_tiling()
    expected = model.vae.decode(latents).sample
    model.vae.disable_tiling()
    for tile in (8, 16):
        tiling.set_tile(model, SimpleNamespace(decode_tile=tile))
    torch.testing.assert_close(model.vae.decode(latents).sample, expected, atol=1e-5, rtol=0)
    assert ((expected - whole).abs().max() > 0.01) == (shape != (8, 8))
    tiling.set_tile(model, SimpleNamespace(decode_tile=None))
    assert model.vae.decode(latents).sample.equal(whole)


def test_a_tiled_image_says_so_and_never_answers_for_a_whole_one(engine, card):
    tiled, small = engine.generate(Options(**RUN)), engine.generate(Options(**RUN, size="32x32"))
    card.total = None
    whole = engine.generate(Options(**RUN))
    assert [result.request.weights.decode_tile for result in (tiled, small, whole)] == [32, None, None]
    assert gap(tiled.image, whole.image) > 1
    assert settings_summary(tiled) == [*settings_summary(whole), "decoded in 32-pixel tiles"]
    assert engine.workspace.find(tiled.request.key, tiled.options).request == tiled.request


def test_the_laws_hold_in_tiles(card):
    assert [str(verdict) for verdict in check("mini-flux", steps=1, device="cpu") if not verdict.passed] == []


def test_a_preview_is_decoded_whole(engine, card, monkeypatch):
    monkeypatch.setattr("padtone_engine.generation.runs._PREVIEW_LATENTS", 4)
    previews = []
    for card.total in (card.total, None):  # noqa: B020
        job = ImageJob.of(Options(**RUN), ignore)
        model = engine.models.get(job.spec, ignore).model
        with torch.no_grad():
            previews.append(PlainExecutor(model, job.spec.checkpoint, job.plan, ignore).base.preview())
    assert gap(*previews) == 0


def test_a_study_refuses_a_worker_whose_card_would_decode_otherwise(tmp_path, card, monkeypatch):
    make = Worker.make

    def on_a_larger_card(*arguments):
        card.total = None
        return make(*arguments)

    monkeypatch.setattr(Worker, "make", on_a_larger_card)
    with pytest.raises(PadtoneError, match="not those that this study started with"):
        run_study(small_study(model="mini-flux", size="64x64", scorer="none"), tmp_path)
