"""The command that times Padtone on the user's model."""

from typing import Annotated, Any

import typer

from padtone_engine.cli.arguments import SETTINGS, Model, Scorer, parsed, taking
from padtone_engine.cli.output import progress_bar


@taking(SETTINGS)
def bench(
    model: Model,
    minutes: Annotated[float, typer.Option(metavar="N", help="The time to spend, once the model is loaded.")] = 9,
    scorer: Scorer = None,
    **given: Any,
) -> None:
    """Time Padtone against a batched diffusers script. A ratio above 1 means that Padtone is faster."""
    from padtone_engine.benchmark import schedule

    with progress_bar() as on_progress:
        for line in schedule.bench(model, on_progress, minutes=minutes, scorer=scorer, **parsed(given)):
            print(line, flush=True)
