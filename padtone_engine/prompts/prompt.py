"""One prompt with its fields."""

from typing import Any

# Not `from pydantic import Field`: as pydantic's first use, that fails under PySide6's import hook.
import pydantic

from padtone_engine.core.errors import PadtoneError
from padtone_engine.core.fields import MAX_FIELDS
from padtone_engine.core.frozen import Frozen
from padtone_engine.core.settings import Text, check_prompt


class Prompt(Frozen):
    """Every further key is a field, and its value is text."""

    model_config = pydantic.ConfigDict(extra="allow")

    prompt: Text
    category: str | None = None

    @property
    def fields(self) -> dict[str, str]:
        return self.model_extra or {}

    @property
    def values(self) -> dict[str, str]:
        """What `{name}` can stand for."""
        return {"prompt": self.prompt} | ({"category": self.category} if self.category else {}) | self.fields

    @pydantic.model_validator(mode="before")
    @classmethod
    def _read_fields(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        if "prompt" not in given:
            raise PadtoneError(f"A prompt's table needs the key 'prompt', and one has only {list(given)!r:.200}.")
        fields = {name: _as_text(name, value) for name, value in given.items() if name not in cls.model_fields}
        if len(fields) > MAX_FIELDS:
            raise PadtoneError(f"A prompt has {len(fields):,} fields; the limit is {MAX_FIELDS}.")
        return given | fields


def _as_text(name: str, value: object) -> str:
    if not isinstance(value, str | int | float):
        raise PadtoneError(f"The field {name!r:.80} must be text or a number, and is {value!r:.80}.")
    return check_prompt(str(value))
