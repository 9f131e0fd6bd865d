"""Counts one run's operations, arithmetic and memory traffic: `python -m tests.benchmarks.operations SHAPE`.

The tensors have no data, so the published configurations need neither a GPU nor its memory.
"""

import math
from collections import Counter, defaultdict
from contextlib import ExitStack
from unittest.mock import patch

import torch
import typer
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

from padtone_engine import Options
from padtone_engine.generation.texts import Texts
from padtone_engine.models.adapter import Text
from padtone_engine.models.checkpoints.checkpoint import open_checkpoint
from padtone_engine.models.loading import load_model
from padtone_engine.models.quiet import quieten_libraries
from tests.benchmarks.shapes import SHAPES, build


class Counting(TorchFunctionMode):
    """Each call that writes a tensor is one operation, which reads its inputs and writes its outputs once."""

    def __init__(self):
        super().__init__()
        self.counts = defaultdict(Counter)

    def __torch_function__(self, function, types, args=(), kwargs=None):
        result = function(*args, **(kwargs or {}))
        inputs, outputs = (
            [leaf for leaf in tree_leaves(side) if torch.is_tensor(leaf)] for side in ((args, kwargs), result)
        )
        name = function.__name__
        is_view = any(new.untyped_storage() is old.untyped_storage() for new in outputs for old in inputs)
        if outputs and (not is_view or (name.endswith("_") and not name.endswith("__"))):
            kind, multiplications = "all others", 0
            if name in ("linear", "conv2d"):
                kind, multiplications = "products", outputs[0].numel() * inputs[1][0].numel()
            elif name == "scaled_dot_product_attention":
                kind, multiplications = "attention", 2 * outputs[0].numel() * inputs[1].shape[-2]
                result = result.transpose(1, 2).contiguous().transpose(1, 2)  # as the fused kernels lay it out
            self.counts[kind].update(operations=1, flops=2 * multiplications, bytes=sum(map(_bytes, inputs + outputs)))
        return result


def _bytes(tensor):
    """A broadcast tensor is read only once."""
    return tensor.element_size() * math.prod(
        size for size, step in zip(tensor.shape, tensor.stride(), strict=True) if step
    )


def count(shape):
    """For the denoiser's calls and for the decoder, by kind of operation."""
    _, side, steps, length, guidance = SHAPES[shape]
    with ExitStack() as stack:
        checkpoint = open_checkpoint(folder := build(shape, "meta", torch.bfloat16, stack)[1])
        stack.enter_context(
            patch("padtone_engine.models.checkpoints.networks._finished", lambda _, network, __: network)
        )  # no weight has data
        model = load_model(checkpoint, torch.device("meta"), "bfloat16")
        plan = checkpoint.plan(
            Options(model=folder, prompt="a", size=str(side), steps=steps, length=length, guidance=guidance)
        )
        stack.enter_context(torch.no_grad())
        text = Texts(model, checkpoint).full(plan.tokens).text
        with patch.object(model, "device", torch.device("cpu")):  # schedulers need their numbers
            latents = model.start(plan.settings, model.pipeline.scheduler, torch.Generator()).to("meta")
        branches = 1 + checkpoint.profile.is_guided(guidance)
        batch = torch.cat([latents] * branches)
        text = Text(*(part if part is None else torch.cat([part] * branches) for part in text))
        with Counting() as denoiser:
            for timestep in model.pipeline.scheduler.timesteps.to("meta"):
                model.predict(plan.settings, batch, timestep, text)
        with Counting() as decoder:
            model.decode(plan.settings, latents)
    return {"denoiser": denoiser.counts, "decoder": decoder.counts}


def main(shape: str = typer.Argument("flux")):
    quieten_libraries()
    for network, kinds in count(shape).items():
        for kind, counts in sorted(kinds.items(), reverse=True):
            print(
                f"{network:9} {kind:11} {counts['operations']:6} operations {counts['flops'] / 1e12:7.2f} TFLOP "
                f"{counts['bytes'] / 1e9:7.1f} GB"
            )


if __name__ == "__main__":
    typer.run(main)
