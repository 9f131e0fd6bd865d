"""JSON and JSON Lines: which path of keys holds the prompts."""

import json
import re
from collections.abc import Iterator
from typing import Any

from padtone_engine.spec.errors import PadtoneError
from padtone_engine.spec.prompt_files.json_paths import ANY, Keys, Leaf, Scope, Survey, label
from padtone_engine.spec.prompt_files.limits import MAX_DEPTH, MAX_PROMPTS, over_limit
from padtone_engine.spec.prompt_files.names import Match, ambiguous, folded, has_letters, match
from padtone_engine.spec.prompt_files.table import Entry

_START = re.compile(r"\S")


def json_entries(text: str, column: str | None) -> Iterator[Entry]:
    documents = list(_documents(text))
    survey = Survey()
    if len(documents) == 1:
        survey.visit(documents[0][1], Scope(), 0)
    else:
        survey.visit_items([(f"line {line}", value) for line, value in documents], Scope(), 0)
    leaves = _find(survey.fields) if column is None else _select(survey.fields, column)
    survey.check_records(leaves)
    has_groups = len({leaf.scope.group for leaf in leaves}) > 1
    for value, scope in leaves:
        if isinstance(value, bool):
            raise PadtoneError(f"The prompt at {scope.place} is {json.dumps(value)}, not text.")
        yield Entry(scope.place or "line 1", value or "", scope.category or scope.group * has_groups)


def _documents(text: str) -> Iterator[tuple[int, Any]]:
    """Each top-level value with its line, since JSON Lines is often named .json. Numbers stay as they are written."""
    decoder = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=lambda _: None, object_pairs_hook=_object)
    start = end = count = 0
    line = 1
    while found := _START.search(text, end):
        line += text.count("\n", start, found.start())
        start, count = found.start(), count + 1
        try:
            value, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            cause = error.msg.removesuffix(" at")
            raise PadtoneError(f"Invalid JSON at line {error.lineno}, column {error.colno}: {cause}.") from None
        except RecursionError:
            raise over_limit(MAX_DEPTH, "levels of nesting") from None
        if count > MAX_PROMPTS or (isinstance(value, list) and sum(map(bool, value)) > MAX_PROMPTS + 1):
            raise over_limit(MAX_PROMPTS, "prompts")
        yield line, value


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members: dict[str, Any] = {}
    for key, value in pairs:
        if members.setdefault(key, value) != value:
            raise PadtoneError(f"The key {key!r:.80} appears twice in one object, so one of its values would be lost.")
    return members


def _name(keys: Keys) -> str:
    return next((key for key in reversed(keys) if key != ANY), "")


def _text_paths(fields: dict[Keys, list[Leaf]]) -> list[Keys]:
    return [
        keys
        for keys, leaves in fields.items()
        if any(isinstance(value, str) and has_letters(value) for value, _ in leaves)
    ]


def _select(fields: dict[Keys, list[Leaf]], column: str) -> list[Leaf]:
    """`column` is a whole path, its last key, or the name of a group."""
    wanted = folded(column)
    paths = [keys for keys in fields if label(keys) == wanted] or [keys for keys in fields if _name(keys) == wanted]
    if len(paths) > 1:
        raise ambiguous(f"The key {column!r:.80} is in several places.", map(label, paths))
    if paths:
        return fields[paths[0]]
    groups = {keys: [leaf for leaf in fields[keys] if folded(leaf.scope.group) == wanted] for keys in fields}
    if groups := {keys: leaves for keys, leaves in groups.items() if leaves}:
        return _find(groups) if len(groups) > 1 else next(iter(groups.values()))
    if not (paths := _text_paths(fields)):
        return []
    raise ambiguous(f"There is no key {column!r:.80}.", map(label, paths))


def _find(fields: dict[Keys, list[Leaf]]) -> list[Leaf]:
    texts = _text_paths(fields)
    # A prompt can be a bare number, but a column of numbers yields to one of text.
    named = [keys for keys in texts if match(_name(keys))] or [keys for keys in fields if match(_name(keys))]
    repeated = {keys for keys in {*texts, *named} if fields[keys][0].scope.is_repeated or len(fields[keys]) > 1}
    if repeated:
        # A lone "description" beside a list describes the file.
        named = [keys for keys in named if keys in repeated or match(_name(keys)) is Match.EXACT]
    if named:
        best = max(match(_name(keys)) for keys in named)
        rivals = [keys for keys in named if match(_name(keys)) == best]
        if len(named) > 1 and (len(rivals) > 1 or (repeated and rivals[0] not in repeated)):
            raise ambiguous("Several keys could hold the prompts.", map(label, named))
        return fields[rivals[0]]
    if not texts:
        return fields.get((), [])
    leaves = fields[texts[0]]
    if len(texts) > 1 or leaves[0].scope.record is not None or (texts[0] and not repeated):
        raise ambiguous("No key is named 'prompt'.", map(label, texts))
    # A group of single words beside the others may be ids or file names.
    groups = dict.fromkeys(scope.group for _, scope in leaves)
    with_phrases = {scope.group for value, scope in leaves if isinstance(value, str) and " " in value}
    if len(groups) > 1 and len(with_phrases) < len(groups):
        candidates = [label(texts[0]), *filter(None, groups)]
        raise ambiguous("Some keys may not hold prompts.", candidates, f"{ANY} reads every key.")
    return leaves
