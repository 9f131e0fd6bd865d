"""The manual's examples run, page by page, and its links lead somewhere."""

import re
import shlex
from pathlib import Path

import pytest
from typer.testing import CliRunner

from padtone_engine import list_models
from padtone_engine.cli.main import app

ROOT = Path(__file__).parents[2]
PAGES = {path: path.read_text(encoding="utf-8") for path in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))}
BLOCKS = {path: re.findall(r"```(sh|toml|python)\n(.*?)```", text, re.DOTALL) for path, text in PAGES.items()}


@pytest.mark.parametrize("page", [path for path, blocks in BLOCKS.items() if blocks], ids=lambda path: path.name)
def test_the_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for language, block in BLOCKS[page]:
        if language == "python":
            exec(block, {})
        elif language == "toml":
            Path(block.split()[1]).write_text(block)
        for line in re.findall(r"^(?:\.venv/bin/)?padtone (.*)", block.replace("\\\n", ""), re.MULTILINE):
            assert CliRunner().invoke(app, shlex.split(line), catch_exceptions=False).exit_code == 0, line
    assert list(tmp_path.iterdir())


def test_every_link_has_its_target():
    for page, text in PAGES.items():
        for file, heading in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", re.sub("`.*?`", "", text)):
            target = (page.parent / file).resolve() if file else page
            headings = re.findall(r"^#+ (.*)", PAGES.get(target, ""), re.MULTILINE)
            assert target.exists(), (page, file)
            assert not heading or heading in [
                re.sub(r"[^\w -]", "", one.lower()).replace(" ", "-") for one in headings
            ], (page, heading)


def test_every_catalogue_model_and_command_is_documented():
    assert [entry.name for entry in list_models() if f"`{entry.name}`" not in PAGES[ROOT / "docs/models.md"]] == []
    names = [command.callback.__name__ for command in app.registered_commands]
    assert [name for name in names if f"`padtone {name} " not in PAGES[ROOT / "docs/commands.md"]] == []
