"""All that the user has set, and the columns and images that follow from it."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any, ClassVar, Literal, get_args

from pydantic import Field, ValidationError, ValidatorFunctionWrapHandler, field_validator

from padtone_engine.core.catalogue import list_models
from padtone_engine.core.conditions import (
    Condition,
    ConditionSettings,
    Direction,
    Fill,
    Intervention,
    PatchSettings,
    paper_conditions,
)
from padtone_engine.core.errors import PadtoneError
from padtone_engine.core.levels import ENCODER, INPUT, LEVELS, PAPER_LEVELS, Level
from padtone_engine.core.options import Options
from padtone_engine.core.settings import MAX_SEED, RunSettings
from padtone_engine.core.tokens import Clean
from padtone_engine.core.typed import fields_of, settings_of
from padtone_engine.workspace.store import HistoryEntry

MAX_SEEDS = 16
MAX_PINNED = 12
# pydantic's names for a value of the right kind that is out of bounds.
_LIMIT_ERRORS = {"greater_than_equal", "less_than_equal", "finite_number", "too_long", "string_pattern_mismatch"}


@dataclass(frozen=True)
class Column:
    kind: Literal["paper", "pinned", "selection"]
    condition: Condition | None  # None while nothing is selected, or if it cannot be combined
    problem: str = ""


class Experiment(RunSettings, ConditionSettings, PatchSettings):
    """Its patch settings and its edit are those of the selection's column."""

    key_order: ClassVar[tuple[str, ...]] = (
        *("model", "prompt", "span", "direction"),
        *PatchSettings.model_fields,
        *("mean_of", "earlier", "pinned", "seeds"),
    )

    model: str = list_models()[0].name
    prompt: str = list_models()[0].examples[0]
    span: str = ""
    direction: Direction = "replace"
    earlier: tuple[Intervention, ...] = ()  # what the selection is combined with
    pinned: tuple[Condition, ...] = ()
    seeds: tuple[int, ...] = Field(default=(0, 1, 2), min_length=1)
    scorer: str | None = None
    prompt_set: str | None = None  # of the examples and the audit

    @field_validator(
        *RunSettings.model_fields, *ConditionSettings.model_fields, *PatchSettings.model_fields, mode="wrap"
    )
    @classmethod
    def _keep_what_is_out_of_bounds(cls, value: Any, validate: ValidatorFunctionWrapHandler) -> Any:
        """Such a value stays in its control, and the grid says what is wrong. One of the wrong kind is refused."""
        try:
            return validate(value)
        except PadtoneError:
            return value
        except ValidationError as error:
            if any(fault["type"] not in _LIMIT_ERRORS for fault in error.errors()):
                raise
            return tuple(value) if isinstance(value, list) else value

    @property
    def selected(self) -> Condition | None:
        return self.condition_for(self.span) if self.span or self.earlier or self.edit else None

    @property
    def columns(self) -> list[Column]:
        try:
            selection = Column("selection", self.selected)
        except PadtoneError as error:
            selection = Column("selection", None, str(error))
        # The paper's conditions follow the level and the clean pads, and always patch every block and step.
        paper = paper_conditions(self._paper_level, self.clean)
        return [*(Column("paper", one) for one in paper), *(Column("pinned", one) for one in self.pinned), selection]

    @property
    def conditions(self) -> list[Condition]:
        return [column.condition for column in self.columns if column.condition]

    @property
    def _paper_level(self) -> Level:
        return self.level if self.level in PAPER_LEVELS else ENCODER

    def intervention_for(self, span: str) -> Intervention:
        """Settings that the level does not take are left out. They stay set for when it changes back."""
        fields = fields_of(PatchSettings, self) | {self.direction: span}
        if not LEVELS[self.level].in_denoiser:
            fields |= {"blocks": None, "during": None}
        if not LEVELS[self.level].takes_stand_in:
            fields |= {"fill": None, "swap": None}
        return Intervention.model_validate(fields)

    def condition_for(self, span: str) -> Condition:
        return self._combined([*self.earlier, self.intervention_for(span)] if span else self.earlier)

    def _combined(self, parts: Sequence[Intervention]) -> Condition:
        mean_of = self.mean_of if any(part.fill == "mean" for part in parts) else None
        return Condition.of(parts, **fields_of(ConditionSettings, self) | {"mean_of": mean_of})

    def full_options(self, seed: int) -> Options:
        return Options(model=self.model, prompt=self.prompt, seed=seed, **fields_of(RunSettings, self))

    def changed(self, **changes: Any) -> "Experiment":
        defaults = {name: Experiment.model_fields[name].default for name in self.cleared_by(changes)}
        return Experiment.model_validate(dict(self) | defaults | changes)

    def cleared_by(self, changes: Mapping[str, Any]) -> list[str]:
        """The settings that go back to their defaults, though `changes` does not name them."""
        if changes.get("model", self.model) == self.model:
            return []
        per_model = (name for name, setting in settings_of(RunSettings).items() if setting.per_model)
        return [name for name in per_model if name not in changes and getattr(self, name) not in (None, ())]

    def with_pin(self) -> "Experiment":
        return self.pinning(self.selected).changed(span="", earlier=(), edit=None) if self.selected else self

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
        plain = self.changed(swap=None, earlier=(), level=self._paper_level)
        variants = [*(plain.changed(fill=fill) for fill in (None, *get_args(Fill))), plain.changed(level=INPUT)]
        rivals = (variant.condition_for(self.span) for variant in variants)
        return self.pinning(*(rival for rival in rivals if rival != self.selected))

    def combining(self) -> "Experiment":
        """The selection stays in force, and the next one is added to it."""
        if not self.span:
            raise PadtoneError("Select tokens first; the next selection is then added to them.")
        return self.changed(earlier=self.condition_for(self.span).interventions, span="")

    def pinning(self, *conditions: Condition) -> "Experiment":
        pinned = tuple(dict.fromkeys([*self.pinned, *conditions]))
        if len(pinned) > MAX_PINNED:
            raise PadtoneError(f"At most {MAX_PINNED} columns can be pinned. Remove one with its ×.")
        return self.changed(pinned=pinned)

    def restoring(self, entry: HistoryEntry) -> "Experiment":
        options, condition = entry.options, entry.options.condition
        seeds = self.seeds if options.seed in self.seeds else sorted({*entry.seeds[: MAX_SEEDS - 1], options.seed})
        fields = {name: value for name, value in options if name in Experiment.model_fields}
        part = options.flat_intervention
        restored = self.changed(
            **fields, direction=part.direction, span=part.span or "", earlier=(), seeds=tuple(seeds)
        )
        if any(column.condition == condition for column in restored.columns[:-1]):
            return restored.changed(span="", edit=None, direction=self.direction)
        if restored.selected == condition:
            return restored
        return restored.changed(span="", edit=None, pinned=(*restored.pinned[1 - MAX_PINNED :], condition))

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
        candidates = (plain.changed(level=level, clean=clean) for clean in get_args(Clean) for level in PAPER_LEVELS)
        best = max(candidates, key=lambda one: sum(column.condition in conditions for column in one.columns))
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
