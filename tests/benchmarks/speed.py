"""Runs the trials of `padtone bench` on random weights of known shapes: `python -m tests.benchmarks.speed [SHAPE]`."""

import json
import tempfile
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

import open_clip
import torch
import typer
from safetensors.torch import save_file
from torch.utils.flop_counter import FlopCounterMode

from padtone_engine import Options
from padtone_engine.benchmark.schedule import PROMPT, capture_line, heading, line
from padtone_engine.benchmark.trials import Trials, timed
from padtone_engine.core.result import ignore
from padtone_engine.models.devices import choose_device
from padtone_engine.models.quiet import quieten_libraries
from padtone_engine.sites import onednn
from tests.benchmarks.shapes import SHAPES, build


def trials_on(shape, device, dtype, stack):
    _, side, steps, length, guidance = SHAPES[shape]
    model = build(shape, device, getattr(torch, dtype), stack)[1]
    folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
    settings = {"size": str(side), "steps": steps, "length": length, "guidance": guidance, "dtype": dtype}
    scorer = vit_l(folder / "clip", device) if shape in ("flux", "sd3", "sdxl") else "mini-clip"
    return Trials(Options(model=model, prompt=PROMPT, device=str(device), **settings), scorer, folder, ignore)


def vit_l(folder, device):
    folder.mkdir()
    (folder / "open_clip_config.json").write_text(json.dumps({"model_cfg": open_clip.get_model_config("ViT-L-14")}))
    with torch.device(device):
        weights = open_clip.CLIP(**open_clip.get_model_config("ViT-L-14")).half().state_dict()
    save_file(weights, folder / "open_clip_model.safetensors")
    return str(folder)


def profile(trials):
    """Where one more span's time goes. The profiler slows the host, so the whole is timed without it."""
    shared, is_cuda = {"seed": next(trials.seeds), "level": "diffusion"}, trials.loaded.model.device.type == "cuda"
    trials.ours(replace="1", **shared)
    _, whole = timed(trials.ours, replace="2", **shared)
    with torch.profiler.profile() as profiler:
        trials.ours(replace="3", **shared)
    events = profiler.key_averages()
    if is_cuda:  # kernels, since those of a replayed graph belong to no operation
        spent = {one.key[:60]: one.self_device_time_total for one in events if one.device_type.name == "CUDA"}
    else:
        spent = {one.key: one.self_cpu_time_total for one in events if one.key.startswith(("aten::", "mkldnn::"))}
    largest = ", ".join(f"{name} {spent / 1e6 / whole:.0%}" for name, spent in Counter(spent).most_common(8))
    return f"One more span, {whole:.3f} s: in operations {sum(spent.values()) / 1e6 / whole:.0%}; {largest}"


def floor(trials):
    """The denoiser's and the decoder's arithmetic, at the best rate of a large product."""
    model, one_run = trials.loaded.model, timed(trials.ours, seed=next(trials.seeds))[1]
    plain = type(trials.script)(model, trials.checkpoint, fast=False)
    with FlopCounterMode(display=False) as counter, torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH):
        plain.together([trials.plan])
    side, place = 8192 if model.device.type == "cuda" else 2048, {"device": model.device, "dtype": model.dtype}
    layer, rows = torch.nn.Linear(side, side, **place), torch.randn(side, side, **place)
    with torch.no_grad(), onednn.fast_products(trials.fast):
        seconds = min(timed(lambda: [layer(rows) for _ in range(10)][-1][0, 0].item())[1] for _ in range(3))
    rate = 20 * side**3 / seconds
    least = counter.get_total_flops() / rate
    return f"Floor {least:.3f} s at {rate / 1e12:.2f} TFLOP/s; one run takes {one_run / least:.2f} times that"


def main(
    shape: str = typer.Argument("wide"),
    device: str | None = None,
    dtype: str = "bfloat16",
    repeats: int = 3,
    prompts: int = 3,
    tokens: int = 16,
    parts: str = "spans,capture,map,draft,study,profile,floor",
):
    quieten_libraries()
    with ExitStack() as stack:
        trials = trials_on(shape, choose_device(device), dtype, stack)
        print(f"{shape}, torch {torch.__version__}: {heading(trials)}", flush=True)
        trials.warm_up()
        known = {
            "spans": lambda: map(line, trials.spans(repeats)),
            "capture": lambda: [capture_line(*trials.capture(repeats + 2))],
            "map": lambda: [line(trials.exact_map(5000))],
            "draft": lambda: (line(trials.draft_map(tokens, steps, cells)) for steps, cells in ((4, 3), (28, 1))),
            "study": lambda: [line(trials.study(prompts))],
            "profile": lambda: [profile(trials)],
            "floor": lambda: [floor(trials)],
        }
        for part in parts.split(","):
            print(*known[part](), sep="\n", flush=True)


if __name__ == "__main__":
    typer.run(main)
