"""Times Padtone against the best plain script, in one run: `python -m tests.benchmarks.speed [SHAPE]`.

Both sides encode, generate, decode and save. A ratio above 1 means that Padtone is faster.
"""

import json
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack
from itertools import count
from pathlib import Path
from statistics import fmean, median

import numpy as np
import open_clip
import torch
import typer
from safetensors.torch import save_file
from torch.utils.flop_counter import FlopCounterMode

from padtone_engine import Engine, Focus, Options, Study, select, tokenize
from padtone_engine.core.resources import RESOURCES
from padtone_engine.models.devices import choose_device, hardware_name
from padtone_engine.models.quiet import quieten_libraries
from padtone_engine.planning.study import derived_seed
from padtone_engine.planning.sweep import Sweep
from padtone_engine.prompts.sets import load_prompts
from padtone_engine.sites import onednn
from padtone_engine.studies.pool import WorkerPool
from padtone_engine.studies.runner import StudyRun
from padtone_engine.studies.sweep_plans import plan_for
from tests.benchmarks.script import Script
from tests.benchmarks.shapes import SHAPES, build

PROMPT = "a green car beside a yellow tree on sand at dusk"


def timed(function, *args, **kwargs):
    started = time.perf_counter()
    return function(*args, **kwargs), time.perf_counter() - started


class Bench:
    def __init__(self, shape, device, dtype, repeats, stack):
        _, side, steps, length, guidance = SHAPES[shape]
        self.pipe, model = build(shape, device, getattr(torch, dtype), stack)
        self.folder, self.repeats, self.seeds = (
            Path(stack.enter_context(tempfile.TemporaryDirectory())),
            repeats,
            count(1),
        )
        self.script, self.engine = Script(self.pipe, side, steps, length, guidance), Engine(self.folder)
        self.options = Options(
            model=model,
            prompt=PROMPT,
            size=str(side),
            steps=steps,
            length=length,
            guidance=guidance,
            device=str(device),
            dtype=dtype,
        )
        self.tokens, self.full, self.pool = (
            tokenize(model, PROMPT, length),
            self.script.encode(PROMPT),
            WorkerPool(self.engine.models),
        )
        self.scorer = self.vit_l() if shape in ("flux", "sd3", "sdxl") else RESOURCES / "models/mini-clip"
        self.script.load_scorer(self.scorer)

    def vit_l(self):
        (folder := self.folder / "clip").mkdir()
        (folder / "open_clip_config.json").write_text(json.dumps({"model_cfg": open_clip.get_model_config("ViT-L-14")}))
        with torch.device(self.pipe.device):
            weights = open_clip.CLIP(**open_clip.get_model_config("ViT-L-14")).half().state_dict()
        save_file(weights, folder / "open_clip_model.safetensors")
        return folder

    def rows(self, span, tokens=None):
        tokens = tokens or self.tokens
        return sorted({lane.first_row + row for lane in tokens.lanes for row in lane.rows_in(select(span, tokens))})

    def ours(self, seed, attention=None, **condition):
        return self.engine.generate(
            self.options.model_copy(update={"seed": seed, **condition}), attention=attention
        ).image

    def theirs(self, seed, direction, span, **site):
        texts = (self.full, self.script.clean)[:: 1 if direction == "replace" else -1]
        image = self.script.patched(*texts, self.rows(span), seed, **site)
        image.save(self.folder / "script.png")
        return image

    def show(self, name, theirs, ours, pairs):
        gap = fmean(np.abs(np.asarray(a, float) - np.asarray(b, float)).mean() for a, b in pairs)
        print(
            (
                f"{name:32} script {theirs:7.3f} s   Padtone {ours:7.3f} s   {theirs / ours:5.2f}x   mean pixel "
                f"gap {gap:.2f}"
            ),
            flush=True,
        )

    def warm_up(self):
        for focus in (None, Focus()):
            self.ours(next(self.seeds), focus)
        self.theirs(0, "replace", "1")

    def profile(self):
        """Where one more span's time goes. The profiler slows the host, so the whole is timed without it."""
        seed, is_cuda = next(self.seeds), self.pipe.device.type == "cuda"
        self.ours(seed, replace="1", level="diffusion")
        _, whole = timed(self.ours, seed, replace="2", level="diffusion")
        with torch.profiler.profile() as profiler:
            self.ours(seed, replace="3", level="diffusion")
        spent = Counter(
            {
                event.key: (event.self_device_time_total if is_cuda else event.self_cpu_time_total) / 1e6
                for event in profiler.key_averages()
                if event.key.startswith(("aten::", "mkldnn::"))  # a GPU's kernels count under those that launch them
            }
        )
        largest = ", ".join(f"{name} {seconds / whole:.0%}" for name, seconds in spent.most_common(8))
        print(f"one more span, {whole:.3f} s: in operations {spent.total() / whole:.0%}; {largest}", flush=True)

    def spans(self):
        kinds = {"first span of a seed": ("replace", "1"), "one more span": ("replace", "2")}
        kinds |= {"": ("keep", "2"), "one more span, large and kept": ("keep", f"{self.tokens.rows // 16}:")}
        times = {name: [] for name in kinds}
        for _ in range(self.repeats):
            seed = next(self.seeds)
            for name, (direction, span) in kinds.items():
                ours = timed(self.ours, seed, level="diffusion", **{direction: span})
                times[name] += [(timed(self.theirs, seed, direction, span), ours)] if name else []
        for name, pairs in times.items():
            if name:
                self.show(
                    name,
                    *(median(one[1] for one in side) for side in zip(*pairs, strict=True)),
                    [(a[0], b[0]) for a, b in pairs],
                )

    def causal_map(self):
        options = self.options.model_copy(update={"seed": next(self.seeds), "replace": "1:8", "level": "diffusion"})
        plan = plan_for(Sweep(options=options, over=["blocks", "steps"], scorer="none"))
        _, ours = timed(lambda: StudyRun(plan.study, self.engine.workspace, self.pool, "sweep").go())
        # Every cell costs the script the same, so a few stand for all.
        cells = plan.cells[:: max(1, len(plan.cells) // (2 * self.repeats))]
        theirs = [timed(self.theirs, options.seed, "replace", "1:8", block=block, step=step) for block, step in cells]
        images = [
            self.ours(options.seed, replace="1:8", level="diffusion", blocks=str(block), during=str(step))
            for block, step in cells
        ]
        self.show(
            f"block × step map, {len(plan.cells)} cells",
            median(t for _, t in theirs) * len(plan.cells),
            ours,
            zip((image for image, _ in theirs), images, strict=True),
        )

    def study(self, prompts):
        base, texts = next(self.seeds), [one.prompt for one in load_prompts("scenes")[:prompts]]
        design = {"seeds": 1, "scorer": str(self.scorer), "kid_features": str(self.scorer)}
        StudyRun(
            Study.like(self.options, name="warm-up", prompts=["a", "b"], seed=base, **design),
            self.engine.workspace,
            self.pool,
        ).go()
        _, ours = timed(
            lambda: StudyRun(
                Study.like(self.options, prompts=texts, seed=base, **design), self.engine.workspace, self.pool
            ).go()
        )

        def theirs(text):
            tokens = tokenize(self.options.model, text, self.options.length)
            is_prompt = torch.isin(torch.arange(tokens.rows), torch.tensor(self.rows("prompt", tokens)))
            return self.script.four_conditions(text, is_prompt, derived_seed(base, text, 0), self.folder)[2]

        theirs("a")
        images, seconds = timed(lambda: list(map(theirs, texts)))
        pads = [self.ours(derived_seed(base, text, 0), prompt=text, keep="pads") for text in texts]
        self.show(f"four-condition study, {4 * prompts} images", seconds, ours, zip(images, pads, strict=True))

    def capture(self):
        plain, seen = (
            median(one)
            for one in zip(
                *(
                    [timed(self.ours, next(self.seeds), focus)[1] for focus in (None, Focus())]
                    for _ in range(self.repeats + 1)
                ),
                strict=True,
            )
        )
        print(f"one run {plain:.3f} s; capturing all attention adds {seen / plain - 1:.1%}", flush=True)
        return plain

    def floor(self):
        """The denoiser's and the decoder's arithmetic, at the best rate of a large product."""
        one_run = self.capture()
        with (
            FlopCounterMode(display=False) as counter,
            torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH),
        ):
            self.script.images([self.full], 0)
        side = 8192 if self.pipe.device.type == "cuda" else 2048
        layer, rows = (
            torch.nn.Linear(side, side, device=self.pipe.device, dtype=self.pipe.dtype),
            torch.randn(side, side).to(self.pipe.device, self.pipe.dtype),
        )
        with torch.no_grad(), onednn.fast_products(onednn.helps(self.pipe.device, self.pipe.dtype)):
            rate = (
                10
                * 2
                * side**3
                / min(timed(lambda: [layer(rows) for _ in range(10)][-1][0, 0].item())[1] for _ in range(3))
            )
        floor = counter.get_total_flops() / rate
        print(
            f"floor {floor:.3f} s at {rate / 1e12:.2f} TFLOP/s; one run takes {one_run / floor:.2f} times that",
            flush=True,
        )


def main(
    shape: str = typer.Argument("wide"),
    device: str | None = None,
    dtype: str = "bfloat16",
    repeats: int = 3,
    prompts: int = 3,
    parts: str = "spans,profile,map,study,floor",
    others: bool = False,
):
    quieten_libraries()
    with ExitStack() as stack:
        bench = Bench(shape, choose_device(device), dtype, repeats, stack)
        print(f"{shape}, {dtype}, {hardware_name(bench.pipe.device)}, torch {torch.__version__}", flush=True)
        bench.warm_up()
        known = {"spans": bench.spans, "profile": bench.profile, "map": bench.causal_map, "floor": bench.floor}
        for part in parts.split(","):
            (known | {"study": lambda: bench.study(prompts)})[part]()
    if others:
        subprocess.run(
            [sys.executable, "-m", "tests.benchmarks.others", shape, str(choose_device(device)), dtype], check=True
        )


if __name__ == "__main__":
    typer.run(main)
