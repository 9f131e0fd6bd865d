"""One image as the user asks for it: the command line's options, with the same names and spelling."""

from typing import ClassVar

from padtone_engine.core.conditions import Condition as Condition
from padtone_engine.core.conditions import Direction as Direction
from padtone_engine.core.conditions import Fill as Fill
from padtone_engine.core.conditions import Intervention as Intervention
from padtone_engine.core.conditions import paper_conditions as paper_conditions
from padtone_engine.core.levels import Level as Level
from padtone_engine.core.settings import MAX_GUIDANCE as MAX_GUIDANCE
from padtone_engine.core.settings import MAX_LORAS as MAX_LORAS
from padtone_engine.core.settings import MAX_PROMPT_CHARACTERS as MAX_PROMPT_CHARACTERS
from padtone_engine.core.settings import MAX_SCALE as MAX_SCALE
from padtone_engine.core.settings import MAX_SEED as MAX_SEED
from padtone_engine.core.settings import MAX_STEPS as MAX_STEPS
from padtone_engine.core.settings import Dtype as Dtype
from padtone_engine.core.settings import Length as Length
from padtone_engine.core.settings import Quantize as Quantize
from padtone_engine.core.settings import RunSettings, Seed
from padtone_engine.core.settings import Text as Text
from padtone_engine.core.settings import check_prompt as check_prompt
from padtone_engine.core.settings import parse_length as parse_length
from padtone_engine.core.settings import parse_lora as parse_lora
from padtone_engine.core.settings import parse_size as parse_size
from padtone_engine.core.typed import Typed as Typed
from padtone_engine.core.typed import fields_of


class Options(RunSettings, Condition):
    """Whatever is left as None takes the model's or the machine's default."""

    key_order: ClassVar[tuple[str, ...]] = (*Condition.key_order, *Condition.model_fields, "model", "prompt", "seed")

    model: str
    prompt: Text
    seed: Seed = 0

    def under(self, condition: Condition) -> "Options":
        """The same prompt, seed and settings with another condition."""
        return self.model_copy(update=fields_of(Condition, condition))
