"""A wheel and a git URL each install outside the checkout, and do the main job offline."""

import json
import os
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_padtone_runs_a_study_offline(tmp_path, source):
    def run(*command):
        places = {"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path / "hub"), "XDG_DATA_HOME": str(tmp_path / "data")}
        done = subprocess.run(
            list(map(str, command)), cwd=tmp_path, env=os.environ | places, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    if source == "wheel":
        run(sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "--no-build-isolation", "--no-index", ROOT)
    elif not (ROOT / ".git").exists():
        pytest.skip("needs a git checkout")
    venv.create(home := tmp_path / "env", symlinks=os.name != "nt")
    scripts, packages = (
        Path(sysconfig.get_path(name, "venv", {"base": home, "platbase": home})) for name in ("scripts", "purelib")
    )
    # The dependencies are lent from this environment. Its link to the checkout is not.
    (packages / "lent.pth").write_text(sysconfig.get_path("purelib"))
    wanted = next(tmp_path.glob("*.whl")) if source == "wheel" else f"git+{ROOT.as_uri()}"
    run(
        scripts / "python",
        "-m",
        "pip",
        "install",
        "-q",
        "--no-deps",
        "--no-build-isolation",
        "--no-index",
        "--ignore-installed",
        wanted,
    )

    assert str(home) in run(scripts / "python", "-c", "import padtone_gui.shell.window as w; print(w.__file__)")
    models = [word for name in ("mini-flux", "mini-sd", "mini-ldm") for word in ("--model", name)]
    run(
        scripts / "padtone",
        "study",
        "diffusion",
        *models,
        "--first",
        3,
        "--seeds",
        1,
        "--steps",
        2,
        "--workspace",
        "results",
    )
    rows = json.loads(run(scripts / "padtone", "report", "results", "--json"))
    assert [(row["n"], row["kid"]["low"] is None) for row in rows] == [(3, False)] * 12
    if sys.platform == "linux":
        run(scripts / "padtone-gui", "--install-launcher")
        assert f'Exec="{scripts}/padtone-gui"' in (tmp_path / "data/applications/padtone.desktop").read_text()
