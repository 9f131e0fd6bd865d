"""Simulated studies whose prompt-aware KID is known exactly, since there are finitely many prompts and images."""

from typing import NamedTuple

import numpy as np

from padtone_engine.statistics.kid import RunningKid

# The share of a condition's images that are the full run's own, and the share that ignore the prompt.
# The rest are drawn again for the same prompt.
CASES = {"identical": (1, 0), "same distribution": (0.3, 0), "partial": (0.3, 0.5), "ignored": (0, 1)}


def image_kernel(first, second):
    return (first @ second.T / first.shape[-1] + 1) ** 3


def text_kernel(first, second):
    cosine = first @ second.T / first.shape[-1]
    return (cosine + 5 * cosine**3) / 6


def unit_scale(features):
    return features / np.sqrt((features**2).mean(-1, keepdims=True))


class World(NamedTuple):
    texts: np.ndarray  # [prompt, feature]
    images: np.ndarray  # [prompt, look, feature]; the full run gives each look of a prompt equally often

    def truth(self, ignored):
        """The mean of the weighted h over two independent prompts. Each half of h is linear in its image's chances."""
        count, looks, _ = self.images.shape
        flat = self.images.reshape(count * looks, -1)
        gap = ignored * (np.eye(count).repeat(looks, 1) / looks - 1 / len(flat))
        return (text_kernel(self.texts, self.texts) * (gap @ image_kernel(flat, flat) @ gap.T)).mean()

    def study(self, rng, prompts, seeds, same, ignored):
        count, looks, _ = self.images.shape
        numbers = np.arange(prompts).repeat(seeds)
        own = rng.integers(count, size=prompts)[numbers]
        full, again = self.images[own, rng.integers(looks, size=(2, len(own)))]
        # One prompt's images all stray to the same other prompt, so they stay alike, as real ones do.
        stray = self.images[rng.integers(count, size=prompts)[numbers], rng.integers(looks, size=len(own))]
        chance = rng.random((len(own), 1))
        other = np.where(chance < same, full, np.where(chance < same + ignored, stray, again))
        kid = RunningKid()
        kid.add(full, other, numbers, np.zeros_like(numbers), self.texts[own])
        return kid


def gaussian_world(rng, cosine):
    """An image is its prompt's meaning plus noise. `cosine` is the usual one between two prompts' features."""
    meanings = unit_scale(rng.normal(size=(200, 12)))
    common = np.full((200, 1), np.sqrt(12 * cosine / (1 - cosine)))
    images = meanings[:, None] + 0.7 * rng.normal(size=(200, 4, 12))
    return World(unit_scale(np.hstack([meanings, common])), unit_scale(images))


class Outcome(NamedTuple):
    truth: float
    mean: float
    error: float  # the mean's standard error
    coverage: float
    found: float  # the share of intervals that lie above 0
    found_by_kid: float


def simulate(world, rng, case, prompts, seeds, runs):
    kids = (world.study(rng, prompts, seeds, *CASES[case]) for _ in range(runs))
    rows = [(one.value, one.low, one.high, kid.estimate().low) for kid in kids for one in [kid.prompt_aware()]]
    (values, lows, highs, kid_lows), truth = np.array(rows).T, world.truth(CASES[case][1])
    coverage = np.mean((lows <= truth) & (truth <= highs))
    return Outcome(truth, values.mean(), values.std() / runs**0.5, coverage, np.mean(lows > 0), np.mean(kid_lows > 0))
