import subprocess
import sys

_MAIN = "from padtone_engine.cli.main import main; main()"


def padtone(*arguments, before="", **options):
    """Runs the command line in a process of its own."""
    command = [sys.executable, "-c", f"{before}\n{_MAIN}", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=300, **options)
