"""The one operation: copy chosen rows from a donor into a base, at the encoder or before a block."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from padtone_engine.spec.spans import select
from padtone_engine.spec.tokens import POOLED, Position, Tokens

# Takes a block's number and the text entering it, and gives the text that the block gets instead.
BlockEdit = Callable[[int, Tensor], Tensor]


class RowCopy:
    def __init__(self, span: str, tokens: Tokens, device: torch.device) -> None:
        chosen = select(span, tokens)
        rows = [Position(lane.name, row) in chosen for lane in tokens.lanes for row in range(len(lane.ids))]
        self._mask = torch.tensor(rows, device=device)[:, None]
        self._takes_pooled = POOLED in chosen
        self.takes_everything = chosen == tokens.positions

    def rows(self, base: Tensor, donor: Tensor) -> Tensor:
        """A new tensor: both inputs may be shared with caches and other runs."""
        return torch.where(self._mask, donor, base)

    def pooled(self, base: Tensor, donor: Tensor) -> Tensor:
        return donor if self._takes_pooled else base


@contextmanager
def editing(blocks: Sequence[nn.Module], edit: BlockEdit) -> Iterator[None]:
    def hook(number: int, _block: nn.Module, args: Any, kwargs: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
        return args, {**kwargs, "encoder_hidden_states": edit(number, kwargs["encoder_hidden_states"])}

    with ExitStack() as hooks:
        for number, block in enumerate(blocks):
            hooks.enter_context(block.register_forward_pre_hook(partial(hook, number), with_kwargs=True))
        yield
