"""The other values of each prompt's JSON record, by their paths of keys."""

import json
from collections.abc import Hashable, Iterator
from typing import Any

from padtone_engine.prompts.files.json_paths import Node
from padtone_engine.prompts.files.limits import MAX_NAME_CHARACTERS
from padtone_engine.prompts.files.names import folded

_Path = tuple[str, ...]
Values = dict[Hashable, str]


def read_fields(leaves: list[Node]) -> tuple[list[Values], dict[Hashable, str], set[Node]]:
    """Each prompt's values, the name of each of their paths, and the objects that they are from."""
    paths: dict[_Path, _Path] = {}

    def values_of(record: Any, prompt_keys: _Path, leaf: Node) -> Values:
        values = dict(_flattened(record, (), prompt_keys))
        # The category's key may be in an object around the record.
        source, category = leaf.category
        if source not in ("", "category") and source not in map(folded, record):
            values[(source,)] = category.strip()
        return {
            paths.setdefault(path, path): value
            for path, value in values.items()
            if len(path) > 1 or folded(path[0]) != "category" or (value and source != "category")
        }

    if table := _table_of_columns(leaves):
        node, rows = table
        found = [values_of(row, leaf.keys[len(node.keys) :][:1], leaf) for row, leaf in zip(rows, leaves, strict=True)]
        records = {node}
    else:
        # The prompts of one record share its values.
        shared: dict[Node, Values] = {}
        found = []
        for leaf in leaves:
            if (record := _record(leaf)) and record not in shared and (leaf.value or "").strip():
                shared[record] = values_of(record.value, leaf.keys[len(record.keys) :], leaf)
            found.append(shared.get(record, {}) if record else {})
        records = {record for leaf in leaves if (record := _record(leaf))}
    # The least nested come first, so that a long list of numbers does not crowd them out.
    names: dict[Hashable, str] = {
        path: ".".join(key.strip()[: MAX_NAME_CHARACTERS + 1] for key in path) for path in sorted(paths, key=len)
    }
    return found, names, records


def _record(leaf: Node) -> Node | None:
    """A file of one object is a record too, as JSON Lines with one line is."""
    if leaf.is_listed or "*" in leaf.keys or not leaf.parent:
        return leaf.record
    while leaf.parent:
        leaf = leaf.parent
    return leaf


def _table_of_columns(leaves: list[Node]) -> tuple[Node, list[dict[str, Any]]] | None:
    """The object and its rows, if it holds the prompts as one of several columns of the same rows."""
    own = leaves[0].parent if leaves and leaves[0].is_listed and not leaves[0].record else None
    if not (own and own.parent and isinstance(own.parent.value, dict)) or own.keys[-1] == "*":
        return None
    if len(own.value) != len(leaves) or any(leaf.parent is not own for leaf in leaves):
        return None
    rows, columns = _members(own.value).keys(), {name: _members(cells) for name, cells in own.parent.value.items()}
    if any(cells.keys() != rows for cells in columns.values()):
        return None
    return own.parent, [{name: cells[row] for name, cells in columns.items()} for row in rows]


def _members(value: Any) -> dict[str, Any]:
    if isinstance(value, list):
        return {str(index): item for index, item in enumerate(value)}
    return value if isinstance(value, dict) else {}


def _flattened(value: Any, path: _Path, prompt_keys: _Path) -> Iterator[tuple[_Path, str]]:
    """Without the prompts, which are under `prompt_keys`."""
    if not isinstance(value, dict | list):
        yield path, json.dumps(value) if isinstance(value, bool) else (value or "").strip()
    for key, member in _members(value).items():
        if not prompt_keys or (folded(key) or '""') != prompt_keys[0]:
            yield from _flattened(member, (*path, key), ())
        elif len(prompt_keys) > 1 and isinstance(member, dict):
            yield from _flattened(member, (*path, key), prompt_keys[1:])
