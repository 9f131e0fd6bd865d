"""One call of the stock denoiser, with ordinary hooks that run each run's functions at its sites."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import partial
from typing import Any

import torch
from torch import Tensor

from padtone_engine.generation.runs import Run
from padtone_engine.models.adapter import Text
from padtone_engine.models.blocks import Arguments, Block
from padtone_engine.sites.attention_call import attend, attend_with_totals, tapping
from padtone_engine.sites.capture import Attended
from padtone_engine.sites.onednn import fast_products
from padtone_engine.sites.site import Place

Tick = Callable[[], None]


def denoise(
    runs: Sequence[Run],
    blocks: Sequence[Block],
    tick: Tick,
    *,
    fast: bool,
    shortcuts: AbstractContextManager[None] | None = None,
) -> None:
    """Advances runs that differ only in text and seed by one call. If `tick` raises, they are as they were."""
    model, settings, timestep = runs[0].model, runs[0].settings, runs[0].timestep
    latents = [run.model_input() for run in runs]
    texts = [Text(run.text.rows, run.at(Place.POOLED, run.text.pooled)) for run in runs]
    negatives = [run.negative for run in runs if run.negative]
    is_batched = bool(negatives) and model.batches_guidance
    with fast_products(fast):
        with _hooked(runs, blocks, tick, fast), shortcuts or nullcontext():
            if is_batched:
                prediction = model.predict(
                    settings, torch.cat([*latents, *latents]), timestep, stacked(negatives + texts)
                )
            else:
                prediction = model.predict(settings, torch.cat(latents), timestep, stacked(texts))
        if negatives and settings.guidance is not None:
            if is_batched:
                unguided, prediction = prediction.chunk(2)
            else:
                unguided = model.predict(settings, torch.cat(latents), timestep, stacked(negatives))
            prediction = unguided + settings.guidance * (prediction - unguided)
    for run, own in zip(runs, prediction.split(1), strict=True):
        run.advance(own)


def reads_attention(runs: Sequence[Run], block: int) -> bool:
    return any(run.has_hook(Place.ATTENTION, block) or run.has_hook(Place.HIDDEN_ROWS, block) for run in runs)


@contextmanager
def _hooked(runs: Sequence[Run], blocks: Sequence[Block], tick: Tick, fast: bool) -> Iterator[None]:
    with ExitStack() as handles, ExitStack() as tap:

        def before(index: int, is_tapped: bool, _module: object, args: Any, arguments: Arguments) -> Any:
            tick()
            arguments = _with_hooked_text(runs, blocks[index], index, arguments)
            if is_tapped:  # only now, since an edit may call torch's attention itself
                tap.enter_context(tapping(partial(_attend, runs, index, fast)))
            return args, arguments

        for index, block in enumerate(blocks):
            is_tapped, module = reads_attention(runs, index), block.module
            handles.enter_context(module.register_forward_pre_hook(partial(before, index, is_tapped), with_kwargs=True))
            if is_tapped:
                handles.enter_context(module.register_forward_hook(lambda *_: tap.close()))
        yield


def _with_hooked_text(runs: Sequence[Run], block: Block, index: int, arguments: Arguments) -> Arguments:
    """The runs are the batch's last entries. Any before them are negative branches, which nothing touches."""
    if not any(run.has_hook(Place.BLOCK_TEXT, index) for run in runs):
        return arguments
    entries = block.read(arguments).split(1)
    negatives, own = entries[: -len(runs)], entries[-len(runs) :]
    hooked = [run.at(Place.BLOCK_TEXT, text, index) for run, text in zip(runs, own, strict=True)]
    if all(new is old for new, old in zip(hooked, own, strict=True)):
        return arguments
    return block.replaced(arguments, torch.cat([*negatives, *hooked]) if len(entries) > 1 else hooked[0])


def _attend(
    runs: Sequence[Run],
    block: int,
    fast: bool,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None,
    scale: float | None,
) -> Tensor:
    text, image = runs[0].text_and_image
    entries = list(enumerate(runs, len(query) - len(runs)))
    hidden = {entry: run.at(Place.HIDDEN_ROWS, None, block) for entry, run in entries}
    if any(rows is not None for rows in hidden.values()):
        bias = torch.zeros(len(query), 1, 1, key.shape[2])
        for entry, rows in hidden.items():
            if rows is not None:
                bias[entry, ..., text].masked_fill_(rows, -math.inf)
        mask = bias.to(query) if mask is None else mask + bias.to(query)
    readers = [(entry, run) for entry, run in entries if run.has_hook(Place.ATTENTION, block)]
    if readers and runs[0].is_joint:  # with the totals, a capture needs only the text's keys
        output, totals = attend_with_totals(query, key, value, mask, scale, fast=fast)
    else:
        output, totals = attend(query, key, value, mask, scale), None
    for entry, run in readers:
        own_totals, own_mask = (None if part is None else part[entry] for part in (totals, mask))
        run.at(Place.ATTENTION, Attended(query[entry], key[entry], own_totals, own_mask, scale, text, image), block)
    return output


def stacked(texts: Sequence[Text]) -> Text:
    pooled = [text.pooled for text in texts if text.pooled is not None]
    return Text(torch.cat([text.rows for text in texts]), torch.cat(pooled) if pooled else None)
