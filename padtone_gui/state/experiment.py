"""All that the user has set, and the columns and images that follow from it."""

import re
from dataclasses import dataclass
from typing import Any, Literal

from pydantic import Field

from padtone_engine.spec.catalogue import list_models
from padtone_engine.spec.errors import PadtoneError
from padtone_engine.spec.frozen import Frozen
from padtone_engine.spec.options import MAX_SEED, Condition, Direction, Dtype, Length, Level, Options, Quantize
from padtone_engine.spec.tokens import Clean
from padtone_engine.workspace.store import HistoryEntry

MAX_SEEDS = 16
MAX_PINNED = 8
_MODEL_SETTINGS = ("steps", "size", "guidance", "length", "blocks", "during", "negative", "sampler", "alpha")


@dataclass(frozen=True)
class Column:
    kind: Literal["paper", "pinned", "selection"]
    condition: Condition | None  # None while nothing is selected


class Experiment(Frozen):
    model: str = list_models()[0].name
    prompt: str = list_models()[0].examples[0]
    span: str = ""
    direction: Direction = "replace"
    level: Level = "encoder"
    blocks: str | None = None
    during: str | None = None
    clean: Clean = "empty"
    pinned: tuple[Condition, ...] = ()
    seeds: tuple[int, ...] = Field(default=(0, 1, 2), min_length=1)
    steps: int | None = None
    size: str | None = None
    guidance: float | None = None
    length: Length = None
    negative: str | None = None
    sampler: str | None = None
    lora: tuple[str, ...] = ()
    alpha: float | None = None
    quantize: Quantize | None = None
    device: str | None = None
    dtype: Dtype | None = None

    @property
    def selected(self) -> Condition | None:
        return self.condition_for(self.span) if self.span else None

    @property
    def columns(self) -> list[Column]:
        # The paper's conditions follow the level and the clean pads, and always patch every block and step.
        paper = [
            Condition(),
            Condition(keep="prompt", level=self.level, clean=self.clean),
            Condition(keep="pads", level=self.level, clean=self.clean),
            Condition(keep="none", clean=self.clean),
        ]
        return [
            *(Column("paper", condition) for condition in paper),
            *(Column("pinned", condition) for condition in self.pinned),
            Column("selection", self.selected),
        ]

    def condition_for(self, span: str) -> Condition:
        windows = {"blocks": self.blocks, "during": self.during} if self.level == "diffusion" else {}
        return Condition.model_validate({self.direction: span, "level": self.level, "clean": self.clean, **windows})

    def full_options(self, seed: int) -> Options:
        shared = set(Options.model_fields) - set(Condition.model_fields) - {"seed"}
        return Options(seed=seed, **self.model_dump(include=shared))

    def changed(self, **changes: Any) -> "Experiment":
        """The changes, and a reset of what they make meaningless."""
        resets: dict[str, Any] = {}
        if changes.get("model", self.model) != self.model:
            resets = dict.fromkeys(_MODEL_SETTINGS) | {"lora": ()}
        return self.model_copy(update=resets | changes)

    def with_pin(self) -> "Experiment":
        if self.selected is None:
            return self
        pinned = tuple(dict.fromkeys([*self.pinned, self.selected]))
        if len(pinned) > MAX_PINNED:
            raise PadtoneError(f"At most {MAX_PINNED} columns can be pinned. Remove one with its ×.")
        return self.changed(pinned=pinned, span="")

    def restoring(self, entry: HistoryEntry) -> "Experiment":
        options = entry.options
        seeds = self.seeds if options.seed in self.seeds else sorted({*entry.seeds[: MAX_SEEDS - 1], options.seed})
        fields = options.model_dump(include=set(Experiment.model_fields))
        restored = self.changed(**fields, direction=options.direction, span=options.span or "", seeds=tuple(seeds))
        if any(column.condition == options.condition for column in restored.columns[:-1]):
            return restored.changed(span="", direction=self.direction)
        return restored


def parse_seeds(text: str) -> tuple[int, ...]:
    """Seeds and half-open ranges of seeds, as in `3, 5, 10:14`."""
    seeds: list[int] = []
    for part in re.split(r"[\s,;]+", text.strip(" ,;")):
        match = re.fullmatch(r"(\d{1,20})(?::(\d{1,20}))?", part)
        chosen = range(int(match[1]), int(match[2] or int(match[1]) + 1)) if match else range(0)
        if not chosen or chosen[-1] > MAX_SEED:
            raise PadtoneError(
                f"Cannot read the seeds at {part!r:.40}: give numbers up to {MAX_SEED}, as in 3, 5, 8:12."
            )
        seeds += chosen[: MAX_SEEDS + 1]
    unique = tuple(dict.fromkeys(seeds))
    if len(unique) > MAX_SEEDS:
        raise PadtoneError(f"The grid shows at most {MAX_SEEDS} seeds.")
    return unique
