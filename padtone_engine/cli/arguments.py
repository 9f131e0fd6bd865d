"""The options that several commands share, and how they become the engine's."""

import inspect
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

Model = Annotated[str, typer.Option(metavar="M", help="A name from `padtone models`, a hub id, a folder or a file.")]
Prompt = Annotated[str, typer.Option(metavar="TEXT", help="The prompt; it may be empty.")]
Length = Annotated[str | None, typer.Option(metavar="N|prompt", help="The padded length; prompt means no padding.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Folder = Annotated[Path | None, typer.Option(metavar="DIR", help="Where results are kept.")]
Force = Annotated[bool, typer.Option("--force", help="Overwrite files that exist.")]
Scorer = Annotated[
    str | None,
    typer.Option(
        metavar="NAME", help="A CLIP or SigLIP by hub id or folder, open_clip's MODEL/TAG, mini-clip or none."
    ),
]
Workers = Annotated[int | None, typer.Option(metavar="N", help="Start local workers: one for each GPU, or on the CPU.")]
Cluster = Annotated[str | None, typer.Option(metavar="ADDRESS", help="Join a Dask cluster, at tls://HOST:PORT.")]
Width = Annotated[Literal["one-column", "two-column"], typer.Option(help="Of a paper's page, for plots.")]
Command = Callable[..., None]


def _option(kind: Any, metavar: str | None, text: str) -> Any:
    return Annotated[kind | None, typer.Option(metavar=metavar, help=text)]


RUNNING = {
    "seed": _option(int, "N", "The noise's seed. Default: 0."),
    "steps": _option(int, "N", "Denoising steps."),
    "size": _option(str, "WxH", "In pixels."),
    "guidance": _option(float, "G", "For models that take guidance."),
    "lora": _option(list[str], "PATH[:SCALE]", "A LoRA to add; may be repeated."),
    "quantize": _option(str, "float8", "Keep the denoiser's weights in 8 bits."),
    "device": _option(str, "cuda[:N]|mps|cpu", "Default: the best one."),
    "dtype": _option(str, "float32|bfloat16|float16", "Default: what fits."),
}
SETTINGS = RUNNING | {
    "length": Length,
    "negative": _option(str, "TEXT", "The negative prompt."),
    "sampler": _option(str, "NAME", "Default: the model's own."),
    "alpha": _option(float, "A", "The scale of LaVi-Bridge's text LoRA."),
}
GENERATING = {
    "keep": _option(str, "SPAN", "Copy these rows into the clean run."),
    "replace": _option(str, "SPAN", "Replace these rows with clean pads."),
    "level": _option(str, "encoder|diffusion|input", "Where to patch. Default: encoder."),
    "blocks": _option(str, "A:B", "Patch only before these blocks."),
    "during": _option(str, "A:B", "Patch only at these steps."),
    "clean": _option(str, "empty|all-pads", "What clean pads encode. Default: empty."),
    "fill": _option(str, "zeros|mean|mask", "Use this in place of clean pads."),
    "mean_of": _option(str, "FILE|SET", "The prompts that --fill mean averages."),
    "swap": _option(str, "TEXT", "Use this prompt's rows in place of clean pads."),
    "control": _option(int, "N", "Take the Nth random span of the same size instead."),
    "padding": _option(str, "N|N%", "Keep only this many of the pads."),
    "edit": _option(str, "NAME", "Run this function of a --plugin on the text before each block."),
    "also": _option(list[str], "'OPTIONS'", "A further intervention, as in '--replace eos'; may be repeated."),
} | SETTINGS


def taking(shared: dict[str, Any]) -> Callable[[Command], Command]:
    """Adds options to a command, which gets those that were given as its keyword arguments `**given`."""

    def add(command: Command) -> Command:
        @wraps(command)
        def run(**arguments: Any) -> None:
            command(**{name: value for name, value in arguments.items() if name not in shared or value is not None})

        own = list(inspect.signature(command).parameters.values())[:-1]
        added = [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=kind)
            for name, kind in shared.items()
        ]
        run.__signature__ = inspect.Signature([*own, *added])  # type: ignore[attr-defined]
        run.__annotations__ = command.__annotations__ | shared
        return run

    return add


def parsed(given: dict[str, Any]) -> dict[str, Any]:
    """The fields of Options."""
    from padtone_engine.core.option_text import parse_intervention
    from padtone_engine.core.options import parse_length
    from padtone_engine.prompts.sets import located

    readers: dict[str, Callable[[Any], Any]] = {
        "length": parse_length,
        "also": lambda texts: tuple(map(parse_intervention, texts)),
        "mean_of": lambda name: located(name, Path.cwd()),
    }
    return {name: readers[name](value) if name in readers else value for name, value in given.items()}
