"""Chooses where and in what precision a model runs."""

import platform
from collections.abc import Iterator
from contextlib import contextmanager

import psutil
import torch

from padtone_engine.spec.errors import OutOfMemoryError, PadtoneError
from padtone_engine.spec.options import Dtype

_FLOAT32_UP_TO_BYTES = 2 * 10**9


def choose_device(name: str | None) -> torch.device:
    present = [f"cuda:{index}" for index in range(torch.cuda.device_count())] if torch.cuda.is_available() else []
    present += ["mps"] * torch.backends.mps.is_available() + ["cpu"]
    wanted = {None: present[0], "auto": present[0], "cuda": "cuda:0"}.get(name, name)
    if wanted not in present:
        raise PadtoneError(f"There is no device {name!r} here. This machine's torch has: {', '.join(present)}.")
    return torch.device(wanted)


def choose_dtype(device: torch.device, checkpoint_bytes: int) -> Dtype:
    if checkpoint_bytes <= _FLOAT32_UP_TO_BYTES:
        return "float32"
    return "float16" if device.type == "cuda" and not torch.cuda.is_bf16_supported() else "bfloat16"


def hardware_name(device: torch.device) -> str:
    return torch.cuda.get_device_name(device) if device.type == "cuda" else f"{platform.machine()} {device.type}"


def free_bytes(device: torch.device) -> int:
    return torch.cuda.mem_get_info(device)[0] if device.type == "cuda" else psutil.virtual_memory().available


def is_out_of_memory(error: BaseException) -> bool:
    # The CPU and MPS allocators raise a plain RuntimeError.
    signs = ("out of memory", "can't allocate memory", "cannot allocate memory", "not enough memory")
    return isinstance(error, MemoryError) or (
        isinstance(error, RuntimeError) and any(sign in str(error).lower() for sign in signs)
    )


@contextmanager
def memory_explained(device: torch.device) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if not is_out_of_memory(error):
            raise
        raise OutOfMemoryError(
            f"Out of memory on {device}. Try a smaller size or length, a 16-bit dtype or another device, "
            "or close other programs that use it."
        ) from error
