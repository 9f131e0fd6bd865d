"""A causal map's draft, and how well it agrees with the exact cells."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from padtone_engine.planning.sweep import FIRST_CELL
from padtone_engine.statistics.estimates import Numbers
from padtone_engine.workspace.drafts import read_drafts
from padtone_engine.workspace.ledger import Ledger

_LEAST_CELLS = 5


class Drafts(NamedTuple):
    by_cell: Numbers  # in the order of the plan's cells; NaN where there is none
    is_finished: bool


class Agreement(NamedTuple):
    correlation: float  # Spearman's, with the size of the exact effect
    cells: int


def read_cell_drafts(ledger: Ledger) -> Drafts:
    """Each cell's mean change over its mean gap, as an exact cell's effect is."""
    arms, stored = ledger.record.variants[0].arms[FIRST_CELL:], read_drafts(ledger)
    sums = {arm: [0.0, 0.0] for arm in arms}
    for one in stored:
        if one.arm in sums and one.change is not None and one.gap is not None:
            sums[one.arm][0] += one.change
            sums[one.arm][1] += one.gap
    values = np.array([sums[arm][0] / sums[arm][1] if sums[arm][1] else np.nan for arm in arms])
    planned = len(sums) * ledger.record.prompts * ledger.record.study.seeds
    return Drafts(values, sum(one.arm in sums for one in stored) >= planned)


def agreement(drafts: Numbers, effects: Numbers) -> Agreement | None:
    """Over the cells that have both. None while they are too few, or all alike."""
    known = ~np.isnan(drafts + effects)
    ranks = [_ranks(np.abs(one[known])) for one in (drafts, effects)]
    if known.sum() < _LEAST_CELLS or not all(np.ptp(one) for one in ranks):
        return None
    return Agreement(float(np.ravel(np.corrcoef(ranks))[1]), int(known.sum()))


def strongest_first(drafts: Numbers) -> Sequence[int]:
    order: list[int] = np.argsort(-np.nan_to_num(drafts, nan=-1), kind="stable").tolist()
    return order


def _ranks(values: Numbers) -> Numbers:
    """Ties share their mean rank. The window calls this, and would freeze while scipy.stats was imported."""
    _, places, counts = np.unique(values, return_inverse=True, return_counts=True)
    ranks: Numbers = (counts.cumsum() - (counts - 1) / 2)[places]
    return ranks
