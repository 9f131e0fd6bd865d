"""One call of the denoiser for several streams at once. Each block asks the streams what to do with their text."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_map, tree_map_only

from padtone_engine.generation.streams import Stream
from padtone_engine.models.adapter import Adapter, Text
from padtone_engine.models.blocks import Arguments, Block, FluxBlock
from padtone_engine.sites.attention_call import attend, attend_with_totals, tapping
from padtone_engine.sites.onednn import fast_products

# Leaving rows out pays only for this many multiplications by a square matrix, or more.
_WORTH_LEAVING_OUT = 2**25
_Forward = Callable[..., Any]


class Call:
    """The streams share their settings, but for prompt and seed, and have made as many calls as each other."""

    def __init__(
        self,
        model: Adapter,
        sites: Sequence[Block],
        streams: Sequence[Stream],
        tick: Callable[[], None],
        *,
        is_joint: bool,
        fast: bool,
    ) -> None:
        self._model, self._streams, self._tick = model, streams, tick
        self._is_joint, self._fast = is_joint, fast
        self._rows = streams[0].base_text.rows.shape[1]
        self._sites = sites
        self._is_recorded = any(stream.recorder for stream in streams)
        # Where the text and the image lie among the keys and queries.
        self._text = slice(self._rows) if model.text_comes_first else slice(-self._rows, None)
        self._image = (
            (slice(self._rows, None) if model.text_comes_first else slice(-self._rows)) if is_joint else slice(None)
        )

    def make(self) -> None:
        """If `tick` raises, the runs are as they were."""
        with fast_products(self._fast):
            prediction = self._predict()
        for stream, own in zip(self._streams, prediction.split(1), strict=True):
            stream.advance(own)

    def _predict(self) -> Tensor:
        model, streams = self._model, self._streams
        run, count = streams[0].run, len(streams)
        settings, timestep = run.settings, run.timestep
        latents, texts = [stream.run.model_input() for stream in streams], [stream.text() for stream in streams]
        negatives = [stream.run.negative for stream in streams if stream.run.negative]
        together = negatives if model.batches_guidance else []
        with _intercepting(self._sites, self._run_block):
            prediction = model.predict(
                settings, torch.cat(latents * (2 if together else 1)), timestep, _stacked(together + texts)
            )
        if negatives and settings.guidance is not None:
            unguided = (
                prediction[:count]
                if together
                else model.predict(settings, torch.cat(latents), timestep, _stacked(negatives))
            )
            prediction = unguided + settings.guidance * (prediction[-count:] - unguided)
        return prediction

    def _run_block(self, block: int, forward: _Forward, *args: Any, **arguments: Any) -> Any:
        self._tick()
        site, streams = self._sites[block], self._streams
        known = [stream.known_output(block) for stream in streams]
        if all(output is not None for output in known):
            return _joined(known)
        # The batch's last entries are the conditional branches.
        states = site.read(arguments).split(1)
        before = len(states) - len(streams)
        edited = [stream.entering(block, state) for stream, state in zip(streams, states[before:], strict=True)]
        if any(new is not old for new, old in zip(edited, states[before:], strict=True)):
            arguments = site.replaced(
                arguments, torch.cat([*states[:before], *edited]) if len(states) > 1 else edited[0]
            )
        hidden = [stream.hidden_rows(block) for stream in streams]
        if self._is_recorded or any(rows is not None for rows in hidden):
            with tapping(partial(self._attend, block, hidden)):
                output = forward(*args, **arguments)
        elif (
            len(streams) == 1
            and isinstance(site, FluxBlock)
            and (dead := self._dead_rows(block, edited[0])) is not None
        ):
            return self._run_narrowed(site, forward, arguments, dead)
        else:
            output = forward(*args, **arguments)
        for place, stream in enumerate(streams):
            stream.left(block, partial(_share, output, place, len(streams)))
        return output

    def _attend(
        self,
        block: int,
        hidden: list[Tensor | None],
        query: Tensor,
        key: Tensor,
        value: Tensor,
        mask: Tensor | None,
        scale: float | None,
    ) -> Tensor:
        if any(chosen is not None for chosen in hidden):
            bias = torch.zeros(len(query), 1, 1, key.shape[2])
            for entry, chosen in enumerate(hidden, len(query) - len(hidden)):
                if chosen is not None:
                    bias[entry, ..., self._text].masked_fill_(chosen, -math.inf)
            mask = bias.to(query) if mask is None else mask + bias.to(query)
        inputs, has_totals = (query, key, value, mask, scale), self._is_recorded and self._is_joint
        output, totals = attend_with_totals(*inputs, fast=self._fast) if has_totals else (attend(*inputs), None)
        self._record(block, query, key, totals, mask, scale)
        return output

    def _record(
        self, block: int, query: Tensor, key: Tensor, totals: Tensor | None, mask: Tensor | None, scale: float | None
    ) -> None:
        for entry, stream in enumerate(self._streams, len(query) - len(self._streams)):
            if stream.recorder:
                own = (None if part is None else part[entry] for part in (totals, mask))
                stream.recorder.record(
                    block, stream.step, query[entry], key[entry], next(own), next(own), scale, self._text, self._image
                )

    def _dead_rows(self, block: int, text: Tensor) -> Tensor | None:
        """The rows that the next block overwrites, if they are worth leaving out. On a GPU, launches cost more."""
        dead = self._streams[0].overwritten_rows(min(block + 1, len(self._sites) - 1))
        if dead is None or not text.is_cpu or int(dead.sum()) * text.shape[-1] ** 2 < _WORTH_LEAVING_OUT:
            return None
        return dead & (torch.arange(len(dead)) > 0) if dead.all() else dead  # a block needs some text

    def _run_narrowed(self, site: FluxBlock, forward: _Forward, arguments: Arguments, is_dead: Tensor) -> Any:
        """Dead rows give their keys and values, and skip their queries and feed-forward."""
        dead, live = is_dead.nonzero()[:, 0], (~is_dead).nonzero()[:, 0]
        spares = site.keys_and_values(arguments, dead)

        def attend_to_all(
            query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, scale: float | None
        ) -> Tensor:
            # In their own order, so that every sum rounds as it does in the whole block.
            order = torch.cat([torch.cat([dead, live]).argsort(), torch.arange(self._rows, len(dead) + key.shape[2])])
            key, value = (
                torch.cat([spare.transpose(1, 2), own.transpose(1, 2)], 1)[:, order].transpose(1, 2)
                for spare, own in zip(spares, (key, value), strict=True)
            )
            return attend(query, key, value, mask, scale)

        with tapping(attend_to_all):
            text, image = forward(**site.narrowed(arguments, live))
        return site.read(arguments).index_copy(1, live, text), image


def _share(output: Any, place: int, streams: int) -> Any:
    """One stream's entries of a block's output: its negative branch's, if that is in the batch, and its own."""
    return output if streams == 1 else tree_map_only(Tensor, lambda whole: whole[place::streams].clone(), output)


def _joined(shares: Sequence[Any]) -> Any:
    if len(shares) == 1:
        return shares[0]
    return tree_map(lambda *parts: None if parts[0] is None else torch.stack(parts, 1).flatten(0, 1), *shares)


def _stacked(texts: Sequence[Text]) -> Text:
    pooled = [text.pooled for text in texts if text.pooled is not None]
    return Text(torch.cat([text.rows for text in texts]), torch.cat(pooled) if pooled else None)


@contextmanager
def _intercepting(sites: Sequence[Block], run_block: _Forward) -> Iterator[None]:
    """Unlike a hook, this can skip a block. An offloaded module has a `forward` of its own, which is put back."""
    own = [vars(site.module).get("forward") for site in sites]
    try:
        for block, site in enumerate(sites):
            vars(site.module)["forward"] = partial(run_block, block, site.module.forward)
        yield
    finally:
        for site, forward in zip(sites, own, strict=True):
            vars(site.module).pop("forward", None)
            if forward:
                vars(site.module)["forward"] = forward
