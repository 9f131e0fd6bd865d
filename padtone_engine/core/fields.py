"""Templates, in which `{name}` stands for a prompt's field and `{{` is a brace."""

import json
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from difflib import get_close_matches
from functools import lru_cache
from typing import Any, TypeVar, cast

from padtone_engine.core.conditions import Condition, Intervention
from padtone_engine.core.errors import AbsentError, PadtoneError

MAX_FIELDS = 100
Values = Mapping[str, str]
_Filled = TypeVar("_Filled", bound=Condition | Intervention)
_SPANS = ("keep", "replace")
_TEXTS = ("swap", "negative")
_PIECE = re.compile(r"\{\{|\}\}|\{([^{}]*)\}|[{}]")
_OPEN_QUOTE = re.compile(r'(?:[^"]|"(?:[^"\\]|\\.)*+")*+"', re.DOTALL)


class EmptyFieldError(AbsentError):
    """This prompt has no value for a field; another may have one."""


@lru_cache(maxsize=1024)
def names_in(template: str) -> tuple[str, ...]:
    pieces = [piece for piece in _PIECE.finditer(template) if piece[0] not in ("{{", "}}")]
    if not all((piece[1] or "").strip() for piece in pieces):
        raise PadtoneError(
            f"Cannot read the braces in {template!r:.80}. Write a field as {{name}}, and a brace itself twice."
        )
    return tuple(dict.fromkeys(piece[1].strip() for piece in pieces))


def fill(template: str, values: Values, *, is_span: bool = False) -> str:
    """Between a span's quotes a value is text, whatever quotes it holds. Outside them it is part of the span."""

    def value_of(piece: re.Match[str]) -> str:
        if piece[1] is None:
            return piece[0][0]
        name = piece[1].strip()
        value = values.get(name, "")
        if not value.strip() and name != "prompt":
            raise EmptyFieldError(f"This prompt's field {name!r:.80} is empty.")
        is_quoted = is_span and _OPEN_QUOTE.match(template, 0, piece.start())
        return json.dumps(value, ensure_ascii=False)[1:-1] if is_quoted else value

    names_in(template)
    return _PIECE.sub(value_of, template)


def has_bare_field(span: str) -> bool:
    """Whether a field stands outside the quotes, so that its value is read as part of the span."""
    return any(piece[1] and not _OPEN_QUOTE.match(span, 0, piece.start()) for piece in _PIECE.finditer(span))


def as_template(text: str) -> str:
    """The template that gives this text for every prompt."""
    return text.replace("{", "{{").replace("}", "}}")


def filled(options: _Filled, values: Values) -> _Filled:
    """A condition or options for one prompt."""
    return _rewritten(options, lambda template, is_span: fill(template, values, is_span=is_span))


def escaped(options: _Filled) -> _Filled:
    """A single image's condition or options, as a study must spell them."""
    return _rewritten(options, lambda text, _: as_template(text))


def literal(options: _Filled) -> _Filled:
    """With its braces single again, if it is the same for every prompt."""
    return options if names_used(options) else filled(options, {})


def names_used(options: Condition | Intervention) -> list[str]:
    parts = (options, *(getattr(options, "also", None) or ()))
    templates = (getattr(part, key, None) or "" for part in parts for key in (*_SPANS, *_TEXTS))
    return list(dict.fromkeys(name for template in templates for name in names_in(template)))


def require_fields(names: Iterable[str], known: Collection[str], user: str) -> None:
    for name in names:
        if name not in known:
            nearest = get_close_matches(name, known, n=12, cutoff=0)
            raise PadtoneError(
                f"{user} uses the field {{{name:.80}}}, which the prompts do not have. "
                f"They have {', '.join(f'{{{one:.40}}}' for one in nearest)}. To mean a brace itself, write it twice."
            )


def _rewritten(options: _Filled, rewrite: Callable[[str, bool], str]) -> _Filled:
    changes: dict[str, Any] = {
        key: rewrite(text, key in _SPANS) for key in (*_SPANS, *_TEXTS) if (text := getattr(options, key, None))
    }
    if also := getattr(options, "also", None):
        changes["also"] = tuple(_rewritten(part, rewrite) for part in also)
    return cast(_Filled, options.model_copy(update=changes))
