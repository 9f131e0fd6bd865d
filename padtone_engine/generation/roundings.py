"""Which of the paths that round differently a request takes. It is known without loading the model."""

import os
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

import torch

from padtone_engine.core.errors import PadtoneError
from padtone_engine.core.request import Rounding, Weights
from padtone_engine.generation.matrix_library import onednn_verdict
from padtone_engine.generation.verdicts import Verdict, Verdicts
from padtone_engine.models.checkpoints.checkpoint import Checkpoint
from padtone_engine.models.devices import hardware_name

VARIABLE = "PADTONE_FAST_PATHS"
STATIC_DEVICES = ("cuda",)
_SMALL_PARAMETERS = 5 * 10**7
_LIBRARIES = ("padtone", "torch", "triton", "diffusers", "peft")
# A process keeps its first answer, so that a verdict that arrives during a comparison does not split it.
_compiles: dict[Path, bool] = {}


def allowed() -> str:
    """all; exact, for only the paths that change no bit; or off."""
    value = os.environ.get(VARIABLE, "").strip().lower() or "all"
    if value not in ("all", "exact", "off"):
        raise PadtoneError(f"{VARIABLE} is {value!r:.40}. It must be all, exact or off.")
    return value


def choose_rounding(checkpoint: Checkpoint, weights: Weights, device: torch.device) -> Rounding | None:
    if may_compile(checkpoint, weights, device):
        verdicts = verdicts_for(weights, device)
        if verdicts.folder not in _compiles:
            _compiles[verdicts.folder] = verdicts.is_on("compiled")
        return "compiled" if _compiles[verdicts.folder] else None
    is_large = checkpoint.parameters > _SMALL_PARAMETERS
    return "onednn" if is_large and onednn_helps(device, getattr(torch, weights.dtype)) else None


@cache
def _onednn_is_on(dtype: torch.dtype) -> bool:
    return onednn_verdict(dtype).is_on


def onednn_helps(device: torch.device, dtype: torch.dtype) -> bool:
    return allowed() == "all" and device.type == "cpu" and _onednn_is_on(dtype)


def may_compile(checkpoint: Checkpoint, weights: Weights, device: torch.device) -> bool:
    """Compiled code holds a LoRA's scale, so each new scale would compile again."""
    return (
        allowed() == "all"
        and device.type in STATIC_DEVICES
        and not (weights.loras or weights.quantize)
        and checkpoint.parameters > _SMALL_PARAMETERS
    )


def set_compiling(weights: Weights, device: torch.device, *, is_on: bool) -> None:
    """For this process's later requests."""
    _compiles[verdicts_for(weights, device).folder] = is_on


def verdict_on(rounding: Rounding, weights: Weights, device: torch.device) -> Verdict | None:
    if rounding == "onednn":
        return onednn_verdict(getattr(torch, weights.dtype))
    return verdicts_for(weights, device).get(rounding)


def can_go_on(weights: Weights, device: torch.device) -> bool:
    """Whether work that began with these may keep their rounding. A path that is merely slower now will do."""
    if weights.rounding is None:
        return True
    return allowed() == "all" and (
        (verdict := verdict_on(weights.rounding, weights, device)) is None or verdict.is_equal
    )


def verdicts_for(weights: Weights, device: torch.device) -> Verdicts:
    model = {"model": weights.fingerprint, "dtype": weights.dtype, "has_lora": bool(weights.loras)}
    return Verdicts({"device": hardware_name(device), **model, **_versions()})


@cache
def _versions() -> dict[str, str | None]:
    versions = {"cuda": torch.version.cuda}
    for library in _LIBRARIES:
        try:
            versions[library] = version(library)
        except PackageNotFoundError:
            versions[library] = None
    return versions
