"""The samplers that can be chosen by name, each a diffusers scheduler."""

from importlib import import_module
from typing import Any

_DPM = {"algorithm_type": "dpmsolver++", "solver_order": 2}
_FLOW = {"use_flow_sigmas": True, "prediction_type": "flow_prediction"}
Samplers = dict[str, tuple[str, dict[str, Any]]]

NOISE_SAMPLERS: Samplers = {
    "ddim": ("DDIMScheduler", {"clip_sample": False}),
    "euler": ("EulerDiscreteScheduler", {}),
    "euler-a": ("EulerAncestralDiscreteScheduler", {}),
    "heun": ("HeunDiscreteScheduler", {}),
    "pndm": ("PNDMScheduler", {"skip_prk_steps": True}),
    "dpm++2m": ("DPMSolverMultistepScheduler", _DPM),
    "dpm++2m-karras": ("DPMSolverMultistepScheduler", _DPM | {"use_karras_sigmas": True}),
    "unipc": ("UniPCMultistepScheduler", {}),
}
FLOW_SAMPLERS: Samplers = {
    "euler": ("FlowMatchEulerDiscreteScheduler", {}),
    "dpm++2m": ("DPMSolverMultistepScheduler", _DPM | _FLOW),
    "unipc": ("UniPCMultistepScheduler", _FLOW),
}


def new_scheduler(own: Any, sampler: str | None) -> Any:
    """A fresh scheduler with the noise schedule of the checkpoint's `own`."""
    if sampler is None:
        return type(own).from_config(own.config)
    is_flow = type(own).__name__.startswith("FlowMatch") or own.config.get("use_flow_sigmas")
    class_name, changes = (FLOW_SAMPLERS if is_flow else NOISE_SAMPLERS)[sampler]
    if changes.get("use_flow_sigmas") and "shift" in own.config:
        changes = changes | {"flow_shift": own.config.shift}
    return getattr(import_module("diffusers"), class_name).from_config(own.config, **changes)


def steps_of_calls(scheduler: Any, steps: int) -> list[int]:
    """The step that each call of the denoiser belongs to. Heun calls it twice a step, and PNDM twice in the first."""
    calls, order = len(scheduler.timesteps), scheduler.order
    warm_up = max(calls - steps * order, 0)
    return [max(call - warm_up, 0) // order for call in range(calls)]
