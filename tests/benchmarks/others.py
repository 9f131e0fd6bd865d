"""Times nnsight and attention-map-diffusers: `python -m tests.benchmarks.others SHAPE DEVICE DTYPE`."""

import sys
from contextlib import ExitStack

import torch
from attention_map_diffusers import AttentionCapture
from nnsight import NNsight

from padtone_engine.benchmark.script import Script
from padtone_engine.benchmark.trials import timed
from padtone_engine.core.conditions import Condition
from padtone_engine.generation.runs import seeded
from tests.benchmarks.speed import trials_on
from tests.support.images import gap


class Whole(torch.nn.Module):
    def __init__(self, script):
        super().__init__()
        self.script, self.denoiser = script, script.model.denoiser

    def forward(self, plans):
        self.image = self.script.together(plans, shown=1)[0]


def traced(model, plans):
    blocks = [*model.denoiser.transformer_blocks, *model.denoiser.single_transformer_blocks]
    with model.trace(plans) as tracer:
        for _ in tracer.iter[: plans[0].settings.steps]:
            for block in blocks:
                text = block.inputs[1]["encoder_hidden_states"]
                text[0, 2] = text[1, 2]


def captured(model, settings):
    with AttentionCapture(model.pipeline, timesteps="all", allow_large_maps=True) as capture:
        model.stock_image(settings, seeded(0))
    return capture.compute(), capture.coverage


def main(shape, device, dtype):
    with ExitStack() as stack:
        trials = trials_on(shape, torch.device(device), dtype, stack)
        model, settings = trials.loaded.model, trials.plan.settings
        script = trials.script = Script(model, trials.checkpoint, fast=False)
        (image, _), (_, plain) = (timed(trials.theirs, replace="2") for _ in range(2))
        one_run = min(timed(model.stock_image, settings, seeded(0))[1] for _ in range(2))
        (_, coverage), seen = min((timed(captured, model, settings) for _ in range(2)), key=lambda pair: pair[1])
        print(f"attention-map-diffusers adds {seen / one_run - 1:.1%} to a stock run, covering {coverage!s:.300}")
        plans = [trials.plan, trials.checkpoint.plan(trials.options.under(Condition(keep="none")))]
        traceable = NNsight(whole := Whole(script))
        seconds = min(timed(traced, traceable, plans)[1] for _ in range(2))
        print(f"script {plain:.3f} s, nnsight {seconds:.3f} s, {plain / seconds:.2f}x, gap {gap(image, whole.image)}")


if __name__ == "__main__":
    main(*sys.argv[1:])
