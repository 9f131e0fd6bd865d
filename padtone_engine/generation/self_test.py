"""Makes a few patched images on the user's model, with and without a fast path, and compares images and times."""

from functools import partial
from typing import Any

import numpy as np

from padtone_engine.core.attention import Focus
from padtone_engine.core.errors import ImageError
from padtone_engine.core.options import Options
from padtone_engine.generation.caching import CachingExecutor, Execution, Report
from padtone_engine.generation.denoising import Fast
from padtone_engine.generation.runs import Output
from padtone_engine.generation.texts import Texts
from padtone_engine.generation.verdicts import Verdict, timed
from padtone_engine.models.adapter import Adapter
from padtone_engine.models.checkpoints.checkpoint import Checkpoint
from padtone_engine.planning.plan import Plan

_PROMPT, _OTHER = "a red house left of a red boat", "a blue tree at night"
_STEPS, _SIDE = 2, 512
_ROUNDS = 3
# Mean differences of pixels, of 255, by the bytes in a number.
_TOLERANCE = {2: 3.0, 4: 0.25}
_LEAST_EFFECT = 1.0
_EFFECT_OVER_ERROR = 5
_MAP_TOLERANCE = 0.1  # of the maps' mean


class SelfTest:
    def __init__(self, model: Adapter, checkpoint: Checkpoint, budget: int, report: Report) -> None:
        self._model, self._checkpoint, self._budget, self._report = model, checkpoint, budget, report
        self._texts = Texts(model, checkpoint)

    def outputs(self, fast: Fast) -> list[Output]:
        """The untouched image comes first. The others are patched, resumed, masked, batched and captured."""
        swap = partial(self._plan, replace="all", level="diffusion", swap=_OTHER)
        mask = self._plan(replace=f'"{_PROMPT}"', fill="mask")
        return [
            *self._make([self._plan(), swap(), swap(blocks="1:")], Execution(fast=fast)),
            *self._make([mask, swap(during="0")], Execution(batch=2, fast=fast, focus=Focus())),
        ]

    def verdict(self, usual: Fast, candidate: Fast, margin: float, *, is_exact: bool) -> Verdict:
        """`usual` is what would run otherwise, which gives the plain path's bits."""
        expected = self.outputs(Fast())
        effects = [_gap(one, expected[0]) for one in expected[1:]]
        if max(effects) < _LEAST_EFFECT:
            return Verdict(is_equal=False, reason="the test's patches change too little for it to tell")
        most = 0.0 if is_exact else _TOLERANCE[self._model.dtype.itemsize]
        tolerances = [most, *(min(most, effect / _EFFECT_OVER_ERROR) for effect in effects)]
        for _ in range(2):  # the first time records graphs
            for own, other, tolerance in zip(self.outputs(candidate), expected, tolerances, strict=True):
                if (gap := _gap(own, other)) > tolerance:
                    reason = f"an image differs by {gap:.3g} of 255, where {tolerance:.3g} is allowed"
                    return Verdict(is_equal=False, reason=reason)
                if not _has_same_maps(own, other, 0.0 if is_exact else _MAP_TOLERANCE):
                    return Verdict(is_equal=False, reason="its attention maps differ")
        plans = [self._plan(seed=seed) for seed in (1, 2)]
        works = [partial(self._make, plans, Execution(fast=fast, remembers=False)) for fast in (usual, candidate)]
        return timed(works[0], works[1], _ROUNDS, margin)

    def _plan(self, **options: Any) -> Plan:
        size = str(min(self._checkpoint.profile.side, _SIDE))
        fixed = {"model": self._checkpoint.name, "prompt": _PROMPT, "steps": _STEPS, "size": size}
        return self._checkpoint.plan(Options.model_validate(fixed | options))

    def _make(self, plans: list[Plan], execution: Execution) -> list[Output]:
        """With no run kept from before, and the texts encoded only once."""
        executor, outputs = CachingExecutor(self._model, self._checkpoint, self._budget), []
        executor.texts = self._texts
        for output in executor.generate(plans, self._report, execution):
            if isinstance(output, ImageError):
                raise output
            outputs.append(output)
        return outputs


def _gap(first: Output, second: Output) -> float:
    return float(np.abs(np.asarray(first.image, np.int16) - np.asarray(second.image, np.int16)).mean())


def _has_same_maps(own: Output, other: Output, tolerance: float) -> bool:
    if own.attention is None or other.attention is None:
        return own.attention is other.attention
    return bool(np.abs(own.attention.maps - other.attention.maps).mean() <= tolerance * other.attention.maps.mean())
