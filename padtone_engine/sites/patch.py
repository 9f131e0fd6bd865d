"""The one operation: copy chosen rows from a donor into a base, at the encoder or before a block."""

from collections.abc import Iterable
from functools import cached_property

import torch
from torch import Tensor

from padtone_engine.core.request import Patch
from padtone_engine.core.spans import select
from padtone_engine.core.tokens import POOLED, Tokens
from padtone_engine.models.adapter import Adapter, Text
from padtone_engine.sites.site import Hook, Place, Site


class RowCopy:
    def __init__(self, span: str, tokens: Tokens, model: Adapter) -> None:
        chosen = select(span, tokens)
        self.takes_everything = chosen == tokens.positions
        self._takes_pooled = POOLED in chosen
        self._has_mask_feature = tokens.masks_pads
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

    @cached_property
    def whole_rows_on_device(self) -> Tensor:
        """Copying them there in every block would wait for all the work before."""
        return self._masks.all(0)[:, 0]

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

    def pooled(self, base: Tensor | None, donor: Text | None) -> Tensor | None:
        if base is None or not self._takes_pooled:
            return base
        return donor.pooled if donor else torch.zeros_like(base)

    def text(self, base: Text, donor: Text | None) -> Text:
        """The encoder level."""
        return Text(self.rows(base.rows, donor.rows if donor else None), self.pooled(base.pooled, donor))


class Donor:
    """Remembers the text that enters a run's blocks, for patches to copy from.

    Where the image never writes to the text (`is_static`), the first call's is every call's.
    """

    def __init__(self, text: Text, *, keeps_every_call: bool = False, is_static: bool = False) -> None:
        self.text, self.keeps_every_call, self._is_static = text, keeps_every_call, is_static
        self._states: dict[int | None, dict[int | None, Tensor]] = {}  # by call, then by block

    @property
    def hook(self) -> Hook:
        return Hook(Place.BLOCK_TEXT, self._remember)

    @property
    def nbytes(self) -> int:
        return sum(state.nbytes for states in self._states.values() for state in states.values())

    def state(self, site: Site) -> Tensor:
        return self._states[0 if self._is_static else site.call][site.block]

    def _remember(self, state: Tensor, site: Site) -> Tensor:
        if not (site.call and self._is_static):
            if not self.keeps_every_call and site.call not in self._states:
                self._states.clear()
            self._states.setdefault(site.call, {})[site.block] = state.clone()  # a view would keep the image's rows too
        return state


class BlockPatch:
    """The diffusion level. With no donor its rows become zeros, or are hidden from attention."""

    def __init__(self, patch: Patch, copy: RowCopy, donor: Donor | None) -> None:
        self.copy, self._donor, self._hides = copy, donor, patch.fill == "mask"
        self.steps, self.blocks = range(*patch.during or ()), range(*patch.blocks or ())

    @property
    def hooks(self) -> list[Hook]:
        if self._hides:
            return [Hook(Place.HIDDEN_ROWS, self._hide, self.steps, self.blocks)]
        return [
            Hook(Place.POOLED, self._copy_pooled, self.steps),
            Hook(Place.BLOCK_TEXT, self._copy_rows, self.steps, self.blocks),
        ]

    def overwrites(self, step: int, block: int) -> bool:
        return not self._hides and step in self.steps and block in self.blocks

    def _copy_rows(self, state: Tensor, site: Site) -> Tensor:
        return self.copy.rows(state, self._donor.state(site) if self._donor else None)

    def _copy_pooled(self, pooled: Tensor | None, _site: Site) -> Tensor | None:
        return self.copy.pooled(pooled, self._donor.text if self._donor else None)

    def _hide(self, hidden: Tensor | None, _site: Site) -> Tensor:
        rows = self.copy.whole_rows_on_device
        return rows if hidden is None else hidden | rows


def in_blocks(patches: Iterable[Patch]) -> list[Patch]:
    """The others are applied once, before the denoiser runs."""
    return [patch for patch in patches if patch.blocks]
