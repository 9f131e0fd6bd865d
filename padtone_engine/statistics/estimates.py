"""Means and ratios whose intervals treat the prompt as the unit, since one prompt's images are alike."""

import math

import numpy as np
from numpy.typing import ArrayLike, NDArray

from padtone_engine.core.frozen import Frozen

Numbers = NDArray[np.float64]


class Estimate(Frozen):
    value: float | None = None
    low: float | None = None
    high: float | None = None
    sd: float | None = None  # over images
    needs: str | None = None  # what is lacking for the numbers that are None

    @classmethod
    def around(cls, value: float, standard_error: float, prompts: int) -> "Estimate":
        margin = t_quantile(prompts, 0.05) * standard_error
        return cls(value=value, low=value - margin, high=value + margin)

    def __str__(self) -> str:
        if self.value is None:
            return self.needs or ""
        digits = 4 if 0 < max(abs(end or 0) for end in (self.value, self.low, self.high)) < 0.01 else 3
        rest = self.needs if self.low is None else f"{self.low:z.{digits}f}, {self.high:z.{digits}f}"
        value = f"{self.value:z.{digits}f}"
        return f"{value} [{rest}]" if rest else value


def t_quantile(prompts: int, error_rate: float) -> float:
    from scipy.special import stdtrit

    return float(stdtrit(prompts - 1, 1 - error_rate / 2))


def prompt_means(values: ArrayLike, prompts: ArrayLike) -> tuple[NDArray[np.int64], Numbers]:
    names, places = np.unique(np.asarray(prompts, np.int64), return_inverse=True)
    return names, np.bincount(places, np.asarray(values, np.float64)) / np.bincount(places)


def mean_over_prompts(values: Numbers, prompts: ArrayLike) -> Estimate:
    """Each prompt weighs the same, however many of its images have arrived."""
    if not len(values):
        return Estimate(needs="needs an image")
    means = prompt_means(values, prompts)[1]
    sd = float(values.std(ddof=1)) if len(values) > 1 else None
    if len(means) < 2:
        return Estimate(value=float(means[0]), sd=sd, needs="an interval needs 2 prompts")
    error = float(means.std(ddof=1)) / math.sqrt(len(means))
    return Estimate.around(float(means.mean()), error, len(means)).model_copy(update={"sd": sd})


def share_of_gap(gains: Numbers, gaps: Numbers, error_rate: float) -> Estimate:
    """The mean gain over the mean gap, one of each per prompt, with Fieller's interval.

    The interval holds each share s for which a t-test of gain - s * gap against 0 passes.
    """
    count = len(gaps)
    if count < 3:
        return Estimate(needs="needs 3 prompts")
    gain, gap = gains.mean(), gaps.mean()
    (gain_noise, shared), (_, gap_noise) = np.cov(gains, gaps) * t_quantile(count, error_rate) ** 2 / count
    a, b, c = gap**2 - gap_noise, gain * gap - shared, gain**2 - gain_noise
    if a <= 0 or gap <= 0:
        return Estimate(needs="the full run does not clearly beat the clean one")
    root = math.sqrt(max(b**2 - a * c, 0))
    return Estimate(value=gain / gap, low=(b - root) / a, high=(b + root) / a)
