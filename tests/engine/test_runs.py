"""Samplers, guidance, precision, cancelling and devices."""

import gc
import json
import shutil
import weakref

import diffusers
import pytest
import torch
from torch.overrides import TorchFunctionMode

from padtone_engine import Options, PadtoneError, check
from padtone_engine.models.devices import choose_dtype
from padtone_engine.models.memory import decoding_bytes
from padtone_engine.models.placement import Placement, choose_placement
from padtone_engine.sites.patch import RowCopy
from padtone_engine.wording.notes import result_notes
from tests.support.images import gap
from tests.support.subjects import PROMPT, Subject, is_pad

FLOW = {"use_flow_sigmas": True, "prediction_type": "flow_prediction", "flow_shift": 3.0}


@pytest.mark.parametrize(
    ("name", "sampler", "scheduler", "config"),
    [
        ("sd1", "ddim", "DDIMScheduler", {"clip_sample": False}),
        ("sd1", "euler-a", "EulerAncestralDiscreteScheduler", {}),
        ("sd2", "heun", "HeunDiscreteScheduler", {}),
        ("sd2", "unipc", "UniPCMultistepScheduler", {}),
        ("sdxl", "pndm", "PNDMScheduler", {"skip_prk_steps": True}),
        ("sdxl", "dpm++2m-karras", "DPMSolverMultistepScheduler", {"use_karras_sigmas": True}),
        ("pixart", "euler", "EulerDiscreteScheduler", {}),
        ("sd3", "dpm++2m", "DPMSolverMultistepScheduler", FLOW),
        ("flux-dev", "unipc", "UniPCMultistepScheduler", FLOW | {"flow_shift": 1.0}),
    ],
)
def test_samplers_match_the_reference_with_a_step_window(tiny, tmp_path, name, sampler, scheduler, config):
    subject = Subject(tiny(name), tmp_path)
    pipe = subject.reference.pipe
    pipe.scheduler = getattr(diffusers, scheduler).from_config(pipe.scheduler.config, **config)
    expected = subject.reference.image(PROMPT, "keep", is_pad, False, level="diffusion", clean="empty", during=[1])
    assert gap(subject.image(sampler=sampler, keep="pads", level="diffusion", during="1"), expected) == 0
    assert gap(subject.image(sampler=sampler), subject.image()) > 0


@pytest.mark.parametrize("name", ["sd1", "sdxl", "sd3", "pixart", "lavi-llama"])
@pytest.mark.parametrize("negative", ["", "a blue tree"])
def test_the_negative_branch_is_the_stock_pipelines(tiny, tmp_path, name, negative):
    subject = Subject(tiny(name), tmp_path, negative_prompt=negative)
    expected = subject.reference.image(PROMPT, "replace", is_pad, False, level="diffusion", clean="empty")
    assert gap(subject.image(negative=negative, replace="pads", level="diffusion"), expected) == 0
    # Only SDXL tells no negative prompt from an empty one.
    assert (gap(subject.image(negative=negative), subject.image()) > 0) == (name == "sdxl" or negative != "")


@pytest.mark.parametrize("calls", [2, 6, 11, 15])
@pytest.mark.parametrize("name", ["flux-dev", "sdxl-turbo"])
def test_a_cancel_at_any_block_leaves_later_images_right(tiny, tmp_path, name, calls):
    subject, allowed = Subject(tiny(name), tmp_path), iter(range(calls))
    with pytest.raises(StopIteration):
        options = subject.options(keep="pads", level="diffusion")
        subject.engine.generate(options, lambda progress: progress.done is None or next(allowed))
    assert subject.engine.workspace.history() == []
    expected = subject.reference.image(PROMPT, "keep", is_pad, False, level="diffusion", clean="empty")
    assert gap(subject.image(keep="pads", level="diffusion"), expected) == 0
    assert gap(subject.image(), subject.reference.stock(PROMPT)) == 0


def test_a_flow_scheduler_that_draws_noise_draws_the_same_in_both_runs(tiny, tmp_path):
    subject = Subject(tiny("flux-stochastic"), tmp_path)
    assert gap(subject.image(keep="all", level="diffusion"), subject.image()) == 0
    assert gap(subject.image(), Subject(tiny("flux-schnell"), tmp_path).image()) > 8


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
@pytest.mark.parametrize("name", ["flux-dev", "klein", "sd2", "sdxl", "sd3", "pixart"])
def test_sixteen_bit_types_match_the_stock_pipeline(tiny, tmp_path, name, dtype):
    subject = Subject(tiny(name), tmp_path, dtype=getattr(torch, dtype))
    assert gap(subject.image(dtype=dtype, keep="all", level="diffusion"), subject.reference.stock(PROMPT)) == 0
    assert all(verdict.passed for verdict in check(str(subject.model), size="16x16", steps=2, dtype=dtype))


def with_scheduler(folder, tmp_path, without=(), **changes):
    file = shutil.copytree(folder, tmp_path / "changed") / "scheduler/scheduler_config.json"
    config = {name: value for name, value in json.loads(file.read_text()).items() if name not in without}
    file.write_text(json.dumps(config | changes))
    return Subject(file.parents[1], tmp_path)


def test_a_samplers_name_decides_its_sigmas(tiny, tmp_path):
    karras, plain = with_scheduler(tiny("sdxl"), tmp_path, use_karras_sigmas=True), Subject(tiny("sdxl"), tmp_path)
    assert gap(karras.image(sampler="euler"), plain.image()) == 0 < gap(karras.image(), plain.image())


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_an_old_scheduler_config_is_corrected_as_the_stock_pipeline_does(tiny, tmp_path):
    subject = with_scheduler(tiny("sd1"), tmp_path, without=["steps_offset"])
    assert gap(subject.image(), subject.reference.stock(PROMPT)) == 0


@pytest.mark.parametrize("name", ["flux-dev", "sdxl", "lavi-t5"])
def test_a_quantised_denoiser_is_smaller_and_keeps_the_laws(tiny, tmp_path, name):
    subject = Subject(tiny(name), tmp_path)
    plain, quantised = subject.image(), subject.image(quantize="float8")
    weights = list(subject.engine.models._loaded.model.denoiser.parameters())
    assert sum(weight.nbytes for weight in weights) < 2 * sum(weight.numel() for weight in weights)
    assert gap(plain, quantised) > 0
    assert all(verdict.passed for verdict in check(str(subject.model), size="32x16", quantize="float8"))


def test_the_check_fails_on_a_wrong_patch(tiny, monkeypatch):
    monkeypatch.setattr(RowCopy, "pooled", lambda self, base, donor: base)
    failed = [verdict.law for verdict in check(str(tiny("sdxl")), device="cpu") if not verdict.passed]
    assert failed[:2] == ["keep all = full, diffusion level", "replace all = clean, diffusion level"]


def test_a_blanked_image_is_marked_even_when_it_comes_from_the_workspace(tiny, tmp_path):
    passing, flagging = Subject(tiny("sd1-checked"), tmp_path), Subject(tiny("sd1-flagged"), tmp_path)
    assert gap(passing.image(), passing.reference.stock(PROMPT)) == 0
    assert not passing.engine.generate(passing.options()).provenance.blanked
    assert gap(flagging.image(), flagging.reference.stock(PROMPT)) == 0
    stored = flagging.engine.generate(flagging.options())
    assert (stored.reused, stored.provenance.blanked) == (True, True)
    assert "safety checker" in result_notes(stored)[-1]
    with pytest.raises(PadtoneError, match="safety checker"):
        list(check(str(tiny("sd1-flagged"))))


def test_switching_models_frees_the_old_one(tiny, engine):
    engine.generate(Options(model=str(tiny("sd1")), prompt="a", steps=2, keep="pads", level="diffusion"))
    old = [weakref.ref(network) for network in engine.models._loaded.model.networks.values()]
    gc.disable()
    try:
        engine.generate(Options(model="mini-flux", prompt="a", steps=1))
    finally:
        gc.enable()
    assert [network() for network in old] == [None] * 3


@pytest.mark.parametrize(
    ("free", "bytes_per_weight", "expected"),
    [(80, 2, Placement()), (32, 2, Placement(True)), (24, 2, Placement(True, 18)), (24, 1, Placement(True))],
)
def test_where_flux_goes(free, bytes_per_weight, expected):
    blocks = [340 * 10**6 * bytes_per_weight] * 19 + [141 * 10**6 * bytes_per_weight] * 38
    assert choose_placement(free * 10**9, encoders=9770 * 10**6, blocks=blocks, rest=300 * 10**6) == expected


def test_sdxl_on_a_6_gb_card_leaves_room_to_decode():
    with torch.device("meta"):
        levels = {"down_block_types": ["DownEncoderBlock2D"] * 4, "up_block_types": ["UpDecoderBlock2D"] * 4}
        vae = diffusers.AutoencoderKL(block_out_channels=(128, 256, 512, 512), layers_per_block=2, **levels)
    alive, peak = weakref.WeakValueDictionary(), 0

    class Watch(TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            nonlocal peak
            if isinstance(output := function(*args, **(kwargs or {})), torch.Tensor):
                alive[id(output)] = output
                peak = max(peak, sum(one.nbytes for one in alive.values() if one._base is None))
            return output

    with torch.no_grad(), Watch():
        vae.decode(torch.empty(1, 4, 128, 128, device="meta"))
    # Roughly, the UNet's levels in 16 bits, and its middle block with the autoencoder.
    free, levels, rest = 5700 * 10**6, [n * 10**6 for n in (11, 120, 1530, 2330, 210, 22)], 1170 * 10**6
    placement = choose_placement(free, 1640 * 10**6, levels, rest, decoding_bytes(vae.config, 4, 1024**2))
    assert placement.streams_encoders
    assert 3 * 10**9 < peak < free - rest - sum(levels[: -placement.streamed_blocks])


def test_dtypes_follow_size_and_device():
    cpu, mps = torch.device("cpu"), torch.device("mps")
    chosen = [choose_dtype(device, size, "float16") for device in (cpu, mps) for size in (10**6, 10**12)]
    assert chosen == ["float32", "bfloat16", "float32", "float16"]


@pytest.mark.skipif(not (torch.cuda.is_available() or torch.backends.mps.is_available()), reason="needs a GPU")
@pytest.mark.parametrize("name", ["flux-dev", "klein", "sd1", "sdxl", "sd3", "ldm", "lavi-llama", "pixart"])
def test_the_laws_hold_on_the_gpu(tiny, name):
    assert [str(verdict) for verdict in check(str(tiny(name)), size="32x16") if not verdict.passed] == []


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")
def test_a_model_larger_than_a_memory_cap_runs_offloaded(tiny, tmp_path, engine):
    pipeline = diffusers.FluxPipeline.from_pretrained(tiny("flux-schnell"))
    shape = {"num_layers": 4, "num_single_layers": 8, "num_attention_heads": 64}
    pipeline.transformer = diffusers.FluxTransformer2DModel.from_config(pipeline.transformer.config, **shape)
    pipeline.save_pretrained(tmp_path / "wide")  # 1.1 GB
    torch.cuda.empty_cache()
    torch.cuda.set_per_process_memory_fraction(0.8e9 / torch.cuda.mem_get_info()[1])
    try:
        result = engine.generate(Options(model=str(tmp_path / "wide"), prompt="a", dtype="float32"))
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert "blocks offloaded" in result.provenance.placement
