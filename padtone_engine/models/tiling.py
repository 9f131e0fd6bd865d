"""Decodes an image in overlapping tiles, as diffusers does, where the card has no room to decode it whole."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from padtone_engine.core.request import Weights
from padtone_engine.core.settings import Dtype, parse_size
from padtone_engine.models.adapter import Adapter, vae_factor
from padtone_engine.models.checkpoints.checkpoint import Checkpoint
from padtone_engine.models.devices import gpu_total
from padtone_engine.models.memory import choose_tile, decoding_bytes


def tile_for(checkpoint: Checkpoint, size: str | None, device: torch.device, dtype: Dtype) -> int | None:
    """A tile's side in pixels, or None. It needs no loaded model, since it is part of the request."""
    if (total := gpu_total(device)) is None:
        return None
    family, side = checkpoint.layout.family, checkpoint.profile.side
    vae = checkpoint.layout.config(family.vae_name)
    per_pixel = decoding_bytes(vae, getattr(torch, family.vae_dtype(dtype, vae)).itemsize, 1)
    weights = checkpoint.parameters * getattr(torch, dtype).itemsize
    return choose_tile(total, weights, per_pixel, side, parse_size(size) if size else (side, side))


def set_tile(model: Adapter, weights: Weights) -> None:
    """Tiles are cut inside the decoder's call, and not by `enable_tiling`.

    A preview's hook shrinks the decoder's input, and there it would shrink each tile and scramble the picture.
    """
    decoder = model.vae.decoder
    if isinstance(tiled := vars(decoder).get("forward"), partial) and tiled.func is _in_tiles:
        decoder.forward = tiled.args[0]
    if weights.decode_tile:
        factor = vae_factor(model.vae.config)
        decoder.forward = partial(_in_tiles, decoder.forward, weights.decode_tile // factor, factor)


def _in_tiles(decode: Callable[..., Tensor], side: int, factor: int, latents: Tensor, *others: Any) -> Tensor:
    """`side` is in latents. Tiles overlap by a quarter, and each fades in from the one above and the one before."""
    if max(latents.shape[2:]) <= side:
        return decode(latents, *others)
    stride = side - side // 4
    overlap, kept = (side - stride) * factor, stride * factor
    rows: list[list[Tensor]] = []
    for top in range(0, latents.shape[2], stride):
        row: list[Tensor] = []
        for left in range(0, latents.shape[3], stride):
            tile = decode(latents[..., top : top + side, left : left + side], *others)
            if rows:
                _fade_in(tile.mT, rows[-1][len(row)].mT, overlap)
            if row:
                _fade_in(tile, row[-1], overlap)
            row.append(tile)
        rows.append(row)
    return torch.cat([torch.cat([tile[..., :kept, :kept] for tile in row], dim=3) for row in rows], dim=2)


def _fade_in(tile: Tensor, before: Tensor, overlap: int) -> None:
    """In place, along the last dimension."""
    overlap = min(overlap, tile.shape[-1], before.shape[-1])
    shares = torch.arange(overlap, dtype=torch.float64) / overlap
    old, new = (share.to(tile.device, torch.float32) for share in (1 - shares, shares))
    tile[..., :overlap] = before[..., -overlap:] * old + tile[..., :overlap] * new
