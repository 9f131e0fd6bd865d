"""Results go to standard output, and progress and messages to standard error."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from io import TextIOWrapper
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from padtone_engine.core.result import OnProgress, Progress
    from padtone_engine.export.charts import Table


def use_utf8() -> None:
    """Windows gives redirected output an encoding such as cp1252, which cannot hold every prompt."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, TextIOWrapper):
            # A terminal can show only its own encoding.
            stream.reconfigure(encoding=stream.encoding if stream.isatty() else "utf-8", errors="backslashreplace")


def say(*messages: str) -> None:
    from padtone_engine.wording.phrases import one_line

    for message in messages:
        print(one_line(message), file=sys.stderr)


def print_table(table: "Table") -> None:
    from rich.cells import cell_len, set_cell_size

    from padtone_engine.export.charts import cell_text
    from padtone_engine.wording.phrases import one_line

    rows = [[one_line(cell_text(cell)) for cell in row] for row in (table.header, *table.rows)]
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join(map(set_cell_size, row, widths)).rstrip() for row in rows]
    print(one_line(table.title), *lines, one_line(table.note), "", sep="\n")


@contextmanager
def progress_bar() -> Iterator["OnProgress"]:
    """Where there is no terminal, as in a cluster's log, a long job prints a line at each whole percent."""
    from rich import progress as bars
    from rich.console import Console

    from padtone_engine.wording.phrases import one_line

    console = Console(stderr=True)
    columns = bars.TextColumn("{task.description}", markup=False), bars.BarColumn(), bars.TimeRemainingColumn()
    with bars.Progress(
        *columns, console=console, transient=True, disable=not console.is_terminal, speed_estimate_period=600
    ) as bar:
        task, said = bar.add_task("Starting", total=1), set[str]()

        def say_once(line: str) -> None:
            if line not in said:
                said.add(line)
                say(line)

        def show(progress: "Progress") -> None:
            if progress.is_warning:
                say_once(progress.stage)
                return
            if not console.is_terminal and progress.done and (bar.tasks[0].elapsed or 0) > 60:
                say_once(f"{progress.stage}: {progress.done:.0%}")
            bar.update(task, description=one_line(progress.stage), completed=min(progress.done or 0, 0.999))

        yield show
