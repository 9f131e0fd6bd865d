"""The token sequences that count as an answer, and the probability that they add up to."""

import math
import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from padtone_engine.core.errors import PadtoneError
from padtone_engine.models.library_errors import library_errors

Tokens = tuple[int, ...]


class Choices(NamedTuple):
    """The spellings of an answer, and those of all its rivals."""

    answer: frozenset[Tokens]
    against: frozenset[Tokens] = frozenset()

    @property
    def spellings(self) -> frozenset[Tokens]:
        return self.answer | self.against

    def probability(self, steps: Mapping[Tokens, float]) -> float:
        """`steps` has, for each start of a spelling, the log probability of its last token after the others."""
        own = _log_sum(self._log_share(tokens, steps) for tokens in self.answer)
        if not self.against:
            return min(math.exp(own), 1.0)
        return math.exp(own - _log_sum([own, *(self._log_share(tokens, steps) for tokens in self.against)]))

    def _log_share(self, tokens: Tokens, steps: Mapping[Tokens, float]) -> float:
        """A reply counts once, for the longest spelling that it begins with: "12" is not also a "1"."""

        def log_probability(spelling: Tokens, given: int) -> float:
            return sum(steps[spelling[: end + 1]] for end in range(given, len(spelling)))

        longer = [other for other in self.spellings if extends(other, tokens)]
        nearest = [one for one in longer if not any(extends(one, other) for other in longer)]
        left = -math.expm1(_log_sum(log_probability(one, len(tokens)) for one in nearest))
        return log_probability(tokens, 0) + (math.log(left) if left > 0 else -math.inf)


class Speller:
    def __init__(self, label: str, processor: Any, lead: str) -> None:
        """`lead` is a whole prompt, after which an answer would come."""
        self._label, self._tokenizer, self._lead = label, processor.tokenizer, lead
        self._lead_tokens = self._encode(lead)
        marks = {
            *self._tokenizer.all_special_tokens,
            *(t.content for t in self._tokenizer.added_tokens_decoder.values() if t.special or _is_tag(t.content)),
            *(value for value in vars(processor).values() if isinstance(value, str) and _is_tag(value)),
        }
        self._marks = re.compile("|".join(map(re.escape, sorted(filter(str.strip, marks)))) or "(?!)")
        self._reserved = {*self._tokenizer.all_special_ids, self._tokenizer.unk_token_id}
        self.spellings = lru_cache(maxsize=2**16)(self._spellings)
        self.choices = lru_cache(maxsize=2**12)(self._choices)

    def require_plain(self, text: str) -> None:
        """The tokenizer would read a special token as itself, and not as the user's text."""
        if found := self._marks.search(text):
            raise PadtoneError(
                f"{found[0]} is a special token of the judge {self._label}, so it cannot be in {text!r:.200}."
            )

    def text(self, tokens: Tokens) -> str:
        return str(self._tokenizer.decode(list(tokens), skip_special_tokens=True))

    def _choices(self, answer: str, against: tuple[str, ...]) -> Choices:
        for text in (answer, *against):
            self.require_plain(text)
            if not self.spellings(text):
                raise PadtoneError(f"The judge {self._label} cannot answer {text!r:.200}: its tokenizer lacks that.")
        for rival in against:
            if self.spellings(answer) & self.spellings(rival):
                raise PadtoneError(
                    f"The judge {self._label} cannot tell the answer {answer!r:.200} from {rival!r:.200}, "
                    "which it is measured against."
                )
        return Choices(self.spellings(answer), frozenset(one for rival in against for one in self.spellings(rival)))

    def _spellings(self, answer: str) -> frozenset[Tokens]:
        typed = answer.strip()
        if not all(self._tokenizer.decode(list(self._encode(one))).strip() for one in set(typed) if one.isalnum()):
            return frozenset()  # a tokenizer with no unknown token drops what it lacks
        cases = {typed, typed[:1].upper() + typed[1:], typed.lower(), typed.capitalize()}
        spellings = {self._as_reply(space + case) for case in cases for space in ("", " ")}
        return frozenset(one for one in spellings if self._reserved.isdisjoint(one) and self.text(one).strip())

    def _as_reply(self, text: str) -> Tokens:
        """On its own, SentencePiece would give every spelling a leading space."""
        tokens = self._encode(self._lead + text)
        return tokens[len(self._lead_tokens) :] if extends(tokens, self._lead_tokens) else self._encode(text)

    def _encode(self, text: str) -> Tokens:
        with library_errors(f"The judge {self._label} cannot read {text[-80:]!r}: "):
            return tuple(self._tokenizer.encode(text, add_special_tokens=False))


def extends(tokens: Tokens, start: Tokens) -> bool:
    return len(tokens) > len(start) and tokens[: len(start)] == start


def _is_tag(text: str) -> bool:
    return bool(re.fullmatch(r"<\S+>|\[[A-Z_/]+\]", text))


def _log_sum(logs: Iterable[float]) -> float:
    values = list(logs)
    if (top := max(values, default=-math.inf)) == -math.inf:
        return top
    return top + math.log(math.fsum(math.exp(value - top) for value in values))
