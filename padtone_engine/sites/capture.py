"""Reduces one run's attention to maps and shares while it runs, a piece at a time."""

import math
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from padtone_engine.core.attention import MAX_DETAIL_BYTES, Attention, Focus
from padtone_engine.core.errors import PadtoneError
from padtone_engine.core.profile import Profile
from padtone_engine.sites.site import Hook, Place, Site

# Probabilities held at once: on a CPU they stay in its cache, and on a GPU there are few launches.
_PIECE = {"cpu": 2**19, "cuda": 2**26, "mps": 2**24}


class Attended(NamedTuple):
    """One image's attention in one block. The tensors have the heads first."""

    query: Tensor
    key: Tensor
    totals: Tensor | None  # the log of each softmax's denominator, if it is known
    mask: Tensor | None
    scale: float | None
    text: slice  # where the text lies among the queries and keys
    image: slice


class View(NamedTuple):
    """What to read of an attention."""

    flow: str
    head: int | None  # None: the sum of all


class Reader(NamedTuple):
    view: View | None  # None: it wants only the number of heads
    add: Callable[[int, Tensor | None], None]  # takes that number, and what `summed` gave


def summed(attended: Attended, view: View) -> Tensor | None:
    """The probabilities as [patch, row], or None if the block lacks that head."""
    query, key, totals, mask, scale, text, image = attended
    if (view.head or 0) >= len(query):
        return None
    heads = slice(None) if view.head is None else slice(view.head, view.head + 1)
    asking, asked = (image, text) if view.flow == "image-to-text" else (text, image)
    totals, mask = (
        None if totals is None else totals[heads, asking],
        None if mask is None else mask.expand(len(query), query.shape[1], -1)[heads, asking],
    )
    pieces = _sum_over_heads(query[heads, asking], key[heads], asked, totals, mask, scale or query.shape[-1] ** -0.5)
    whole = torch.cat(list(pieces))
    return whole if view.flow == "image-to-text" else whole.T


def check_focus(focus: Focus, profile: Profile, steps: int) -> None:
    if focus.flow == "text-to-image" and profile.cross_attention:
        raise PadtoneError("In this model the text never attends to the image, so it has no text-to-image maps.")
    if (focus.block or 0) >= profile.blocks:
        raise PadtoneError(f"There is no block {focus.block}: there are {profile.blocks}, from 0.")
    if focus.steps and not focus.steps[0] < focus.steps[1] <= steps:
        raise PadtoneError(f"There is no step {focus.steps[1] - 1}: there are {steps}, from 0.")


class Recorder:
    def __init__(self, focus: Focus, blocks: int, steps: list[int], latent_size: tuple[int, int]) -> None:
        """`steps` has the step of each call."""
        self._focus, self._latent_size = focus, latent_size
        self._calls_in = Counter(steps)
        self._steps = range(*focus.steps or (len(self._calls_in),))
        self._heads = [0] * blocks
        self._sums: dict[int, Tensor] = {}  # by the number of halvings from the latents: [kept step, patch, row]
        self._shares: dict[tuple[int, int], Tensor] = {}

    @property
    def hook(self) -> Hook:
        return Hook(Place.ATTENTION, self._read)

    def _read(self, readers: tuple[Reader, ...], site: Site) -> tuple[Reader, ...]:
        assert site.block is not None and site.step is not None
        focus = self._focus
        is_wanted = focus.block in (None, site.block) and site.step in self._steps
        view = View(focus.flow, focus.head) if is_wanted else None
        return *readers, Reader(view, partial(self.add, site.block, site.step))

    def add(self, block: int, step: int, heads: int, maps: Tensor | None) -> None:
        focus, self._heads[block] = self._focus, heads
        if maps is None:
            return
        weight = 1 / (heads if focus.head is None else 1) / self._calls_in[step]
        halvings = self._halvings(len(maps))
        if halvings not in self._sums:
            kept = len(self._steps) if focus.steps else 1
            if kept > 1 and kept * maps.nbytes > MAX_DETAIL_BYTES:
                raise PadtoneError(f"Maps of {kept} steps would pass the limit of {MAX_DETAIL_BYTES // 10**6} MB.")
            self._sums[halvings] = maps.new_zeros(kept, *maps.shape)
        self._sums[halvings][step - self._steps.start if focus.steps else 0].add_(maps, alpha=weight)
        self._shares[block, step] = self._shares.get((block, step), 0) + weight * maps.mean(0)

    def finish(self) -> Attention:
        if not self._shares:
            most = max(self._heads) if self._focus.block is None else self._heads[self._focus.block]
            raise PadtoneError(f"There is no head {self._focus.head}: there are {most}, from 0.")
        finest = min(self._sums)
        height, width = self._grid(finest)
        total = self._sums.pop(finest).cpu().unflatten(1, (height, width))
        for halvings, sums in self._sums.items():  # a coarse patch covers several fine ones
            y, x = (torch.arange(side) >> (halvings - finest) for side in (height, width))
            total += sums.cpu().unflatten(1, self._grid(halvings))[:, y[:, None], x]
        by_step = total.permute(0, 3, 1, 2).contiguous().div_(len(self._shares) / len(total))
        shares = torch.full((len(self._heads), len(self._calls_in), by_step.shape[1]), math.nan)
        shares[tuple(torch.tensor(list(self._shares)).T)] = torch.stack(list(self._shares.values())).cpu()
        return Attention(
            self._focus,
            by_step.mean(0).numpy(),
            shares.numpy(),
            tuple(self._heads),
            by_step.numpy() if self._focus.steps else None,
        )

    def _grid(self, halvings: int) -> tuple[int, int]:
        height, width = (-(-side >> halvings) for side in self._latent_size)
        return height, width

    def _halvings(self, patches: int) -> int:
        return [math.prod(self._grid(halvings)) for halvings in range(8)].index(patches)


def _sum_over_heads(
    query: Tensor, key: Tensor, asked: slice, totals: Tensor | None, mask: Tensor | None, scale: float
) -> Iterator[Tensor]:
    """The probabilities of the keys `asked`, for one run of queries after another."""
    key = key if totals is None else key[:, asked]  # with the totals known, the other keys are not needed
    # Rounded to 16 bits, a logit of 20 would move its probability by 6%.
    widens = query.is_cuda and query.dtype != torch.float32
    key = (key if widens else key.float()).mT
    count = max(1, _PIECE[query.device.type] // (len(key) * key.shape[-1]))
    for start in range(0, query.shape[1], count):
        piece = slice(start, start + count)
        logits = torch.bmm(query[:, piece], key, out_dtype=torch.float32) if widens else query[:, piece].float() @ key
        if totals is not None:
            yield torch.add(-totals[:, piece, None], logits, alpha=scale, out=logits).exp_().sum(0)
        else:
            logits = logits.mul_(scale) if mask is None else logits.mul_(scale).add_(mask[:, piece])
            yield logits.softmax(-1)[..., asked].sum(0)
