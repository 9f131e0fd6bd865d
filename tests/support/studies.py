import sqlite3
from contextlib import closing

from padtone_engine import Study

PROMPTS = ["a red house left of a blue boat", "a yellow car at night", "a green tree on sand", "a red rocket in snow"]


def small_study(**changes):
    return Study.model_validate({"model": "mini-sd", "prompts": PROMPTS, "seeds": 2, "steps": 2} | changes)


def query(workspace, sql):
    with closing(sqlite3.connect(workspace / "padtone.sqlite", timeout=30)) as index:
        return index.execute(sql).fetchall()


def images_in(workspace):
    return {path.name: path.read_bytes() for path in workspace.glob("images/*/*.png")}


def numbers(report):
    """Every figure of the report, in one flat list."""
    estimates = [estimate for row in report.rows for estimate in (row.clip_text, row.clip_image, row.kid)]
    return [row.n for row in report.rows] + [value for one in estimates for value in (one.value, one.low, one.high)]
