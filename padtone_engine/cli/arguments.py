"""The options that several commands share, and how they become the engine's."""

import inspect
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Final, Literal, Union, get_args, get_origin

import typer
from typer.core import TyperCommand
from typer.main import get_command

Model = Annotated[str, typer.Option(metavar="M", help="A name from `padtone models`, a hub id, a folder or a file.")]
Prompt = Annotated[str, typer.Option(metavar="TEXT", help="The prompt; it may be empty.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Folder = Annotated[Path | None, typer.Option(metavar="DIR", help="Where results are kept.")]
Force = Annotated[bool, typer.Option("--force", help="Overwrite files that exist.")]
Scorer = Annotated[
    str | None,
    typer.Option(
        metavar="NAME", help="A CLIP or SigLIP by hub id or folder, open_clip's MODEL/TAG, mini-clip or none."
    ),
]
Workers = Annotated[int | None, typer.Option(metavar="N", help="Start local workers: one for each GPU, or on the CPU.")]
Cluster = Annotated[str | None, typer.Option(metavar="ADDRESS", help="Join a Dask cluster, at tls://HOST:PORT.")]
Width = Annotated[Literal["one-column", "two-column"], typer.Option(help="Of a paper's page, for plots.")]
Command = Callable[..., None]


def _load_plugins(paths: list[Path] | None) -> None:
    for path in paths or ():
        from padtone_engine.sites.plugins import load_plugin

        load_plugin(path)


Plugins = Annotated[
    list[Path] | None,
    typer.Option(
        metavar="FILE.py", callback=_load_plugins, help="Run this file for its edits and measures; may be repeated."
    ),
]


# The sets of options that a command can take: a tokenizer's, the check's, all but a condition's, and all.
OptionSet = Literal["tokenizing", "checking", "settings", "generating"]
TOKENIZING: Final = "tokenizing"
CHECKING: Final = "checking"
SETTINGS: Final = "settings"
GENERATING: Final = "generating"


def taking(option_set: OptionSet) -> Callable[[Command], Command]:
    """Marks a `SettingsCommand`, which gets the options of the set that were given as its `**given`."""

    def mark(command: Command) -> Command:
        own = dict(inspect.signature(command).parameters)
        del own["given"]

        @wraps(command)
        def run(**arguments: Any) -> None:
            command(**{name: value for name, value in arguments.items() if name in own or value not in (None, ())})

        vars(run).update(__signature__=inspect.Signature(list(own.values())), option_set=option_set)
        return run

    return mark


class SettingsCommand(TyperCommand):
    """It gets its set of options only once it is chosen. Their declarations would double the time of `--help`."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        if option_set := getattr(self.callback, "option_set", None):
            self.params += _declared_options(option_set)
        return super().parse_args(ctx, args)


def _declared_options(option_set: OptionSet) -> list[Any]:
    from padtone_engine.core.options import Options
    from padtone_engine.core.settings import CHECK_SETTINGS, RunSettings
    from padtone_engine.core.typed import settings_of

    settings = settings_of(Options)
    in_order = [name for name in dict.fromkeys([*Options.key_order, *settings]) if name in settings]
    names = {
        TOKENIZING: ["length"],
        CHECKING: CHECK_SETTINGS,
        SETTINGS: ["seed", *RunSettings.model_fields],
        GENERATING: in_order,
    }[option_set]
    parameters = []
    for name in names:
        kind, choices = _kind_and_choices(Options.model_fields[name].annotation)
        option = typer.Option(metavar=settings[name].metavar or "|".join(choices), help=settings[name].help)
        annotation = Annotated[kind | None, option]  # type: ignore[valid-type]
        parameters.append(inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation))

    # typer makes options only from a function's signature.
    def holder() -> None: ...

    vars(holder)["__signature__"] = inspect.Signature(parameters)
    app = typer.Typer(add_completion=False)
    app.command()(holder)
    return get_command(app).params


def _kind_and_choices(annotation: Any) -> tuple[Any, list[str]]:
    """typer reads only numbers, text and repeats. Choices and limits are left to Options, which words its refusals."""
    members = get_args(annotation) if get_origin(annotation) in (Union, UnionType) else [annotation]
    first, *others = [member for member in members if member is not NoneType]
    if get_origin(first) is tuple:
        return list[str], []
    if get_origin(first) is Literal:
        return str, list(get_args(first))
    return (first if first in (int, float) and not others else str), []


def parsed(given: dict[str, Any]) -> dict[str, Any]:
    """The fields of Options."""
    from padtone_engine.core.option_text import parse_intervention
    from padtone_engine.core.settings import parse_length
    from padtone_engine.prompts.sets import located

    readers: dict[str, Callable[[Any], Any]] = {
        "length": parse_length,
        "also": lambda texts: tuple(map(parse_intervention, texts)),
        "mean_of": lambda name: located(name, Path.cwd()),
    }
    return {name: readers[name](value) if name in readers else value for name, value in given.items()}
