"""Puts as much of a model on the GPU as fits. The rest stays in main memory and visits the GPU layer by layer."""

from dataclasses import dataclass
from itertools import chain
from typing import Any

import torch
from torch import nn

from padtone_engine.core.profile import Profile
from padtone_engine.models.adapter import Adapter
from padtone_engine.models.private_names import move_own_tensors

# Left free for activations, decoding and donor runs.
_WORKING_BYTES = 5 * 10**9
_MAX_WORKING_SHARE = 0.4
# A residual block holds three at once, and the convolutions and the allocator need some more.
_DECODER_ACTIVATIONS = 3.75


@dataclass(frozen=True)
class Placement:
    streams_encoders: bool = False
    streamed_blocks: int = 0  # the denoiser's last

    def __str__(self) -> str:
        if self.streamed_blocks:
            return f"encoders and {self.streamed_blocks} blocks offloaded"
        return "encoders offloaded" if self.streams_encoders else "resident"


def choose_placement(free: int, encoders: int, blocks: list[int], rest: int, decoding: int = 0) -> Placement:
    """All five are in bytes."""
    working = max(min(_WORKING_BYTES, _MAX_WORKING_SHARE * free), decoding)
    excess = encoders + sum(blocks) + rest + working - free
    if excess <= 0:
        return Placement()
    excess, count = excess - encoders, 0
    while excess > 0 and count < len(blocks):
        count += 1
        excess -= blocks[-count]
    return Placement(streams_encoders=True, streamed_blocks=count)


def decoding_bytes(vae: Any, pixels: int) -> int:
    """The decoder's last level starts with the channels of the one before, at the image's full size."""
    channels = max(vae.config.block_out_channels[:2])
    return int(_DECODER_ACTIVATIONS * channels * pixels * vae.dtype.itemsize)


def place(model: Adapter, free: int | None, profile: Profile) -> Placement:
    """`free` is None for a device that uses main memory, where offloading gains nothing."""
    encoders = [network for network in model.networks.values() if network not in (model.denoiser, model.vae)]
    lists = (child for child in model.denoiser.children() if isinstance(child, nn.ModuleList))
    blocks = list(chain.from_iterable(lists))
    sizes = list(map(_bytes, blocks))
    rest = _bytes(model.vae) + _bytes(model.denoiser) - sum(sizes)
    placement = Placement()
    if free is not None:
        decoding = decoding_bytes(model.vae, profile.side**2)
        placement = choose_placement(free, sum(map(_bytes, encoders)), sizes, rest, decoding)
    streamed = set(blocks[len(blocks) - placement.streamed_blocks :])
    if placement.streams_encoders:
        streamed.update(encoders)
    for network in model.networks.values():
        _move(network, streamed, model.device)
    return placement


def _move(module: nn.Module, streamed: set[nn.Module], device: torch.device) -> None:
    from accelerate import cpu_offload

    if module in streamed:
        cpu_offload(module, device)
    elif streamed.isdisjoint(module.modules()):
        module.to(device)
    else:
        move_own_tensors(module, device)
        for child in module.children():
            _move(child, streamed, device)


def _bytes(module: nn.Module) -> int:
    return sum(tensor.nbytes for tensor in chain(module.parameters(), module.buffers()))
