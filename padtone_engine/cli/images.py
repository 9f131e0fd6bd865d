"""The commands that make a few images."""

from io import BytesIO
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from padtone_engine.cli.arguments import (
    CHECKING,
    GENERATING,
    SETTINGS,
    Folder,
    Force,
    Model,
    Plugins,
    Prompt,
    Scorer,
    Width,
    parsed,
    taking,
)
from padtone_engine.cli.output import progress_bar, say
from padtone_engine.core.errors import PadtoneError
from padtone_engine.core.levels import ENCODER, Level

if TYPE_CHECKING:
    from padtone_engine.core.attention import Focus
    from padtone_engine.core.options import Options
    from padtone_engine.core.result import Result


@taking(GENERATING)
def generate(
    model: Model,
    prompt: Prompt,
    out: Annotated[Path, typer.Option(metavar="FILE.png", help="The image to write.")],
    plugin: Plugins = None,
    workspace: Folder = None,
    force: Force = False,
    **given: Any,
) -> None:
    """Make one image. Steps, size, guidance and length default to the model's own."""
    from padtone_engine.core.options import Options
    from padtone_engine.export.recipe import image_bytes
    from padtone_engine.export.writing import check_target, write_pages

    options = Options(model=model, prompt=prompt, **parsed(given))
    check_target(out, [".png"], force=force)
    (result,) = _generate_all([options], workspace)
    write_pages(out, [image_bytes(result)], force=force)
    say(f"Wrote {out} {'from the workspace' if result.reused else f'in {result.provenance.seconds:.2f} s'}.")


@taking(GENERATING)
def attention(
    model: Model,
    prompt: Prompt,
    out: Annotated[Path, typer.Option(metavar="FILE", help="The arrays (.npz) or a figure (.png, .pdf, .svg).")],
    view: Annotated[Literal["sheet", "shares", "sites", "overlay"], typer.Option(help="The figure.")] = "sheet",
    span: Annotated[str, typer.Option("--span", metavar="SPAN", help="The rows of the overlay.")] = "pads",
    scale: Annotated[Literal["words", "all", "own"], typer.Option(help="What sets the colour scale.")] = "words",
    flow: Annotated[str, typer.Option(metavar="image-to-text|text-to-image", help="Who attends.")] = "image-to-text",
    at_block: Annotated[int | None, typer.Option(min=0, metavar="N", help="Only this block.")] = None,
    at_step: Annotated[int | None, typer.Option(min=0, metavar="N", help="Only this step.")] = None,
    at_head: Annotated[int | None, typer.Option(min=0, metavar="N", help="Only this head.")] = None,
    width: Width = "two-column",
    plugin: Plugins = None,
    workspace: Folder = None,
    force: Force = False,
    **given: Any,
) -> None:
    """Write where an image attends to each token, pads included."""
    import numpy as np

    from padtone_engine.core.attention import Focus
    from padtone_engine.core.options import Options
    from padtone_engine.core.spans import select
    from padtone_engine.export import of_attention
    from padtone_engine.export.pages import part_bytes
    from padtone_engine.export.saving import FIGURE_SUFFIXES
    from padtone_engine.export.writing import check_target, write_pages
    from padtone_engine.statistics.attention import AttentionView

    options = Options(model=model, prompt=prompt, **parsed(given))
    steps = None if at_step is None else (at_step, at_step + 1)
    focus = Focus.model_validate({"flow": flow, "block": at_block, "head": at_head, "steps": steps})
    check_target(out, [".npz", *FIGURE_SUFFIXES], force=force)
    (result,) = _generate_all([options], workspace, focus)
    assert result.attention
    seen = AttentionView(result, result.attention, at_step)
    if out.suffix.lower() == ".npz":
        arrays = BytesIO()
        np.savez(
            arrays,
            maps=seen.maps,
            shares=result.attention.shares,
            tokens=seen.labels,
            parts=seen.parts,
            image=np.asarray(result.image),
        )
        content = arrays.getvalue()
    else:
        if view == "overlay":
            chart: Any = of_attention.overlay(seen, seen.rows_of(select(span, result.tokens, strict=True)), scale)
        elif view == "sheet":
            chart = of_attention.sheet(seen, scale)
        elif view == "shares":
            chart = of_attention.share_bars(seen)
        else:
            chart = of_attention.site_shares(seen)
        (content,) = part_bytes(chart, out.suffix, width)
    write_pages(out, [content], force=force)
    say(f"Wrote {out}.")


@taking(SETTINGS)
def grid(
    model: Model,
    prompt: Annotated[list[str], typer.Option(metavar="TEXT", help="A row's prompt; may be repeated.")],
    out: Annotated[Path, typer.Option(metavar="FILE", help="A .png, .pdf or .svg file.")],
    column: Annotated[
        list[str] | None,
        typer.Option(
            metavar="'OPTIONS'",
            help="As in '--keep pads'; '' is the full run. May be repeated. Default: the paper's four.",
        ),
    ] = None,
    level: Annotated[Level, typer.Option(help="Of the default columns.")] = ENCODER,
    label: Annotated[list[str] | None, typer.Option(metavar="TEXT", help="A column's title; one for each.")] = None,
    heading: Annotated[str | None, typer.Option(metavar="TEXT", help="In place of the prompt.")] = None,
    seeds: Annotated[int, typer.Option(min=1, max=1024, help="Rows for each prompt, from --seed on.")] = 1,
    width: Annotated[Literal["full", "one-column", "two-column"], typer.Option(help="Of a paper's page.")] = "full",
    scores: Annotated[bool, typer.Option("--scores", help="Show CLIP scores under the images.")] = False,
    scorer: Scorer = None,
    overlay: Annotated[
        str | None, typer.Option(metavar="SPAN", help="Lay this span's attention over the images.")
    ] = None,
    plugin: Plugins = None,
    workspace: Folder = None,
    force: Force = False,
    **given: Any,
) -> None:
    """Make a comparison figure, with conditions as columns."""
    from padtone_engine.core.attention import Focus
    from padtone_engine.core.conditions import Condition, paper_conditions
    from padtone_engine.core.option_text import parse_condition
    from padtone_engine.core.options import Options
    from padtone_engine.export.fonts import font_warning
    from padtone_engine.export.grid import MAX_IMAGES, Grid, grid_bytes
    from padtone_engine.export.saving import FIGURE_SUFFIXES
    from padtone_engine.export.writing import check_target, write_pages
    from padtone_engine.studies.preview import grid_warnings

    conditions = list(map(parse_condition, column)) if column else paper_conditions(level)
    if label and len(label) != len(conditions):
        raise PadtoneError(f"Give one --label for each of the {len(conditions)} columns, or none.")
    if (count := len(conditions) * len(prompt) * seeds) > MAX_IMAGES:
        raise PadtoneError(f"A grid holds at most {MAX_IMAGES:,} images, and this one has {count:,}.")
    check_target(out, FIGURE_SUFFIXES, force=force)
    first_seed = given.pop("seed", 0)
    rows = [
        Options(model=model, prompt=text, seed=first_seed + index, **parsed(given))
        for text in prompt
        for index in range(seeds)
    ]
    say(*grid_warnings(rows, conditions))
    wanted = [*conditions, Condition()] if scores else conditions
    results = _generate_all([row.under(one) for row in rows for one in wanted], workspace, Focus() if overlay else None)
    columns = [results[index :: len(wanted)] for index in range(len(wanted))]
    scored = _scores(columns, scorer, workspace) if scores else {}
    figure = Grid(columns[: len(conditions)], label or (), heading, width, overlay=overlay, **scored)
    paths = write_pages(out, grid_bytes(figure, out.suffix), force=force)
    say(*filter(None, [font_warning(figure.all_text)]), f"Wrote {', '.join(map(str, paths))}.")


@taking(CHECKING)
def check(model: Model, **given: Any) -> None:
    """Test the method's laws on this model and device. Exits with 1 if any fails."""
    from padtone_engine.studies import check as laws

    passed = True
    with progress_bar() as on_progress:
        for verdict in laws.check(model, on_progress, **parsed(given)):
            print(verdict, flush=True)
            passed &= verdict.passed
    raise typer.Exit(0 if passed else 1)


def _generate_all(options: list["Options"], workspace: Path | None, focus: "Focus | None" = None) -> list["Result"]:
    from padtone_engine.models.checkpoints.checkpoint import open_checkpoint
    from padtone_engine.wording.notes import result_notes

    checkpoint = open_checkpoint(options[0].model)
    for one in options:
        checkpoint.plan(one)  # finds mistakes before the slow import below
    from padtone_engine.generation.batching import task_size
    from padtone_engine.generation.engine import Engine

    engine = Engine(workspace)
    with progress_bar() as on_progress:
        size = task_size(checkpoint.plan(options[0]).settings)
        outcomes = [
            one
            for start in range(0, len(options), size)
            for one in engine.generate_together(
                options[start : start + size], on_progress, attention=focus, among=options
            )
        ]
    if failure := next((outcome for outcome in outcomes if isinstance(outcome, PadtoneError)), None):
        raise failure
    results = [outcome for outcome in outcomes if not isinstance(outcome, PadtoneError)]
    say(*dict.fromkeys(note for result in results for note in result_notes(result)))
    return results


def _scores(columns: list[list["Result"]], name: str | None, workspace: Path | None) -> dict[str, Any]:
    """The last column is the full run's."""
    from padtone_engine.measures.scorer import image_scorer, score_results
    from padtone_engine.workspace.store import Workspace

    scorer = image_scorer(columns[0][0].options.model, name)
    pairs = [pair for column in columns for pair in zip(column, columns[-1], strict=True)]
    return {"scores": score_results(scorer, Workspace(workspace), pairs), "scorer": scorer.sources.clip_scale}
