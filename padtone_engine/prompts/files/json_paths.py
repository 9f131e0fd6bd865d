"""Gives each value of a JSON document its path of keys."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

from padtone_engine.prompts.files.limits import MAX_DEPTH, require_within
from padtone_engine.prompts.files.names import EXACT, category_name, folded, has_letters, match


@dataclass(slots=True, eq=False)
class Node:
    value: Any
    place: str = ""
    keys: tuple[str, ...] = ()  # with * for ids and the names of groups
    group: str = ""
    category: tuple[str, str] = ("", "")  # its key and value
    is_listed: bool = False  # in a list or under an id, at any depth
    record: "Node | None" = None  # the nearest object around it that is itself in a list or under an id
    parent: "Node | None" = None

    @property
    def name(self) -> str:
        return next((key for key in reversed(self.keys) if key != "*"), "")


def walk(node: Node, wanted: str, depth: int = 0, places: Sequence[str] = ()) -> Iterator[Node]:
    """The node and all within it. The keys in the path `wanted` are never taken for ids or groups."""
    require_within(depth, MAX_DEPTH, "levels of nesting")
    yield node
    value = _columns_as_rows(node.value) if isinstance(node.value, dict) else node.value
    if isinstance(value, list):
        names = value[0] if all(isinstance(item, list) for item in value) and value and _is_header(value[0]) else []
        for index, item in islice(enumerate(value), bool(names), None):
            if isinstance(item, list) and not any(isinstance(cell, dict) for cell in item):
                item = {names[at] if at < len(names) else str(at + 1): cell for at, cell in enumerate(item)}
            place = places[index] if places else f"{node.place}[{index}]"
            yield from walk(_listed(replace(node, value=item, place=place, parent=node)), wanted, depth + 1)
    elif isinstance(value, dict):
        has_ids = all(re.search(r"\d", key) for key in value)
        is_alike = has_ids or (len(value) > 1 and len(set(map(type, value.values()))) == 1)
        has_fields = node.is_listed or not is_alike or any(match(k) or folded(k) in wanted.split(".") for k in value)
        inner = (one if isinstance(one, dict) else {} for one in value.values())
        fits = [max((match(key) for key in one if isinstance(one[key], str)), default=0) for one in inner]
        has_records = EXACT in fits or all(fits)
        name = category_name(key for key in value if has_fields and isinstance(value[key], str))
        category = (folded(name), value[name]) if name else node.category
        for key, member in value.items():
            keys, place = (*node.keys, (folded(key) or '""') if has_fields else "*"), f"{node.place}.{key:.40}"
            child = Node(member, place.lstrip("."), keys, node.group, category, node.is_listed, node.record, node)
            if not has_fields and (has_records or (has_ids and not isinstance(member, list))):
                child = _listed(child)
            elif not has_fields and has_letters(key):
                child.group = key
            yield from walk(child, wanted, depth + 1)


def _listed(node: Node) -> Node:
    node.is_listed, node.record = True, node if isinstance(node.value, dict) else node.record
    return node


def _is_header(cells: Any) -> bool:
    is_text = isinstance(cells, list) and all(isinstance(cell, str) for cell in cells)
    return is_text and any(match(cell) == EXACT or folded(cell) in ("caption", "id") for cell in cells)


def _columns_as_rows(members: dict[str, Any]) -> Any:
    """A data frame's dump as a list of rows. Any other object is returned as it is."""
    if _is_header(members.get("columns")) and isinstance(members.get("data"), list):
        return [members["columns"], *members["data"]]
    columns = [dict(enumerate(cells)) if isinstance(cells, list) else cells for cells in members.values()]
    is_even = all(isinstance(cells, dict) and cells.keys() == columns[0].keys() for cells in columns)
    if is_even and any(map(match, members)) and {"challenge", "category"} & set(map(folded, members)):
        return [{name: cells[row] for name, cells in zip(members, columns, strict=True)} for row in columns[0]]
    return members
