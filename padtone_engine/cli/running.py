"""The work of the commands that run a model."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from rich import progress as bars
from rich.console import Console

from padtone_engine.models.checkpoint import open_checkpoint
from padtone_engine.spec.errors import PadtoneError
from padtone_engine.spec.options import Options
from padtone_engine.spec.result import Progress, Result
from padtone_engine.workspace.files import png_bytes, write_atomically


def generate_to_file(options: Options, workspace: Path | None, out: Path, *, force: bool) -> Result:
    _check_target(out, force=force)
    open_checkpoint(options.model).plan(options)  # finds mistakes before the slow import below

    from padtone_engine.generation.engine import Engine

    with progress_bar() as on_progress:
        result = Engine(workspace).generate(options, on_progress)
    _check_target(out, force=force)
    write_atomically(out, png_bytes(result.image))
    return result


@contextmanager
def progress_bar() -> Iterator[Callable[[Progress], None]]:
    console = Console(stderr=True)
    columns = bars.TextColumn("{task.description}", markup=False), bars.BarColumn(), bars.TimeRemainingColumn()
    with bars.Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("Starting", total=1)
        yield lambda progress: bar.update(task, description=progress.stage, completed=progress.done or 0)


def _check_target(out: Path, *, force: bool) -> None:
    try:
        if out.suffix.lower() != ".png" or out.is_dir():
            raise PadtoneError(f"--out must name a .png file, and {out} is none.")
        if out.exists() and not force:
            raise PadtoneError(f"{out} exists. Add --force to overwrite it.")
    except OSError as error:
        raise PadtoneError(f"Cannot write {out}: {error.strerror}.") from error
