"""Reads a sweep's study as a causal map."""

from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np

from padtone_engine.core.options import Options
from padtone_engine.core.scorers import Source
from padtone_engine.planning.sweep import SweepPlan
from padtone_engine.statistics.estimates import Numbers
from padtone_engine.workspace.ledger import Ledger, VariantRecord

Measure = Literal["clip_image", "clip_text", "pixels"]
MEASURE_NAMES: dict[Measure, str] = {
    "clip_image": "CLIP similarity to the full image",
    "clip_text": "CLIP score against the prompt",
    "pixels": "pixel distance from the full image",
}
_LEAST_GAP = 1e-3


@dataclass(frozen=True)
class CausalMap:
    plan: SweepPlan
    variant: VariantRecord
    raw: dict[Measure, Numbers]  # [arm, seed], NaN where there is no image
    keys: dict[int, str]  # of each arm's image at the first seed

    @property
    def scorer(self) -> Source:
        return self.variant.sources.clip

    def arm_of(self, cell: tuple[int, ...]) -> int:
        return 2 + self.plan.cells.index(cell)

    def options_of(self, arm: int) -> Options:
        return self.plan.sweep.options.under(self.plan.study.arms[arm])

    def effects(self, measure: Measure) -> Numbers:
        """By cell: 0 is the base run and 1 the donor. A cell is NaN until it has all its seeds."""
        values = self.raw[measure].mean(1)
        base, donor = values[:2] if self.plan.sweep.intervention.direction == "replace" else values[1::-1]
        effects = np.full(self.plan.shape, np.nan)
        if abs(donor - base) >= _LEAST_GAP:
            effects[tuple(np.array(self.plan.cells).T)] = (values[2:] - base) / (donor - base)
        return effects

    def problem(self, measure: Measure) -> str:
        """Why the map stays empty by this measure."""
        if measure != "pixels" and not self.scorer.id:
            return f"{self.scorer.problem or 'There is no scorer.'} Pixel distance needs none."
        if abs(np.subtract(*self.raw[measure][:2].mean(1))) < _LEAST_GAP:
            return "The base and donor runs are the same by this measure, so it has no scale."
        return ""


def read_map(ledger: Ledger, plan: SweepPlan) -> CausalMap:
    variant = ledger.record.variants[0]
    by_arm = {(scored.arm, scored.replicate): scored for scored in ledger.scored(variant)}
    table = [[by_arm.get((arm, seed)) for seed in range(plan.sweep.seeds)] for arm in variant.arms]
    raw = {
        measure: np.array([[scored and getattr(scored, measure) for scored in row] for row in table], np.float64)
        for measure in get_args(Measure)
    }
    return CausalMap(plan, variant, raw, {arm: row[0].key for arm, row in enumerate(table) if row[0]})
