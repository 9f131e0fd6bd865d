"""All that needs a GPU, the most useful first: `python -m tests.benchmarks.gpu [STEP ...]`."""

import subprocess
import sys
from pathlib import Path

SPEED = ["-m", "tests.benchmarks.speed"]
CUDA_TESTS = sorted(map(str, Path("tests/engine").glob("test_cuda*.py")))
STEPS = {
    "tests": ["-m", "pytest", "-p", "no:pytest-qt", "-o", "addopts=--import-mode=importlib", "-q", *CUDA_TESTS],
    "flux": [*SPEED, "flux", "--parts", "spans,capture,profile,study,draft,map,floor", "--tokens", "8"],
    "sd3": [*SPEED, "sd3", "--tokens", "8"],
    "sdxl": [*SPEED, "sdxl", "--dtype", "float16", "--tokens", "4"],
}

if __name__ == "__main__":
    failed = [name for name in sys.argv[1:] or STEPS if subprocess.run([sys.executable, *STEPS[name]]).returncode]
    sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)
