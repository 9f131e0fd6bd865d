"""What the name of a column or key says about its contents."""

import re
from collections.abc import Iterable
from enum import IntEnum
from functools import lru_cache

from padtone_engine.spec.errors import PadtoneError

MAX_CANDIDATES = 30
MAX_NAME_CHARACTERS = 60
# In order of preference: PartiPrompts has both of the first two, and the paper's categories are its challenges.
CATEGORY_NAMES = ("challenge", "category", "categories", "tag")
_NOUNS = {"prompt", "caption", "text", "description", "sentence"}
_QUALIFIERS = {"english", "full", "image", "input", "long", "original", "positive", "raw", "short", "user"}
_LANGUAGES = {"ar", "cn", "de", "en", "es", "fr", "it", "ja", "ko", "pt", "ru", "zh"}


class AmbiguousColumnError(PadtoneError):
    """The file does not say where its prompts are. Each of `candidates` is a valid `column`."""

    def __init__(self, message: str, candidates: tuple[str, ...] = ()) -> None:
        super().__init__(message)
        self.candidates = candidates


class Match(IntEnum):
    NONE = 0
    LIKELY = 1
    EXACT = 2


def ambiguous(cause: str, candidates: Iterable[str], advice: str = "") -> AmbiguousColumnError:
    names = tuple(dict.fromkeys(candidates))[:MAX_CANDIDATES]
    return AmbiguousColumnError(f"{cause} Choose a column: {', '.join(map(repr, names))}. {advice}".strip(), names)


def folded(name: str) -> str:
    return " ".join(name.casefold().split())


def match(name: str, column: str | None = None) -> Match:
    """Whether `name` is the chosen column or, with none chosen, a usual name for prompts."""
    if column is not None:
        return Match.EXACT if folded(name) == folded(column) else Match.NONE
    return _usual_name(name) if len(name) <= MAX_NAME_CHARACTERS else Match.NONE


@lru_cache(maxsize=1024)
def _usual_name(name: str) -> Match:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z][a-z])", " ", name.replace("(s)", ""))
    words = {word.removesuffix("s") if len(word) > 2 else word for word in re.findall(r"[^\W_]+", spaced.casefold())}
    if words == {"prompt"}:
        return Match.EXACT
    # Only known qualifiers pass, so prompt_id and negative_prompt do not.
    return Match.LIKELY if words & _NOUNS and words <= _NOUNS | _QUALIFIERS | _LANGUAGES else Match.NONE


def has_letters(text: str) -> bool:
    return re.search(r"[^\W\d_]", text) is not None


def could_be_name(text: str) -> bool:
    is_short = len(text) <= MAX_NAME_CHARACTERS and len(text.split()) <= 4
    return is_short and has_letters(text) and not re.match(r"(?i)(an?|the) ", text)
