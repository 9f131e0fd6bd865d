"""KID between paired images, kept up to date as pairs arrive.

For pairs i and j, with x the full run and y the condition, h = k(xi, xj) + k(yi, yj) - k(xi, yj) - k(xj, yi).
Its mean over pairs from different prompts is unbiased for a population of prompts, and 0 for identical sets.
The prompt-aware KID weighs h by how alike the two prompts are, so it compares the sets of (prompt, image).
"""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from padtone_engine.statistics.estimates import Estimate, Numbers

_BLOCK = 256
# Row sums are kept over all other prompts' pairs, and over those of the same category.
_ALL, _OWN_CATEGORY = 0, 1
_PLAIN, _PROMPT_AWARE = 0, 1


class RunningKid:
    def __init__(self) -> None:
        self.count = 0
        self._features = np.empty((2, 0, 0))  # [full or condition, pair, feature]
        self._groups = np.empty((2, 0), np.int64)  # [prompt or category, pair]
        self._row_sums = np.empty((2, 2, 0))  # [plain or prompt-aware, all or own category, pair]
        self._texts: _Texts | None = _Texts()  # None once a pair has come without its text
        self._within = self._between = 0.0  # the standard estimator's sums

    def add(
        self,
        full: ArrayLike,
        other: ArrayLike,
        prompts: Sequence[int],
        categories: Sequence[int],
        texts: ArrayLike | None = None,
    ) -> None:
        """Each new pair costs one pass over the earlier ones. `texts` has the features of each pair's prompt."""
        if not len(prompts):
            return
        features, groups = np.array([full, other], np.float64), np.array([prompts, categories])
        self._make_room(self.count + len(prompts), features.shape[-1])
        if texts is None:
            self._texts = None
        elif self._texts:
            self._texts.add(prompts, texts)
        for start in range(0, len(prompts), _BLOCK):
            self._add_block(features[:, start : start + _BLOCK], groups[:, start : start + _BLOCK])

    def estimate(self, category: int | None = None) -> Estimate:
        return self._jackknife(_PLAIN, category)

    def prompt_aware(self, category: int | None = None) -> Estimate:
        """Unlike KID, it is above 0 for images that look like the full run's but do not follow their prompts."""
        return self._jackknife(_PROMPT_AWARE, category) if self._texts else Estimate(needs="needs a scorer")

    @property
    def standard(self) -> float | None:
        """torchmetrics' KID with one subset of all images, which is what its random subsets average to."""
        n = self.count
        return self._within / (n * (n - 1)) - 2 * self._between / n**2 if n > 1 else None

    def _jackknife(self, kind: int, category: int | None) -> Estimate:
        """The interval leaves out one prompt at a time."""
        prompts, categories = self._groups[:, : self.count]
        chosen = slice(None) if category is None else categories == category
        places = np.unique(prompts[chosen], return_inverse=True)[1]
        sizes = np.bincount(places)
        if len(sizes) < 2:
            return Estimate(needs="needs 2 prompts")
        row_sums = self._row_sums[kind, _ALL if category is None else _OWN_CATEGORY, : self.count]
        sums = np.bincount(places, row_sums[chosen])
        total, weight = sums.sum(), len(places) ** 2 - (sizes**2).sum()
        if len(sizes) < 3:
            return Estimate(value=total / weight, needs="an interval needs 3 prompts")
        without_each = (total - 2 * sums) / (weight - 2 * sizes * (len(places) - sizes))
        return Estimate.around(total / weight, math.sqrt((len(sizes) - 1) * without_each.var()), len(sizes))

    def _add_block(self, features: Numbers, groups: NDArray[np.int64]) -> None:
        start, stop = self.count, self.count + groups.shape[1]
        self._features[:, start:stop], self._groups[:, start:stop] = features, groups
        new = features.reshape(-1, features.shape[-1])
        (xx, yx), (xy, yy) = (_kernel(new, side).reshape(2, -1, stop) for side in self._features[:, :stop])
        is_earlier = np.arange(stop) < np.arange(start, stop)[:, None]
        h = ((xx - xy) + (yy - yx)) * is_earlier
        is_other_prompt, is_own_category = (
            groups[0, :, None] != self._groups[0, :stop],
            groups[1, :, None] == self._groups[1, :stop],
        )
        terms = {_PLAIN: h} | ({_PROMPT_AWARE: h * self._texts.kernel(start, stop)} if self._texts else {})
        for kind, term in terms.items():
            for among, counts in ((_ALL, is_other_prompt), (_OWN_CATEGORY, is_other_prompt & is_own_category)):
                counted = term * counts
                self._row_sums[kind, among, :stop] += counted.sum(0)
                self._row_sums[kind, among, start:stop] += counted.sum(1)
        self._within += 2 * float((xx + yy).sum(where=is_earlier))
        self._between += float((xy + yx).sum(where=is_earlier) + xy.trace(start))
        self.count = stop

    def _make_room(self, pairs: int, width: int) -> None:
        if pairs > (room := self._groups.shape[1]):
            extra = (0, 0), (0, max(pairs, room * 3 // 2) - room)
            self._features = np.pad(self._features, (*extra, (0, width - self._features.shape[-1])))
            self._groups, self._row_sums = np.pad(self._groups, extra), np.pad(self._row_sums, ((0, 0), *extra))


class _Texts:
    """The pairs' text features, kept once for each prompt."""

    def __init__(self) -> None:
        self._directions = np.empty((0, 0))  # [row, feature], of length 1
        self._row_of_prompt: dict[int, int] = {}
        self._rows: list[int] = []  # of each pair

    def add(self, prompts: Sequence[int], texts: ArrayLike) -> None:
        for prompt, text in zip(prompts, np.asarray(texts, np.float64), strict=True):
            if prompt not in self._row_of_prompt:
                row = self._row_of_prompt[prompt] = len(self._row_of_prompt)
                if row == len(self._directions):
                    extra = (0, row // 2 + 1), (0, len(text) - self._directions.shape[1])
                    self._directions = np.pad(self._directions, extra)
                self._directions[row] = text / np.linalg.norm(text)
            self._rows.append(self._row_of_prompt[prompt])

    def kernel(self, start: int, stop: int) -> Numbers:
        """Between pairs start:stop and pairs :stop."""
        rows = np.array(self._rows[:stop])
        new, places = np.unique(rows[start:], return_inverse=True)
        cosines = self._directions[new] @ self._directions[: rows.max() + 1].T
        weights: Numbers = _text_kernel(cosines)[np.ix_(places, rows)]
        return weights


def _text_kernel(cosines: Numbers) -> Numbers:
    """Positive definite, and fixed: a width or a centre taken from the prompts would bias the mean.

    The cube tells prompts apart when all cosines are high. When they lie around 0 it rests on a few pairs, which makes
    intervals too short, so the cosine itself spreads the weight.
    """
    weights: Numbers = cosines * (1 + 5 * cosines * cosines) / 6
    return weights


def _kernel(first: Numbers, second: Numbers) -> Numbers:
    base: Numbers = first @ second.T / first.shape[1] + 1
    return base * base * base
