"""The workspace's SQLite index: its format, and the steps from older formats to it."""

import hashlib
import json
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel

from padtone_engine.core.errors import PadtoneError
from padtone_engine.workspace.misread import was_misread

INDEX_NAME = "padtone.sqlite"
_AFTER_DAMAGE = "Copy it again from a backup, or use a new workspace. The images beside it are untouched."
_Record = TypeVar("_Record", bound=BaseModel)
# Step N takes format N to N + 1. A released step never changes.
_STEPS = (
    """
    CREATE TABLE results (
        key TEXT PRIMARY KEY, request TEXT NOT NULL, tokens TEXT NOT NULL, provenance TEXT NOT NULL,
        thumbnail BLOB NOT NULL
    );
    CREATE TABLE history (
        id INTEGER PRIMARY KEY, options TEXT NOT NULL, seed INTEGER NOT NULL, key TEXT NOT NULL REFERENCES results,
        UNIQUE (options, seed, key)
    )
    """,
    """
    CREATE TABLE token_sets (digest TEXT PRIMARY KEY, tokens TEXT NOT NULL);
    INSERT OR IGNORE INTO token_sets SELECT digest(tokens), tokens FROM results;
    UPDATE results SET tokens = digest(tokens);
    CREATE INDEX history_by_key ON history (key);
    CREATE TABLE features (extractor TEXT NOT NULL, key TEXT NOT NULL, vector BLOB NOT NULL, UNIQUE (key, extractor));
    CREATE TABLE studies (
        id INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE, record TEXT NOT NULL, started REAL NOT NULL
    );
    CREATE TABLE study_prompts (
        study INTEGER NOT NULL REFERENCES studies, prompt INTEGER NOT NULL REFERENCES prompts, category TEXT,
        position INTEGER NOT NULL, PRIMARY KEY (study, prompt)
    ) WITHOUT ROWID;
    CREATE TABLE prompts (id INTEGER PRIMARY KEY, text TEXT NOT NULL UNIQUE);
    CREATE TABLE arms (id INTEGER PRIMARY KEY AUTOINCREMENT, identity TEXT NOT NULL UNIQUE);
    CREATE TABLE items (
        id INTEGER PRIMARY KEY AUTOINCREMENT, arm INTEGER NOT NULL REFERENCES arms,
        prompt INTEGER NOT NULL REFERENCES prompts, replicate INTEGER NOT NULL, seed INTEGER NOT NULL,
        state TEXT NOT NULL, key TEXT REFERENCES results, reason TEXT, UNIQUE (arm, prompt, replicate)
    );
    CREATE INDEX items_by_key ON items (key);
    CREATE TABLE scores (
        id INTEGER PRIMARY KEY AUTOINCREMENT, item INTEGER NOT NULL REFERENCES items, scorer TEXT NOT NULL,
        clip_text REAL, clip_image REAL, pixels REAL NOT NULL, UNIQUE (item, scorer)
    );
    CREATE TABLE summaries (
        study INTEGER NOT NULL REFERENCES studies, variant INTEGER NOT NULL, stamp TEXT NOT NULL, summary TEXT NOT NULL,
        PRIMARY KEY (study, variant)
    )
    """,
    """
    ALTER TABLE results ADD COLUMN withdrawn INTEGER NOT NULL DEFAULT 0;
    UPDATE results SET withdrawn = 1, thumbnail = x'' WHERE key IN (
        SELECT key FROM history WHERE was_misread(json_extract(options, '$.model'), json_extract(options, '$.lora'))
        UNION SELECT items.key
        FROM studies, json_each(record, '$.variants') AS variant, json_each(variant.value, '$.arms') AS chosen
        CROSS JOIN items ON items.arm = chosen.value
        WHERE was_misread(json_extract(variant.value, '$.options.model'), json_extract(variant.value, '$.options.lora'))
    );
    UPDATE items SET state = 'failed', reason = 'An earlier Padtone misread its model or LoRA. Run the study again.'
    WHERE key IN (SELECT key FROM results WHERE withdrawn);
    UPDATE items SET state = 'failed', key = NULL, reason = 'The prompts of its mean changed. Run the study again.'
    WHERE arm IN (
        SELECT arm FROM items JOIN results USING (key)
        GROUP BY arm HAVING count(DISTINCT json_extract(request, '$.patch.mean_of')) > 1
    );
    DELETE FROM scores WHERE item IN (SELECT id FROM items WHERE state != 'done');
    DELETE FROM summaries
    """,
    """
    CREATE TABLE prompts_with_fields (
        id INTEGER PRIMARY KEY, text TEXT NOT NULL, fields TEXT NOT NULL DEFAULT '{}', UNIQUE (text, fields)
    );
    INSERT INTO prompts_with_fields (id, text) SELECT id, text FROM prompts;
    DROP TABLE prompts;
    ALTER TABLE prompts_with_fields RENAME TO prompts;
    CREATE TABLE measurements (
        key TEXT NOT NULL, asked TEXT NOT NULL, reference TEXT NOT NULL, value REAL, note TEXT,
        PRIMARY KEY (key, asked, reference)
    ) WITHOUT ROWID;
    CREATE INDEX measurements_by_reference ON measurements (reference);
    CREATE TABLE drafts (
        arm INTEGER NOT NULL REFERENCES arms, prompt INTEGER NOT NULL REFERENCES prompts, replicate INTEGER NOT NULL,
        change REAL, gap REAL, PRIMARY KEY (arm, prompt, replicate)
    ) WITHOUT ROWID;
    UPDATE studies SET record = with_doubled_braces(record);
    DELETE FROM summaries
    """,
)
FORMAT_VERSION = len(_STEPS)


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


@contextmanager
def transaction(folder: Path) -> Iterator[sqlite3.Connection]:
    """The journal is SQLite's default, because WAL fails on network folders."""
    try:
        with closing(sqlite3.connect(folder / INDEX_NAME, timeout=30)) as index, index:
            yield index
    except sqlite3.DatabaseError as error:
        raise PadtoneError(f"Cannot use the workspace index {folder / INDEX_NAME}: {error}.") from error


def bring_up_to_date(folder: Path) -> None:
    """All steps or none are taken, even if several programs open the folder at once."""
    with transaction(folder) as index:
        _require_whole(index, folder)
        if _version(index, folder) < FORMAT_VERSION:
            index.create_function("digest", 1, digest)
            index.create_function("was_misread", 2, cache(was_misread))
            index.create_function("with_doubled_braces", 1, _with_doubled_braces)
            index.execute("BEGIN IMMEDIATE")
            for step in _STEPS[_version(index, folder) :]:
                for statement in step.split(";"):
                    index.execute(statement)
            index.execute(f"PRAGMA user_version = {FORMAT_VERSION}")


def parsed(kind: type[_Record], text: str) -> _Record:
    """SQLite does not notice damage within a row."""
    try:
        return kind.model_validate_json(text)
    except (ValueError, PadtoneError) as error:
        raise PadtoneError(f"A row of the workspace's {INDEX_NAME} is damaged. {_AFTER_DAMAGE}") from error


def _with_doubled_braces(record: str) -> str:
    """Before format 4, a brace in a study's spans, swaps and negative prompt was only a brace."""

    def doubled(table: dict[str, Any]) -> dict[str, Any]:
        own = () if "width" in table else ("keep", "replace", "swap", "negative")  # resolved settings are no templates
        return table | {key: table[key].replace("{", "{{").replace("}", "}}") for key in own if table.get(key)}

    try:
        return json.dumps(json.loads(record, object_hook=doubled))
    except (ValueError, AttributeError):
        return record  # the damage is named when this study is read


def _require_whole(index: sqlite3.Connection, folder: Path) -> None:
    """SQLite would read the lost end of its last page as zeros."""
    index.execute("BEGIN")  # so that no other program is halfway through a write
    pages, page_size = (index.execute(f"PRAGMA {name}").fetchone()[0] for name in ("page_count", "page_size"))
    if (folder / INDEX_NAME).stat().st_size < pages * page_size:
        raise PadtoneError(f"The workspace index {folder / INDEX_NAME} is cut short. {_AFTER_DAMAGE}")
    index.rollback()


def _version(index: sqlite3.Connection, folder: Path) -> int:
    version: int = index.execute("PRAGMA user_version").fetchone()[0]
    if version > FORMAT_VERSION:
        raise PadtoneError(
            f"The workspace {folder} has format {version}, and this Padtone reads up to "
            f"{FORMAT_VERSION}. Upgrade Padtone, or choose another workspace."
        )
    return version
