"""Times each command from its start, on small and large inputs: `python -m tests.benchmarks.commands`."""

import shlex
import tempfile
import time
from pathlib import Path

from tests.support.commands import padtone

BOAT = "--model mini-flux --prompt 'a red boat' --workspace w --force"
LINES = [
    "--help",
    "tokens --model mini-flux --prompt 'a red boat'",
    "prompts padtone-500",
    "prompts large.csv --model mini-sd",
    f"generate {BOAT} --out a.png",
    f"generate {BOAT} --out a.png",
    f"attention {BOAT} --out a.pdf",
    f"attention {BOAT} --size 512 --length 512 --steps 2 --out a.npz",
    f"grid {BOAT} --seeds 3 --out a.pdf",
    f"grid {BOAT} --seeds 64 --out a.pdf",
    f"sweep {BOAT} --over blocks,steps --out map",
    *(f"audit --model {model} --workspace w" for model in ("mini-flux", "mini-sd", "mini-ldm")),
    "study encoder --model mini-sd --seeds 1 --workspace w",
    "report w",
    "report w --out report",
]

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "large.csv").write_text(
            "prompt\n" + "".join(f"a red boat number {index}\n" for index in range(100_000))
        )
        for line in LINES:
            started = time.perf_counter()
            padtone(*shlex.split(line), cwd=folder, check=True)
            print(f"{time.perf_counter() - started:6.2f} s  {line.replace(BOAT, '…')}", flush=True)
