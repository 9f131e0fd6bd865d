"""The commands that run or read studies, sweeps and audits."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from padtone_engine.cli.arguments import (
    GENERATING,
    SETTINGS,
    AsJson,
    Cluster,
    Folder,
    Force,
    Model,
    Plugins,
    Scorer,
    Width,
    Workers,
    parsed,
    taking,
)
from padtone_engine.cli.output import print_table, progress_bar, say
from padtone_engine.core.errors import PadtoneError

if TYPE_CHECKING:
    from padtone_engine.export.recognising import FolderKind
    from padtone_engine.statistics.report import Report
    from padtone_engine.studies.pool import WorkerPool

Out = Annotated[Path | None, typer.Option(metavar="DIR", help="Write an HTML report, tables and figures here.")]
Prompts = Annotated[str | None, typer.Option(metavar="FILE|SET", help="Default: the set that suits the model.")]
First = Annotated[int | None, typer.Option(metavar="N", help="Use only the first N prompts.")]
SeedFrom = Annotated[str | None, typer.Option(metavar="FIELD", help="Each prompt's own seed is in this field.")]
Measures = Annotated[
    str | None, typer.Option(metavar="FILE.toml", help="Take the [[measures]] of this file or preset.")
]
Simultaneous = Annotated[bool, typer.Option("--simultaneous", help="Widen the intervals, so that all hold together.")]


@taking(GENERATING)
def sweep(
    model: Model,
    over: Annotated[str, typer.Option(metavar="tokens|blocks|steps[,...]", help="One or two things to sweep.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="Gets the map, its numbers and each cell's image.")],
    prompt: Annotated[str | None, typer.Option(metavar="TEXT", help="The prompt; it may be empty.")] = None,
    prompts: Annotated[
        str | None, typer.Option(metavar="FILE|SET", help="Average over these, in place of one.")
    ] = None,
    column: Annotated[str | None, typer.Option(metavar="NAME", help="The column that holds the prompts.")] = None,
    first: First = None,
    seed_from: SeedFrom = None,
    tokens: Annotated[Literal["single", "words", "segments", "window"], typer.Option(help="A token cell.")] = "single",
    width: Annotated[int | None, typer.Option(help="Of the window (3), or the number of pad segments (5).")] = None,
    cumulative: Annotated[bool, typer.Option("--cumulative", help="Also patch all earlier blocks or steps.")] = False,
    measures: Measures = None,
    measure: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME", help="clip_image (default), clip_text, pixels or one of --measures; may be repeated."
        ),
    ] = None,
    simultaneous: Simultaneous = False,
    draft: Annotated[
        bool, typer.Option("--draft", help="Only estimate each cell, from one call and no image.")
    ] = False,
    seeds: Annotated[int, typer.Option(help="Average over this many seeds, from --seed on.")] = 1,
    scorer: Scorer = None,
    workspace: Folder = None,
    workers: Workers = None,
    cluster: Cluster = None,
    plugin: Plugins = None,
    force: Force = False,
    **given: Any,
) -> None:
    """Make a causal map. The span and windows bound what is swept; with no span, all rows are replaced."""
    from padtone_engine.core.measures import SCORES
    from padtone_engine.core.options import Options
    from padtone_engine.export.of_sweep import sweep_files
    from padtone_engine.export.writing import check_folder
    from padtone_engine.planning.study_files import read_measures
    from padtone_engine.planning.sweep import Sweep, default_level
    from padtone_engine.studies.preview import preview_study
    from padtone_engine.studies.sweep_plans import plan_for
    from padtone_engine.workspace.store import Workspace

    # Options refuses a window, a fill or a control unless it already has the level and the span.
    defaults: dict[str, Any] = {"level": default_level(over)}
    if "keep" not in given:
        defaults["replace"] = "all"
    if (prompt is None) == (prompts is None):
        raise PadtoneError("Give either --prompt TEXT or --prompts FILE.")
    if draft and (measure or measures):
        raise PadtoneError("A draft makes no images, so it takes no measure. Leave out --draft for the exact map.")
    options = Options(model=model, prompt=prompt or "", **defaults | parsed(given))
    defined = {one.name: one for one in read_measures(measures)} if measures else {}
    shown = list(dict.fromkeys(measure or list(defined)[:1]))
    if unknown := [name for name in shown if name not in (*defined, *SCORES)]:
        raise PadtoneError(f"There is no measure {unknown[0]!r:.80}. There are: {', '.join([*defined, *SCORES])}.")
    # A judge is slow, so only the measures that are named are taken.
    taken = [defined[name] for name in shown if name in defined]
    needs_scorer = not shown or any(one.text for one in taken) or any(name.startswith("clip_") for name in shown)
    design: dict[str, Any] = {
        "tokens": tokens,
        "width": width,
        "cumulative": cumulative,
        "seeds": seeds,
        "measures": taken,
    }
    design |= {"prompts": prompts, "column": column, "first": first, "seed_from": seed_from}
    asked = Sweep.asked_for(options, over, scorer=scorer or (None if needs_scorer and not draft else "none"), **design)
    plan, opened = plan_for(asked), Workspace(workspace)
    check_folder(out, "sweep", force=force)
    preview = preview_study(plan.study, opened)
    say(*preview.notes, f"{len(plan.cells):,} cells" + (", as a draft." if draft else f": {preview.cost}."))
    from padtone_engine.studies.sweeping import run_sweep

    with _pool(workers, cluster, options.device) as pool, progress_bar() as on_progress:
        found = run_sweep(plan, opened, on_progress, pool, draft=draft)
    if draft:
        _write(out, "sweep", sweep_files(found, (), opened, out), force=force)
        say(f"Wrote a draft to {out}. It says where to look; the same command without --draft gives the result.")
        return
    shown = shown or ["clip_image" if found.scorer.id else "pixels"]
    _write(out, "sweep", sweep_files(found, shown, opened, out, simultaneous=simultaneous), force=force)
    say(*dict.fromkeys(filter(None, map(found.problem, shown))))
    if found.failed:
        say(f"{found.failed:,} images failed.")
    say(f"Wrote {out}, measured by {', '.join(shown)}.")
    _require_values(found.problems)


@taking(SETTINGS)
def study(
    source: Annotated[
        str,
        typer.Argument(
            metavar="FILE.toml|PRESET",
            help="encoder, diffusion, pad-segments, lora-scale, pad-length and binding are the presets.",
        ),
    ],
    workspace: Folder = None,
    model: Annotated[
        list[str] | None, typer.Option(metavar="M", help="In place of the file's; may be repeated.")
    ] = None,
    prompts: Prompts = None,
    first: First = None,
    seed_from: SeedFrom = None,
    measures: Measures = None,
    seeds: Annotated[int | None, typer.Option(metavar="N", help="Images for each prompt and condition.")] = None,
    scorer: Scorer = None,
    kid_features: Annotated[
        str | None, typer.Option(metavar="NAME", help="inception, dinov2, a scorer or none.")
    ] = None,
    workers: Workers = None,
    cluster: Cluster = None,
    plugin: Plugins = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only check the study and show its cost.")] = False,
    **given: Any,
) -> None:
    """Run a study, or go on with one. Options replace the file's keys."""
    from padtone_engine.planning.study_files import read_measures, read_study
    from padtone_engine.sites.plugins import find_edit
    from padtone_engine.workspace.locks import running
    from padtone_engine.workspace.store import Workspace

    own = {
        "model": model,
        "prompts": prompts,
        "first": first,
        "seeds": seeds,
        "scorer": scorer,
        "kid_features": kid_features,
        "seed": seed_from and f"{{{seed_from}}}",
        "measures": measures and read_measures(measures),
    }
    if seed_from and "seed" in given:
        raise PadtoneError("Give --seed or --seed-from, not both.")
    wanted = read_study(source, **parsed(given), **{name: value for name, value in own.items() if value is not None})
    listed = wanted.read_prompts()
    for condition in wanted.arms:
        find_edit(condition.edit)
    with running(opened := Workspace(workspace), wanted.name):  # refuses at once, before the slow imports
        from padtone_engine.studies.preview import preview_study

        if wanted.device and cluster is None:  # a cluster's workers have devices of their own
            from padtone_engine.models.devices import choose_device

            choose_device(wanted.device)
        preview = preview_study(wanted, opened)
    say(*preview.notes, f"{preview.prompt_summary}. {preview.cost}.")
    if dry_run:
        if wanted.measures:
            from padtone_engine.studies.measuring import check_measures

            check_measures(wanted, listed)
        return
    from padtone_engine.studies.runner import run_study

    with _pool(workers, cluster, wanted.device) as pool, progress_bar() as on_progress:
        finished = run_study(wanted, opened.folder, on_progress, pool)
    _print_report(finished)
    if failed := sum(row.failed for row in finished.rows):
        say(f"{failed:,} images failed. `padtone report --failures` gives the reasons, and running again retries them.")
    if problems := [problem for summary in finished.summaries for problem in summary.sources.problems]:
        raise PadtoneError(f"{problems[0]} The images are stored, and running again scores them.")
    _require_values([problem for summary in finished.summaries for problem in summary.problems])


def report(
    workspace: Annotated[Path, typer.Argument(metavar="WORKSPACE")],
    study: Annotated[str | None, typer.Option(metavar="NAME", help="Default: all of them.")] = None,
    categories: Annotated[bool, typer.Option("--categories", help="One row for each category too.")] = False,
    failures: Annotated[bool, typer.Option("--failures", help="List the images that failed, and why.")] = False,
    against: Annotated[
        str | None,
        typer.Option(metavar="CONDITION", help="The reference for paired differences. Default: the full run."),
    ] = None,
    simultaneous: Simultaneous = False,
    images: Annotated[
        Path | None, typer.Option(metavar="FILE.csv|.parquet", help="Write a table with a row for each image.")
    ] = None,
    as_json: AsJson = False,
    out: Out = None,
    width: Width = "two-column",
    force: Force = False,
) -> None:
    """Print the tables of a workspace's studies. This needs no model."""
    from padtone_engine.export.image_table import IMAGE_TABLE_SUFFIXES, image_table_bytes, images_frame
    from padtone_engine.export.writing import check_target, write_pages
    from padtone_engine.statistics.comparisons import Comparison
    from padtone_engine.statistics.report import read_report, with_condition
    from padtone_engine.workspace.gallery import Filter, find_items, read_tiles
    from padtone_engine.workspace.ledger import chosen_ledgers
    from padtone_engine.workspace.store import Workspace

    if images:
        check_target(images, IMAGE_TABLE_SUFFIXES, force=force)
    ledgers = with_condition(chosen_ledgers(Workspace(workspace, create=False), study), against)
    comparison = Comparison(against=against, simultaneous=simultaneous)
    found = [read_report(ledger, comparison) for ledger in ledgers]
    if as_json:
        rows: list[Any] = []
        for summary in (summary for one in found for summary in one.summaries):
            rows += summary.rows
            if categories:
                rows += summary.by_category
        print(json.dumps([row.model_dump() for row in rows]))
    for ledger, one in zip(ledgers, found, strict=True):
        if not as_json:
            _print_report(one, categories=categories)
        say(*dict.fromkeys(problem for summary in one.summaries for problem in summary.sources.problems))
        say(*(_failed_values(*problem) for summary in one.summaries for problem in summary.problems))
        for place, variant in enumerate(ledger.record.variants if failures else ()):
            for tile in read_tiles(ledger, place, find_items(ledger, Filter(place, state="failed")).tolist()).values():
                image = f"{variant.label}, {tile.condition}, seed {tile.options.seed}, {tile.options.prompt!r}"
                say(f"{image}: {tile.reason}")
    if images:
        write_pages(images, [image_table_bytes(images_frame(ledgers), images.suffix)], force=force)
        say(f"Wrote {images}.")
    if out:
        from padtone_engine.export.pages import report_files
        from padtone_engine.export.recognising import study_folder

        folders = [out / study_folder(place, one.name) for place, one in enumerate(found, 1)]
        each = map(
            partial(report_files, width=width, comparison=comparison), ledgers, folders if len(found) > 1 else [out]
        )
        _write(out, "report", {path: content for files in each for path, content in files.items()}, force=force)
        say(f"Wrote {out}.")


@taking(SETTINGS)
def audit(
    model: Model,
    prompts: Prompts = None,
    scorer: Scorer = None,
    as_json: AsJson = False,
    out: Out = None,
    workspace: Folder = None,
    workers: Workers = None,
    cluster: Cluster = None,
    force: Force = False,
    **given: Any,
) -> None:
    """Find whether a model ignores its pads, writes them in the encoder, or uses them as registers."""
    from padtone_engine.export.of_audit import audit_table
    from padtone_engine.export.pages import report_files
    from padtone_engine.export.writing import check_folder
    from padtone_engine.prompts.sets import file_notes
    from padtone_engine.studies import auditing
    from padtone_engine.workspace.ledger import Ledger
    from padtone_engine.workspace.store import Workspace

    if out:
        check_folder(out, "report", force=force)
    if prompts:
        say(*file_notes(prompts))
    with _pool(workers, cluster, given.get("device")) as pool, progress_bar() as on_progress:
        found = auditing.audit(
            model, workspace, on_progress, prompts=prompts, scorer=scorer, pool=pool, **parsed(given)
        )
    if as_json:
        details = {level: finding.model_dump() | {"reach": finding.reach} for level, finding in found.findings.items()}
        print(json.dumps({**found.verdicts, **found.model_dump(), "findings": details, "conclusion": found.conclusion}))
    else:
        print_table(audit_table(found))
    if out:
        _write(out, "report", report_files(Ledger(Workspace(workspace), found.name), out), force=force)
        say(f"Wrote {out}.")


def _failed_values(reason: str, count: int) -> str:
    return f"{count:,} {'value' if count == 1 else 'values'} failed. {reason}"


def _require_values(problems: Sequence[tuple[str, int]]) -> None:
    if problems:
        total = sum(count for _, count in problems)
        raise PadtoneError(f"{_failed_values(problems[0][0], total)} The images are stored; running again retries.")


def _write(folder: Path, kind: "FolderKind", files: dict[Path, bytes], *, force: bool) -> None:
    from padtone_engine.export.writing import write_folder

    for path in write_folder(folder, kind, files, force=force):
        say(f"{path} is from the earlier export. It stays, because it has been changed since.")


def _print_report(found: "Report", *, categories: bool = False) -> None:
    from padtone_engine.export.of_measures import measures_table
    from padtone_engine.export.of_study import category_table, paper_table, results_table

    tables = [results_table(found), measures_table(found)]
    if by_category := [row for summary in found.summaries for row in summary.by_category if categories]:
        tables += [category_table(found), measures_table(found, by_category)]
    for table in filter(None, (*tables, paper_table(found))):
        print_table(table)


@contextmanager
def _pool(workers: int | None, cluster: str | None, device: str | None) -> Iterator["WorkerPool | None"]:
    if workers is None and cluster is None:
        yield None
    else:
        from padtone_engine.studies.cluster import cluster_pool

        with cluster_pool(workers, cluster, on_cpu=device == "cpu") as pool:
            yield pool
