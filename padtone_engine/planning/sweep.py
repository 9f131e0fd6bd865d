"""A causal map as a study: one prompt, and one condition for each cell."""

import hashlib
import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any, Literal, NamedTuple, Self

import regex
from pydantic import Field, model_validator

from padtone_engine.core.conditions import Intervention
from padtone_engine.core.errors import PadtoneError
from padtone_engine.core.levels import DIFFUSION, ENCODER, LEVELS, Level
from padtone_engine.core.options import Options
from padtone_engine.core.positions import chosen_rows
from padtone_engine.core.profile import Profile
from padtone_engine.core.ranges import format_range, parse_range
from padtone_engine.core.scorers import NONE
from padtone_engine.core.spans import readable_span, select
from padtone_engine.core.tokens import POOLED, Position, Selection, Tokens
from padtone_engine.core.typed import Typed
from padtone_engine.planning.study import NamedCondition, Study
from padtone_engine.wording.names import model_label

MAX_CELLS = 5000
AxisName = Literal["tokens", "blocks", "steps"]
Grouping = Literal["single", "words", "segments", "window"]
_DEFAULT_WIDTHS = {"segments": 5, "window": 3}


class Sweep(Typed):
    """The options' span and windows bound what is swept."""

    options: Options
    over: tuple[AxisName, ...] = Field(min_length=1, max_length=2)
    tokens: Grouping = "single"
    width: int | None = Field(default=None, ge=1, le=512)  # of a window, or the number of segments
    cumulative: bool = False  # each cell also patches the earlier blocks or steps
    seeds: int = Field(default=1, ge=1, le=64)  # from the options' seed on
    scorer: str | None = None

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

    @model_validator(mode="after")
    def _refuse_conflicts(self) -> Self:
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
    cells: list[tuple[int, ...]]  # in the order of the study's arms, after its full and its other end
    study: Study

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.axes.values()))


def plan_sweep(sweep: Sweep, profile: Profile, tokens: Tokens) -> SweepPlan:
    options, part = sweep.options, sweep.intervention
    within = chosen_rows(part, tokens)
    # The pooled vector belongs to no block, so even a cell with every block must leave it alone.
    if "blocks" in sweep.over or part.fill == "mask":
        within -= {POOLED}
    axes = {
        name: _token_ticks(sweep, tokens, within) if name == "tokens" else _window_ticks(sweep, name, profile)
        for name in sweep.over
    }
    if not within or not all(axes.values()):
        raise PadtoneError(f"The span {part.span} leaves no rows to sweep over.")
    if (count := math.prod(map(len, axes.values()))) > MAX_CELLS:
        raise PadtoneError(
            f"This sweep has {count:,} cells; the limit is {MAX_CELLS:,}. "
            f"Narrow its span or windows, or group the tokens."
        )
    # Indexes that a high power of 2 divides come first, which covers the map coarsely.
    cells = sorted(
        product(*(range(len(ticks)) for ticks in axes.values())),
        key=lambda cell: -min(i & -i or MAX_CELLS for i in cell),
    )
    shared = options.condition.model_dump() | {part.direction: readable_span(within, tokens), "control": None}
    conditions = [NamedCondition(name="full"), _other_end(part, options.mean_of)]
    for cell in cells:
        changes = [ticks[index].change for ticks, index in zip(axes.values(), cell, strict=True)]
        conditions.append(
            NamedCondition.model_validate(shared | changes[0] | changes[-1] | {"name": " ".join(map(str, cell))})
        )
    mark = hashlib.sha256(sweep.model_dump_json().encode()).hexdigest()[:8]
    name = f"map of {' × '.join(sweep.over)}, {model_label(options.model):.60}, “{options.prompt:.60}” ({mark})"
    design = {"seed": options.seed, "seeds": sweep.seeds, "scorer": sweep.scorer, "kid_features": NONE}
    return SweepPlan(
        sweep, axes, cells, Study.like(options, name=name, prompts=[options.prompt], conditions=conditions, **design)
    )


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


def _token_ticks(sweep: Sweep, tokens: Tokens, within: Selection) -> list[Tick]:
    width, names = sweep.width or _DEFAULT_WIDTHS.get(sweep.tokens, 1), tokens.row_labels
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
