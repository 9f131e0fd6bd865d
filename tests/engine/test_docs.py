import re
from pathlib import Path

from padtone_engine import list_models

DOCS = Path(__file__).parents[2] / "docs"


def test_the_python_example_runs(tmp_path, monkeypatch):
    (example,) = re.findall(r"```python\n(.*?)```", (DOCS / "commands.md").read_text(encoding="utf-8"), re.DOTALL)
    monkeypatch.chdir(tmp_path)
    exec(example, {})
    assert (tmp_path / "pads.png").exists()


def test_every_catalogue_model_is_documented():
    page = (DOCS / "models.md").read_text(encoding="utf-8")
    assert [entry.name for entry in list_models() if f"`{entry.name}`" not in page] == []
