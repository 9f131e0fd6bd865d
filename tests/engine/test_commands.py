"""The commands for attention, sweeps, studies and figures, run in this process."""

import json
import shlex

import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

from padtone_engine import Engine, Focus, Options, PadtoneError
from padtone_engine.cli.main import app
from tests.support.commands import padtone
from tests.support.images import gap

BOAT = '--model mini-flux --prompt "a red boat" --steps 2 --workspace w'


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda line: CliRunner().invoke(app, shlex.split(line), catch_exceptions=False)


def test_attention_writes_arrays_and_figures(run, tmp_path):
    run(f"attention {BOAT} --size 64x32 --keep pads --level diffusion --out a.npz")
    options = Options(model="mini-flux", prompt="a red boat", steps=2, size="64x32", keep="pads", level="diffusion")
    with np.load("a.npz") as arrays:
        assert arrays["maps"].shape == (32, 4, 8) and arrays["tokens"][1] == "red → pad"
        assert np.array_equal(arrays["maps"], Engine("other").generate(options, attention=Focus()).attention.maps)
    for view in ("sheet", "shares", "sites", "overlay"):
        run(f"attention {BOAT} --view {view} --at-block 1 --at-step 1 --flow text-to-image --out {view}.png")
        assert Image.open(f"{view}.png").width == 2025
    with pytest.raises(PadtoneError, match="--force"):
        run(f"attention {BOAT} --out a.npz")


def test_a_grids_recipe_gives_commands_that_make_its_images(run):
    column = shlex.quote("--replace '\"red\"' --fill zeros --also '--replace eos --level diffusion'")
    run(f"grid {BOAT} --prompt '$5 tree red' --column '' --column {column} --scores --overlay pads --out g.pdf")
    commands = run("recipe g.pdf --workspace w").stdout.splitlines()
    assert len(commands) == 4
    assert "from the workspace" in run(commands[-1].removeprefix("padtone") + " --workspace w").stderr
    also = [{"replace": "eos", "level": "diffusion"}]
    options = Options(model="mini-flux", prompt="$5 tree red", steps=2, replace='"red"', fill="zeros", also=also)
    assert gap(Image.open("image.png"), Engine("other").generate(options).image) == 0


def test_a_sweep_writes_its_numbers_map_and_images(run, tmp_path):
    assert "12 cells: 15 images" in run(f"sweep {BOAT} --over blocks,steps --replace '\"red\"' --out map").stderr
    summary = json.loads((tmp_path / "map/sweep.json").read_text())
    cell = summary["cells"][3]
    assert (cell["index"], cell["condition"]["blocks"], summary["measure"]) == ([1, 1], "1", "clip_image")
    alone = Engine("other").generate(Options(model="mini-flux", prompt="a red boat", steps=2, **cell["condition"]))
    assert gap(Image.open(tmp_path / "map" / cell["image"]), alone.image) <= 1
    assert {"sweep.csv", "sweep.png", "sweep.pdf"} <= {path.name for path in (tmp_path / "map").iterdir()}


def test_a_study_its_prompts_and_its_report_which_needs_no_torch(run, tmp_path):
    (tmp_path / "prompts.csv").write_text("Prompt;Category\na red boat;x\na blue car;x\na tree;y\n")
    assert json.loads(run("prompts prompts.csv --json").stdout)[2] == {"prompt": "a tree", "category": "y"}
    study = (
        'model = "mini-sd"\nprompts = "prompts.csv"\nseeds = 2\nsteps = 2\n[[conditions]]\nname = "pads"\nkeep = '
        '"pads"\n'
    )
    (tmp_path / "s.toml").write_text(study)
    assert "12 images" in run("study s.toml --workspace w --dry-run").stderr
    with pytest.raises(PadtoneError, match="has no study"):
        run("report w")
    assert "mini-clip" in run("study s.toml --workspace w").stdout
    without_torch = "import sys; sys.modules.update(torch=None, transformers=None)"
    done = padtone("report", "w", "--json", "--out", "out", before=without_torch)
    full, pads = json.loads(done.stdout)
    assert (full["condition"], pads["n"], full["kid"]["value"]) == ("full", 6, 0)
    assert pads["clip_text"]["low"] < pads["clip_text"]["value"] < full["clip_text"]["value"]
    assert (tmp_path / "out/report.html").exists()
    assert padtone("--help", before=without_torch).returncode == 0
    with pytest.raises(PadtoneError, match="is no workspace"):
        run("report nowhere")
    assert not (tmp_path / "nowhere").exists()


def test_a_dry_run_refuses_a_device_that_is_not_here(run, monkeypatch):
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    line = "study encoder --model mini-sd --first 1 --seeds 1 --workspace w --dry-run --device"
    with pytest.raises(PadtoneError, match="no device 'cuda'"):
        run(f"{line} cuda")
    assert "4 images" in run(f"{line} cpu").stderr
    # A dry run joins no cluster, so it cannot know the workers' devices.
    assert "4 images" in run(f"{line} cuda --cluster tcp://127.0.0.1:1").stderr
