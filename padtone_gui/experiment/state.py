"""All that the user has set, and the columns and images that follow from it."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any, Literal, get_args

from pydantic import Field

from padtone_engine.core.catalogue import list_models
from padtone_engine.core.errors import PadtoneError
from padtone_engine.core.frozen import Frozen
from padtone_engine.core.options import (
    MAX_SEED,
    Condition,
    Direction,
    Dtype,
    Fill,
    Intervention,
    Length,
    Level,
    Options,
    Quantize,
    paper_conditions,
)
from padtone_engine.core.tokens import Clean
from padtone_engine.workspace.store import HistoryEntry

MAX_SEEDS = 16
MAX_PINNED = 12
# What suits one model spoils another's images, so these go back to their defaults when the model changes.
_MODEL_SETTINGS = ("steps", "size", "guidance", "length", "sampler", "alpha", "lora")


@dataclass(frozen=True)
class Column:
    kind: Literal["paper", "pinned", "selection"]
    condition: Condition | None  # None while nothing is selected, or if it cannot be combined
    problem: str = ""


class Experiment(Frozen):
    model: str = list_models()[0].name
    prompt: str = list_models()[0].examples[0]
    span: str = ""
    direction: Direction = "replace"
    level: Level = "encoder"
    blocks: str | None = None
    during: str | None = None
    clean: Clean = "empty"
    fill: Fill | None = None
    swap: str | None = None
    mean_of: str | None = None
    earlier: tuple[Intervention, ...] = ()  # what the selection is combined with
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
    scorer: str | None = None
    prompt_set: str | None = None  # of the examples and the audit

    @property
    def selected(self) -> Condition | None:
        return self.condition_for(self.span) if self.span or self.earlier else None

    @property
    def columns(self) -> list[Column]:
        try:
            selection = Column("selection", self.selected)
        except PadtoneError as error:
            selection = Column("selection", None, str(error))
        # The paper's conditions follow the level and the clean pads, and always patch every block and step.
        paper = paper_conditions("encoder" if self.level == "input" else self.level, self.clean)
        return [*(Column("paper", one) for one in paper), *(Column("pinned", one) for one in self.pinned), selection]

    @property
    def conditions(self) -> list[Condition]:
        return [column.condition for column in self.columns if column.condition]

    def intervention_for(self, span: str) -> Intervention:
        windows = {"blocks": self.blocks, "during": self.during} if self.level == "diffusion" else {}
        source = {} if self.level == "input" else {"fill": self.fill, "swap": self.swap}
        return Intervention.model_validate(
            {self.direction: span, "level": self.level, "clean": self.clean} | windows | source
        )

    def condition_for(self, span: str) -> Condition:
        return self._combined([*self.earlier, *([self.intervention_for(span)] if span else [])])

    def _combined(self, parts: list[Intervention]) -> Condition:
        first, *others = parts
        mean_of = self.mean_of if any(part.fill == "mean" for part in parts) else None
        return Condition(**dict(first), also=tuple(others) or None, mean_of=mean_of)

    def full_options(self, seed: int) -> Options:
        shared = set(Options.model_fields) - set(Condition.model_fields) - {"seed"}
        return Options(seed=seed, **self.model_dump(include=shared))

    def changed(self, **changes: Any) -> "Experiment":
        defaults = {name: Experiment.model_fields[name].default for name in self.cleared_by(changes)}
        return self.model_copy(update=defaults | changes)

    def cleared_by(self, changes: Mapping[str, Any]) -> list[str]:
        """The settings that go back to their defaults, though `changes` does not name them."""
        if changes.get("model", self.model) == self.model:
            return []
        return [name for name in _MODEL_SETTINGS if name not in changes and getattr(self, name) not in (None, ())]

    def with_pin(self) -> "Experiment":
        return self.pinning(self.selected).changed(span="", earlier=()) if self.selected else self

    def with_control(self) -> "Experiment":
        """One more random span of the selection's size."""
        if not self.span:
            raise PadtoneError("Select tokens first; a control is a random span of the same size.")
        *others, last = self.condition_for(self.span).interventions
        controls = (self._combined([*others, last.model_copy(update={"control": number})]) for number in count())
        return self.pinning(next(control for control in controls if control not in self.pinned))

    def with_rivals(self) -> "Experiment":
        """The selection under each other way of taking it out."""
        if not self.span:
            raise PadtoneError("Select tokens first; the rivals take the same span out in other ways.")
        ways: list[dict[str, Any]] = [{"fill": fill} for fill in (None, *get_args(Fill))] + [{"level": "input"}]
        plain = self.changed(swap=None, earlier=(), level="encoder" if self.level == "input" else self.level)
        rivals = (plain.changed(**way).condition_for(self.span) for way in ways)
        return self.pinning(*(rival for rival in rivals if rival != self.selected))

    def combining(self) -> "Experiment":
        """The selection stays in force, and the next one is added to it."""
        if not self.span:
            raise PadtoneError("Select tokens first; the next selection is then added to them.")
        return self.changed(earlier=tuple(self.condition_for(self.span).interventions), span="")

    def pinning(self, *conditions: Condition) -> "Experiment":
        pinned = tuple(dict.fromkeys([*self.pinned, *conditions]))
        if len(pinned) > MAX_PINNED:
            raise PadtoneError(f"At most {MAX_PINNED} columns can be pinned. Remove one with its ×.")
        return self.changed(pinned=pinned)

    def restoring(self, entry: HistoryEntry) -> "Experiment":
        options, condition = entry.options, entry.options.condition
        seeds = self.seeds if options.seed in self.seeds else sorted({*entry.seeds[: MAX_SEEDS - 1], options.seed})
        fields = options.model_dump(include=set(Experiment.model_fields))
        restored = self.changed(
            **fields, direction=options.direction, span=options.span or "", earlier=(), seeds=tuple(seeds)
        )
        if any(column.condition == condition for column in restored.columns[:-1]):
            return restored.changed(span="", direction=self.direction)
        if restored.selected == condition:
            return restored
        return restored.changed(span="", pinned=(*restored.pinned[1 - MAX_PINNED :], condition))

    def showing(self, options: Options, conditions: Sequence[Condition], seeds: Sequence[int]) -> "Experiment":
        """A figure's experiment, with its other columns pinned."""
        settings = options.model_dump(include=set(Experiment.model_fields) - {"device"})
        plain = Experiment(
            **settings,
            seeds=tuple(dict.fromkeys(seeds))[:MAX_SEEDS],
            device=self.device,
            scorer=self.scorer,
            prompt_set=self.prompt_set,
        )
        ways = (
            plain.changed(level=level, clean=clean) for clean in get_args(Clean) for level in ("encoder", "diffusion")
        )
        best = max(ways, key=lambda way: sum(column.condition in conditions for column in way.columns))
        own = {column.condition for column in best.columns}
        return best.pinning(*[one for one in conditions if one not in own][:MAX_PINNED])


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
