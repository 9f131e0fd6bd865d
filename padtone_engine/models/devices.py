"""Chooses where and in what precision a model runs."""

import platform
from collections.abc import Iterator
from contextlib import contextmanager

import psutil
import torch

from padtone_engine.core.errors import OutOfMemoryError, PadtoneError
from padtone_engine.core.settings import Dtype
from padtone_engine.models.library_errors import is_out_of_memory

_BFLOAT16_FROM = 8  # older cards only emulate it
_SMALL_PARAMETERS = 10**8
_FLOAT32_SHARE_OF_MAIN_MEMORY = 0.6


def choose_device(name: str | None) -> torch.device:
    present = [f"cuda:{index}" for index in range(torch.cuda.device_count())] if torch.cuda.is_available() else []
    if torch.backends.mps.is_available():
        present.append("mps")
    present.append("cpu")
    chosen = {None: present[0], "auto": present[0], "cuda": "cuda:0"}.get(name, name)
    if chosen not in present:
        raise PadtoneError(f"There is no device {name!r} here. This machine's torch has: {', '.join(present)}.")
    return torch.device(chosen)


def choose_dtype(device: torch.device, parameters: int, half: Dtype) -> Dtype:
    """By total and not free memory, so that a machine always makes the same choice, and so the same images."""
    if parameters <= _SMALL_PARAMETERS:
        return "float32"
    if device.type == "cpu":
        fits = 4 * parameters <= _FLOAT32_SHARE_OF_MAIN_MEMORY * psutil.virtual_memory().total
        return "float32" if fits else "bfloat16"
    return "float16" if device.type == "cuda" and torch.cuda.get_device_capability(device)[0] < _BFLOAT16_FROM else half


def hardware_name(device: torch.device) -> str:
    return torch.cuda.get_device_name(device) if device.type == "cuda" else f"{platform.machine()} {device.type}"


def gpu_room(device: torch.device) -> int | None:
    """The bytes that this process can still take on a GPU with memory of its own."""
    if device.type != "cuda":
        return None
    free, total = torch.cuda.mem_get_info(device)
    allowed = int(total * torch.cuda.get_per_process_memory_fraction(device))
    return min(free + torch.cuda.memory_reserved(device), allowed) - torch.cuda.memory_allocated(device)


def gpu_total(device: torch.device) -> int | None:
    """The bytes that this process could take on an otherwise empty GPU with memory of its own."""
    if device.type != "cuda" or not torch.cuda.is_available():
        return None
    total = torch.cuda.get_device_properties(device).total_memory
    return int(total * torch.cuda.get_per_process_memory_fraction(device))


def free_bytes(device: torch.device) -> int:
    room = gpu_room(device)
    return psutil.virtual_memory().available if room is None else room


@contextmanager
def failures_explained(device: torch.device) -> Iterator[None]:
    """Running out of memory gets advice. Any other exception passes."""
    try:
        yield
    except Exception as error:
        if not is_out_of_memory(error):
            raise
        raise OutOfMemoryError(
            f"Out of memory on {device}. Try a smaller size or length, a 16-bit dtype, quantised loading "
            "or another device, or close other programs that use it."
        ) from error
