import subprocess
import sys

import pytest


@pytest.mark.parametrize(
    "module", ["padtone_engine.core.options", "padtone_engine.planning.study", "padtone_gui.shell.window"]
)
def test_a_script_may_import_pydantic_and_then_qt_before_padtone(module):
    command = [sys.executable, "-c", f"import pydantic, PySide6.QtCore, {module}"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
