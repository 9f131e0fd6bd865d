"""What differs on a GPU: attention kernels, batches, workers and the fast paths."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial
from threading import Event

import numpy as np
import pytest
import torch

from padtone_engine import Engine, Focus, Options, run_study
from padtone_engine.core.result import ignore
from padtone_engine.generation import fast_paths, graphs, roundings, verdicts
from padtone_engine.generation.cuda import CudaRecorder
from padtone_engine.generation.image_jobs import ImageJob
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


@pytest.mark.parametrize(("model", "dtype"), [("mini-flux", "bfloat16"), ("mini-sd", "float16"), ("sd3.5", "float32")])
def test_every_fast_path_passes_its_self_test_and_gives_the_plain_images(tiny, tmp_path, monkeypatch, model, dtype):
    monkeypatch.setattr(verdicts, "user_cache_path", lambda *_, **__: tmp_path / "cache")
    monkeypatch.setattr(roundings, "_SMALL_PARAMETERS", 0)
    monkeypatch.setattr(fast_paths, "_MARGINS", dict.fromkeys(fast_paths._MARGINS, 0))
    run = {"model": model if "mini" in model else str(tiny(model)), "prompt": "a red boat on sand", "dtype": dtype}
    conditions = [{}, {"replace": '"red"', "fill": "mask"}, {"keep": "pads", "level": "diffusion", "blocks": "1:"}]
    asked = [Options(**run, **one, steps=8) for one in conditions]

    def images(paths, focus=None):
        monkeypatch.setenv(roundings.VARIABLE, paths)
        own = Engine(tmp_path / f"{paths} {bool(focus)}", engine.models)
        return [own.generate(one, attention=focus) for one in asked]

    engine = Engine(tmp_path)
    found = engine.models.get(ImageJob.of(asked[0], ignore).spec, ignore).paths.test_all(ignore)
    assert [path for path, verdict in found.items() if verdict.is_on] == ["graphs", "overlap", "compiled"], found
    made = images("off", Focus()), images("exact", Focus()), images("all"), images("all", Focus())
    for plain, replayed, compiled, captured in zip(*made, strict=True):
        assert (replayed.request, gap(replayed.image, plain.image)) == (plain.request, 0)
        np.testing.assert_array_equal(replayed.attention.maps, plain.attention.maps)
        assert (compiled.request.weights.rounding, gap(compiled.image, captured.image)) == ("compiled", 0)
        assert np.abs(np.asarray(compiled.image, int) - np.asarray(plain.image, int)).mean() < 3


def test_graphs_survive_another_threads_work_a_clearing_and_an_emptied_cache():
    own, done = graphs.Graphs(partial(CudaRecorder, torch.device("cuda:0")), 100), Event()
    weight, *inputs = torch.randn(4, 1024, 1024, device="cuda", dtype=torch.bfloat16)

    def score():
        while not done.is_set():
            (weight @ weight).sum().item()

    with ThreadPoolExecutor(1) as thread:
        scoring = thread.submit(score)
        try:
            for _ in range(3):
                own.patience = 0
                for rows in inputs:
                    for count in (1024, 8, 100):
                        assert own.run(count, lambda x: x @ weight, rows[:count]).equal(rows[:count] @ weight)
                    torch.cuda.empty_cache()
                assert (len(own), own.failure) == (3, None)
                own.clear()
        finally:
            done.set()
    scoring.result()
