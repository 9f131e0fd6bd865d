"""Each measure's mean, and the paired difference between any two conditions."""

import numpy as np

from padtone_engine.core.errors import PadtoneError
from padtone_engine.core.frozen import Frozen
from padtone_engine.planning.study import Study
from padtone_engine.statistics.estimates import ERROR_RATE, Estimate, Numbers, mean_over_prompts
from padtone_engine.statistics.values import ImageValues, Integers
from padtone_engine.workspace.ledger import StudyRecord


class Comparison(Frozen):
    against: str | None = None  # the reference condition's name; None: the full run
    simultaneous: bool = False  # all of a table's differences hold together, by Bonferroni's correction

    def reference_in(self, study: Study) -> int:
        """Its place among the study's arms."""
        names = [arm.label for arm in study.arms]
        if self.against not in (None, *names):
            raise PadtoneError(
                f"The study {study.name!r} has no condition {self.against!r:.80}. "
                f"It has: {', '.join(map(repr, names))}."
            )
        return 0 if self.against is None else names.index(self.against)

    def error_rate(self, comparisons: int) -> float:
        return ERROR_RATE / max(comparisons, 1) if self.simultaneous else ERROR_RATE


class Measured(Estimate):
    n: int = 0  # images that count
    prompts: int = 0
    skipped: int = 0  # images of prompts that lack a field of the measure
    failed: int = 0


def count_comparisons(record: StudyRecord) -> int:
    """The paired differences in a study's table: of each measure and the CLIP score, for each model and condition."""
    study = record.study
    return sum((len(study.arms) - 1) * (len(study.measures) + bool(one.sources.clip.id)) for one in record.variants)


def measured(values: ImageValues, name: str, numbers: Numbers, images: Integers, error_rate: float) -> Measured:
    """`numbers` has a value or a difference for every image, of which `images` are chosen."""
    known = images[~np.isnan(numbers[images])]
    skipped, failed = (
        int(flags[name][images].sum()) if name in flags else 0 for flags in (values.skipped, values.failed)
    )
    estimate = mean_over_prompts(numbers[known], values.units[known], error_rate)
    if len(images) and not len(known):
        estimate = Estimate(needs="its values failed" if failed else "needs a value")
    return Measured(
        **dict(estimate),
        n=len(known),
        prompts=len(np.unique(values.units[known])),
        skipped=skipped,
        failed=failed,
    )
