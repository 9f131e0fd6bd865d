"""Times a workspace of 200,000 results: `python -m tests.benchmarks.workspace`. It needs a display or xvfb-run.

Its rows are a real study's, repeated over 5,000 prompts with random features of CLIP's and Inception's widths.
"""

import subprocess
import sys
import tempfile
import time
from io import BytesIO
from pathlib import Path

import numpy as np
from PIL import Image

from padtone_engine.core.scorers import Source, Sources
from padtone_engine.prompts.files import Prompt
from padtone_engine.statistics.kid import RunningKid
from padtone_engine.statistics.report import reports
from padtone_engine.workspace.ledger import Item, Ledger, arm_ids
from padtone_engine.workspace.store import Workspace

MODELS, PROMPTS, SEEDS = 10, 500, 10
_MAIN = [sys.executable, "-c", "from padtone_engine.cli.main import main; main()"]


def fill(folder):
    subprocess.run(
        [*_MAIN, "study", "encoder", "--model", "mini-sd", "--first", "1", "--seeds", "1", "--workspace", folder],
        check=True,
        capture_output=True,
    )
    workspace, rng, thumbnail = Workspace(folder), np.random.default_rng(0), BytesIO()
    real = Ledger(workspace, "encoder (mini-sd)").record
    Image.fromarray(rng.integers(0, 255, (16, 16, 3), np.uint8)).resize((128, 128)).save(thumbnail, "JPEG", quality=88)
    sources = Sources(clip=Source(label="random", id="clip"), kid=Source(label="random", id="kid"))
    variants = [
        real.variants[0].model_copy(
            update={
                "label": f"model {model}",
                "sources": sources,
                "arms": arm_ids(workspace, [f"{model} {arm}" for arm in range(4)]),
            }
        )
        for model in range(MODELS)
    ]
    study = real.study.model_copy(
        update={"name": "large", "seeds": SEEDS, "model": tuple(one.label for one in variants)}
    )
    record = real.model_copy(update={"study": study, "prompts": PROMPTS, "variants": tuple(variants)})
    ledger = Ledger.begin(
        workspace, record, [Prompt(prompt=f"prompt {index}", category=f"kind {index % 8}") for index in range(PROMPTS)]
    )
    for variant in variants:
        cases = [(arm, prompt, seed) for seed in range(SEEDS) for prompt in ledger.prompts() for arm in variant.arms]
        keys = [rng.bytes(32).hex() for _ in cases]
        with workspace.index() as index:
            row = index.execute("SELECT request, tokens, provenance FROM results").fetchone()
            index.executemany(
                "INSERT INTO results VALUES (?, ?, ?, ?, ?, 0)", [(key, *row, thumbnail.getvalue()) for key in keys]
            )
        workspace.add_features(
            {
                name: dict(zip(keys, rng.random((len(keys), width), np.float32), strict=True))
                for name, width in (("clip", 768), ("kid", 2048))
            }
        )
        ledger.add(Item(*case, 0, "done", key) for case, key in zip(cases, keys, strict=True))
        ledger.add_scores(variant, [(one.item, *rng.random(3)) for one in ledger.unscored(variant)])


def kid_update():
    rng, kid, times = np.random.default_rng(0), RunningKid(), []
    kid.add(*rng.random((2, 5000, 2048), np.float32), np.arange(5000) % 500, np.zeros(5000, int))
    for prompt in range(21):
        started = time.perf_counter()
        kid.add(*rng.random((2, 1, 2048), np.float32), [prompt], [0])
        kid.estimate()
        times.append(time.perf_counter() - started)
    print(f"KID update with 5,000 pairs of 2,048 features: median {1000 * np.median(times):.0f} ms")


def look(folder):
    launched = time.perf_counter()
    from tests.benchmarks.screen import Screen

    user = Screen(folder, live=False)
    tab = user.open_tab("study")
    gallery, bar = tab.gallery, tab.gallery.verticalScrollBar()

    def is_filled():
        return len(gallery.items) and all(int(gallery.items[place]) in gallery.tiles for place in gallery._visible)

    user.wait(lambda: tab.statistics.bars.chart and is_filled())
    print(f"launch to statistics and a full gallery: {time.perf_counter() - launched:.2f} s")
    user.rest(8)  # the other processes finish their imports
    with user.timing("sort 20,000 images by effect"):
        user.pick(tab.ordering, "clip_text")
        user.wait(is_filled)
    for turn in range(3):
        with user.timing("scroll past 5,000 images, reading each"):
            for _ in range(5000 // len(gallery._visible)):
                bar.setValue(bar.value() + bar.pageStep())
                user.wait(is_filled)
        print(f"  memory of window and children after pass {turn + 1}: {user.memory()} MB")
    user.window.close()


def main():
    kid_update()
    with tempfile.TemporaryDirectory() as folder:
        fill(folder)
        started = time.perf_counter()
        count = sum(report.finished for report in reports(folder))
        print(
            f"all statistics of {count:,} results from their features, as a study does on its way: "
            f"{time.perf_counter() - started:.0f} s"
        )
        started = time.perf_counter()
        subprocess.run([*_MAIN, "report", folder], check=True, capture_output=True)
        print(f"padtone report: {time.perf_counter() - started:.2f} s", flush=True)
        subprocess.run([sys.executable, "-m", "tests.benchmarks.workspace", folder], check=True)


if __name__ == "__main__":
    look(Path(sys.argv[1])) if sys.argv[1:] else main()
