"""Fields: templates, and studies in which each prompt has its own span, swap and seed."""

import json
import shutil
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from padtone_engine import Engine, Options, PadtoneError, Study, Workspace, image_table, read_study, reports, run_study
from padtone_engine.core.fields import as_template, fill
from padtone_engine.core.spans import phrases
from padtone_engine.export.of_study import results_table
from padtone_engine.generation import model_cache
from padtone_engine.planning.study_files import study_text
from padtone_engine.studies.preview import preview_study
from padtone_engine.workspace.gallery import Filter, find_items, read_tiles
from padtone_engine.workspace.ledger import Ledger, study_names
from tests.support.studies import images_in, query

RUN = {"model": "mini-sd", "steps": 2, "size": "32"}
BOAT = {"prompt": "a red boat", "colour": "red", "span": "pads[0:2],eos", "other": "a blue boat", "own": 7}
CAR = {"prompt": "a green car", "colour": "green", "span": '"car"', "other": "a yellow tree", "own": "4294967295"}


def study(prompts=(BOAT, CAR), **changes):
    return Study.model_validate(RUN | {"prompts": prompts, "seeds": 1, "scorer": "none"} | changes)


def tiles(folder, name="study"):
    ledger = Ledger(Workspace(folder), name)
    items = find_items(ledger, Filter()).tolist()
    return list(map(read_tiles(ledger, 0, items).get, items))


@given(st.text(), st.text().filter(str.strip))
def test_escaped_text_and_values_stay_as_they_are(text, value):
    assert fill(as_template(text) + "{x}", {"x": value}) == text + value


@given(st.text('ab ,"\\{}[]/\n', min_size=1).filter(str.strip))
def test_a_value_between_quotes_is_text(value):
    (phrase,) = phrases(fill('eos,"{x}",pads[{n}]', {"x": value, "n": "0:2"}, is_span=True))
    assert phrase.places_in(f"so {value} it is")


def test_each_image_is_the_one_that_its_filled_options_give(tmp_path):
    conditions = [
        {"replace": '"{colour}"', "swap": "{other}"},
        {"keep": "{span}", "also": [{"replace": '"{colour}"', "fill": "zeros"}]},
    ]
    run_study(study(conditions=conditions, seed="{own}", negative="{other} {{!}}", seeds=2), tmp_path / "study")
    found, engine = tiles(tmp_path / "study"), Engine(tmp_path / "alone")
    for row, own in zip((BOAT, CAR), (found[:6], found[6:]), strict=True):
        word, shared = json.dumps(row["colour"]), {"prompt": row["prompt"], "negative": row["other"] + " {!}"}
        wanted = [
            Options(**RUN, **shared, seed=int(row["own"]), **condition)
            for condition in (
                {},
                {"replace": word, "swap": row["other"]},
                {"keep": row["span"], "also": [{"replace": word, "fill": "zeros"}]},
            )
        ]
        assert [tile.options for tile in own[:3]] == wanted
        assert [tile.key for tile in own[:3]] == [engine.generate(one).request.key for one in wanted]
        assert {tile.options.seed for tile in own[3:]}.isdisjoint({int(row["own"]), 0})


def test_a_changed_field_never_gets_the_old_image_and_an_unused_one_generates_nothing(tmp_path, monkeypatch):
    conditions = [{"name": "swapped", "replace": "prompt", "swap": "{other}"}]
    run_study(study(conditions=conditions), tmp_path)
    before = tiles(tmp_path)
    run_study(changed := study([BOAT | {"other": "a purple rocket"}, CAR], conditions=conditions), tmp_path)
    assert [old.key == new.key for old, new in zip(before, tiles(tmp_path), strict=True)] == [True, False, True, True]
    assert tiles(tmp_path, "study, earlier 1") == before
    monkeypatch.delattr(model_cache, "load_model")
    noted = [one.model_dump() | {"note": "x"} for one in changed.prompts]
    assert [row.n for row in run_study(study(noted, conditions=conditions), tmp_path).rows] == [2, 2]
    assert len(study_names(Workspace(tmp_path))) == 2 and len(images_in(tmp_path)) == 5


def test_an_empty_field_skips_only_its_condition(tmp_path):
    wanted = study([BOAT, CAR | {"colour": " "}, "a tree"], conditions=[{"replace": '"{colour}"'}, {"replace": "eos"}])
    assert "{colour} is empty in 2 prompts" in " ".join(preview_study(wanted, Workspace(tmp_path)).notes)
    assert [(row.n, row.skipped) for row in run_study(wanted, tmp_path).rows] == [(3, 0), (1, 2), (3, 0)]


def test_a_word_that_stands_twice_is_noted(tmp_path):
    wanted = study([BOAT | {"prompt": "a red boat and a red car"}, CAR], conditions=[{"replace": '"{colour}"'}])
    assert "more than once in 1 prompt" in " ".join(preview_study(wanted, Workspace(tmp_path)).notes)


def test_rows_that_differ_only_in_a_measured_category_are_all_measured(tmp_path):
    prompts = [{"prompt": "a boat", "category": name} for name in ("a red boat", "a tree")]
    wanted = study(prompts, conditions=[], scorer=None, measures=[{"name": "m", "text": "{category}"}])
    assert run_study(wanted, tmp_path).finished == 2 == image_table(tmp_path).m.nunique()


def test_a_benchmarks_repeated_prompt_runs_with_each_of_its_seeds_and_is_one_unit(tmp_path):
    rows = "case_number,prompt,evaluation_seed\n0,a red boat,11\n1,a red boat,12\n2,a tree,13\n3,a tree,13\n4,a car,\n"
    (file := tmp_path / "benchmark.csv").write_text(rows)
    plain = study(str(file), conditions=[{"replace": "eos"}])
    assert len(plain.read_prompts()) == 3
    assert "{evaluation_seed}" in " ".join(preview_study(plain, Workspace(tmp_path)).notes)
    report = run_study(plain.model_copy(update={"seed": "{evaluation_seed}"}), tmp_path)
    assert [(row.n, row.prompts, row.skipped) for row in report.rows] == [(3, 2, 1)] * 2
    assert "3 prompts in 4 rows × 1 seed" in results_table(report).note
    assert len(study(str(file), seed="{evaluation_seed}", first=1).read_prompts()) == 2
    assert image_table(tmp_path).seed.tolist() == [11, 11, 12, 12, 13, 13]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"conditions": [{"name": "c", "replace": '"{color}"'}]}, r"'c' uses the field \{color\}.* have \{colour\}"),
        ({"measures": [{"name": "m", "question": "Is it {thing}?"}]}, r"measure 'm' uses the field \{thing\}"),
        ({"negative": "a {"}, "Cannot read the braces"),
        ({"seed": "{colour}"}, "is 'red'. A seed is a whole number"),
        ({"seed": "{own}", "prompts": [BOAT | {"own": 2**32}]}, "A seed is a whole number"),
        ({"conditions": [{"keep": "{span}"}], "prompts": [BOAT, CAR | {"span": "car"}]}, "green car'.*Cannot read"),
        ({"conditions": [{"keep": '"{other}"'}]}, "No prompt suits"),
        ({"prompts": [BOAT | {"colour": ["red"]}]}, "'colour' must be text or a number"),
        ({"prompts": [{"promt": "a"}]}, "needs the key 'prompt'"),
    ],
)
def test_a_mistake_is_named_before_any_work(tmp_path, changes, message):
    with pytest.raises(PadtoneError, match=message):
        run_study(study(**changes), tmp_path)
    assert not images_in(tmp_path)


def test_a_study_with_fields_and_measures_survives_its_file_and_its_workspace(tmp_path):
    measures = [{"name": "m", "distance": "pixels", "region": [0, 0.25, 1, 1]}]
    wanted = study([BOAT | {"category": "sea", "a b": "=1"}, CAR], seed="{own}", measures=measures, conditions=[])
    (file := tmp_path / "study.toml").write_text(study_text(wanted))
    run_study(read_study(file), tmp_path)
    assert Ledger(Workspace(tmp_path), "study").definition() == read_study(file) == wanted


def test_braces_in_an_earlier_workspaces_study_stay_text(tmp_path, monkeypatch):
    folder = shutil.copytree(Path(__file__).parents[1] / "data/workspace-3-braces", tmp_path / "old")
    (before,), items = reports(folder), query(folder, "SELECT * FROM items")
    assert {(tile.options.swap, tile.options.negative) for tile in tiles(folder)} == {
        (None, "{dull}"),
        ("a {blue} boat", "{dull}"),
    }
    monkeypatch.delattr(model_cache, "load_model")
    again = run_study(Ledger(Workspace(folder), before.name).definition(), folder)
    assert again.rows == before.rows and "“a {blue} boat”" in again.rows[1].condition
    assert query(folder, "SELECT * FROM items") == items
