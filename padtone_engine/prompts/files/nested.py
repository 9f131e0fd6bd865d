"""JSON and JSON Lines: which path of keys holds the prompts."""

import json
import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

from padtone_engine.core.errors import PadtoneError
from padtone_engine.prompts.files.findings import Entry, Findings
from padtone_engine.prompts.files.json_fields import read_fields
from padtone_engine.prompts.files.json_paths import Node, walk
from padtone_engine.prompts.files.limits import MAX_DEPTH, MAX_VALUES, require_within
from padtone_engine.prompts.files.names import EXACT, ambiguous, folded, has_letters, match


def read_json(text: str, column: str | None) -> Findings:
    documents, wanted = list(islice(_documents(text), MAX_VALUES)), folded(column or "")
    lines = [line for line, _ in documents if len(documents) > 1]
    root = Node(documents[0][1] if len(documents) == 1 else [value for _, value in documents])
    nodes = list(islice(walk(root, wanted, places=lines), MAX_VALUES + 1))
    require_within(len(nodes), MAX_VALUES, "values")
    fields: dict[str, list[Node]] = {}
    for node in nodes:
        if not (node.value and isinstance(node.value, dict | list)):
            fields.setdefault(".".join(node.keys) or "*", []).append(node)
    leaves = fields.pop(path := _choose(fields, wanted), [])
    records, kinds = {one.record for one in leaves}, {(one.record.keys, one.group) for one in leaves if one.record}
    for node in nodes:
        is_item = node.record is node or isinstance(node.value, str | bool)
        if is_item and node.value and (node.keys, node.group) in kinds and node not in records:
            fault = f"has no {path!r}" if node.record is node else "is not an object"
            raise PadtoneError(f"The value at {node.place} {fault}, unlike its neighbours.")
    if odd := next((one for one in leaves if isinstance(one.value, bool)), None):
        raise PadtoneError(f"The prompt at {odd.place} is {json.dumps(odd.value)}, not text.")
    has_groups, used = len({one.group for one in leaves}) > 1, {one.category[0] or None for one in leaves}
    values, columns, read = read_fields(leaves)
    for node in nodes:  # Each comes after its parent.
        if node.parent in read:
            read.add(node)
    entries = [
        Entry(one.place or "line 1", one.value or "", one.category[1] or (one.group if has_groups else ""), fields=own)
        for one, own in zip(leaves, values, strict=True)
    ]
    unread = (key for key, own in fields.items() if any(one.value and one not in read for one in own))
    return Findings(entries, {"keys": [key for key in unread if fields[key][0].name not in used]}, columns, "keys")


def _documents(text: str) -> Iterator[tuple[str, Any]]:
    """Each top-level value with its line, since JSON Lines is often named .json. Numbers stay as they are written."""
    decoder = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=lambda _: None, object_pairs_hook=_object)
    start, end, line, filled = 0, 0, 1, re.compile(r"\S")
    while found := filled.search(text, end):
        line, start = line + text.count("\n", start, found.start()), found.start()
        try:
            value, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            cause = error.msg.removesuffix(" at")
            raise PadtoneError(f"Invalid JSON at line {error.lineno}, column {error.colno}: {cause}.") from None
        except RecursionError:
            raise PadtoneError(f"The file is over the limit of {MAX_DEPTH} levels of nesting.") from None
        yield f"line {line}", value


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members: dict[str, Any] = {}
    for key, value in pairs:
        if members.setdefault(key, value) != value:
            raise PadtoneError(f"The key {key!r:.80} appears twice in one object, so one of its values would be lost.")
    return members


def _choose(fields: dict[str, list[Node]], wanted: str) -> str:
    """`wanted` is a whole path or its last key."""
    texts = {at: own for at, own in fields.items() if any(type(n.value) is str and has_letters(n.value) for n in own)}
    repeated = {path for path in texts if fields[path][0].is_listed or len(fields[path]) > 1}
    # Numbers yield to text, and a lone "description" beside a list describes the file.
    ranks = {
        path: (path in texts, (best == EXACT) + (path in repeated))
        for path, own in fields.items()
        if (best := match(own[0].name, wanted)) and (best == EXACT or path in repeated or not repeated)
    }
    if wanted in fields or not (ranks or texts):
        return wanted or "*"
    if ranks:
        top = max(ranks.values())
        if len(rivals := [path for path in ranks if wanted or ranks[path] == top]) > 1:
            raise ambiguous("Several keys could hold the prompts.", rivals)
        return rivals[0]
    first, own = next(iter(texts.items()))
    if wanted or len(texts) > 1 or own[0].record or (own[0].keys and not repeated):
        raise ambiguous(f"No key is named {wanted or 'prompt'!r:.80}.", texts)
    # A group of single words beside the others may be ids or file names.
    groups = dict.fromkeys(one.group for one in own)
    if len(groups) > 1 and {one.group for one in own if " " in str(one.value)} != groups.keys():
        raise ambiguous("Some keys may not hold prompts.", [first, *filter(None, groups)], "* reads every key.")
    return first
