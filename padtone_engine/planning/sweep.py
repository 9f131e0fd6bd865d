"""A causal map as a study: one prompt or many, and one condition for each cell."""

import hashlib
import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any, Literal, NamedTuple, Self

import regex
from pydantic import Field, model_validator

from padtone_engine.core.conditions import ROUNDING_EDIT, Condition, Intervention
from padtone_engine.core.errors import PadtoneError
from padtone_engine.core.fields import escaped, filled, has_bare_field, literal, names_in
from padtone_engine.core.levels import DIFFUSION, ENCODER, LEVELS, Level
from padtone_engine.core.measures import Measure
from padtone_engine.core.options import Options
from padtone_engine.core.positions import chosen_rows
from padtone_engine.core.profile import Profile
from padtone_engine.core.ranges import format_range, parse_range
from padtone_engine.core.scorers import NONE
from padtone_engine.core.settings import Text
from padtone_engine.core.spans import numbered_parts, readable_span, select, without_pooled
from padtone_engine.core.tokens import POOLED, Position, Selection, Tokens
from padtone_engine.core.typed import Typed
from padtone_engine.planning.roles import token_roles
from padtone_engine.planning.study import NamedCondition, Study
from padtone_engine.prompts.files import Prompt
from padtone_engine.wording.names import model_label

MAX_CELLS = 5000
AxisName = Literal["tokens", "blocks", "steps"]
Grouping = Literal["single", "words", "segments", "window"]
# The places among the study's arms of the map's two ends, of its base with only the rounding changed, and of its cells.
FULL, OTHER_END, ROUNDING, FIRST_CELL = range(4)
_DEFAULT_WIDTHS = {"segments": 5, "window": 3}


class Sweep(Typed):
    """The options' span and windows bound what is swept. With `prompts`, its texts may hold fields."""

    options: Options
    over: tuple[AxisName, ...] = Field(min_length=1, max_length=2)
    tokens: Grouping = "single"
    width: int | None = Field(default=None, ge=1, le=512)  # of a window, or the number of segments
    cumulative: bool = False  # each cell also patches the earlier blocks or steps
    seeds: int = Field(default=1, ge=1, le=64)  # from the options' seed on
    scorer: str | None = None
    prompts: str | tuple[Text | Prompt, ...] | None = None  # in place of the options' prompt
    prompts_name: str | None = None  # for figures, where the prompts are listed and come from no file
    column: str | None = None
    first: int | None = None
    seed_from: str | None = None  # the field that holds each prompt's own seed
    measures: tuple[Measure, ...] = ()

    @classmethod
    def asked_for(cls, options: Options, over: str | Sequence[str], **design: Any) -> "Sweep":
        """With the defaults of `padtone sweep`: all rows are replaced, at the level that the axes need."""
        defaults: dict[str, Any] = {}
        if "level" not in options.model_fields_set:
            defaults["level"] = default_level(over)
        if not options.interventions:
            defaults["replace"] = "all"
        return cls.model_validate({"options": dict(options) | defaults, "over": _axis_names(over)} | design)

    @property
    def intervention(self) -> Intervention:
        """The one that the cells vary. With no span, all rows are replaced."""
        given = self.options.flat_intervention
        return given.model_copy(update={"replace": "all"}) if given.span is None else given

    @property
    def is_over_prompts(self) -> bool:
        return self.prompts is not None

    @property
    def has_draft(self) -> bool:
        """A draft sees only a cell's first step."""
        return not (self.cumulative and "steps" in self.over)

    def study(self, conditions: Sequence[NamedCondition]) -> Study:
        """`conditions` are templates."""
        options, mark = self.options, hashlib.sha256(self.model_dump_json().encode()).hexdigest()[:8]
        subject = "many prompts" if self.is_over_prompts else f"“{options.prompt:.60}”"
        own = {"negative": options.negative} if self.is_over_prompts else {}
        return Study.like(
            options,
            name=f"map of {' × '.join(self.over)}, {model_label(options.model):.60}, {subject} ({mark})",
            prompts=[options.prompt] if self.prompts is None else self.prompts,
            conditions=conditions,
            seed=f"{{{self.seed_from}}}" if self.seed_from else options.seed,
            kid_features=NONE,
            **{key: getattr(self, key) for key in ("column", "first", "seeds", "scorer", "measures")} | own,
        )

    @model_validator(mode="after")
    def _refuse_conflicts(self) -> Self:
        if not self.is_over_prompts and (self.column or self.first or self.seed_from):
            raise PadtoneError("column, first and seed_from need prompts.")
        if self.is_over_prompts and self.options.prompt:
            raise PadtoneError("Give one prompt or a set of prompts, not both.")
        if len(set(self.over)) < len(self.over):
            raise PadtoneError("Sweep over two different things.")
        part, varies_windows = self.intervention, self.over != ("tokens",)
        if varies_windows and not LEVELS[part.level].in_denoiser:
            raise PadtoneError("A sweep over blocks or steps needs the diffusion level.")
        has_window = varies_windows or part.blocks or part.during
        if has_window and part.keep is not None and not part.starts_clean:
            raise PadtoneError(
                "With zeros or a mask, keep starts from the full run, so it has no scale over blocks or "
                "steps. Use replace."
            )
        if self.options.also or self.options.padding:
            raise PadtoneError("A sweep varies one intervention, so it takes neither also nor padding. Use length.")
        if self.options.edit:
            raise PadtoneError("A sweep takes no edit, since its scale runs between two runs that have none.")
        return self


def default_level(over: str | Sequence[str]) -> Level:
    return ENCODER if _axis_names(over) == ["tokens"] else DIFFUSION


def _axis_names(over: str | Sequence[str]) -> list[str]:
    return [name.strip().lower() for name in over.split(",")] if isinstance(over, str) else list(over)


class Tick(NamedTuple):
    label: str
    change: dict[str, Any]  # to the condition
    positions: Selection = frozenset()


@dataclass(frozen=True)
class SweepPlan:
    sweep: Sweep
    axes: dict[AxisName, list[Tick]]
    cells: list[tuple[int, ...]]  # in the order of the study's arms, from FIRST_CELL on
    study: Study
    prompts: int = 1

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.axes.values()))

    def condition_of(self, arm: int) -> Condition:
        condition = self.study.arms[arm].condition
        return condition if self.sweep.is_over_prompts else literal(condition)


def plan_sweep(sweep: Sweep, profile: Profile, tokens: Tokens) -> SweepPlan:
    """For one prompt."""
    within = _swept_rows(sweep, chosen_rows(sweep.intervention, tokens))
    ticks = _token_ticks(sweep, tokens, within) if "tokens" in sweep.over else []
    cells, conditions = _cells(sweep, axes := _axes(sweep, profile, ticks, within), readable_span(within, tokens), None)
    return SweepPlan(sweep, axes, cells, sweep.study(list(map(escaped, conditions))))


def plan_prompts_sweep(
    sweep: Sweep, profile: Profile, fields: Sequence[str], typical: Prompt, tokens: Tokens
) -> SweepPlan:
    """`fields` are those that name words of the prompts, and `tokens` are the typical prompt's."""
    part, span = sweep.intervention, sweep.intervention.span or ""
    own = filled(part, typical.values)
    within, ticks = _swept_rows(sweep, select(own.span or "", tokens)), []
    if "tokens" in sweep.over:
        if numbered_parts(own.span or "") or part.control is not None or _varies_by_prompt(span):
            raise PadtoneError(
                "Row numbers, shares, fixed words, controls and spans from a field are other tokens in each prompt, "
                'so they cannot bound the tokens of a map over prompts. Use pads[0:8], eos, prompt or "{field}".'
            )
        roles = token_roles(sweep.tokens, _width(sweep), fields, typical, tokens, within)
        ticks = [Tick(label, {part.direction: role}) for label, role in roles]
    elif POOLED not in within:
        span = without_pooled(span, tokens)
        if sweep.cumulative and tokens.pooled and has_bare_field(span):
            raise PadtoneError("A field may name the pooled vector, which a cumulative map must leave alone. Quote it.")
    cells, conditions = _cells(sweep, axes := _axes(sweep, profile, ticks, within), span, part.control)
    study = sweep.study(conditions)
    return SweepPlan(sweep, axes, cells, study, len({one.prompt for one in study.read_prompts()}))


def _varies_by_prompt(span: str) -> bool:
    """Whether it holds a role in one prompt that it may not hold in the next."""
    quoted = r'"(?:[^"\\]|\\.)*+"'
    fixed_words = [words for words in regex.findall(quoted, span) if not names_in(words)]
    return bool(fixed_words) or has_bare_field(span) or "%" in regex.sub(quoted, "", span)


def _swept_rows(sweep: Sweep, rows: Selection) -> Selection:
    """The pooled vector belongs to no block, so even a cell with every block must leave it alone."""
    return rows - {POOLED} if "blocks" in sweep.over or sweep.intervention.fill == "mask" else rows


def _axes(sweep: Sweep, profile: Profile, tokens: list[Tick], within: Selection) -> dict[AxisName, list[Tick]]:
    axes = {name: tokens if name == "tokens" else _window_ticks(sweep, name, profile) for name in sweep.over}
    if not within or not all(axes.values()):
        raise PadtoneError(f"The span {sweep.intervention.span} leaves no rows to sweep over.")
    if (count := math.prod(map(len, axes.values()))) > MAX_CELLS:
        raise PadtoneError(
            f"This sweep has {count:,} cells; the limit is {MAX_CELLS:,}. "
            f"Narrow its span or windows, or group the tokens."
        )
    return axes


def _cells(
    sweep: Sweep, axes: dict[AxisName, list[Tick]], span: str, control: int | None
) -> tuple[list[tuple[int, ...]], list[NamedCondition]]:
    """The cells in the order in which they are made, and the conditions of all the study's arms."""
    options, part = sweep.options, sweep.intervention
    # Indexes that a high power of 2 divides come first, which covers the map coarsely.
    cells = sorted(
        product(*(range(len(ticks)) for ticks in axes.values())),
        key=lambda cell: -min(i & -i or MAX_CELLS for i in cell),
    )
    shared = options.condition.model_dump() | {part.direction: span, "control": control}
    conditions = [NamedCondition(name="full"), _other_end(part, options.mean_of)]
    base = conditions[FULL if part.direction == "replace" else OTHER_END]
    conditions.append(base.model_copy(update={"name": "rounding", "edit": ROUNDING_EDIT}))
    names = {condition.label for condition in conditions}
    for cell in cells:
        own = [ticks[index] for ticks, index in zip(axes.values(), cell, strict=True)]
        name = ", ".join(
            tick.label if axis == "tokens" else f"{axis} {tick.label}" for axis, tick in zip(axes, own, strict=True)
        )
        if name in names:  # a word may come twice, or be called like one of the ends
            name += f" {list(cell)}"
        names.add(name)
        conditions.append(NamedCondition.model_validate(shared | own[0].change | own[-1].change | {"name": name}))
    return cells, conditions


def _other_end(part: Intervention, mean_of: str | None) -> NamedCondition:
    """The run with nothing of the prompt. A mask has no such run, so the clean one stands for it."""
    fill = None if part.fill == "mask" else part.fill
    level = part.level if fill == "zeros" else ENCODER
    return NamedCondition(
        name="other", replace="all", level=level, clean=part.clean, fill=fill, swap=part.swap, mean_of=mean_of
    )


def _window_ticks(sweep: Sweep, name: AxisName, profile: Profile) -> list[Tick]:
    field, count = ("blocks", profile.blocks) if name == "blocks" else ("during", sweep.options.steps or profile.steps)
    whole = parse_range(getattr(sweep.intervention, field) or ":", count, name)
    windows = [range(whole.start if sweep.cumulative else index, index + 1) for index in whole]
    return [Tick(format_range(window), {field: format_range(window)}) for window in windows]


def _width(sweep: Sweep) -> int:
    return sweep.width or _DEFAULT_WIDTHS.get(sweep.tokens, 1)


def _token_ticks(sweep: Sweep, tokens: Tokens, within: Selection) -> list[Tick]:
    width, names = _width(sweep), tokens.row_labels
    groups: list[tuple[str, Selection]]
    if sweep.tokens == "words":
        groups = [
            (word[0], _covering(range(*word.span()), tokens))
            for word in regex.finditer(r"\w+(?:['’-]\w+)*", tokens.prompt)
        ]
        ends = frozenset(Position(lane.name, lane.eos) for lane in tokens.lanes if lane.eos is not None)
        groups += [("EOS", ends), ("pads", select("pads", tokens))]
    elif sweep.tokens == "segments":
        groups = [(f"pads {part + 1}/{width}", _segment(part, width, tokens)) for part in range(width)]
    else:
        width = width if sweep.tokens == "window" else 1
        windows = [range(start, start + width) for start in range(tokens.rows - width + 1)]
        groups = [
            (f"{format_range(rows)} {' '.join(names[rows.start : rows.stop]):.24}", select(format_range(rows), tokens))
            for rows in windows
        ]
        groups = [(label, rows) for label, rows in groups if width == 1 or rows <= within]
    if sweep.tokens in ("single", "words"):
        groups.append(("pooled", frozenset({POOLED})))
    return [
        Tick(label, {sweep.intervention.direction: readable_span(rows & within, tokens)}, rows & within)
        for label, rows in groups
        if rows & within
    ]


def _covering(characters: range, tokens: Tokens) -> Selection:
    return frozenset(
        Position(lane.name, row)
        for lane in tokens.lanes
        for row, (start, stop) in enumerate(lane.characters)
        if start < characters.stop and stop > characters.start
    )


def _segment(part: int, parts: int, tokens: Tokens) -> Selection:
    return frozenset(
        Position(lane.name, row)
        for lane in tokens.lanes
        for row in lane.pads[part * len(lane.pads) // parts : (part + 1) * len(lane.pads) // parts]
    )
