"""Times nnsight and attention-map-diffusers against the plain script. `speed --others` runs this, on FLUX's shapes."""

import sys
from contextlib import ExitStack

import torch
from attention_map_diffusers import AttentionCapture
from nnsight import NNsight

from tests.benchmarks.script import Script
from tests.benchmarks.shapes import SHAPES, build
from tests.benchmarks.speed import PROMPT, timed
from tests.support.images import gap


class Whole(torch.nn.Module):
    def __init__(self, script):
        super().__init__()
        self.script, self.denoiser = script, script.pipe.transformer

    def forward(self, texts):
        self.image = self.script.images(texts, 0, shown=1)[0]


def traced(model, texts, steps):
    blocks = [*model.denoiser.transformer_blocks, *model.denoiser.single_transformer_blocks]
    with model.trace(texts) as tracer:
        for _ in tracer.iter[:steps]:
            for block in blocks:
                text = block.inputs[1]["encoder_hidden_states"]
                text[0, 2] = text[1, 2]


def captured(script, text):
    with AttentionCapture(script.pipe, timesteps="all", allow_large_maps=True) as capture:
        script.images([text], 0)
    return capture.compute(), capture.coverage


def main(shape, device, dtype):
    with ExitStack() as stack:
        script = Script(build(shape, torch.device(device), getattr(torch, dtype), stack)[0], *SHAPES[shape][1:])
        texts = [script.encode(PROMPT), script.clean]
        (image, _), (_, plain) = (timed(script.patched, *texts, [2], 0) for _ in range(2))
        one_run = min(timed(script.images, texts[:1], 0)[1] for _ in range(2))
        (_, coverage), seen = min((timed(captured, script, texts[0]) for _ in range(2)), key=lambda pair: pair[1])
        print(f"attention-map-diffusers adds {seen / one_run - 1:.1%} to a stock run, covering {coverage!s:.300}")
        model = NNsight(whole := Whole(script))
        seconds = min(timed(traced, model, texts, SHAPES[shape][2])[1] for _ in range(2))
        print(
            f"one span: script {plain:.3f} s, nnsight {seconds:.3f} s, {plain / seconds:.2f}x, pixel gap "
            f"{gap(image, whole.image)}"
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
