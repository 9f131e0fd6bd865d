"""What differs on a GPU: attention kernels, batches and workers."""

import numpy as np
import pytest
import torch

from padtone_engine import Engine, Focus, Options, run_study
from padtone_engine.generation import graphs, tap
from padtone_engine.studies.cluster import cluster_crew
from tests.support.images import gap
from tests.support.loras import save_lora
from tests.support.studies import numbers, small_study
from tests.support.subjects import Subject

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")


@pytest.mark.parametrize("backend", ["FLASH_ATTENTION", "CUDNN_ATTENTION", "EFFICIENT_ATTENTION"])
def test_each_kernel_gives_its_own_output_and_the_true_totals(backend):
    query, key, value = torch.randn(3, 2, 333, 4, 128, device="cuda", dtype=torch.bfloat16).transpose(2, 3)
    with torch.nn.attention.sdpa_kernel(getattr(torch.nn.attention.SDPBackend, backend)):
        output, totals = tap.attend_with_totals(query, key, value, None, None, fast=False)
        assert output.equal(tap.attend(query, key, value, None, None))
    torch.testing.assert_close(totals, (query.float() @ key.float().mT / 128**0.5).logsumexp(-1), atol=1e-3, rtol=0)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "float16"])
@pytest.mark.parametrize("model", ["mini-flux", "mini-sd"])
def test_capture_changes_no_image_and_finds_the_cpus_maps(tmp_path, model, dtype):
    for how in ({}, {"replace": '"red"', "fill": "mask"}, {"keep": "pads", "level": "diffusion"}):
        options = Options(model=model, prompt="a red boat on sand at night", dtype=dtype, **how)
        plain, seen = (
            Engine(tmp_path / "a").generate(options),
            Engine(tmp_path / "b").generate(options, attention=Focus()),
        )
        assert (seen.request.weights.device, gap(plain.image, seen.image)) == ("cuda", 0)
        on_cpu = Engine(tmp_path).generate(
            options.model_copy(update={"device": "cpu", "dtype": "float32"}), attention=Focus()
        )
        assert np.abs(seen.attention.maps - on_cpu.attention.maps).mean() < 0.1 * on_cpu.attention.maps.mean()


@pytest.mark.parametrize("name", ["flux-dev", "klein-base", "sd3.5"])
def test_replayed_blocks_give_the_same_bits_through_spans_sizes_and_lora_scales(tiny, tmp_path, monkeypatch, name):
    subject = Subject(tiny(name), tmp_path)
    lora, how = save_lora(subject, tmp_path / "lora"), {"device": "cuda", "dtype": "bfloat16"}
    conditions = [
        {},
        {"keep": "pads", "level": "diffusion"},
        {"replace": "2:5", "level": "diffusion", "blocks": "1:", "during": "1:"},
    ]
    conditions += [
        {"replace": "3", "fill": "mask", "level": "diffusion", "blocks": "1"},
        {"size": "16x16"},
        {"lora": [f"{lora}:0.5"]},
    ]
    asked = [
        (subject.options(**how | {"lora": [str(lora)], "seed": seed} | one), focus)
        for one in conditions
        for seed, focus in enumerate((None, Focus()))
    ]
    made, replays, replay = [], [], torch.cuda.CUDAGraph.replay
    monkeypatch.setattr(torch.cuda.CUDAGraph, "replay", lambda graph: replays.append(replay(graph)))
    for calls in (10**9, 0):
        monkeypatch.setattr(graphs, "_CALLS_BEFORE_RECORDING", calls)
        engine = Engine(tmp_path / str(calls))
        made.append([engine.generate(options, attention=focus) for options, focus in asked])
        assert bool(replays) == (calls == 0)
    for plain, replayed in zip(*made, strict=True):
        assert gap(plain.image, replayed.image) == 0
        assert plain.attention is None or np.allclose(plain.attention.maps, replayed.attention.maps, atol=1e-6)


def test_a_study_on_a_gpu_worker_is_the_cpus_within_rounding(tmp_path):
    with cluster_crew(1, None) as crew:
        report = run_study(small_study(steps=8), tmp_path, crew=crew)
    assert report.record.variants[0].weights.device == "cuda"
    assert numbers(report) == pytest.approx(numbers(run_study(small_study(steps=8, device="cpu"), tmp_path)), abs=0.03)
