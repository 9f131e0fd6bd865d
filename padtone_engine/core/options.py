"""One image as the user asks for it: the command line's options, with the same names and spelling."""

from typing import ClassVar

from padtone_engine.core.conditions import Condition
from padtone_engine.core.errors import PadtoneError
from padtone_engine.core.settings import (
    RunSettings,
    Seed,
    Text,
)
from padtone_engine.core.typed import fields_of


class Options(RunSettings, Condition):
    """Whatever is left as None takes the model's or the machine's default."""

    key_order: ClassVar[tuple[str, ...]] = (*Condition.key_order, *Condition.model_fields, "model", "prompt", "seed")

    model: str
    prompt: Text
    seed: Seed = 0

    def refuse_condition(self, work: str) -> None:
        """For work that has conditions of its own, and would leave this one out."""
        if not self.is_full:
            raise PadtoneError(f"{work} has its own conditions, so it takes no span, padding or edit.")

    def under(self, condition: Condition) -> "Options":
        """The same prompt, seed and settings with another condition."""
        return self.model_copy(update=fields_of(Condition, condition))
