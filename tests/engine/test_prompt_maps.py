"""Causal maps over many prompts: their columns, intervals and rounding floor."""

import json

import numpy as np
import pytest
from scipy import optimize, stats

from padtone_engine import Engine, Options, PadtoneError, Workspace, select, sweep, tokenize
from padtone_engine.core.fields import fill
from padtone_engine.core.spans import without_pooled
from padtone_engine.export.image_table import images_frame
from padtone_engine.export.of_sweep import effect_map, sweep_files
from padtone_engine.planning.study import derived_seed
from padtone_engine.planning.sweep import Sweep
from padtone_engine.statistics.estimates import ratio_intervals
from padtone_engine.studies.sweep_plans import plan_for
from padtone_engine.workspace.ledger import Ledger

PROMPTS = [
    {"prompt": prompt, "thing": thing, "colour": colour, "same": colour, "other": prompt.replace(colour, "purple")}
    for prompt, colour, thing in (
        ("a red house on grass at noon", "red", "house"),
        ("there is one green car on sand at night", "green", "car"),
        ("at night a yellow boat in the snow", "yellow", "boat"),
        ("the blue rocket on grass at dusk", "blue", "rocket"),
        ("a picture of a red tree on sand by day", "red", "tree"),
        ("a blue balloon in snow at night", "blue", "balloon"),
    )
]
COLOUR = {"name": "colour", "text": "{prompt}", "against": "{other}"}


def planned(over="tokens", prompts=PROMPTS, design=None, **options):
    return plan_for(
        Sweep.asked_for(Options(model="mini-flux", prompt="", **options), over, prompts=prompts, **design or {})
    )


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    folder = tmp_path_factory.mktemp("map")
    design = {"tokens": "words", "prompts": PROMPTS, "measures": [COLOUR], "seeds": 2}
    return folder, sweep(
        Options(model="mini-flux", prompt="", steps=4, swap="{other}", replace="all"), "tokens", folder, **design
    )


@pytest.mark.parametrize(
    ("design", "span", "labels"),
    [
        ({"tokens": "words"}, "all", ["{colour}", "{thing}", "EOS", "pads", "pooled"]),
        ({"tokens": "words"}, '"{thing}",pads[2:5]', ["{thing}", "pads[2:5]"]),
        ({}, "eos,pads[0:3]", ["EOS", "pads[0]", "pads[1]", "pads[2]"]),
        ({"tokens": "window", "width": 2}, "pads[0:3]", ["pads[0:2]", "pads[1:3]"]),
        ({"tokens": "segments", "width": 3}, "pads", ["pads 1/3", "pads 2/3", "pads 3/3"]),
    ],
)
def test_columns_line_up_by_role(design, span, labels):
    ticks = planned(design=design, replace=span).axes["tokens"]
    assert [tick.label for tick in ticks] == labels
    for prompt in PROMPTS:
        tokens = tokenize("mini-flux", prompt["prompt"])
        rows = [select(fill(tick.change["replace"], prompt, is_span=True), tokens) for tick in ticks]
        assert all(rows) and frozenset().union(*rows) <= select(fill(span, prompt, is_span=True), tokens)
        if design.get("tokens") == "segments":
            pads = len(tokens.lanes[0].pads)
            assert list(map(len, rows)) == [(part + 1) * pads // 3 - part * pads // 3 for part in range(3)]


def test_a_map_over_blocks_leaves_the_pooled_vector_alone():
    tokens = tokenize("mini-flux", "a prompt, all pooled")
    for span in ("all", "Prompt , eos", "pooled,eos", '"prompt, all",pooled', "t5/all"):
        assert select(without_pooled(span, tokens), tokens) == select(span, tokens) - select("pooled", tokens)
    last = planned("blocks", design={"cumulative": True}, replace="prompt").study.arms[3]
    assert select(last.replace, tokens) == select("t5/prompt", tokens)


def test_what_cannot_line_up_is_refused():
    for span in ("3:9", "pads[50%:]", '"red"', "{s}"):
        with pytest.raises(PadtoneError, match="other tokens in each prompt"):
            planned(prompts=[one | {"s": "eos"} for one in PROMPTS], replace=span)
    with pytest.raises(PadtoneError, match=r"uses the field \{color\}"):
        planned("blocks", replace='"{color}"')


def test_a_cell_is_the_share_of_its_prompts_means_with_the_interval_that_a_t_test_gives(swept):
    folder, found = swept
    means = images_frame([Ledger(Workspace(folder), found.plan.study.name)]).pivot_table(
        "colour", "prompt", "condition"
    )
    effects, gaps = found.by_measure["colour"], means["other"] - means["full"]
    for index in range(len(found.plan.cells)):
        gains = means[found.plan.study.arms[found.arm_of((index,))].name] - means["full"]
        assert effects.shares.values[index] == pytest.approx(gains.mean() / gaps.mean())
        for ends, rate in ((effects.shares.pointwise, 0.05), (effects.shares.simultaneous, 0.01)):
            for end in (one[index] for one in ends if gains.std() > 1e-6):
                assert stats.ttest_1samp(gains - end * gaps, 0).pvalue == pytest.approx(rate, rel=1e-3)
    assert effects.shares.values[0] > 0.8 > 0.1 > np.abs(effects.shares.values[1:]).max()
    first = PROMPTS[0]
    alone = Options(model="mini-flux", prompt=first["prompt"], steps=4, replace='"red"', swap=first["other"])
    image = Engine(folder).generate(alone.model_copy(update={"seed": derived_seed(0, first["prompt"], 0)}))
    assert image.reused and image.request.key == found.keys[found.arm_of((0,))]


def test_the_figure_and_files_mark_unclear_cells_and_state_their_scale(swept, tmp_path):
    folder, found = swept
    chart = effect_map(found, "colour", simultaneous=True)
    assert chart.panels[0].unclear.tolist() == [[False, True, True, True, True]]
    assert f"−{chart.high:g} to {chart.high:g}" in chart.note and "simultaneous over 5 cells" in chart.note
    assert "mini-clip's cosine" in chart.note and "6 prompts" in chart.title
    files = sweep_files(found, ["colour"], Workspace(folder), tmp_path)
    cell = json.loads(files[tmp_path / "sweep.json"])["cells"][0]
    assert cell["low"] < cell["effect"] < cell["high"] and cell["measures"]["colour"]["clear"]
    assert tmp_path / cell["image"] in files and cell["condition"]["replace"] == '"{colour}"'


def test_a_measure_with_no_gap_shows_changes_everywhere_and_counts_its_own_prompts(tmp_path):
    prompts = [one | {"x": "a boat" if place < 4 else ""} for place, one in enumerate(PROMPTS)]
    design = {"tokens": "words", "prompts": prompts, "measures": [{"name": "m", "text": "{x}", "against": "a car"}]}
    found = sweep(Options(model="mini-flux", prompt="", steps=2), "tokens", tmp_path, **design)
    chart, files = effect_map(found, "m"), sweep_files(found, ["m"], Workspace(tmp_path), tmp_path)
    cells = [cell["measures"]["m"] for cell in json.loads(files[tmp_path / "sweep.json"])["cells"]]
    assert "change from the base" in chart.bar_label and "Cells have 4 prompts" in chart.note
    assert [cell["change"]["value"] for cell in cells] == chart.panels[0].values[0].tolist()
    assert [not cell["clear"] for cell in cells] == chart.panels[0].unclear[0].tolist()
    assert {(cell["effect"]["value"], cell["n"]) for cell in cells} == {(None, 4)}
    assert files[tmp_path / "sweep.csv"].decode().splitlines()[1].endswith(",6,4")


def test_the_rounding_floor_rises_in_16_bits_and_covers_a_pad_that_does_nothing(tmp_path):
    floors = {}
    for dtype in ("float32", "bfloat16"):
        options = Options(model="mini-flux", prompt="a red boat on sand", steps=2, replace="pads[9]", dtype=dtype)
        effects = sweep(options, "tokens", tmp_path, seeds=3, scorer="none").by_measure["pixels"]
        floors[dtype] = effects.changes.floor
    assert floors["bfloat16"] > 20 * floors["float32"]
    assert effects.changes.values[0] > 0 and effects.unclear(effects.shares)[0]


def test_the_intervals_of_shares_cover_and_allow_for_missing_prompts():
    rng = np.random.default_rng(0)
    gaps = rng.normal(-1, 0.4, (2000, 20))
    gains = 0.3 * gaps + rng.normal(0, 0.3, gaps.shape)
    gains[::2, 12:] = gaps[::2, 12:] = np.nan
    low, high = ratio_intervals(gains, gaps, 0.05)
    assert ((low < 0.3) & (high > 0.3)).mean() == pytest.approx(0.95, abs=0.015)
    edge = optimize.brentq(
        lambda s: stats.ttest_1samp((gains - s * gaps)[0, :12], 0).pvalue - 0.05, (low[0] + high[0]) / 2, 5
    )
    assert high[0] == pytest.approx(edge)
    assert np.isnan(ratio_intervals(gains[1:2], gaps[1:2] - gaps[1].mean(), 0.05)).all()
