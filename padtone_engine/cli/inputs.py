"""The commands that read models, prompts and figures, and make no image."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from padtone_engine.cli.arguments import TOKENIZING, AsJson, Folder, Model, Prompt, parsed, taking
from padtone_engine.cli.output import say


def models(as_json: AsJson = False) -> None:
    """List the models that have a short name."""
    from padtone_engine.core.catalogue import list_models

    if as_json:
        print(json.dumps([entry.model_dump(exclude={"folder"}) for entry in list_models()]))
        return
    for entry in list_models():
        print(f"{entry.name:18}{entry.description}" + (f" ({entry.source})" if entry.source else ""))


@taking(TOKENIZING)
def tokens(
    model: Model,
    prompt: Prompt,
    span: Annotated[str, typer.Option("--span", metavar="SPAN", help="Mark the rows of this span.")] = "none",
    as_json: AsJson = False,
    **given: Any,
) -> None:
    """Show how a model cuts and pads a prompt."""
    from rich.console import Console
    from rich.table import Table

    from padtone_engine.core.ranges import format_range, runs
    from padtone_engine.core.spans import select
    from padtone_engine.core.tokens import POOLED
    from padtone_engine.models.checkpoints.checkpoint import tokenize
    from padtone_engine.wording.notes import prompt_notes
    from padtone_engine.wording.phrases import one_line

    cut = tokenize(model, prompt, **parsed(given))
    selection = select(span, cut)
    say(*prompt_notes(model, cut))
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
            table.add_row(lane.name, str(row), one_line(lane.tokens[row]), "yes" if row in chosen else "")
        for run in sorted(pad_runs, key=lambda run: run.start):
            table.add_row(lane.name, format_range(run), f"{len(run)} × pad", "yes" if run.start in chosen else "")
    if cut.pooled:
        table.add_row("", "pooled", "", "yes" if POOLED in selection else "")
    Console(markup=False, emoji=False, highlight=False).print(table)


def prompts(
    file: Annotated[str, typer.Argument(metavar="FILE", help="txt, CSV, TSV, JSON, JSON Lines, xlsx or a set's name.")],
    column: Annotated[
        str | None, typer.Option(metavar="NAME", help="The column or key that holds the prompts.")
    ] = None,
    model: Annotated[str | None, typer.Option(metavar="M", help="Count what this model truncates.")] = None,
    as_json: AsJson = False,
) -> None:
    """Show the prompts that a file holds."""
    from padtone_engine.prompts.sets import load_prompts
    from padtone_engine.wording.phrases import one_line

    notes: list[str] = []
    found = load_prompts(file, column, notes)
    summary = f"{len(found):,} prompts"
    if model:
        from padtone_engine.models.checkpoints.checkpoint import open_checkpoint

        truncated, padless = open_checkpoint(model).tokenizers.count_misfits([one.prompt for one in found], None)
        summary += f", {truncated:,} truncated, {padless:,} with no pads"
    if as_json:
        print(json.dumps([one.model_dump() for one in found]))
    else:
        print(*("\t".join(map(one_line, filter(None, (one.prompt, one.category)))) for one in found), sep="\n")
    say(*notes, f"{summary}.")


def recipe(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="An image or grid that Padtone exported.")],
    workspace: Folder = None,
) -> None:
    """Print the command that makes each image of an exported figure."""
    from padtone_engine.export.recipe import read_recipe
    from padtone_engine.wording.commands import command
    from padtone_engine.workspace.store import Workspace

    found = read_recipe(file)
    options, missing = found.located(Workspace(workspace))
    for prompt, seed in found.rows:
        for condition in found.conditions:
            print(command(options.under(condition).model_copy(update={"prompt": prompt, "seed": seed})))
    say(*(f"Put the path of your own copy of {name} in its place." for name in missing))
    say(*(f"Add --plugin with the file that holds the edit {edit.name}." for edit in found.edits))
