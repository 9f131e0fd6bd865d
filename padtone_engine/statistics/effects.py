"""Reads a sweep's study as a causal map."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from padtone_engine.core.errors import PadtoneError
from padtone_engine.core.options import Options
from padtone_engine.core.scorers import Source
from padtone_engine.planning.sweep import FIRST_CELL, FULL, OTHER_END, ROUNDING, SweepPlan
from padtone_engine.statistics.drafts import Agreement, agreement, read_cell_drafts
from padtone_engine.statistics.estimates import ERROR_RATE, Numbers, mean_intervals, ratio_intervals
from padtone_engine.statistics.values import Flags, ImageValues, Integers, ValueReader
from padtone_engine.workspace.ledger import Ledger, StudyRecord, VariantRecord

_LEAST_GAP = 1e-3


@dataclass(frozen=True)
class CellEstimates:
    """Its arrays have the map's shape, and are NaN where there is no number."""

    values: Numbers
    pointwise: tuple[Numbers, Numbers]  # low and high
    simultaneous: tuple[Numbers, Numbers]
    floor: float  # how far rounding alone moves an image, on average

    def interval(self, *, simultaneous: bool = False) -> tuple[Numbers, Numbers]:
        return self.simultaneous if simultaneous else self.pointwise


@dataclass(frozen=True)
class Effects:
    """A map by one measure."""

    shares: CellEstimates  # 0 is the base run and 1 the donor
    changes: CellEstimates  # from the base run, in the measure's own units
    counts: Integers  # of the prompts, or of one prompt's seeds, that each cell has
    base: float
    donor: float
    has_scale: bool  # without one, no cell has a share

    @property
    def best(self) -> CellEstimates:
        return self.shares if self.has_scale else self.changes

    def unclear(self, estimates: CellEstimates, *, simultaneous: bool = False) -> Flags:
        """The cells that cannot be told from zero or from the rounding floor."""
        low, high = estimates.interval(simultaneous=simultaneous)
        if self.counts.max() < 3:  # there are no intervals, so only the floor can tell
            low = high = estimates.values
        floor = np.nan_to_num(estimates.floor)
        is_unclear: Flags = ~np.isnan(estimates.values) & ~((low > floor) | (high < -floor))
        return is_unclear


@dataclass(frozen=True)
class CausalMap:
    plan: SweepPlan
    record: StudyRecord
    by_measure: dict[str, Effects]  # the scores that every study has, then the sweep's own measures
    keys: dict[int, str]  # of each arm's first image
    failed: int  # images
    is_finished: bool
    problems: tuple[tuple[str, int], ...]  # why values of measures failed, and how many
    drafts: Numbers  # by cell, NaN where there is none: an estimate of the effect's size, which says where to look
    is_drafted: bool  # every cell has had its turn

    @property
    def variant(self) -> VariantRecord:
        return self.record.variants[0]

    @property
    def scorer(self) -> Source:
        return self.variant.sources.clip

    def arm_of(self, cell: tuple[int, ...]) -> int:
        return FIRST_CELL + self.plan.cells.index(cell)

    def options_of(self, arm: int) -> Options:
        """In a map over prompts it is a template, and has no prompt."""
        return self.plan.sweep.options.under(self.plan.condition_of(arm))

    def effects(self, measure: str) -> Numbers:
        """By cell: 0 is the base run and 1 the donor. A cell is NaN until it has all the seeds of some prompt."""
        if measure not in self.by_measure:
            raise PadtoneError(f"This map has no measure {measure!r:.80}. It has: {', '.join(self.by_measure)}.")
        return self.by_measure[measure].shares.values

    def agreement(self, measure: str) -> Agreement | None:
        return agreement(self.drafts, self.by_measure[measure].changes.values)

    def problem(self, measure: str) -> str:
        """Why the map stays empty by this measure."""
        captions = (one.name for one in self.plan.sweep.measures if one.text)
        if measure in ("clip_image", "clip_text", *captions) and not self.scorer.id:
            return f"{self.scorer.problem or 'There is no scorer.'} Pixel distance needs none."
        if not self.by_measure[measure].has_scale and not self.plan.sweep.is_over_prompts:
            return "The base and donor runs are the same by this measure, so it has no scale."
        return ""


def read_map(ledger: Ledger, plan: SweepPlan) -> CausalMap:
    variant = ledger.record.variants[0]
    values = ValueReader(ledger, 0).read()
    first: dict[int, str] = {}
    for arm, key, replicate in zip(values.arms.tolist(), values.keys, values.replicates, strict=True):
        if replicate == 0:
            first.setdefault(arm, key)
    counts, drafts = ledger.counts(variant), read_cell_drafts(ledger)
    planned = ledger.record.prompts * plan.sweep.seeds * len(set(variant.arms))
    return CausalMap(
        plan,
        ledger.record,
        {name: _effects(values, name, variant.arms, plan) for name in values.columns},
        {place: first[arm] for place, arm in enumerate(variant.arms) if arm in first},
        failed=sum(count for (_, state, _), count in counts.items() if state == "failed"),
        is_finished=sum(counts.values()) >= planned and not values.awaited,
        problems=tuple(values.problems.most_common(5)),
        drafts=_placed(drafts.by_cell, plan),
        is_drafted=drafts.is_finished,
    )


def _effects(values: ImageValues, name: str, arms: tuple[int, ...], plan: SweepPlan) -> Effects:
    """Each cell is set against the base and the donor of its own prompts and seeds."""
    table, units = _by_arm_and_pair(values, name, arms)
    is_over_prompts = plan.sweep.is_over_prompts
    base, donor = table[[FULL, OTHER_END] if plan.sweep.intervention.direction == "replace" else [OTHER_END, FULL]]
    has_ends = ~np.isnan(donor - base)
    gains = np.where(has_ends, table[FIRST_CELL:] - base, np.nan)
    gaps = np.where(np.isnan(gains), np.nan, donor - base)
    ends = np.where(has_ends, [base, donor, np.abs(table[ROUNDING] - base)], np.nan)
    if is_over_prompts:
        gains, gaps, ends = (_by_prompt(one, units) for one in (gains, gaps, ends))
    counts = (~np.isnan(gains)).sum(1)
    if not is_over_prompts:
        gains[counts < plan.sweep.seeds] = gaps[counts < plan.sweep.seeds] = np.nan
    base_mean, donor_mean, floor = _means(ends).tolist()
    gap, gain = _means(gaps), _means(gains)
    (low,), (high,) = mean_intervals(ends[1:2] - ends[:1], ERROR_RATE)
    whole_gap = abs(donor_mean - base_mean)
    # Over many prompts, a gap that may be chance would blow every share up.
    has_scale = not (whole_gap < _LEAST_GAP or (is_over_prompts and low <= 0 <= high))
    gap[(np.abs(gap) < _LEAST_GAP) | (not has_scale)] = np.nan
    error_rates = ERROR_RATE, ERROR_RATE / len(plan.cells)

    placed = partial(_placed, plan=plan)

    def estimates(centre: Numbers, ranges: list[tuple[Numbers, Numbers]], floor: float) -> CellEstimates:
        pointwise, simultaneous = ((placed(low + 0 * centre), placed(high + 0 * centre)) for low, high in ranges)
        return CellEstimates(placed(centre), pointwise, simultaneous, floor)

    return Effects(
        shares=estimates(
            gain / gap, [ratio_intervals(gains, gaps, rate) for rate in error_rates], floor / max(whole_gap, _LEAST_GAP)
        ),
        changes=estimates(gain, [mean_intervals(gains, rate) for rate in error_rates], floor),
        counts=placed(counts).astype(np.int64),
        base=base_mean,
        donor=donor_mean,
        has_scale=has_scale,
    )


def _placed(by_cell: Numbers | Integers, plan: SweepPlan) -> Numbers:
    shaped = np.full(plan.shape, np.nan)
    shaped[tuple(np.array(plan.cells).T)] = by_cell
    return shaped


def _by_arm_and_pair(values: ImageValues, name: str, arms: tuple[int, ...]) -> tuple[Numbers, Integers]:
    """[arm, pair], and each pair's prompt."""
    distinct, places = np.unique(arms, return_inverse=True)
    table = np.full((len(distinct), values.pairs.max(initial=-1) + 1), np.nan)
    table[np.searchsorted(distinct, values.arms), values.pairs] = values.columns[name]
    units = np.zeros(table.shape[1], np.int64)
    units[values.pairs] = values.units
    return table[places], units


def _by_prompt(table: Numbers, units: Integers) -> Numbers:
    if not len(units):
        return table
    order = np.argsort(units, kind="stable")
    starts = np.unique(units[order], return_index=True)[1]
    sums, counts = (np.add.reduceat(one[:, order], starts, 1) for one in (np.nan_to_num(table), 1.0 * ~np.isnan(table)))
    means: Numbers = sums / np.where(counts, counts, np.nan)
    return means


def _means(table: Numbers) -> Numbers:
    counts = (~np.isnan(table)).sum(1)
    means: Numbers = np.nansum(table, 1) / np.where(counts, counts, np.nan)
    return means
