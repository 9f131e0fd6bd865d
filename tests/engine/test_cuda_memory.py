"""Offloading, prefetching and tiles on a real GPU, with its streams and its allocator."""

import gc
from contextlib import contextmanager

import diffusers
import pytest
import torch

from padtone_engine import Engine, Options, check
from padtone_engine.models import placement, prefetch_trial, private_names
from padtone_engine.models.placement import Placement
from padtone_engine.models.prefetching import CopyStream
from tests.support.images import gap
from tests.support.pipelines import responsive
from tests.support.placing import force

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")
CUDA = torch.device("cuda:0")
RUN = {"prompt": "a red house", "steps": 3, "size": "64x64", "length": 32, "dtype": "bfloat16"}
CONDITIONS = [
    {},
    {"keep": "pads", "level": "diffusion", "blocks": "6:", "during": "1:"},
    {"replace": "pooled", "level": "diffusion", "during": "1"},
]


@pytest.fixture(scope="module")
def wide(tiny, tmp_path_factory):
    """570 MB in bfloat16, of which 150 MB are modulation layers."""
    pipeline, folder = diffusers.FluxPipeline.from_pretrained(tiny("flux-dev")), tmp_path_factory.mktemp("wide")
    torch.manual_seed(0)
    shape = {"num_layers": 4, "num_single_layers": 8, "num_attention_heads": 64}
    transformer = diffusers.FluxTransformer2DModel.from_config(pipeline.transformer.config, **shape)
    pipeline.transformer = responsive(transformer)
    pipeline.save_pretrained(folder)
    return str(folder)


@contextmanager
def capped(room):
    gc.collect()
    torch.cuda.empty_cache()
    total = torch.cuda.memory_allocated() + room
    torch.cuda.set_per_process_memory_fraction(total / torch.cuda.mem_get_info()[1])
    try:
        yield
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
def test_the_trial_finds_prefetching_exact(dtype):
    assert prefetch_trial._trial(CUDA, dtype)[0]


def test_a_copy_follows_the_work_before_it_and_later_work_follows_the_copy():
    stream = CopyStream(CUDA)
    source, target = stream.source(2**28).fill_(1), stream.target(2**28).zero_()
    torch.cuda._sleep(10**8)
    before = target.max()
    stream.start(target, source)
    stream.wait()
    after = target.min()
    assert (source.is_pinned(), int(before), int(after)) == (True, 0, 1)


def test_freed_pinned_memory_is_given_back():
    torch.empty(2**28, dtype=torch.uint8, pin_memory=True)
    frees = torch.cuda.host_memory_stats()["num_host_free"]
    private_names.release_pinned_memory()
    assert torch.cuda.host_memory_stats()["num_host_free"] > frees


@pytest.mark.parametrize("quantize", [None, "float8"])
@pytest.mark.parametrize(
    "wanted", [Placement(True, 0, True), Placement(True, 9, True), Placement(True, 9, True, prefetches=True)], ids=str
)
def test_every_placement_gives_the_resident_models_images(wide, tmp_path, monkeypatch, wanted, quantize):
    each = [Options(model=wide, quantize=quantize, **RUN, **how) for how in CONDITIONS]
    expected = list(map(Engine(tmp_path / "resident").generate, each))
    force(monkeypatch, wanted)
    monkeypatch.setattr(placement, "prefetching_helps", lambda *_: True)
    results = list(map(Engine(tmp_path / "other").generate, each))
    assert (expected[0].provenance.placement, results[0].provenance.placement) == ("resident", str(wanted))
    assert [gap(result.image, other.image) for result, other in zip(results, expected, strict=True)] == [0] * 3


def test_under_a_cap_that_only_the_modulations_pass_no_block_is_offloaded(wide, engine):
    with capped(0.78e9):
        result = engine.generate(Options(model=wide, **RUN))
        verdicts = list(check(wide, models=engine.models, size=RUN["size"], dtype=RUN["dtype"]))
    assert result.provenance.placement == "encoders offloaded, modulations computed ahead"
    assert [str(verdict) for verdict in verdicts if not verdict.passed] == []


def test_under_a_cap_a_large_image_is_decoded_in_tiles(tiny, tmp_path, engine):
    pipeline = diffusers.FluxPipeline.from_pretrained(tiny("flux-schnell"))
    levels = {"down_block_types": ["DownEncoderBlock2D"] * 4, "up_block_types": ["UpDecoderBlock2D"] * 4}
    pipeline.vae = diffusers.AutoencoderKL.from_config(
        pipeline.vae.config, block_out_channels=(128, 256, 512, 512), layers_per_block=2, sample_size=512, **levels
    )
    pipeline.save_pretrained(tmp_path / "model")
    options = Options(model=str(tmp_path / "model"), **RUN | {"size": "2048x2048", "steps": 1})
    with capped(4e9):  # decoding it whole takes 8 GB
        result = engine.generate(options)
    assert (result.request.weights.decode_tile, result.image.size) == (1024, (2048, 2048))
