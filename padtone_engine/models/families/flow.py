"""What the flow-matching families share."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from padtone_engine.models.schedulers import set_timesteps

if TYPE_CHECKING:
    from torch import Tensor


def resolution_shift(scheduler: Any, patches: int, max_shift: float) -> float:
    from diffusers.pipelines.flux.pipeline_flux import calculate_shift

    config = scheduler.config
    lengths = config.get("base_image_seq_len", 256), config.get("max_image_seq_len", 4096)
    return float(calculate_shift(patches, *lengths, config.get("base_shift", 0.5), config.get("max_shift", max_shift)))


def set_flow_timesteps(scheduler: Any, steps: int, shift: float, latents: Tensor, *, even_sigmas: bool) -> None:
    options: dict[str, Any] = {"mu": shift} if scheduler.config.get("use_dynamic_shifting") else {}
    if even_sigmas and not scheduler.config.get("use_flow_sigmas"):
        options["sigmas"] = np.linspace(1.0, 1 / steps, steps)
    set_timesteps(scheduler, steps, device=latents.device, **options)
    scheduler.set_begin_index(0)
