"""Works the window hard, and fails on a stale picture, an error or a process left behind.

`python -m tests.benchmarks.stress [MINUTES]` ends with a study of that length. It needs a display or xvfb-run.
"""

import sys
import tempfile
from pathlib import Path
from random import Random

import psutil

from padtone_engine import Study
from tests.benchmarks.screen import Screen

MODELS = ["mini-flux", "mini-sd", "mini-ldm"]


def main(folder, minutes):
    errors, rng, user = [], Random(0), Screen(folder)
    sys.excepthook = lambda *error: (errors.append(error), sys.__excepthook__(*error))
    controller, centre = user.controller, user.window.centre

    def check(name):
        controller.generate()
        user.settle()
        cells = [cell for column in controller.board.columns for cell in column.cells if cell.wanted]
        assert all(cell.shown.options == cell.wanted and not cell.stale for cell in cells)
        assert not errors and not user.notice, user.notice
        user.rest(2)
        print(f"after {name}: window and children take {user.memory()} MB", flush=True)

    check("the start")
    for turn in range(2):
        for _ in range(250):
            user.drag(rng.randrange(32), rng.randrange(32))
            controller.change(level=rng.choice(["input", "encoder", "diffusion"]))
            user.rest(rng.random() * 0.12)
        check(f"{250 * (turn + 1)} drags")
    controller.change(span="pads")
    for turn in range(2):
        for index in range(10):
            controller.change(model=MODELS[index % 3], seeds=(turn, index + 2))
            user.rest(rng.random() * 1.2)
        check(f"{10 * (turn + 1)} model switches")
    starts = [
        (controller.generate, controller),
        (centre.images.run_examples, centre.images.running),
        (centre.causal.run, centre.causal.running),
        (centre.audit.run, centre.audit.running),
        (lambda: centre.study.start(Study(model=MODELS)), centre.study.running),
    ]
    for seed, (delay, (start, job)) in enumerate(
        (delay, pair) for delay in (0, 0.01, 0.05, 0.2, 0.6, 2) for pair in starts
    ):
        controller.change(seeds=(100 + seed,))
        start()
        user.rest(delay)
        job.cancel()
    check("30 cancels")
    user.open_tab("study").start(Study(name="long", model=MODELS, seeds=100))
    for minute in range(minutes):
        user.rest(60)
        if minute % 10 == 0 or minute == minutes - 1:
            check(f"{minute + 1} min of a study, {centre.study.report.finished:,} images")
    assert centre.study.running.activity and not centre.study.job.problem
    children = [
        child
        for child in psutil.Process().children(recursive=True)
        if "resource_tracker" not in " ".join(child.cmdline())
    ]
    user.window.close()
    assert not any(child.is_running() for child in children)
    print("quit during the study, and no process is left")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), int(sys.argv[1]) if sys.argv[1:] else 60)
