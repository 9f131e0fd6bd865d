"""What the name of a column or key says about its contents."""

import re
from collections.abc import Iterable
from functools import lru_cache

from padtone_engine.core.errors import PadtoneError

LIKELY, EXACT = 1, 2
# In order of preference: PartiPrompts has both of the first two, and the paper's categories are its challenges.
_CATEGORY_NAMES = ("challenge", "category", "categories", "tag")
_NOUNS = {"prompt", "caption", "text", "description", "sentence"}
_QUALIFIERS = {"english", "full", "image", "input", "long", "original", "positive", "raw", "short", "user"}
_LANGUAGES = {"ar", "cn", "de", "en", "es", "fr", "it", "ja", "ko", "pt", "ru", "zh"}


class AmbiguousColumnError(PadtoneError):
    """The file does not say where its prompts are. Each of `candidates` is a valid `column`."""

    candidates: tuple[str, ...] = ()


def ambiguous(cause: str, candidates: Iterable[str], advice: str = "") -> AmbiguousColumnError:
    names = tuple(dict.fromkeys(candidates))[:30]
    error = AmbiguousColumnError(f"{cause} Choose a column: {', '.join(map(repr, names))}. {advice}".strip())
    error.candidates = names
    return error


def folded(name: str) -> str:
    return " ".join(name.casefold().split())


@lru_cache(maxsize=1024)
def match(name: str, column: str | None = None) -> int:
    """How well `name` fits the chosen column or, with none chosen, the usual names for prompts. 0 is not at all."""
    if column:
        return EXACT if folded(name) == folded(column) else 0
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z][a-z])", " ", name.replace("(s)", "")) if len(name) <= 60 else ""
    words = {word.removesuffix("s") if len(word) > 2 else word for word in re.findall(r"[^\W_]+", spaced.casefold())}
    # Only known qualifiers pass, so prompt_id and negative_prompt do not.
    is_likely = bool(words & _NOUNS) and words <= _NOUNS | _QUALIFIERS | _LANGUAGES
    if words == {"prompt"}:
        return EXACT
    return LIKELY if is_likely else 0


def category_name(names: Iterable[str]) -> str | None:
    usual = {folded(name): name for name in names}
    return next((usual[name] for name in _CATEGORY_NAMES if name in usual), None)


def has_letters(text: str) -> bool:
    return re.search(r"[^\W\d_]", text) is not None


def is_name(text: str) -> bool:
    is_short = len(text) <= 60 and len(text.split()) <= 4
    return is_short and (has_letters(text) or text == "#") and not re.match(r"(?i)(an?|the) ", text)
