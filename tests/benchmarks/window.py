"""Times the window as a user meets it: `python -m tests.benchmarks.window`. It needs a display or xvfb-run."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

DRAGS = [(1, 2), (6, 7), (9, 9), (11, 11), (13, 20), (1, 1), (6, 6), (0, 7)]


def measure(launched, folder):
    from padtone_engine.core.tokens import Position
    from padtone_engine.planning.study import Study
    from tests.benchmarks.screen import Screen

    user = Screen(folder)
    window, board, centre = user.window, user.controller.board, user.window.centre
    print(f"window on screen after {time.time() - launched:.2f} s")
    with user.timing("then the strip"):
        user.wait(lambda: window.selection.strip.tokens)
    with user.timing("then the first picture"):
        user.wait(lambda: board.columns[0].cells[0].shown)
    with user.timing("then every score"):
        user.wait(lambda: len(centre.scoring.scores) == 12)

    def drags(name, spans):
        delays = []
        with user.timing(f"8 drags, {name}"):
            for start, end in spans:
                user.wait(lambda: not user.controller.activity)
                user.rest(0.3)
                released = time.perf_counter()
                user.drag(start, end)
                user.wait(lambda: (cell := board.columns[-1].cells[0]).shown and not cell.stale)
                delays.append(time.perf_counter() - released)
        print(f"  release to picture: median {1000 * median(delays):.0f} ms, worst {1000 * max(delays):.0f} ms")

    for level in ("encoder", "diffusion"):
        user.controller.change(level=level, span="")
        drags(level, DRAGS)
    user.controller.change(span="")
    with user.timing("example prompts, 240 images"):
        centre.images.run_examples()
        user.wait(lambda: (report := centre.images.statistics.report) and report.finished == report.record.images)
    study = user.open_tab("study")
    study.start(Study(model="mini-flux"))
    with user.timing("15 s of a study, on show"):
        user.rest(15)
    user.open_tab("images")
    drags("during the study", [(start, end + 1) for start, end in DRAGS])
    study.running.cancel()
    with user.timing("causal map of blocks × steps, 222 images"):
        causal = user.open_tab("causal")
        user.pick(causal.over, ("blocks", "steps"))
        causal.run()
        user.wait(lambda: not causal.running.activity)
    user.open_tab("images")
    with user.timing("switch to mini-sd, to its first picture"):
        user.controller.change(model="mini-sd", span="")
        user.wait(lambda: not board.columns[0].cells[0].stale)

    user.controller.change(model="mini-flux", length=512, size="512", steps=2, seeds=(0,), level="encoder")
    user.settle()
    window.grid.choose(0, 0)
    with user.timing("open the attention tab, 512 rows"):
        user.open_tab("attention")
        user.wait(lambda: centre.attention.maps.chart)
        user.rest(0.05)
    with user.timing("point at each of 512 tokens, 64×64 maps"):
        for row in range(512):
            window.selection.strip.hovered.emit(Position("t5", row))
            user.app.processEvents()
            user.app.processEvents()
    with user.timing("select 32 spans in the strip, 512 rows"):
        for row in range(32):
            window.selection.strip.previewed.emit(frozenset(Position("t5", index) for index in range(16 * row + 1)))
            user.app.processEvents()
            user.app.processEvents()
    window.close()


if __name__ == "__main__":
    if sys.argv[1:]:
        with tempfile.TemporaryDirectory() as scratch:
            measure(float(sys.argv[1]), Path(scratch))
    else:  # a new interpreter, so that its start counts
        subprocess.run([sys.executable, "-m", "tests.benchmarks.window", str(time.time())], check=True)
