"""Plug-in files: loaded only when asked, hashed into the key, and run alike everywhere."""

import pytest
import torch
from safetensors.torch import load_file

from padtone_engine import (
    Engine,
    Focus,
    Options,
    PadtoneError,
    Workspace,
    audit,
    check,
    load_plugin,
    read_study,
    run_study,
    sweep,
)
from padtone_engine.export.recipe import image_bytes, read_recipe
from padtone_engine.sites import plugins
from padtone_engine.studies.cluster import cluster_pool
from tests.support.commands import padtone
from tests.support.images import gap
from tests.support.studies import images_in, numbers, small_study

BOAT = Options(model="mini-flux", prompt="a red boat", steps=2)
SCALING = """
import padtone_engine

@padtone_engine.edit
def scaled(state, site):
    state[site.rows("1:3")] *= {}
    return state
"""


@pytest.fixture(autouse=True)
def no_plugins_yet(monkeypatch):
    monkeypatch.setattr(plugins, "_functions", {})


@pytest.fixture
def plugin(tmp_path):
    (file := tmp_path / "my edits.py").write_text(SCALING.format(0))
    return file


def under(**changes):
    return BOAT.model_copy(update=changes)


def test_an_edit_equals_the_built_in_patch_and_its_file_is_in_the_key(engine, plugin):
    assert load_plugin(plugin) == ["scaled"]
    first, zeros = (
        engine.generate(under(edit="scaled")),
        engine.generate(under(replace="1:3", fill="zeros", level="diffusion")),
    )
    assert gap(first.image, zeros.image) == 0 < gap(first.image, engine.generate(BOAT).image)
    assert engine.generate(under(edit="scaled")).reused
    plugin.write_text(SCALING.format(1))
    second = engine.generate(under(edit="scaled"))
    assert not second.reused and gap(second.image, engine.generate(BOAT).image) == 0
    assert len({first.request.key, second.request.key, engine.generate(BOAT).request.key}) == 3


def test_the_files_that_an_edit_reads_are_in_the_key_too(engine, plugin):
    code = SCALING.format('float(Path(__file__).with_name("scale.txt").read_text())')
    plugin.write_text("from pathlib import Path" + code.replace(".edit\n", '.edit(reads=["scale.txt"])\n'))
    with pytest.raises(PadtoneError, match=r"needs .*scale\.txt"):
        load_plugin(plugin)
    images = []
    for scale in "01":
        plugin.with_name("scale.txt").write_text(scale)
        load_plugin(plugin) if scale == "0" else None
        images.append(engine.generate(under(edit="scaled")).image)
    assert gap(images[0], images[1]) > 0 == gap(images[1], engine.generate(BOAT).image)


def test_a_module_beside_the_plugin_is_in_the_key_and_is_never_stale(engine, plugin):
    plugin.write_text("import my_scales" + SCALING.format("my_scales.SCALE"))
    (module := plugin.with_name("my_scales.py")).write_text("SCALE = 0")
    load_plugin(plugin)
    first = engine.generate(under(edit="scaled"))
    module.write_text("SCALE = 1")
    second = engine.generate(under(edit="scaled"))
    assert gap(first.image, second.image) > 0 == gap(second.image, engine.generate(BOAT).image)


def test_a_file_that_changes_while_the_plugin_loads_is_read_again(engine, plugin):
    reading = "import pathlib\nFILE = pathlib.Path(__file__).with_name('k.txt')\nK = FILE.read_text()\n"
    marked = SCALING.format("int(K)").replace(".edit\n", '.edit(reads=["k.txt"])\n')
    plugin.with_name("k.txt").write_text("0")
    plugin.write_text(f"{reading}if K == '0': FILE.write_text('1'){marked}")
    load_plugin(plugin)
    assert gap(engine.generate(under(edit="scaled")).image, engine.generate(BOAT).image) == 0
    plugin.write_text(f"{reading}FILE.write_text(K + '1'){marked}")
    with pytest.raises(PadtoneError, match="keep changing"):
        load_plugin(plugin)


def test_an_edits_own_attention_is_neither_masked_nor_captured(engine):
    def attending(state, site):
        torch.nn.functional.scaled_dot_product_attention(*[state[None, None]] * 3)
        return state

    masked = under(replace="prompt", fill="mask")
    edited, expected = (engine.generate(masked, attention=Focus(), edit=edit) for edit in (attending, None))
    assert gap(edited.image, expected.image) == 0 and (edited.attention.maps == expected.attention.maps).all()


def test_prompts_that_lack_an_edits_word_are_skipped(plugin, tmp_path):
    plugin.write_text(SCALING.format(0).replace('"1:3"', """'"red"'"""))
    load_plugin(plugin)
    rows = run_study(small_study(seeds=1, conditions=[{"edit": "scaled"}]), tmp_path).rows
    assert [(row.n, row.skipped, row.failed) for row in rows] == [(4, 0, 0), (2, 2, 0)]


def test_a_recipe_holds_its_edits_hash(engine, plugin, tmp_path):
    load_plugin(plugin)
    result = engine.generate(under(edit="scaled"))
    (tmp_path / "a.png").write_bytes(image_bytes(result))
    assert read_recipe(tmp_path / "a.png").edits == (result.request.edit,)


def test_an_edits_random_numbers_follow_from_the_seed(engine, plugin):
    plugin.write_text("import torch" + SCALING.format("torch.randn(2, 1)"))
    load_plugin(plugin)
    before = torch.get_rng_state()
    first = engine.generate(under(edit="scaled"), store=False)
    torch.rand(5)
    assert gap(first.image, engine.generate(under(edit="scaled"), store=False).image) == 0
    torch.set_rng_state(before)
    engine.generate(under(edit="scaled"), store=False)
    assert torch.get_rng_state().equal(before)


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("def broken(:", "SyntaxError"),
        ("import sys\nsys.exit()", "SystemExit in line 2"),
        ("def unmarked(state, site): return state", "no function that is marked"),
        (SCALING.format("1 / 0"), "at step 0 and block 0, failed with ZeroDivisionError in line 6"),
        (SCALING.format(1).replace("return state", "pass"), "returned NoneType"),
        (SCALING.format(1).replace("return state", "return state[1:]"), r"returned \[31, "),
        (SCALING.format("float('nan')"), "NaN"),
        (SCALING.format(1).replace("def scaled", "def other"), "no edit called scaled.*are other"),
    ],
)
def test_a_faulty_plugin_gets_a_message_and_stores_nothing(engine, plugin, code, cause):
    plugin.write_text(code)
    with pytest.raises(PadtoneError, match=cause):
        load_plugin(plugin)
        engine.generate(under(edit="scaled"))
    assert not images_in(engine.workspace.folder)


def test_two_files_cannot_share_an_edits_name(plugin, tmp_path):
    load_plugin(plugin)
    (tmp_path / "other.py").write_text(SCALING.format(2))
    with pytest.raises(PadtoneError, match="Rename one"):
        load_plugin(tmp_path / "other.py")


def test_a_study_file_names_an_edit_and_never_loads_its_code(plugin, tmp_path):
    plugin.write_text(f"open({str(tmp_path / 'ran')!r}, 'w').close()" + SCALING.format(0))
    (file := tmp_path / "study.toml").write_text('model = "mini-sd"\nconditions = [{edit = "scaled"}]')
    with pytest.raises(PadtoneError, match="--plugin"):
        run_study(read_study(file), tmp_path)
    file.write_text(f'model = "mini-sd"\nplugin = "{plugin.name}"')
    with pytest.raises(PadtoneError, match="no key 'plugin'"):
        read_study(file)
    assert not (tmp_path / "ran").exists()


def test_a_study_runs_an_edit_here_or_on_a_worker_and_never_mixes_two_of_its_states(plugin, tmp_path):
    load_plugin(plugin)
    study = small_study(seeds=1, conditions=[{"edit": "scaled"}, {"replace": "1:3", "fill": "zeros"}])
    here = run_study(study, tmp_path / "here")
    full, edited, zeros = here.rows
    assert "scaled" in edited.condition and edited.clip_text.value == pytest.approx(zeros.clip_text.value, abs=1e-3)
    with cluster_pool(1, None, on_cpu=True) as pool:
        assert numbers(run_study(study, tmp_path / "worker", pool=pool)) == pytest.approx(numbers(here), abs=1e-3)

    def rewrite(progress):
        if progress.stage == "Generating":
            plugin.write_text(SCALING.format(1))

    with pytest.raises(PadtoneError, match="changed"):
        run_study(study.model_copy(update={"seeds": 2}), tmp_path / "here", rewrite)
    assert run_study(study, tmp_path / "here").rows[1].clip_text.value == pytest.approx(full.clip_text.value, abs=1e-3)


def test_sweeps_audits_and_checks_refuse_an_edit_that_they_would_leave_out(plugin, tmp_path):
    load_plugin(plugin)
    with pytest.raises(PadtoneError, match="edit"):
        sweep(under(edit="scaled"), "blocks", tmp_path)
    with pytest.raises(PadtoneError, match="edit"):
        audit("mini-flux", tmp_path, edit="scaled")
    with pytest.raises(PadtoneError, match="edit"):
        list(check("mini-flux", edit="scaled"))


def test_the_command_line_writes_an_edited_runs_states(plugin, tmp_path):
    out, asked = tmp_path / "s.safetensors", ("--model", "mini-flux", "--prompt", "a red boat", "--steps", 2)
    done = padtone(
        "states", *asked, "--plugin", plugin, "--edit", "scaled", "--span", "0:3", "--at-step", 1, "--out", out
    )
    assert done.returncode == 0 and done.stderr.index("The states take") < done.stderr.index("Wrote"), done.stderr
    load_plugin(plugin)
    expected = Engine(tmp_path).states(under(edit="scaled"), span="0:3", at_step=1)
    torch.testing.assert_close(load_file(out), expected, rtol=0, atol=0)
    assert expected["states"][:, :, 0].any() and not expected["states"][:, :, 1:].any()
    assert not Workspace(tmp_path).history()
