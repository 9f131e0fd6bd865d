"""The estimators against their definitions, torchmetrics, and simulations whose truth is known."""

from itertools import product

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from torchmetrics.image.kid import poly_kernel, poly_mmd

from padtone_engine.planning.audit import ERROR_RATE, LOOKS, THRESHOLD
from padtone_engine.statistics.audit import Finding
from padtone_engine.statistics.estimates import Estimate, mean_over_prompts, share_of_gap
from padtone_engine.statistics.kid import RunningKid


def kid_of(full, other, prompts, categories=None):
    kid = RunningKid()
    kid.add(full, other, prompts, np.zeros(len(prompts), int) if categories is None else categories)
    return kid


def by_definition(full, other, prompts):
    x, y = torch.tensor(full), torch.tensor(other)
    h = (poly_kernel(x, x) + poly_kernel(y, y) - poly_kernel(x, y) - poly_kernel(y, x)).numpy()
    return np.mean([h[i, j] for i, j in product(range(len(x)), repeat=2) if prompts[i] != prompts[j]])


@given(st.integers(0, 10**6), st.integers(6, 30))
def test_the_running_value_is_the_batch_value_in_any_order(seed, count):
    rng = np.random.default_rng(seed)
    full, other = rng.normal(size=(2, count, 5))
    prompts = np.r_[0:6, rng.integers(0, 6, count - 6)]
    kid = RunningKid()
    for part in np.array_split(rng.permutation(count), rng.integers(1, count + 1)):
        kid.add(full[part], other[part], prompts[part], prompts[part] % 2)
    value = by_definition(full, other, prompts)
    without = [by_definition(*(array[prompts != one] for array in (full, other, prompts))) for one in range(6)]
    margin = stats.t.ppf(0.975, 5) * np.sqrt(5 * np.var(without))
    estimate = kid.estimate()
    assert (estimate.value, estimate.low, estimate.high) == pytest.approx((value, value - margin, value + margin))
    assert kid.estimate(1).value == pytest.approx(
        by_definition(*(array[prompts % 2 == 1] for array in (full, other, prompts)))
    )
    assert kid.standard == pytest.approx(poly_mmd(torch.tensor(full), torch.tensor(other)).item())


def test_identical_sets_give_exactly_0_where_the_standard_estimator_is_negative():
    features = np.random.default_rng(0).normal(size=(600, 384)) * 2.5
    kid = kid_of(features, features, np.arange(600) // 5)
    assert kid.estimate() == Estimate(value=0, low=0, high=0)
    assert kid.standard < -1


def test_too_few_prompts_say_what_is_needed():
    features = np.random.default_rng(0).normal(size=(2, 4, 3))
    assert str(kid_of(*features, [0] * 4).estimate()) == "needs 2 prompts"
    assert (kid_of(*features, [0, 0, 1, 1]).estimate().low, RunningKid().estimate().value) == (None, None)
    assert "needs 2 prompts" in str(mean_over_prompts(np.array([0.1, 0.3]), [7, 7]))


@pytest.mark.parametrize("shift", [0.0, 0.5])
def test_kid_is_unbiased_and_its_interval_covers(shift):
    """Features are a prompt's part plus noise. The condition keeps a third of that noise, and may be shifted."""
    rng, prompts, width = np.random.default_rng(1), np.arange(30).repeat(4), 4

    def draw(prompts):
        shared, noise = rng.normal(size=(prompts.max() + 1, width))[prompts], rng.normal(size=(2, len(prompts), width))
        return 0.7 * (shared + noise[0]), 0.7 * (shared + 0.6 * noise[0] + 0.8 * noise[1]) + shift

    (x, y), (far_x, far_y) = draw(np.arange(10**6)), draw(np.arange(10**6))
    truth = np.mean(
        sum(
            sign * ((a * b).mean(1) + 1) ** 3
            for sign, a, b in ((1, x, far_x), (1, y, far_y), (-1, x, far_y), (-1, y, far_x))
        )
    ) * bool(shift)
    kids = [kid_of(*draw(prompts), prompts) for _ in range(500)]
    estimates = [kid.estimate() for kid in kids]
    values = np.array([estimate.value for estimate in estimates])
    assert abs(values.mean() - truth) < 3 * values.std() / len(values) ** 0.5 + 0.01 * truth
    assert np.mean([estimate.low <= truth <= estimate.high for estimate in estimates]) >= 0.91
    assert shift or abs(np.mean([kid.standard for kid in kids])) > 10 * values.std() / len(values) ** 0.5


def test_a_means_interval_covers_95_percent_though_a_prompts_images_are_alike():
    rng, prompts = np.random.default_rng(2), np.arange(12).repeat(10)
    estimates = [
        mean_over_prompts(rng.normal(size=12)[prompts] + 0.3 * rng.normal(size=120), prompts) for _ in range(1500)
    ]
    assert 0.935 <= np.mean([one.low <= 0 <= one.high for one in estimates]) <= 0.965
    uneven = mean_over_prompts(np.array([0.0, 0, 0, 1]), [1, 1, 1, 2])
    assert (uneven.value, uneven.sd) == (0.5, 0.5)


@pytest.mark.parametrize(("share", "wrong"), [(THRESHOLD - 0.001, "used"), (THRESHOLD + 0.001, "ignored")])
def test_the_audits_stopping_rule_keeps_its_error_rate(share, wrong):
    rng, errors = np.random.default_rng(3), 0
    for _ in range(1000):
        gaps = rng.normal(0.2, 0.05, LOOKS[-1])
        gains = share * gaps + rng.normal(0, 0.04, LOOKS[-1])
        shares = (share_of_gap(gains[:count], gaps[:count], ERROR_RATE) for count in LOOKS)
        errors += any(Finding(recovered=one, lost=one, fifths=()).verdict == wrong for one in shares)
    assert errors <= 25  # one level's half of 5%


def test_a_share_of_a_gap_that_may_be_nothing_is_unclear():
    gaps = np.random.default_rng(4).normal(0.001, 0.05, 40)
    share = share_of_gap(gaps, gaps, ERROR_RATE)
    assert (share.value, Finding(recovered=share, lost=share, fifths=()).verdict) == (None, "unclear")
