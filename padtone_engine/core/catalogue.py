"""The models that have a short name."""

import re
import tomllib
from functools import cache

import regex

from padtone_engine.core.frozen import Frozen
from padtone_engine.core.resources import RESOURCES


class CatalogueEntry(Frozen):
    name: str
    summary: str
    folder: str | None = None
    source: str | None = None
    without: tuple[str, ...] = ()  # components to leave out
    defaults: dict[str, int | float] = {}  # noqa: RUF012
    download: float = 0
    memory: float = 0
    scorer: str | None = None  # for CLIP scores and KID, in place of the usual ones
    prompts: str | None = None  # the prompt set that suits it
    examples: tuple[str, ...] = ()
    words: dict[str, str] = {}  # noqa: RUF012

    @property
    def description(self) -> str:
        sizes = f"; about {self.download:g} GB to download and {self.memory:g} GB in memory" if self.source else ""
        return self.summary + sizes

    def unknown_words(self, prompt: str) -> list[str]:
        """The prompt's words that a model with a closed vocabulary never learned."""
        known = " ".join(self.words.values()).split()
        typed = dict.fromkeys(regex.findall(r"\w+", prompt.lower()))
        return [word for word in typed if known and word not in known]


@cache
def list_models() -> tuple[CatalogueEntry, ...]:
    entries = tomllib.loads((RESOURCES / "catalogue.toml").read_text(encoding="utf-8"))
    whole = {name: entries.get(fields.pop("like", None), {}) | fields for name, fields in entries.items()}
    return tuple(CatalogueEntry(name=name, **fields) for name, fields in whole.items())


def catalogue_entry(model: str) -> CatalogueEntry | None:
    return next((entry for entry in list_models() if model in (entry.name, entry.source)), None)


def single_file_in(model: str) -> str | None:
    """The file of a model that is named FILE or FILE@BASE."""
    named = re.match(r"(.*?\.safetensors)(@|$)", model, re.IGNORECASE)
    return named[1] if named else None
