"""The benchmark's two sides do the same work. Nothing here asserts a time."""

import pytest
from typer.testing import CliRunner

from padtone_engine import Options
from padtone_engine.benchmark.trials import Trials
from padtone_engine.cli.main import app
from padtone_engine.core.result import ignore
from tests.support.images import gap


@pytest.mark.parametrize(
    ("name", "sampler"), [("sd1", "euler-a"), ("sdxl", None), ("sd3", None), ("klein-base", None), ("pixart", None)]
)
def test_the_script_makes_padtones_images(tiny, tmp_path, name, sampler):
    options = Options(model=str(tiny(name)), prompt="a red boat", steps=2, size="32", sampler=sampler)
    trials = Trials(options, "none", tmp_path, ignore)
    for condition in ({"replace": "1:", "blocks": "0:2", "during": "0"}, {"keep": "pads"}):
        ours = trials.ours(level="diffusion", **condition)
        assert gap(trials.theirs(**condition), ours) <= 1 < gap(ours, trials.ours())


def test_the_command_prints_every_ratio_or_says_why_not():
    def run(minutes):
        arguments = f"bench --model mini-sd --steps 1 --size 16 --length 16 --minutes {minutes}".split()
        return CliRunner().invoke(app, arguments, catch_exceptions=False).stdout.splitlines()

    heading, *lines = run(9)
    assert "cpu" in heading and "Both sides" in heading
    assert len(lines) == 7 and sum("×  " in line for line in lines) == 6
    assert max(float(line.split("differ by ")[1].split()[0]) for line in lines if "differ by" in line) < 0.1
    assert ["left out" in line for line in run(1e-9)[1:]] == [True] * 5
