"""The prompt-aware KID against its definition, and against simulations whose truth is known."""

from itertools import product

import numpy as np
import pytest
from scipy import stats

from padtone_engine.statistics import kid as kid_module
from padtone_engine.statistics.estimates import Estimate
from padtone_engine.statistics.kid import RunningKid
from tests.support.prompted_images import CASES, gaussian_world, image_kernel, simulate, text_kernel, unit_scale


def by_definition(x, y, texts, prompts):
    k, terms = image_kernel, []
    for i, j in product(range(len(x)), repeat=2):
        if prompts[i] != prompts[j]:
            h = k(x[i], x[j]) + k(y[i], y[j]) - k(x[i], y[j]) - k(x[j], y[i])
            terms.append(h * text_kernel(texts[i], texts[j]))
    return np.mean(terms)


@pytest.mark.parametrize("parts", [1, 3, 20])
def test_the_running_value_and_interval_are_the_definitions_in_any_order(parts, monkeypatch):
    monkeypatch.setattr(kid_module, "_BLOCK", 4)
    rng = np.random.default_rng(parts)
    prompts = np.r_[0:8, rng.integers(0, 8, 12)]
    full, other = rng.normal(size=(2, 20, 5))
    texts = unit_scale(rng.normal(size=(8, 3)) + 1)[prompts]
    kid, plain = RunningKid(), RunningKid()
    for part in np.array_split(rng.permutation(20), parts):
        kid.add(full[part], other[part], prompts[part] * 7, prompts[part] % 2, texts[part])
        plain.add(full[part], other[part], prompts[part] * 7, prompts[part] % 2)

    def among(chosen):
        return by_definition(full[chosen], other[chosen], texts[chosen], prompts[chosen])

    for category, chosen in ((None, prompts >= 0), (1, prompts % 2 == 1)):
        without = [among(chosen & (prompts != one)) for one in set(prompts[chosen])]
        margin = stats.t.ppf(0.975, len(without) - 1) * np.sqrt((len(without) - 1) * np.var(without))
        value, found = among(chosen), kid.prompt_aware(category)
        assert (found.value, found.low, found.high) == pytest.approx((value, value - margin, value + margin))
        assert kid.estimate(category) == plain.estimate(category)


def test_identical_sets_give_exactly_0():
    rng = np.random.default_rng(0)
    kid = gaussian_world(rng, 0.6).study(rng, 100, 3, *CASES["identical"])
    assert kid.prompt_aware() == Estimate(value=0, low=0, high=0)


@pytest.mark.parametrize("lacking", range(3))
def test_one_pair_without_its_text_leaves_no_value(lacking):
    kid, features = RunningKid(), np.random.default_rng(0).normal(size=(3, 3, 1, 4))
    assert kid.prompt_aware() == Estimate(needs="needs 2 prompts")
    for prompt, (full, other, texts) in enumerate(features):
        kid.add(full, other, [prompt], [0], None if prompt == lacking else texts)
    assert kid.prompt_aware() == Estimate(needs="needs a scorer")
    assert kid.estimate().low is not None


@pytest.mark.parametrize("cosine", [0, 0.6])
@pytest.mark.parametrize("case", ["same distribution", "partial", "ignored"])
def test_it_is_unbiased_covers_and_sees_what_kid_misses(case, cosine):
    rng = np.random.default_rng(1)
    outcome = simulate(gaussian_world(rng, cosine), rng, case, prompts=50, seeds=2, runs=200)
    assert abs(outcome.mean - outcome.truth) < 3 * outcome.error
    assert outcome.coverage >= 0.9
    assert outcome.found_by_kid <= 0.05
    assert case != "same distribution" or outcome.found <= 0.05
    assert case != "ignored" or outcome.found >= 0.8
