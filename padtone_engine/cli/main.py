"""The commands. Each imports what it needs when it runs, so that none waits for another's libraries."""

import json
import sys
from pathlib import Path
from typing import Annotated, Any

import typer
from rich.console import Console
from rich.table import Table

from padtone_engine.spec.errors import PadtoneError
from padtone_engine.spec.quiet import quieten_libraries

app = typer.Typer(
    help="Study what prompt and padding tokens do in text-to-image models.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

Model = Annotated[str, typer.Option(metavar="M", help="A name from `padtone models`, a hub id, a folder or a file.")]
Prompt = Annotated[str, typer.Option(metavar="TEXT", help="The prompt; it may be empty.")]
Length = Annotated[str | None, typer.Option(metavar="N|prompt", help="The padded length; prompt means no padding.")]
Seed = Annotated[int, typer.Option(help="The noise's seed.")]
Steps = Annotated[int | None, typer.Option(help="Denoising steps.")]
Size = Annotated[str | None, typer.Option(metavar="WxH", help="In pixels.")]
Guidance = Annotated[float | None, typer.Option(help="For models that take guidance.")]
Lora = Annotated[list[str] | None, typer.Option(metavar="PATH[:SCALE]", help="A LoRA to add; may be repeated.")]
Quantize = Annotated[str | None, typer.Option(metavar="float8", help="Keep the denoiser's weights in 8 bits.")]
Device = Annotated[str | None, typer.Option(metavar="cuda[:N]|mps|cpu", help="Default: the best one.")]
Dtype = Annotated[str | None, typer.Option(metavar="float32|bfloat16|float16", help="Default: what fits.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]


@app.command()
def models(as_json: AsJson = False) -> None:
    """List the models that have a short name."""
    from padtone_engine.spec.catalogue import list_models

    if as_json:
        print(json.dumps([entry.model_dump(exclude={"folder"}) for entry in list_models()]))
        return
    for entry in list_models():
        print(f"{entry.name:18}{entry.description}" + (f" ({entry.source})" if entry.source else ""))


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
            {
                field: getattr(lane, field)
                for field in ("name", "first_row", "tokens", "ids", "prompt_length", "truncated")
            }
            | {"selected": lane.rows_in(selection)}
            for lane in cut.lanes
        ]
        pooled = {"selected": POOLED in selection, "truncated": cut.pooled_cut > 0} if cut.pooled else None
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
    if cut.pooled:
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
    seed: Seed = 0,
    steps: Steps = None,
    size: Size = None,
    guidance: Guidance = None,
    length: Length = None,
    negative: Annotated[str | None, typer.Option(metavar="TEXT", help="The negative prompt.")] = None,
    sampler: Annotated[str | None, typer.Option(metavar="NAME", help="Default: the model's own.")] = None,
    lora: Lora = None,
    alpha: Annotated[float | None, typer.Option(help="The scale of LaVi-Bridge's text LoRA.")] = None,
    quantize: Quantize = None,
    device: Device = None,
    dtype: Dtype = None,
    workspace: Annotated[Path | None, typer.Option(metavar="DIR", help="Where results are kept.")] = None,
    force: Annotated[bool, typer.Option("--force", help="Overwrite the image if it exists.")] = False,
) -> None:
    """Make one image. Steps, size, guidance and length default to the model's own."""
    given = dict(locals())
    from padtone_engine.cli.running import generate_to_file
    from padtone_engine.spec.options import Options, parse_length
    from padtone_engine.spec.wording import result_notes

    given |= {"length": parse_length(length), "lora": lora or ()}
    options = Options.model_validate({name: given[name] for name in Options.model_fields})
    result = generate_to_file(options, workspace, out, force=force)
    source = "from the workspace" if result.reused else f"in {result.provenance.seconds:.2f} s"
    _say([*result_notes(result), f"Wrote {out} {source}."])


@app.command()
def check(
    model: Model,
    seed: Seed = 0,
    steps: Steps = None,
    size: Size = None,
    guidance: Guidance = None,
    lora: Lora = None,
    quantize: Quantize = None,
    device: Device = None,
    dtype: Dtype = None,
) -> None:
    """Test the method's laws on this model and device. Exits with 1 if any fails."""
    given: dict[str, Any] = dict(locals()) | {"lora": lora or ()}
    from padtone_engine.cli.running import progress_bar
    from padtone_engine.studies import check as laws

    passed = True
    with progress_bar() as on_progress:
        for verdict in laws.check(on_progress=on_progress, **given):
            print(verdict, flush=True)
            passed &= verdict.passed
    raise typer.Exit(0 if passed else 1)


def _say(messages: list[str]) -> None:
    for message in messages:
        print(message, file=sys.stderr)


def main() -> None:
    quieten_libraries()
    try:
        app()
    except PadtoneError as error:
        sys.exit(f"Error: {error}")
