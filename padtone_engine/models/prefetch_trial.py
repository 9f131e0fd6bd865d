"""Tries prefetching on the user's device, against the plain offload, before a model relies on it."""

import logging
import time
from copy import deepcopy
from functools import cache

import torch
from torch import Tensor, nn

from padtone_engine.models.prefetching import Prefetcher

_WIDTH, _BLOCKS = 2048, 5
# With few rows a block would outrun its copy, and with many the next copy would overwrite a block that is running.
_ROWS = (8, 8192)
# Whole calls, one that starts late and one that is cancelled.
_CALLS = (slice(None), slice(2, None), slice(3), slice(None))
_ROUNDS = 3
_log = logging.getLogger(__name__)


@cache
def prefetching_helps(device: torch.device, dtype: torch.dtype) -> bool:
    """Whether it gives the same bits and is no slower. Timing may decide this, since it changes no image."""
    try:
        is_same, plain, prefetched = _trial(device, dtype)
    except Exception:
        _log.warning("Blocks are not prefetched on %s: the trial failed.", device, exc_info=True)
        return False
    if not is_same:
        _log.warning("Blocks are not prefetched on %s: the trial's results differed from the plain offload's.", device)
        return False
    verdict = "passed" if prefetched <= plain else "was slower, so blocks are not prefetched"
    _log.info("The trial of prefetching on %s %s: %.3f s against %.3f s.", device, verdict, prefetched, plain)
    return prefetched <= plain


@torch.no_grad()
def _trial(device: torch.device, dtype: torch.dtype) -> tuple[bool, float, float]:
    """Whether the two ways agree, and the best seconds of the plain way and of prefetching."""
    from accelerate import cpu_offload

    with torch.random.fork_rng(devices=[]):
        plain = [
            nn.Sequential(nn.Linear(_WIDTH, _WIDTH), nn.LayerNorm(_WIDTH), nn.Linear(_WIDTH, _WIDTH)).to(dtype)
            for _ in range(_BLOCKS)
        ]
        inputs = [torch.randn(rows, _WIDTH).to(device, dtype) for rows in _ROWS]
    prefetched = deepcopy(plain)
    Prefetcher(prefetched, device)
    for block in plain:
        cpu_offload(block, device)
    rounds = [(_run(plain, inputs), _run(prefetched, inputs)) for _ in range(_ROUNDS)]
    is_same = all(first.equal(second) for (first, _), (second, _) in rounds)
    return is_same, min(seconds for (_, seconds), _ in rounds), min(seconds for _, (_, seconds) in rounds)


def _run(blocks: list[nn.Sequential], inputs: list[Tensor]) -> tuple[Tensor, float]:
    """A checksum of the bits of each row of each output, and the seconds taken."""
    started, sums = time.perf_counter(), []
    for rows in inputs:
        for call in _CALLS:
            state = rows
            for block in blocks[call]:
                state = block(state)
            sums.append(state.view(torch.int32).sum(1))
    return torch.cat(sums).cpu(), time.perf_counter() - started
