"""A layer around the blocks of one call: it skips those whose output is known, and rows that will be overwritten."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor

from padtone_engine.generation.cached_runs import CachedRun
from padtone_engine.generation.denoising import reads_attention
from padtone_engine.models.blocks import Arguments, Block, FluxBlock
from padtone_engine.sites.attention_call import attend, tapping

# Leaving rows out pays only for this many multiplications by a square matrix, or more.
_WORTH_LEAVING_OUT = 2**25
_Forward = Callable[..., Any]


@contextmanager
def shortcuts(runs: Sequence[CachedRun], blocks: Sequence[Block]) -> Iterator[None]:
    """Unlike a hook, this can skip a block. An offloaded module has a `forward` of its own, which is put back."""
    own = [vars(block.module).get("forward") for block in blocks]
    try:
        for index, block in enumerate(blocks):
            vars(block.module)["forward"] = partial(_run_block, runs, blocks, index, block.module.forward)
        yield
    finally:
        for block, forward in zip(blocks, own, strict=True):
            vars(block.module).pop("forward", None)
            if forward:
                vars(block.module)["forward"] = forward


def _run_block(
    runs: Sequence[CachedRun], blocks: Sequence[Block], index: int, forward: _Forward, *args: Any, **arguments: Any
) -> Any:
    known, block = [run.known_output(index) for run in runs], blocks[index]
    if all(output is not None for output in known):
        return _joined(known)
    if len(runs) == 1 and isinstance(block, FluxBlock):
        # Nothing reads the text that leaves the last block.
        is_last, rows = index + 1 == len(blocks), runs[0].text.rows.shape[1]
        dead = torch.ones(rows, dtype=torch.bool) if is_last else runs[0].overwritten_rows(index + 1)
        if dead is not None and _is_worth_it(dead, block.read(arguments)) and not reads_attention(runs, index):
            return _run_without(dead, block, forward, arguments)
    output = forward(*args, **arguments)
    for place, run in enumerate(runs):
        run.keep_output(index, partial(_share, output, place, len(runs)))
    return output


def _is_worth_it(dead: Tensor, text: Tensor) -> bool:
    """On a GPU, the extra launches cost more than they save."""
    return text.is_cpu and int(dead.sum()) * text.shape[-1] ** 2 >= _WORTH_LEAVING_OUT


def _run_without(is_dead: Tensor, block: FluxBlock, forward: _Forward, arguments: Arguments) -> Any:
    """Rows that the next block overwrites give their keys and values, and skip their queries and feed-forward."""
    if is_dead.all():  # a block needs some text
        is_dead = torch.arange(len(is_dead)) > 0
    dead, live = is_dead.nonzero()[:, 0], (~is_dead).nonzero()[:, 0]
    spares = block.keys_and_values(arguments, dead)

    def attend_to_all(query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, scale: float | None) -> Tensor:
        # In their own order, so that every sum rounds as it does in the whole block.
        order = torch.cat([torch.cat([dead, live]).argsort(), torch.arange(len(is_dead), len(dead) + key.shape[2])])
        key, value = (
            torch.cat([spare.transpose(1, 2), own.transpose(1, 2)], 1)[:, order].transpose(1, 2)
            for spare, own in zip(spares, (key, value), strict=True)
        )
        return attend(query, key, value, mask, scale)

    with tapping(attend_to_all):
        text, image = forward(**block.narrowed(arguments, live))
    return block.read(arguments).index_copy(1, live, text), image


def _share(output: Any, place: int, runs: int) -> Any:
    """One run's entries of a block's output: its negative branch's, if that is in the batch, and its own."""
    if runs == 1 or output is None:
        return output
    if isinstance(output, tuple):
        return tuple(_share(part, place, runs) for part in output)
    return output[place::runs].clone()


def _joined(shares: Sequence[Any]) -> Any:
    if len(shares) == 1 or shares[0] is None:
        return shares[0]
    if isinstance(shares[0], tuple):
        return tuple(map(_joined, zip(*shares, strict=True)))
    return torch.stack(list(shares), 1).flatten(0, 1)
