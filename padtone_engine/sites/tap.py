"""What the runs of one call do inside one block's attention: hide rows from it, and read it."""

import math
from typing import NamedTuple

from torch import Tensor

from padtone_engine.sites.attention_call import attend, attend_with_totals
from padtone_engine.sites.capture import Attended, View, summed


class Layout(NamedTuple):
    """All that decides a tap's operations. Which rows it hides does not."""

    text: tuple[int | None, int | None]  # where it starts and stops among the keys and queries
    image: tuple[int | None, int | None]
    is_joint: bool
    onednn: bool
    views: tuple[tuple[View, ...], ...]  # of each run; the runs are the batch's last entries


class Tap:
    """It is a function of tensors alone and never waits for the device, so a CUDA graph can hold it."""

    def __init__(self, layout: Layout, hidden: Tensor | None) -> None:
        """`hidden` has a flag for each run and row."""
        self.layout, self.hidden = layout, hidden
        self.heads = 0
        self.maps: list[list[Tensor | None]] = []  # for each run and view

    def attend(self, query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, scale: float | None) -> Tensor:
        layout = self.layout
        text, image, first = slice(*layout.text), slice(*layout.image), len(query) - len(layout.views)
        if self.hidden is not None:
            bias = query.new_zeros(len(query), 1, 1, key.shape[2])
            bias[first:, 0, 0, text].masked_fill_(self.hidden, -math.inf)
            mask = bias if mask is None else mask + bias
        if any(layout.views) and layout.is_joint:  # with the totals, a capture needs only the text's keys
            output, totals = attend_with_totals(query, key, value, mask, scale, fast=layout.onednn)
        else:
            output, totals = attend(query, key, value, mask, scale), None

        def attended(entry: int) -> Attended:
            own_totals, own_mask = (None if part is None else part[entry] for part in (totals, mask))
            return Attended(query[entry], key[entry], own_totals, own_mask, scale, text, image)

        self.heads = query.shape[1]
        self.maps = [[summed(attended(entry), view) for view in own] for entry, own in enumerate(layout.views, first)]
        return output
