"""Means and ratios whose intervals treat the prompt as the unit, since one prompt's images are alike."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from padtone_engine.core.frozen import Frozen

Numbers = NDArray[np.float64]
ERROR_RATE = 0.05


class Estimate(Frozen):
    value: float | None = None
    low: float | None = None
    high: float | None = None
    sd: float | None = None  # over images
    needs: str | None = None  # what is lacking for the numbers that are None

    @classmethod
    def around(cls, value: float, standard_error: float, prompts: int, error_rate: float = ERROR_RATE) -> "Estimate":
        margin = t_quantile(prompts, error_rate) * standard_error
        return cls(value=value, low=value - margin, high=value + margin)

    def __str__(self) -> str:
        if self.value is None:
            return self.needs or ""
        digits = 4 if 0 < max(abs(end or 0) for end in (self.value, self.low, self.high)) < 0.01 else 3
        rest = self.needs if self.low is None else f"{self.low:z.{digits}f}, {self.high:z.{digits}f}"
        value = f"{self.value:z.{digits}f}"
        return f"{value} [{rest}]" if rest else value


def t_quantile(prompts: Any, error_rate: float) -> Any:
    """For one count or an array of them. It is NaN for fewer than 2."""
    from scipy.special import stdtrit

    return stdtrit(prompts - 1, 1 - error_rate / 2)


def prompt_means(values: ArrayLike, prompts: ArrayLike) -> tuple[NDArray[np.int64], Numbers]:
    names, places = np.unique(np.asarray(prompts, np.int64), return_inverse=True)
    return names, np.bincount(places, np.asarray(values, np.float64)) / np.bincount(places)


def mean_over_prompts(values: Numbers, prompts: ArrayLike, error_rate: float = ERROR_RATE) -> Estimate:
    """Each prompt weighs the same, however many of its images have arrived."""
    if not len(values):
        return Estimate(needs="needs an image")
    means = prompt_means(values, prompts)[1]
    sd = float(values.std(ddof=1)) if len(values) > 1 else None
    if len(means) < 2:
        return Estimate(value=float(means[0]), sd=sd, needs="an interval needs 2 prompts")
    error = float(means.std(ddof=1)) / math.sqrt(len(means))
    return Estimate.around(float(means.mean()), error, len(means), error_rate).model_copy(update={"sd": sd})


def share_of_gap(gains: Numbers, gaps: Numbers, error_rate: float) -> Estimate:
    """The mean gain over the mean gap, one of each per prompt."""
    if len(gaps) < 3:
        return Estimate(needs="needs 3 prompts")
    (low,), (high,) = ratio_intervals(gains[None], gaps[None], error_rate)
    if np.isnan(low) or gaps.mean() <= 0:
        return Estimate(needs="the full run does not clearly beat the clean one")
    return Estimate(value=gains.mean() / gaps.mean(), low=low, high=high)


def ratio_intervals(gains: Numbers, gaps: Numbers, error_rate: float) -> tuple[Numbers, Numbers]:
    """Fieller's interval for each row's mean gain over its mean gap. Both are NaN at the prompts that a row lacks.

    It holds each share s for which a t-test of gain - s * gap against 0 passes. Where that has no bounds, it is NaN.
    """
    count = (~np.isnan(gains)).sum(1)
    with np.errstate(invalid="ignore", divide="ignore"):
        gain, gap = np.nansum(gains, 1) / count, np.nansum(gaps, 1) / count
        x, y = gains - gain[:, None], gaps - gap[:, None]
        spread = t_quantile(count, error_rate) ** 2 / (count * (count - 1))
        a = gap**2 - spread * np.nansum(y * y, 1)
        b = gain * gap - spread * np.nansum(x * y, 1)
        c = gain**2 - spread * np.nansum(x * x, 1)
        a[(a <= 0) | (count < 3)] = np.nan
        root = np.sqrt(np.maximum(b**2 - a * c, 0))
        return (b - root) / a, (b + root) / a


def mean_intervals(values: Numbers, error_rate: float) -> tuple[Numbers, Numbers]:
    """The t interval of each row's mean, which is Fieller's with every gap 1."""
    return ratio_intervals(values, np.where(np.isnan(values), np.nan, 1.0), error_rate)
