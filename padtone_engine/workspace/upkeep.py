"""How much room a workspace takes, and how to get it back."""

import json
import os
from contextlib import ExitStack, suppress
from typing import get_args

from padtone_engine.planning.study import Kind
from padtone_engine.workspace.index import INDEX_NAME
from padtone_engine.workspace.ledger import ITEMS, Ledger, study_names
from padtone_engine.workspace.locks import running
from padtone_engine.workspace.store import HistoryEntry, Workspace


def disk_use(workspace: Workspace) -> dict[str, int]:
    use = {"images": 0, "attention": 0, "index": (workspace.folder / INDEX_NAME).stat().st_size}
    for part in ("images", "attention"):
        for folder in (workspace.folder / part).glob("??"):
            with suppress(OSError), os.scandir(folder) as files:  # a file may be renamed under the scan
                use[part] += sum(file.stat().st_size for file in files)
    return use


def delete_history(workspace: Workspace, entry: HistoryEntry | None = None) -> None:
    """One entry of the history as it was shown, or all. An image that another entry or a study also has stays."""
    with workspace.index() as index:
        if entry is None:
            rows = index.execute("DELETE FROM history RETURNING key").fetchall()
        else:
            rows = index.execute(
                "DELETE FROM history WHERE options = ? AND key IN (SELECT value FROM json_each(?)) RETURNING key",
                (entry.options.model_dump_json(exclude={"seed"}, exclude_none=True), json.dumps(list(entry.keys))),
            ).fetchall()
    _delete_unused(workspace, [key for (key,) in rows])


def delete_study(workspace: Workspace, name: str) -> None:
    """An image that the history or another study also has stays."""
    with ExitStack() as locks:
        names = study_names(workspace, get_args(Kind))
        for each in names:  # one that is running may be about to use what would be deleted
            locks.enter_context(running(workspace, each))
        doomed, others = Ledger(workspace, name), [Ledger(workspace, other) for other in names if other != name]
        with workspace.index() as index:
            index.execute("CREATE TEMP TABLE kept (id INTEGER PRIMARY KEY)")
            for ledger in others:
                for variant in ledger.record.variants:
                    index.execute(f"INSERT OR IGNORE INTO kept SELECT items.id FROM {ITEMS}", ledger.scope(variant))
            # A causal map stands for the earlier ones that it replaced, whose images no list shows any more.
            if doomed.record.kind != "sweep":
                arms = json.dumps([arm for variant in doomed.record.variants for arm in variant.arms])
                index.execute(
                    "INSERT OR IGNORE INTO kept SELECT id FROM items WHERE arm NOT IN (SELECT value FROM json_each(?))",
                    (arms,),
                )
            index.execute("DELETE FROM scores WHERE item NOT IN kept")
            keys = [key for (key,) in index.execute("DELETE FROM items WHERE id NOT IN kept RETURNING key") if key]
            for table, column in (("summaries", "study"), ("study_prompts", "study"), ("studies", "id")):
                index.execute(f"DELETE FROM {table} WHERE {column} = ?", (doomed.id,))
            if doomed.record.kind == "sweep":
                wanted = [arm for ledger in others for variant in ledger.record.variants for arm in variant.arms]
                index.execute(
                    "DELETE FROM drafts WHERE arm NOT IN (SELECT value FROM json_each(?))", (json.dumps(wanted),)
                )
            used = "SELECT prompt FROM study_prompts UNION SELECT prompt FROM items UNION SELECT prompt FROM drafts"
            index.execute(f"DELETE FROM prompts WHERE id NOT IN ({used})")
        _delete_unused(workspace, keys)


def _delete_unused(workspace: Workspace, keys: list[str]) -> None:
    with workspace.index() as index:
        gone = index.execute(
            """DELETE FROM results WHERE key IN (SELECT value FROM json_each(?))
               AND NOT EXISTS (SELECT 1 FROM history WHERE history.key = results.key)
               AND NOT EXISTS (SELECT 1 FROM items WHERE items.key = results.key) RETURNING key""",
            (json.dumps(keys),),
        ).fetchall()
        index.executemany("DELETE FROM features WHERE key = ?", gone)
        for column in ("key", "reference"):
            index.executemany(f"DELETE FROM measurements WHERE {column} = ?", gone)
        index.execute("DELETE FROM token_sets WHERE digest NOT IN (SELECT tokens FROM results)")
    for (key,) in gone:
        for path in (workspace.image_path(key), workspace.attention_path(key)):
            path.unlink(missing_ok=True)
    with workspace.index() as index:
        free, pages = (index.execute(f"PRAGMA {name}").fetchone()[0] for name in ("freelist_count", "page_count"))
        if 2 * free > pages:
            index.execute("VACUUM")
