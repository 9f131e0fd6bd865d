"""Any text reaches a terminal, a redirected file and LaTeX without harm."""

import json
import os
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from padtone_engine import run_study
from padtone_engine.export.charts import Table
from padtone_engine.export.latex import latex
from tests.support.commands import padtone
from tests.support.exports import run
from tests.support.studies import small_study

CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")
WORDS, ESCAPE = "a β ≥ 舟 🙂 café", "a red \x1b[2J\x9b boat"


def redirected(*arguments, encoding="cp1252", **options):
    return padtone(*arguments, env=os.environ | {"PYTHONIOENCODING": encoding}, encoding="utf-8", **options)


@pytest.mark.parametrize("encoding", ["cp1252", "ascii"])
def test_redirected_output_is_utf_8(tmp_path, encoding):
    (file := tmp_path / "p.txt").write_text(f"{WORDS}\n", "utf-8")
    assert "PixArt-Σ" in redirected("models", encoding=encoding).stdout
    assert redirected("prompts", file, encoding=encoding).stdout == f"{WORDS}\n"
    assert json.loads(redirected("prompts", file, "--json", encoding=encoding).stdout)[0]["prompt"] == WORDS


def test_an_error_names_its_file_in_any_script_and_holds_no_control_character(tmp_path):
    done = redirected("recipe", "舟\x1b[2J.png", cwd=tmp_path)
    assert (done.returncode, done.stderr.count("\n")) == (1, 1) and "舟\\x1b[2J.png" in done.stderr


def test_no_command_prints_a_control_character(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "p.json").write_text(json.dumps([ESCAPE]))
    conditions = [{"name": ESCAPE, "keep": "pads"}]
    run_study(small_study(name=ESCAPE, prompts=[ESCAPE], seeds=1, scorer="none", conditions=conditions), "w")
    asked = f"--model mini-flux --prompt '{ESCAPE}'"
    lines = [f"generate {asked} --steps 1 --workspace w --out '{ESCAPE}.png'", f"recipe '{ESCAPE}.png' --workspace w"]
    for line in (*lines, f"tokens {asked}", "prompts p.json", "report w --out r"):
        assert not CONTROL.search(run(line).output), line
    assert json.loads(run("report w --json").stdout)[1]["condition"] == ESCAPE
    for name in ("report.html", "results.tex", "examples.svg"):
        assert not CONTROL.search((tmp_path / "r" / name).read_text("utf-8")), name


def table_of(*texts):
    return latex(Table(title="T", header=["Name"], rows=[[text] for text in texts]))


def test_latex_spells_signs_and_keeps_other_scripts():
    text = table_of("β ≥ →", "--keep cafe\u0301", "小舟")
    assert r"$\beta$ $\geq$ $\rightarrow$ \\" in text and r"-{}-keep café \\" in text
    assert r"\providecommand{\PadtoneText}[2]{#1}" in text and r"\PadtoneText{[U+5C0F U+821F]}{小舟} \\" in text


@given(st.text())
def test_latex_typesets_only_letters_of_its_own_fonts(text):
    typeset = re.sub(r"(\\PadtoneText\{.*?\})\{.*?\}", r"\1", table_of(text))
    assert not CONTROL.search(typeset)
    assert re.fullmatch(r"[\n -~¡-ț–—‘’“”†‡•…€™]*", typeset) and not set(typeset) & set("«»ðÞþąę")


def test_a_long_note_stays_whole_outside_the_caption():
    note = "It is long. " * 300 + "Unfinished."
    assert rf"\caption{{T}}\raggedright\small {note}" in latex(Table(title="T", header=["a"], rows=[], note=note))


def test_a_long_table_goes_on_in_further_floats_and_long_cells_keep_what_differs():
    text = table_of(*(f"{'long ' * 100}row {number}" for number in range(100)))
    assert text.count(r"\begin{table*}") == 3 and max(map(len, text.splitlines())) < 130
    assert re.findall(r"row (\d+)", text) == list(map(str, range(100)))
