"""Gathers the values of a JSON document by their path of keys."""

import re
from collections import defaultdict
from typing import Any, NamedTuple

from padtone_engine.spec.errors import PadtoneError
from padtone_engine.spec.prompt_files.limits import MAX_DEPTH, MAX_VALUES, over_limit
from padtone_engine.spec.prompt_files.names import CATEGORY_NAMES, Match, folded, has_letters, match

# Stands in a path for keys that are ids or the names of groups.
ANY = "*"
Keys = tuple[str, ...]


class Scope(NamedTuple):
    """What a value takes from the objects and lists around it."""

    place: str = ""
    keys: Keys = ()
    group: str = ""
    category: str = ""
    is_repeated: bool = False
    record: int | None = None


class Leaf(NamedTuple):
    value: str | bool | None
    scope: Scope


def label(keys: Keys) -> str:
    return ".".join(keys) or ANY


class Survey:
    def __init__(self) -> None:
        self.fields: dict[Keys, list[Leaf]] = defaultdict(list)
        self._records: list[Scope] = []
        self._values = 0

    def visit(self, value: Any, scope: Scope, depth: int) -> None:
        self._values += 1
        if self._values > MAX_VALUES:
            raise over_limit(MAX_VALUES, "values")
        if depth > MAX_DEPTH:
            raise over_limit(MAX_DEPTH, "levels of nesting")
        if isinstance(value, dict) and value:
            value = _columns_as_rows(value)
        if isinstance(value, list) and value:
            self.visit_items([(f"{scope.place}[{index}]", item) for index, item in enumerate(value)], scope, depth)
        elif isinstance(value, dict) and value:
            self._visit_object(value, scope, depth)
        else:
            self.fields[scope.keys].append(Leaf(value if isinstance(value, str | bool) else None, scope))

    def visit_items(self, items: list[tuple[str, Any]], scope: Scope, depth: int) -> None:
        names: list[str] = []
        if items and all(isinstance(item, list) for _, item in items) and _is_header(items[0][1]):
            names, items = items[0][1], items[1:]
        for place, item in items:
            if isinstance(item, list) and not any(isinstance(cell, dict) for cell in item):
                item = {names[at] if at < len(names) else str(at + 1): cell for at, cell in enumerate(item)}
            self._visit_item(item, scope._replace(place=place, is_repeated=True), depth)

    def check_records(self, leaves: list[Leaf]) -> None:
        """Refuses an object that lacks the prompt which its neighbours have."""
        holders = {leaf.scope.record for leaf in leaves}
        kinds = {(self._records[index].keys, self._records[index].group) for index in holders if index is not None}
        lacking = [
            scope.place
            for index, scope in enumerate(self._records)
            if index not in holders and (scope.keys, scope.group) in kinds
        ]
        if lacking:
            raise PadtoneError(f"The object at {lacking[0]} has no {label(leaves[0].scope.keys)!r}, as others do.")
        strays = (leaf for keys in {keys for keys, _ in kinds} for leaf in self.fields.get(keys, []) if leaf.value)
        if stray := next((leaf for leaf in strays if (leaf.scope.keys, leaf.scope.group) in kinds), None):
            raise PadtoneError(f"The value at {stray.scope.place} is not an object, as its neighbours are.")

    def _visit_item(self, item: Any, scope: Scope, depth: int) -> None:
        if isinstance(item, dict) and item:
            scope = scope._replace(record=len(self._records))
            self._records.append(scope)
        self.visit(item, scope, depth + 1)

    def _visit_object(self, members: dict[str, Any], scope: Scope, depth: int) -> None:
        has_ids = all(re.search(r"\d", key) for key in members)
        has_groups = len(members) > 1 and len(set(map(type, members.values()))) == 1
        is_collection = (has_ids or has_groups) and not scope.is_repeated and not any(map(match, members))
        names = {folded(key): value for key, value in members.items()}
        category = next((names[name] for name in CATEGORY_NAMES if isinstance(names.get(name), str)), scope.category)
        for key, value in members.items():
            place = f"{scope.place}{'.' * bool(scope.place)}{key:.40}"
            if not is_collection:
                keys = (*scope.keys, folded(key) or '""')
                self.visit(value, Scope(place, keys, scope.group, category, scope.is_repeated, scope.record), depth + 1)
            elif has_ids and not isinstance(value, list):
                self._visit_item(value, scope._replace(place=place, keys=(*scope.keys, ANY), is_repeated=True), depth)
            else:
                group = key if has_letters(key) and not _is_record(value) else scope.group
                self.visit(value, scope._replace(place=place, keys=(*scope.keys, ANY), group=group), depth + 1)


def _is_record(value: Any) -> bool:
    return isinstance(value, dict) and any(match(key) and isinstance(value[key], str) for key in value)


def _is_header(cells: Any) -> bool:
    is_text = isinstance(cells, list) and all(isinstance(cell, str) for cell in cells)
    return is_text and any(match(cell) is Match.EXACT or folded(cell) in ("caption", "id") for cell in cells)


def _columns_as_rows(members: dict[str, Any]) -> Any:
    """A data frame's dump as a list of rows. Any other object is returned as it is."""
    if _is_header(members.get("columns")) and isinstance(members.get("data"), list):
        return [members["columns"], *members["data"]]
    columns = list(members.values())
    has_both = any(map(match, members)) and any(folded(key) in CATEGORY_NAMES[:2] for key in members)
    if has_both and all(isinstance(cells, list) and len(cells) == len(columns[0]) for cells in columns):
        return [dict(zip(members, row, strict=True)) for row in zip(*columns, strict=True)]
    if has_both and all(isinstance(cells, dict) and cells.keys() == columns[0].keys() for cells in columns):
        return [{name: cells[index] for name, cells in members.items()} for index in columns[0]]
    return members
