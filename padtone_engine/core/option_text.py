"""Conditions as command-line text, in both directions."""

import shlex
from typing import Any

from padtone_engine.core.conditions import Condition, Intervention
from padtone_engine.core.errors import PadtoneError


def parse_intervention(text: str) -> Intervention:
    """Options as on the command line, such as `--replace pads --fill zeros`."""
    return Intervention.model_validate(dict(_option_pairs(text)))


def parse_condition(text: str, others: dict[str, Any] | None = None) -> Condition:
    pairs = _option_pairs(text)
    also = tuple(parse_intervention(value) for name, value in pairs if name == "also")
    return Condition.model_validate((others or {}) | dict(pairs) | {"also": also or None})


def condition_text(condition: Condition) -> str:
    """What `parse_condition` reads."""
    return shlex.join(as_options(condition.model_dump(exclude_defaults=True)))


def as_options(fields: dict[str, Any]) -> list[str]:
    also = [
        shlex.join(as_options(Intervention(**part).model_dump(exclude_defaults=True)))
        for part in fields.get("also", ())
    ]
    listed = {
        name: value if isinstance(value, list | tuple) else [value] for name, value in (fields | {"also": also}).items()
    }
    return [
        word
        for name, values in listed.items()
        for value in values
        for word in (f"--{name.replace('_', '-')}", str(value))
    ]


def _option_pairs(text: str) -> list[tuple[str, str]]:
    try:
        words = shlex.split(text)
    except ValueError as error:
        raise PadtoneError(f"Cannot read the options {text!r:.80}: {error}.") from None
    if len(words) % 2 or not all(word.startswith("--") for word in words[::2]):
        raise PadtoneError(f"Cannot read {text!r:.80}: give options with values, as in --replace pads --fill zeros.")
    pairs = [(name[2:].replace("-", "_"), value) for name, value in zip(words[::2], words[1::2], strict=True)]
    names = [name for name, _ in pairs if name != "also"]
    if len(set(names)) < len(names):
        raise PadtoneError(f"{text!r:.80} gives an option twice. A further intervention goes in --also.")
    return pairs
