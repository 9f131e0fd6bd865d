"""Options, studies, the window's experiment and the command line share one declaration of each setting."""

import re

import pytest
from typer.testing import CliRunner

from padtone_engine import Options, PadtoneError, Study, tokenize
from padtone_engine.cli.main import app
from padtone_engine.core.conditions import Condition, Intervention
from padtone_engine.core.option_text import condition_text, parse_condition
from padtone_engine.core.settings import ModelSettings, RunSettings
from padtone_engine.core.typed import settings_of
from padtone_engine.planning.sweep import Sweep
from padtone_engine.wording.commands import command
from padtone_engine.wording.descriptions import label, sentence
from padtone_engine.workspace.store import HistoryEntry
from padtone_gui.experiment.state import Experiment
from tests.support.commands import padtone

OUT_OF_BOUNDS = [
    {"steps": 0},
    {"guidance": 101},
    {"alpha": float("inf")},
    {"lora": ["ink.pt"] * 9},
    {"negative": "x" * 10_001},
]


def options_of(name):
    return set(re.findall(r"^  --([\w-]+)", CliRunner().invoke(app, [name, "--help"]).output, re.MULTILINE))


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("generate", Options),
        ("sweep", Options),
        ("grid", RunSettings),
        ("study", RunSettings),
        ("check", ModelSettings),
    ],
)
def test_a_command_offers_every_declared_option(name, kind):
    assert options_of(name) >= {field.replace("_", "-") for field in kind.model_fields}


def test_every_option_has_its_help():
    assert set(Options.model_fields) - set(settings_of(Options)) == {"model", "prompt"}


def test_the_list_of_commands_does_not_wait_for_the_declarations():
    assert "generate" in padtone("--help", before="import sys; sys.modules['pydantic'] = None").stdout


@pytest.mark.parametrize("setting", OUT_OF_BOUNDS, ids=lambda setting: next(iter(setting)))
def test_a_limit_is_the_same_everywhere_and_the_window_keeps_the_value(setting):
    with pytest.raises(PadtoneError) as refusal:
        Options(model="mini-sd", prompt="", **setting)
    experiment = Experiment(span="pads").changed(**setting).changed(level="diffusion")
    assert experiment in {experiment}
    for use in (lambda: Study(model="mini-sd", **setting), lambda: experiment.full_options(0)):
        with pytest.raises(PadtoneError, match=re.escape(str(refusal.value)[:13])):
            use()


def test_an_overlong_swap_is_the_problem_of_its_column_alone():
    *paper, selection = Experiment(span="pads").changed(swap="x" * 10_001).columns
    assert "the limit is 10,000" in selection.problem and all(column.condition for column in paper)


@pytest.mark.parametrize("change", [{"level": "decoder"}, {"dtype": "int4"}, {"steps": "many"}, {"step": 2}])
def test_an_experiment_refuses_what_no_control_could_give(change):
    with pytest.raises(PadtoneError, match=next(iter(change))):
        Experiment().changed(**change)


def test_a_condition_is_its_tuple_of_interventions():
    parts = Intervention(replace="pads", fill="zeros"), Intervention(replace="eos", level="input")
    flat = Condition(replace="pads", fill="zeros", also=[{"replace": "eos", "level": "input"}], padding="2")
    assert (Condition.of(parts, padding="2"), flat.interventions, Condition.of(())) == (flat, parts, Condition())


@pytest.mark.parametrize(
    ("others", "said"),
    [
        ({}, "Edit Steer (plug-in)"),
        ({"padding": "0"}, "No pads + edit Steer (plug-in)"),
        ({"keep": "none"}, "Clean + edit Steer (empty prompt + plug-in)"),
        ({"replace": "pads", "padding": "2"}, "Replace pads + edit Steer (encoder + plug-in · at most 2 pads)"),
    ],
)
def test_an_edit_is_named_wherever_its_condition_is(others, said):
    options = Options(model="mini-sd", prompt="a boat", edit="Steer", **others)
    in_words = sentence(options, tokenize("mini-sd", "a boat"))
    assert (label(options), options.is_full) == (said, False)
    assert "Steer" in in_words and "untouched" not in in_words
    assert "--edit Steer" in command(options)
    assert parse_condition(condition_text(options.condition)) == options.condition


def test_a_sweep_refuses_an_edit():
    with pytest.raises(PadtoneError, match="no edit"):
        Sweep.asked_for(Options(model="mini-sd", prompt="a boat", edit="steer"), "tokens")


def test_a_sweep_takes_the_level_that_its_axes_need_unless_one_is_given():
    boat = Options(model="mini-sd", prompt="a boat")
    assert Sweep.asked_for(boat, "tokens").intervention == Intervention(replace="all")
    assert Sweep.asked_for(boat, "Tokens, blocks").intervention == Intervention(replace="all", level="diffusion")
    with pytest.raises(PadtoneError, match="needs the diffusion level"):
        Sweep.asked_for(boat.model_copy(update={"level": "encoder"}), ["steps"])


def entry_of(options):
    return HistoryEntry(options, (options.seed,), "", b"", frozenset())


@pytest.mark.parametrize("span", ["", "pads"])
def test_an_edit_stays_with_its_column_through_saving_pins_history_and_recipes(span):
    plain, edited = Experiment(), Experiment(span=span, edit="steer")
    condition, full = Condition(replace=span or None, edit="steer"), plain.full_options(0)
    assert edited.conditions == [*plain.conditions, condition]
    assert Experiment.model_validate_json(edited.model_dump_json()) == edited

    pinned = edited.with_pin()
    assert (pinned.pinned, pinned.selected) == ((condition,), None)
    assert plain.restoring(entry_of(full.under(condition))).selected == condition
    assert pinned.restoring(entry_of(full.under(condition))).conditions == pinned.conditions
    assert edited.restoring(entry_of(full.under(Condition(replace="eos")))).selected == Condition(replace="eos")
    assert edited.showing(full, [Condition(), condition], [0]).conditions == pinned.conditions
