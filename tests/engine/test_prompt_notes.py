"""The commands that take a prompt file print its notes."""

import json
import shlex

import pytest
from typer.testing import CliRunner

from padtone_engine.cli.main import app
from padtone_engine.core.errors import PadtoneError
from padtone_engine.studies import auditing

NOTES = [
    "cases.csv: Renamed columns, since a field needs a short name of its own without braces: 'id' as 'id 2'.",
    "cases.csv: Left out, since it is a total or remark below the table: line 5 ('Total: 2').",
]


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = "id,prompt,id\n0,a red boat,41\n1,a blue car,42\n\n,Total: 2,\n"
    (tmp_path / "cases.csv").write_text(rows)
    return lambda line: CliRunner().invoke(app, shlex.split(line))


def test_the_notes_stay_out_of_the_list_of_prompts(run):
    result = run("prompts cases.csv --json")
    assert [one["prompt"] for one in json.loads(result.stdout)] == ["a red boat", "a blue car"]
    assert result.stderr.splitlines() == [*NOTES, "2 prompts."]


@pytest.mark.parametrize(
    "keys",
    [
        'prompts = "cases.csv"\n[[conditions]]\nkeep = "pads"',
        'prompts = ["a tree", "a car"]\n[[conditions]]\nreplace = "pads"\nfill = "mean"\nmean_of = "cases.csv"',
    ],
)
def test_a_studys_preview_has_the_notes(run, tmp_path, keys):
    (tmp_path / "s.toml").write_text(f'model = "mini-sd"\n{keys}\n')
    *notes, summary = run("study s.toml --dry-run --workspace w").stderr.splitlines()
    assert notes == NOTES
    assert summary.startswith("2 prompts, ")


def test_an_audit_gives_the_notes_before_it_starts(run, monkeypatch):
    def stop(*_, **__):
        raise PadtoneError("started")

    monkeypatch.setattr(auditing, "audit", stop)
    result = run("audit --model mini-sd --prompts cases.csv --workspace w")
    assert (result.stderr.splitlines()[:2], str(result.exception)) == (NOTES, "started")
