"""Causal maps and the pad audit."""

import numpy as np
import pytest

from padtone_engine import Engine, Options, PadtoneError, Workspace, audit, select, tokenize
from padtone_engine.core.conditions import Condition
from padtone_engine.export.of_audit import audit_table, example_columns
from padtone_engine.export.of_sweep import effect_map
from padtone_engine.generation.batching import Batching
from padtone_engine.generation.cached_runs import CachedRun
from padtone_engine.miniatures.judge import read_scene
from padtone_engine.planning.sweep import Sweep
from padtone_engine.statistics.effects import read_map
from padtone_engine.statistics.scores import pixel_distance
from padtone_engine.studies.runner import StudyRun
from padtone_engine.studies.sweep_plans import plan_for
from padtone_engine.workspace.ledger import Ledger
from tests.support.images import gap

BASE = {"model": "mini-flux", "prompt": "a red house on grass at night", "seed": 3}


def swept(workspace, over, design=None, **options):
    plan = plan_for(Sweep(options=Options(**BASE | options), over=over, **design or {}))
    return read_map(StudyRun(plan.study, Workspace(workspace), kind="sweep").go(), plan)


@pytest.mark.parametrize(("direction", "cumulative"), [("replace", True), ("keep", False)])
def test_cells_equal_the_same_requests_run_one_by_one(tmp_path, direction, cumulative):
    how = {"steps": 3, "level": "diffusion"}
    found = swept(
        tmp_path / "sweep",
        ("blocks", "steps"),
        {"cumulative": cumulative, "scorer": "none"},
        **how,
        **{direction: "prompt"},
    )
    engine, effects = Engine(tmp_path / "alone"), found.effects("pixels")
    full, clean = (engine.generate(Options(**BASE, steps=3, **ends)).image for ends in ({}, {"keep": "none"}))
    for block, step in np.ndindex(6, 3):
        windows = {
            "blocks": f"{block * (not cumulative)}:{block + 1}",
            "during": f"{step * (not cumulative)}:{step + 1}",
        }
        alone = engine.generate(Options(**BASE, **how, **windows, **{direction: "0:8"}))  # the prompt, without pooled
        key = found.keys[found.arm_of((block, step))]
        assert key == alone.request.key and gap(Workspace(tmp_path / "sweep").image(key), alone.image) <= 1
        share = pixel_distance(alone.image, full) / pixel_distance(clean, full)
        assert effects[block, step] == pytest.approx(share if direction == "replace" else 1 - share, abs=1e-3)
    assert np.ptp(effects) > 0.2
    assert "no scorer" in found.problem("clip_text")


def test_each_cell_starts_from_its_own_step_and_block(tmp_path, monkeypatch):
    ran = []
    monkeypatch.setattr(Batching, "batch", lambda *_: 1)
    monkeypatch.setattr(CachedRun, "keep_output", lambda *_: ran.append(1))  # patched runs call it at each block
    swept(tmp_path, ("blocks", "steps"), {"scorer": "none"}, steps=2, level="diffusion", replace="1")
    assert len(ran) == sum(6 * (2 - step) - block for block, step in np.ndindex(6, 2))


def test_an_input_sweep_singles_out_the_colour_word(tmp_path):
    found = swept(tmp_path, ("tokens",), {"tokens": "words", "seeds": 6}, level="input")
    engine, changes = Engine(tmp_path), {}
    for index, tick in enumerate(found.plan.axes["tokens"]):
        cell = found.options_of(found.arm_of((index,)))
        results = [engine.generate(cell.model_copy(update={"seed": seed})) for seed in range(3, 9)]
        assert all(result.reused for result in results)
        changes[tick.label] = sum(
            "red" not in [thing.colour for thing in read_scene(result.image).things] for result in results
        )
    assert changes.pop("red") >= 4 and max(changes.values()) <= 1
    by_word = dict(zip((tick.label for tick in found.plan.axes["tokens"]), found.effects("clip_text"), strict=True))
    assert by_word["red"] > 5 * max(abs(by_word[word]) for word in ("a", "on", "at", "pads"))


@pytest.mark.parametrize(
    ("design", "spans"),
    [
        ({"tokens": "words"}, ["0", "1", "2", "3", "4", "5", "6", "eos", "pads", "pooled"]),
        ({"tokens": "segments", "width": 4}, [f"pads[{start}%:{start + 25}%]" for start in (0, 25, 50, 75)]),
        ({"tokens": "window", "width": 30}, ["0:30", "1:31", "2:32"]),
        ({}, [*map(str, range(32)), "pooled"]),
    ],
)
def test_token_cells_and_their_coarse_first_order(design, spans):
    plan, tokens = (
        plan_for(Sweep(options=Options(**BASE), over=["tokens"], **design)),
        tokenize("mini-flux", BASE["prompt"]),
    )
    conditions = dict(zip(plan.cells, plan.study.arms[3:], strict=True))
    assert [select(conditions[(index,)].replace, tokens) for index in range(len(spans))] == [
        select(span, tokens) for span in spans
    ]
    assert len(conditions) == len(spans)
    assert all(index % 2 == 0 for (index,) in plan.cells[: len(spans) // 2])


def test_a_maps_title_names_its_control_and_its_windows(tmp_path):
    found = swept(
        tmp_path, ("blocks",), {"scorer": "none"}, steps=2, replace="1", control=0, during="1", level="diffusion"
    )
    assert "Control 0 for replace 1 (diffusion · steps 1)" in effect_map(found, "pixels").title


def test_what_cannot_be_swept_is_refused():
    with pytest.raises(PadtoneError, match="diffusion level"):
        Sweep(options=Options(**BASE), over=["blocks"])
    with pytest.raises(PadtoneError, match="starts from the full run"):
        Sweep(options=Options(**BASE, keep="pads", fill="zeros", level="diffusion"), over=["steps"])
    with pytest.raises(PadtoneError, match="limit is 5,000"):
        plan_for(Sweep(options=Options(**BASE, level="diffusion", length=512), over=["tokens", "steps"]))


@pytest.mark.parametrize(
    ("model", "verdicts", "conclusion"),
    [
        ("mini-sd", ["ignored", "ignored"], "ignored"),
        ("mini-ldm", ["used", "used"], "encoder writes"),
        ("mini-flux", ["ignored", "used"], "registers"),
    ],
)
def test_the_audit_finds_each_of_the_papers_cases_and_stops_early(tmp_path, model, verdicts, conclusion):
    found = audit(model, tmp_path)
    assert (list(found.verdicts.values()), conclusion in found.conclusion, found.prompts) == (verdicts, True, 10)
    assert [finding.reach is not None for finding in found.findings.values()] == [
        verdict == "used" for verdict in verdicts
    ]
    assert all(abs(finding.lost.value) < 0.1 for finding in found.findings.values())
    assert "mini-clip" in audit_table(found).note
    columns = example_columns(Ledger(Workspace(tmp_path), found.name))
    assert [len(column) for column in columns] == [3] * 6 and columns[0][0].options.condition == Condition()


def test_a_model_that_follows_no_prompt_is_unclear_and_one_without_a_scorer_is_refused(tiny, tmp_path):
    how = {"steps": 1, "size": "16", "guidance": 1}
    found = audit(str(tiny("sd1")), tmp_path, prompts="scenes", scorer="mini-clip", **how)
    assert (set(found.verdicts.values()), found.prompts) == ({"unclear"}, 80)
    with pytest.raises(PadtoneError, match="needs a scorer"):
        audit("mini-sd", tmp_path, scorer="none")
