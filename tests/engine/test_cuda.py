"""What differs on a GPU: attention kernels, batches and workers."""

import numpy as np
import pytest
import torch

from padtone_engine import Engine, Focus, Options, run_study
from padtone_engine.sites import attention_call
from padtone_engine.studies.cluster import cluster_pool
from tests.support.images import gap
from tests.support.studies import numbers, small_study

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")


@pytest.mark.parametrize("backend", ["FLASH_ATTENTION", "CUDNN_ATTENTION", "EFFICIENT_ATTENTION"])
def test_each_kernel_gives_its_own_output_and_the_true_totals(backend):
    query, key, value = torch.randn(3, 2, 333, 4, 128, device="cuda", dtype=torch.bfloat16).transpose(2, 3)
    with torch.nn.attention.sdpa_kernel(getattr(torch.nn.attention.SDPBackend, backend)):
        output, totals = attention_call.attend_with_totals(query, key, value, None, None, fast=False)
        assert output.equal(attention_call.attend(query, key, value, None, None))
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


def test_a_study_on_a_gpu_worker_is_the_cpus_within_rounding(tmp_path):
    with cluster_pool(1, None) as pool:
        report = run_study(small_study(steps=8), tmp_path, pool=pool)
    assert report.record.variants[0].weights.device == "cuda"
    assert numbers(report) == pytest.approx(numbers(run_study(small_study(steps=8, device="cpu"), tmp_path)), abs=0.03)
