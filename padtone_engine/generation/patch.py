"""The one operation: copy chosen rows from a donor into a base, at the encoder or before a block."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from padtone_engine.models.adapter import Adapter, Text
from padtone_engine.models.sites import Arguments, Site
from padtone_engine.spec.spans import select
from padtone_engine.spec.tokens import POOLED, Tokens

# Takes a block's number and the text entering it, and gives the text that the block gets instead.
BlockEdit = Callable[[int, Tensor], Tensor]


class RowCopy:
    def __init__(self, span: str, tokens: Tokens, model: Adapter) -> None:
        chosen = select(span, tokens)
        self.takes_everything = chosen == tokens.positions
        self._takes_pooled = POOLED in chosen
        # One mask for the first lane's features and one for the others'. They differ only in shared rows.
        masks = torch.zeros(2, tokens.rows, 1, dtype=torch.bool)
        for lane in tokens.lanes:
            sharing = tokens.sharing(lane)
            sides = [0, 1] if len(sharing) == 1 else [sharing.index(lane)]
            for side in sides:
                masks[side, [lane.first_row + row for row in lane.rows_in(chosen)]] = True
        self._split = None if masks[0].equal(masks[1]) else model.first_lane_features()
        self._masks = masks.to(model.device)

    def rows(self, base: Tensor, donor: Tensor) -> Tensor:
        """A new tensor: both inputs may be shared with caches and other runs."""
        mask = self._masks[0]
        if self._split is not None:
            mask = torch.where(torch.arange(base.shape[-1], device=base.device) < self._split, mask, self._masks[1])
        return torch.where(mask, donor, base)

    def pooled(self, base: Text, donor: Text) -> Tensor | None:
        return donor.pooled if self._takes_pooled else base.pooled


@contextmanager
def editing(sites: Sequence[Site], edit: BlockEdit) -> Iterator[None]:
    """Edits the batch's last entry, which is the conditional branch."""

    def hook(number: int, _module: nn.Module, args: Any, arguments: Arguments) -> tuple[Any, Arguments] | None:
        text = sites[number].read(arguments)
        conditional = text[-1:]
        if (edited := edit(number, conditional)) is conditional:
            return None
        return args, sites[number].replaced(arguments, torch.cat([text[:-1], edited]) if len(text) > 1 else edited)

    with ExitStack() as hooks:
        for number, site in enumerate(sites):
            hooks.enter_context(site.module.register_forward_pre_hook(partial(hook, number), with_kwargs=True))
        yield
