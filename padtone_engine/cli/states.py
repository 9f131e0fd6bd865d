"""The command that writes a run's hidden states."""

from pathlib import Path
from typing import Annotated, Any

import typer

from padtone_engine.cli.arguments import GENERATING, Folder, Force, Model, Plugins, Prompt, parsed, taking
from padtone_engine.cli.output import progress_bar, say


@taking(GENERATING)
def states(
    model: Model,
    prompt: Prompt,
    out: Annotated[Path, typer.Option(metavar="FILE.safetensors", help="The tensors to write.")],
    span: Annotated[str, typer.Option("--span", metavar="SPAN", help="Only these rows.")] = "all",
    at_block: Annotated[int | None, typer.Option(min=0, metavar="N", help="Only this block.")] = None,
    at_step: Annotated[int | None, typer.Option(min=0, metavar="N", help="Only this step.")] = None,
    plugin: Plugins = None,
    workspace: Folder = None,
    force: Force = False,
    **given: Any,
) -> None:
    """Write the text that enters each block at each step, and each text encoder's layers."""
    from padtone_engine.core.options import Options
    from padtone_engine.export.writing import check_target, write_pages

    options = Options(model=model, prompt=prompt, **parsed(given))
    check_target(out, [".safetensors"], force=force)
    from safetensors.torch import save

    from padtone_engine.generation.engine import Engine

    with progress_bar() as on_progress:
        tensors = Engine(workspace).states(options, on_progress, span=span, at_step=at_step, at_block=at_block)
    write_pages(out, [save(tensors)], force=force)
    say(f"Wrote {out}: {', '.join(f'{name} {list(tensor.shape)}' for name, tensor in tensors.items())}.")
