"""The first prompts of a file, a set or a study, with the names of their fields."""

from collections.abc import Sequence
from dataclasses import dataclass

from padtone_engine.prompts.prompt import Prompt
from padtone_engine.prompts.sets import load_prompts

MAX_SHOWN = 200


@dataclass(frozen=True)
class PromptSample:
    prompts: tuple[Prompt, ...] = ()
    fields: tuple[str, ...] = ()  # of any of the prompts, shown or not
    total: int = 0

    def values_of(self, field: str) -> list[str]:
        """Each once, without the empty ones."""
        return list(dict.fromkeys(filter(None, (one.values.get(field, "").strip() for one in self.prompts))))


def sample_prompts(source: str | Sequence[str | Prompt], column: str | None, first: int | None) -> PromptSample:
    """It needs no valid study, so the fields can be shown to someone who has misspelt one."""
    entries = load_prompts(source, column) if isinstance(source, str) else source
    prompts = [Prompt(prompt=entry) if isinstance(entry, str) else entry for entry in entries]
    fields = dict.fromkeys(name for prompt in prompts for name in prompt.values if name != "prompt")
    taken = prompts[:first]
    return PromptSample(tuple(taken[:MAX_SHOWN]), tuple(fields), len(taken))
