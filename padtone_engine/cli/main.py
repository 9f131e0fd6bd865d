"""The commands. Each imports what it needs when it runs, so that none waits for another's libraries."""

import json
import os
import sys
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console
from rich.table import Table

from padtone_engine.spec.errors import PadtoneError

app = typer.Typer(
    help="Study what prompt and padding tokens do in text-to-image models.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

Model = Annotated[str, typer.Option(metavar="M", help="A name from `padtone models`, a hub id or a diffusers folder.")]
Prompt = Annotated[str, typer.Option(metavar="TEXT", help="The prompt; it may be empty.")]
Length = Annotated[str | None, typer.Option(metavar="N|prompt", help="The padded length; prompt means no padding.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]


@app.command()
def models(as_json: AsJson = False) -> None:
    """List the models that have a short name."""
    from padtone_engine.spec.catalogue import list_models

    if as_json:
        print(json.dumps([entry.model_dump(exclude={"folder", "steps"}) for entry in list_models()]))
        return
    for entry in list_models():
        print(f"{entry.name:14}{entry.summary}" + (f" ({entry.hub_id})" if entry.hub_id else ""))


@app.command()
def tokens(
    model: Model,
    prompt: Prompt,
    span: Annotated[str, typer.Option("--span", metavar="SPAN", help="Mark the rows of this span.")] = "none",
    length: Length = None,
    as_json: AsJson = False,
) -> None:
    """Show how a model cuts and pads a prompt."""
    from padtone_engine.models.checkpoint import tokenize
    from padtone_engine.spec.options import parse_length
    from padtone_engine.spec.ranges import format_range, runs
    from padtone_engine.spec.spans import select
    from padtone_engine.spec.tokens import POOLED
    from padtone_engine.spec.wording import prompt_notes

    cut = tokenize(model, prompt, parse_length(length))
    selection = select(span, cut)
    _say(prompt_notes(model, cut))
    if as_json:
        lanes = [
            {field: getattr(lane, field) for field in ("name", "tokens", "ids", "prompt_length", "truncated")}
            | {"selected": lane.rows_in(selection)}
            for lane in cut.lanes
        ]
        pooled = {"selected": POOLED in selection, "truncated": cut.pooled.truncated}
        print(json.dumps({"lanes": lanes, "pooled": pooled}))
        return
    table = Table("lane", "rows", "token", "selected", box=None)
    for lane in cut.lanes:
        chosen = set(lane.rows_in(selection))
        pad_runs = runs(set(lane.pads) & chosen) + runs(set(lane.pads) - chosen)
        for row in range(lane.prompt_length):
            table.add_row(lane.name, str(row), lane.tokens[row], "yes" * (row in chosen))
        for run in sorted(pad_runs, key=lambda run: run.start):
            table.add_row(lane.name, format_range(run), f"{len(run)} × pad", "yes" * (run.start in chosen))
    table.add_row("", "pooled", "", "yes" * (POOLED in selection))
    Console(markup=False, emoji=False, highlight=False).print(table)


@app.command()
def generate(
    model: Model,
    prompt: Prompt,
    out: Annotated[Path, typer.Option(metavar="FILE.png", help="The image to write.")],
    keep: Annotated[str | None, typer.Option(metavar="SPAN", help="Copy these rows into the clean run.")] = None,
    replace: Annotated[str | None, typer.Option(metavar="SPAN", help="Replace these rows with clean pads.")] = None,
    level: Annotated[str, typer.Option(metavar="encoder|diffusion", help="Where to patch.")] = "encoder",
    blocks: Annotated[str | None, typer.Option(metavar="A:B", help="Patch only before these blocks.")] = None,
    during: Annotated[str | None, typer.Option(metavar="A:B", help="Patch only at these steps.")] = None,
    clean: Annotated[str, typer.Option(metavar="empty|all-pads", help="What clean pads encode.")] = "empty",
    seed: Annotated[int, typer.Option(help="The noise's seed.")] = 0,
    steps: Annotated[int | None, typer.Option(help="Denoising steps.")] = None,
    size: Annotated[str | None, typer.Option(metavar="WxH", help="In pixels.")] = None,
    guidance: Annotated[float | None, typer.Option(help="For models that take guidance.")] = None,
    length: Length = None,
    device: Annotated[str | None, typer.Option(metavar="cuda[:N]|mps|cpu", help="Default: the best one.")] = None,
    dtype: Annotated[str | None, typer.Option(metavar="float32|bfloat16|float16", help="Default: by size.")] = None,
    workspace: Annotated[Path | None, typer.Option(metavar="DIR", help="Where results are kept.")] = None,
    force: Annotated[bool, typer.Option("--force", help="Overwrite the image if it exists.")] = False,
) -> None:
    """Make one image. Steps, size, guidance and length default to the model's own."""
    given = locals()
    from padtone_engine.cli.generating import generate_to_file
    from padtone_engine.spec.options import Options, parse_length
    from padtone_engine.spec.wording import result_notes

    options = Options.model_validate(
        {name: given[name] for name in Options.model_fields} | {"length": parse_length(length)}
    )
    result = generate_to_file(options, workspace, out, force=force)
    source = "from the workspace" if result.reused else f"in {result.provenance.seconds:.2f} s"
    _say([*result_notes(result), f"Wrote {out} {source}."])


def _say(messages: list[str]) -> None:
    for message in messages:
        print(message, file=sys.stderr)


def main() -> None:
    for library in ("TRANSFORMERS", "DIFFUSERS"):
        os.environ.setdefault(f"{library}_VERBOSITY", "critical")
    try:
        app()
    except PadtoneError as error:
        sys.exit(f"Error: {error}")
