"""Times Padtone against a plain diffusers script that makes the same images, within one run.

`python -m tests.benchmarks.against_script [MODEL] [--wide]`. The script hooks a stock FluxPipeline and runs
donor and base in one batch. `--wide` gives MODEL a random denoiser of FLUX's proportions: 6 blocks of width 1024.
"""

import tempfile
import time
from contextlib import ExitStack
from statistics import median

import diffusers
import torch
import typer

from padtone_engine import Engine, Options, tokenize
from padtone_engine.models.checkpoint import open_checkpoint
from tests.support.images import gap

PROMPT = "a green car beside a yellow tree on sand at dusk"


@torch.no_grad()
def script(pipe, texts, rows, seed, **settings):
    def copy_from_donor(_, args, kwargs):
        text = kwargs["encoder_hidden_states"].clone()
        text[0, rows] = text[1, rows]
        return args, kwargs | {"encoder_hidden_states": text}

    with ExitStack() as hooks:
        for block in (*pipe.transformer.transformer_blocks, *pipe.transformer.single_transformer_blocks):
            hooks.enter_context(block.register_forward_pre_hook(copy_from_donor, with_kwargs=True))
        generators = [torch.Generator().manual_seed(seed) for _ in range(2)]
        packed = pipe(**texts, generator=generators, output_type="latent", **settings).images[:1]
    latents = pipe._unpack_latents(packed, settings["height"], settings["width"], pipe.vae_scale_factor)
    pixels = pipe.vae.decode(latents / pipe.vae.config.scaling_factor + pipe.vae.config.shift_factor).sample
    return pipe.image_processor.postprocess(pixels)[0]


def timed(function, *args, **kwargs):
    started = time.perf_counter()
    return function(*args, **kwargs), time.perf_counter() - started


def main(model: str = typer.Argument("mini-flux"), wide: bool = False):
    scratch, checkpoint = tempfile.TemporaryDirectory(), open_checkpoint(model)
    pipe = diffusers.FluxPipeline.from_pretrained(checkpoint.layout.pipeline.root, dtype=torch.float32)
    pipe.set_progress_bar_config(disable=True)
    side, steps, length = checkpoint.profile.side, checkpoint.profile.steps, checkpoint.profile.length
    if wide:
        shape = {"num_attention_heads": 8, "attention_head_dim": 128, "axes_dims_rope": (16, 56, 56)}
        pipe.transformer = diffusers.FluxTransformer2DModel.from_config(pipe.transformer.config, **shape)
        pipe.save_pretrained(model := f"{scratch.name}/wide")
        side, steps, length = 32 * checkpoint.profile.size_unit, 4, 256
    engine, settings = Engine(scratch.name), {"width": side, "height": side, "num_inference_steps": steps}
    with torch.no_grad():
        rows, pooled, _ = pipe.encode_prompt([PROMPT, ""], max_sequence_length=length)
    texts = {"prompt_embeds": rows, "pooled_prompt_embeds": pooled}
    shared = {"model": model, "prompt": PROMPT, "size": str(side), "steps": steps, "length": length, "device": "cpu"}
    engine.generate(Options(**shared, dtype="float32", seed=99))

    times, largest = {"first span of a seed": [], "each further span": []}, 0
    for seed in range(1 if wide else 5):
        for row in range(3 if wide else tokenize(model, PROMPT).lanes[0].prompt_length):
            options = Options(**shared, dtype="float32", seed=seed, replace=str(row), level="diffusion")
            ours, our_time = timed(engine.generate, options)
            theirs, their_time = timed(script, pipe, texts, [row], seed, **settings)
            times["each further span" if row else "first span of a seed"].append((their_time, our_time))
            largest = max(largest, gap(ours.image, theirs))
    for name, pairs in times.items():
        theirs, ours = (median(column) for column in zip(*pairs, strict=True))
        print(f"{name:22} script {theirs:6.3f} s   Padtone {ours:6.3f} s   {theirs / ours:.2f}x")
    print(f"largest pixel difference {largest} of 255")


if __name__ == "__main__":
    typer.run(main)
