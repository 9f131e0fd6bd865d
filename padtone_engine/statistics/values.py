"""Every number of every image of one variant of a study, as columns."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from padtone_engine.core.measures import SCORES
from padtone_engine.prompts.files import Prompt
from padtone_engine.statistics.estimates import Numbers
from padtone_engine.workspace.ledger import Ledger
from padtone_engine.workspace.measurements import ask, read_measurements

Integers = NDArray[np.int64]
Flags = NDArray[np.bool_]


@dataclass(frozen=True)
class ImageValues:
    """Each array has one entry for each image that has its full run, in the order of the prompts."""

    items: Integers
    arms: Integers
    prompts: Integers  # its row in the ledger
    units: Integers  # the same for rows that have the same prompt
    replicates: Integers
    pairs: Integers  # counts from 0, and is the same for the images of one row and seed
    seeds: Integers
    keys: list[str]
    columns: dict[str, Numbers]  # by score or measure; NaN where there is no value
    skipped: dict[str, Flags]  # by measure: the prompt lacks what it needs
    failed: dict[str, Flags]
    problems: Counter[str]  # why values failed, and how many

    def of_pairs(self, name: str, arm: int) -> Numbers:
        """For each image, the value of the image that `arm` made from the same prompt and seed."""
        by_pair, chosen = np.full(self.pairs.max(initial=-1) + 1, np.nan), self.arms == arm
        by_pair[self.pairs[chosen]] = self.columns[name][chosen]
        return by_pair[self.pairs]

    @property
    def awaited(self) -> int:
        """How many values of measures have yet to be taken."""
        return sum(
            int((np.isnan(self.columns[name]) & ~self.skipped[name] & ~self.failed[name]).sum()) for name in self.failed
        )


def units_of(prompts: dict[int, Prompt]) -> dict[int, int]:
    """A prompt may have several rows, as with several seeds or questions, and is still one unit of a sample."""
    first: dict[str, int] = {}
    return {number: first.setdefault(prompt.prompt, number) for number, prompt in prompts.items()}


class ValueReader:
    def __init__(self, ledger: Ledger, place: int) -> None:
        self._ledger, self._variant = ledger, ledger.record.variants[place]
        self.prompts = ledger.prompts()
        self._units = units_of(self.prompts)
        self.asked = {
            measure.name: {number: ask(measure, source, prompt.values) for number, prompt in self.prompts.items()}
            for measure, source in ledger.measures(self._variant)
        }

    def read(self) -> ImageValues:
        images = [one for one in self._ledger.images(self._variant) if one.prompt in self.prompts]
        columns = {name: np.array([getattr(one, name) for one in images], np.float64) for name in SCORES}
        keys = [one.key for one in images]
        stored = read_measurements(self._ledger.workspace, keys) if self.asked else {}
        skipped, failed, problems = {}, {}, Counter[str]()
        for name, asked in self.asked.items():
            found = [(own := asked[one.prompt]) and stored.get(own.slot(one.key, one.full_key)) for one in images]
            columns[name] = np.array([one and one.value for one in found], np.float64)
            skipped[name] = np.array([asked[one.prompt] is None for one in images], bool)
            failed[name] = np.array([one is not None and one.value is None for one in found], bool)
            problems.update(one.note or "" for one in found if one and one.value is None)
        pairs: dict[tuple[int, int], int] = {}
        rows = [
            (
                one.item,
                one.arm,
                one.prompt,
                self._units[one.prompt],
                one.replicate,
                pairs.setdefault((one.prompt, one.replicate), len(pairs)),
                one.seed,
            )
            for one in images
        ]
        items, arms, prompts, units, replicates, paired, seeds = np.array(rows, np.int64).reshape(-1, 7).T
        return ImageValues(
            items, arms, prompts, units, replicates, paired, seeds, keys, columns, skipped, failed, problems
        )
