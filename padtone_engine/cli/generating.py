"""The work of `padtone generate`."""

from pathlib import Path

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn

from padtone_engine.models.checkpoint import open_checkpoint
from padtone_engine.spec.errors import PadtoneError
from padtone_engine.spec.options import Options
from padtone_engine.spec.result import Result
from padtone_engine.workspace.files import png_bytes, write_atomically


def generate_to_file(options: Options, workspace: Path | None, out: Path, *, force: bool) -> Result:
    _check_target(out, force=force)
    open_checkpoint(options.model).plan(options)  # finds mistakes before the slow import below

    from padtone_engine.generation.engine import Engine

    console = Console(stderr=True)
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TimeRemainingColumn()
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("Starting", total=1)
        result = Engine(workspace).generate(
            options, lambda progress: bar.update(task, description=progress.stage, completed=progress.done)
        )
    _check_target(out, force=force)
    write_atomically(out, png_bytes(result.image))
    return result


def _check_target(out: Path, *, force: bool) -> None:
    try:
        if out.suffix.lower() != ".png" or out.is_dir():
            raise PadtoneError(f"--out must name a .png file, and {out} is none.")
        if out.exists() and not force:
            raise PadtoneError(f"{out} exists. Add --force to overwrite it.")
    except OSError as error:
        raise PadtoneError(f"Cannot write {out}: {error.strerror}.") from error
