import json
import os
import shlex
import signal
import subprocess
import sys
import time

import psutil
import pytest
from PIL import Image

from padtone_engine import Options
from padtone_engine.wording.commands import command, explicit_options
from tests.support.commands import padtone
from tests.support.hub import serving
from tests.support.images import gap

HOUSE = ("--model", "mini-flux", "--prompt", "a red house")


def test_models_lists_the_catalogue_without_torch():
    done = padtone("models", before="import sys; sys.modules['torch'] = None")
    assert [line.split()[0] for line in done.stdout.splitlines()][:4] == [
        "mini-flux",
        "mini-sd",
        "mini-ldm",
        "flux-schnell",
    ]


def test_tokens_as_json():
    done = padtone("tokens", *HOUSE, "--span", '"red",pads[0:1]', "--length", 6, "--json")
    (lane,) = json.loads(done.stdout)["lanes"]
    assert lane["tokens"] == ["▁a", "▁red", "▁house", "</s>", "<pad>", "<pad>"]
    assert (lane["name"], lane["prompt_length"], lane["truncated"], lane["selected"]) == ("t5", 4, False, [1, 4])


def test_tokens_as_a_table_reports_truncation_apart():
    done = padtone("tokens", *HOUSE, "--length", 3)
    assert "▁red" in done.stdout
    assert "▁house" not in done.stdout
    assert "truncated" in done.stderr


def test_the_copied_command_makes_the_same_image_without_qt(engine, tmp_path):
    how = {"replace": '"red house"', "level": "diffusion", "blocks": "1:4", "clean": "all-pads", "seed": 3}
    result = engine.generate(Options(model="mini-flux", prompt="--a red house; it's $HOME `x` 🙂", **how))
    arguments = (*shlex.split(command(explicit_options(result)))[1:], "--workspace", tmp_path / "other")
    done = padtone(*arguments, before="import sys; sys.modules['PySide6'] = None", cwd=tmp_path)
    assert (done.returncode, done.stdout) == (0, "")
    assert gap(Image.open(tmp_path / "image.png"), result.image) == 0

    (tmp_path / "image.png").write_text("precious")
    assert "--force" in padtone(*arguments, cwd=tmp_path).stderr
    assert (tmp_path / "image.png").read_text() == "precious"
    assert "from the workspace" in padtone(*arguments, "--force", cwd=tmp_path).stderr
    assert gap(Image.open(tmp_path / "image.png"), result.image) == 0


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("--model", "nope"), "Unknown model"),
        (("--keep", "40"), "out of range"),
        (("--replace", '"boat"'), "not in the prompt"),
        (("--size", "65x64"), "multiple of 8"),
        (("--length", "long"), "Invalid length"),
        (("--out", "image.jpg"), ".png"),
    ],
)
def test_a_mistake_gives_one_message(tmp_path, arguments, cause):
    done = padtone("generate", *HOUSE, "--out", "image.png", *arguments, cwd=tmp_path)
    assert (done.returncode, done.stdout, len(done.stderr.splitlines())) == (1, "", 1)
    assert cause in done.stderr
    assert not list(tmp_path.iterdir())


def test_a_hub_model_tokenizes_without_weights_then_downloads_once(tiny, engine, tmp_path, monkeypatch):
    asked = ("--model", "lab/flux", "--prompt", "a red house")
    with serving({"lab/flux": tiny("flux-dev")}, tmp_path / "hub", monkeypatch) as hub:
        assert "▁red" in padtone("tokens", *asked).stdout
        assert not [path for _, path in hub.requests if path.endswith(".safetensors")]
        done = padtone("generate", *asked, "--steps", 2, "--out", tmp_path / "a.png", "--workspace", tmp_path)
        assert done.returncode == 0, done.stderr
        hub.requests.clear()
        assert padtone("generate", *asked, "--out", tmp_path / "b.png", "--workspace", tmp_path).returncode == 0
        assert hub.requests == []
    local = engine.generate(Options(model=str(tiny("flux-dev")), prompt="a red house", steps=2))
    assert gap(Image.open(tmp_path / "a.png"), local.image) == 0


@pytest.mark.parametrize(("model", "cause"), [("lab/gated", "Accept its licence"), ("lab/absent", "Unknown model")])
def test_hub_refusals_say_what_to_do(tiny, tmp_path, monkeypatch, model, cause):
    with serving({"lab/gated": tiny("flux-dev")}, tmp_path / "hub", monkeypatch):
        done = padtone("tokens", "--model", model, "--prompt", "x")
    assert (done.returncode, len(done.stderr.splitlines())) == (1, 1), done.stderr
    assert cause in done.stderr


@pytest.mark.skipif(sys.platform == "win32", reason="needs process groups")
@pytest.mark.parametrize("moment", ["while they start", "while they work"])
def test_ctrl_c_with_workers_gives_one_message(tmp_path, moment):
    # Tests that run in the background inherit an ignored Ctrl+C.
    program = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)\n"
    program += "from padtone_engine.cli.main import main; main()"
    line = "study encoder --model mini-sd --steps 1 --scorer none --device cpu --workers 2 --workspace ."
    command = [sys.executable, "-c", program, *line.split()]
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True, start_new_session=True) as study:
        children = psutil.Process(study.pid).children
        # One of the children is multiprocessing's own.
        while not (len(children()) > 2 if moment == "while they start" else any(tmp_path.glob("images/*/*.png"))):
            assert study.poll() is None
            time.sleep(0.02)
        os.killpg(study.pid, signal.SIGINT)  # as a terminal does
        _, said = study.communicate(timeout=120)  # it returns only when the workers have gone too
    assert (study.returncode, said.splitlines()[-1]) == (130, "Stopped. The images that were stored are kept.")
    assert "Traceback" not in said and "distributed" not in said
