"""Gathers the commands. Each imports what it needs when it runs, so that none waits for another's libraries."""

import atexit
import gc
import sys

import typer

from padtone_engine.cli import benchmark, images, inputs, states, studies
from padtone_engine.cli.arguments import SettingsCommand
from padtone_engine.cli.output import say, use_utf8
from padtone_engine.core.errors import PadtoneError, bug_message, log_cause
from padtone_engine.core.log import start_log
from padtone_engine.models.quiet import quieten_libraries

_INTERRUPTED = 130  # typer's exit status after Ctrl+C

app = typer.Typer(
    help="Study what prompt and padding tokens do in text-to-image models.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    *(inputs.models, inputs.tokens, inputs.prompts, inputs.recipe),
    *(images.generate, images.attention, states.states, images.grid, images.check),
    *(studies.sweep, studies.study, studies.report, studies.audit, benchmark.bench),
):
    app.command(cls=SettingsCommand)(command)


def main() -> None:
    quieten_libraries()
    use_utf8()
    start_log(print_errors=False)
    atexit.register(gc.freeze)  # or Python spends a second on torch's objects before it exits
    try:
        app()
    except PadtoneError as error:
        log_cause(error)
        say(f"Error: {error}")
        sys.exit(1)
    except Exception as error:
        say(f"Error: {bug_message(error)}")
        sys.exit(1)
    except SystemExit as end:
        if end.code == _INTERRUPTED:
            say("Stopped. The images that were stored are kept.")
        raise
