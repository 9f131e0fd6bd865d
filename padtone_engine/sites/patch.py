"""The one operation: copy chosen rows from a donor into a base, at the encoder or before a block."""

import torch
from torch import Tensor

from padtone_engine.core.spans import select
from padtone_engine.core.tokens import POOLED, Tokens
from padtone_engine.models.adapter import Adapter, Text


class RowCopy:
    def __init__(self, span: str, tokens: Tokens, model: Adapter) -> None:
        chosen = select(span, tokens)
        self.takes_everything = chosen == tokens.positions
        self._takes_pooled = POOLED in chosen
        self._has_mask_feature = any(lane.pads_masked for lane in tokens.lanes)
        # One mask for the first lane's features and one for the others'. They differ only in shared rows.
        masks = torch.zeros(2, tokens.rows, 1, dtype=torch.bool)
        for lane in tokens.lanes:
            sharing = tokens.sharing(lane)
            sides = [0, 1] if len(sharing) == 1 else [sharing.index(lane)]
            for side in sides:
                masks[side, [lane.first_row + row for row in lane.rows_in(chosen)]] = True
        self.whole_rows = masks.all(0)[:, 0]  # on the CPU
        self._split = None if masks[0].equal(masks[1]) else model.first_lane_features()
        self._masks = masks.to(model.device)

    def rows(self, base: Tensor, donor: Tensor | None) -> Tensor:
        """A new tensor: both inputs may be shared with caches and other runs. With no donor the rows become zeros."""
        if donor is None:
            donor = torch.zeros_like(base)
            if self._has_mask_feature:
                donor[..., -1] = base[..., -1]
        mask = self._masks[0]
        if self._split is not None:
            mask = torch.where(torch.arange(base.shape[-1], device=base.device) < self._split, mask, self._masks[1])
        return torch.where(mask, donor, base)

    def pooled(self, base: Text, donor: Text | None) -> Tensor | None:
        if base.pooled is None or not self._takes_pooled:
            return base.pooled
        return donor.pooled if donor else torch.zeros_like(base.pooled)
