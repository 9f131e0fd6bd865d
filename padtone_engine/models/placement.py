"""Puts as much of a model on the GPU as fits. The rest stays in main memory and visits the GPU when it is needed."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

import torch
from torch import nn

from padtone_engine.core.profile import Profile
from padtone_engine.models.adapter import Adapter
from padtone_engine.models.devices import gpu_total
from padtone_engine.models.memory import decoding_bytes, kept_for_decoding, working_bytes
from padtone_engine.models.prefetch_trial import prefetching_helps
from padtone_engine.models.prefetching import Prefetcher
from padtone_engine.models.private_names import move_own_tensors, release_pinned_memory

# Room for two blocks larger than this, such as SDXL's levels, would push too many others off the card.
_MAX_PREFETCHED_BYTES = 750 * 10**6
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Placement:
    streams_encoders: bool = False
    streamed_blocks: int = 0  # the denoiser's last
    modulates_ahead: bool = False  # the modulation layers of all blocks stay in main memory
    prefetches: bool = False

    def __str__(self) -> str:
        if not self.streams_encoders:
            return "resident"
        blocks = f" and {self.streamed_blocks} blocks" if self.streamed_blocks else ""
        facts = [
            f"encoders{blocks} offloaded",
            self.prefetches and "blocks prefetched",
            self.modulates_ahead and "modulations computed ahead",
        ]
        return ", ".join(fact for fact in facts if fact)


def choose_placement(
    free: int,
    encoders: int,
    blocks: Sequence[int],
    rest: int,
    decoding: int = 0,
    modulations: int = 0,
    *,
    may_prefetch: bool = False,
) -> Placement:
    """All are in bytes. The blocks' do not include the modulation layers'."""
    excess = encoders + modulations + sum(blocks) + rest + working_bytes(free, decoding) - free
    if excess <= 0:
        return Placement()
    if excess <= encoders:
        return Placement(streams_encoders=True)
    excess -= encoders + modulations
    lasts = [blocks[len(blocks) - count :] for count in range(len(blocks) + 1)]
    if may_prefetch and excess > 0:
        for last in lasts[1:]:
            if max(last) <= _MAX_PREFETCHED_BYTES and sum(last) - 2 * max(last) >= excess:
                return Placement(True, len(last), modulates_ahead=modulations > 0, prefetches=True)
    count = next((len(last) for last in lasts if sum(last) >= excess), len(blocks))
    return Placement(True, count, modulates_ahead=modulations > 0)


def plan_placement(model: Adapter, free: int, profile: Profile, *, may_prefetch: bool) -> Placement:
    layers = set(model.modulation_layers())
    blocks = [_bytes(block) - sum(map(_bytes, layers.intersection(block.modules()))) for block in _blocks(model)]
    modulations = sum(map(_bytes, layers))
    rest = _bytes(model.vae) + _bytes(model.denoiser) - sum(blocks) - modulations
    usual = decoding_bytes(model.vae.config, model.vae.dtype.itemsize, profile.side**2)
    decoding, encoders = kept_for_decoding(gpu_total(model.device), usual), sum(map(_bytes, _encoders(model)))
    return choose_placement(free, encoders, blocks, rest, decoding, modulations, may_prefetch=may_prefetch)


def place(model: Adapter, free: int | None, profile: Profile) -> Placement:
    """`free` is None for a device that uses main memory, where offloading gains nothing."""
    if model.device.type == "cuda":
        release_pinned_memory()  # an earlier model's
    placement = Placement()
    if free is not None:
        placement = plan_placement(model, free, profile, may_prefetch=True)
        if placement.prefetches and not _start_prefetching(model, placement):
            placement = plan_placement(model, free, profile, may_prefetch=False)
    blocks = _streamed_blocks(model, placement)
    streamed = set(_encoders(model) if placement.streams_encoders else ())
    left = set(model.modulation_layers() if placement.modulates_ahead else ())
    (left if placement.prefetches else streamed).update(blocks)
    for network in model.networks.values():
        _move(network, streamed, left, model.device)
    if placement.modulates_ahead:
        model.modulate_ahead()
    return placement


def _start_prefetching(model: Adapter, placement: Placement) -> bool:
    if not prefetching_helps(model.device, model.dtype):
        return False
    try:
        Prefetcher(_streamed_blocks(model, placement), model.device, apart=model.modulation_layers())
    except (MemoryError, RuntimeError) as error:
        _log.warning("Blocks are not prefetched on %s: %s", model.device, error)
        return False
    return True


def _move(module: nn.Module, streamed: set[nn.Module], left: set[nn.Module], device: torch.device) -> None:
    """The modules in `left` stay where they are, even inside a streamed one."""
    from accelerate import cpu_offload

    if module in left:
        return
    if module in streamed and left.isdisjoint(module.modules()):
        cpu_offload(module, device)
    elif (streamed | left).isdisjoint(module.modules()):
        module.to(device)
    else:
        move_own_tensors(module, device)
        for child in module.children():
            _move(child, streamed | {child} if module in streamed else streamed, left, device)


def _encoders(model: Adapter) -> list[nn.Module]:
    return [network for network in model.networks.values() if network not in (model.denoiser, model.vae)]


def _blocks(model: Adapter) -> list[nn.Module]:
    return list(chain.from_iterable(child for child in model.denoiser.children() if isinstance(child, nn.ModuleList)))


def _streamed_blocks(model: Adapter, placement: Placement) -> list[nn.Module]:
    blocks = _blocks(model)
    return blocks[len(blocks) - placement.streamed_blocks :]


def _bytes(module: nn.Module) -> int:
    return sum(tensor.nbytes for tensor in chain(module.parameters(), module.buffers()))
