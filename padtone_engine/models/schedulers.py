"""The samplers that can be chosen by name, each a diffusers scheduler."""

import inspect
from copy import deepcopy
from importlib import import_module
from typing import Any

import numpy as np

from padtone_engine.core.errors import PadtoneError
from padtone_engine.models.library_errors import library_errors

_DPM = {"algorithm_type": "dpmsolver++", "solver_order": 2}
_FLOW = {"use_flow_sigmas": True, "prediction_type": "flow_prediction"}
# A sampler's name says which sigmas it takes, whatever the checkpoint was saved with.
_PLAIN_SIGMAS = dict.fromkeys(
    ("use_karras_sigmas", "use_exponential_sigmas", "use_beta_sigmas", "use_lu_lambdas"), False
)
_ZERO_SNR = "rescale_betas_zero_snr"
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
        return deepcopy(own)  # from_config would undo what the pipeline corrected in an old configuration
    is_flow = type(own).__name__.startswith("FlowMatch") or own.config.get("use_flow_sigmas")
    class_name, changes = (FLOW_SAMPLERS if is_flow else NOISE_SAMPLERS)[sampler]
    if changes.get("use_flow_sigmas") and "shift" in own.config:
        changes = changes | {"flow_shift": own.config.shift}
    scheduler_class = getattr(import_module("diffusers"), class_name)
    if own.config.get(_ZERO_SNR) and _ZERO_SNR not in inspect.signature(scheduler_class).parameters:
        raise PadtoneError(
            f"{sampler} cannot run this model: it lacks the zero terminal SNR that the model was trained with."
        )
    return scheduler_class.from_config(own.config, **_PLAIN_SIGMAS | changes)


def noise_samplers(scheduler: dict[str, Any]) -> tuple[str, ...]:
    """An EDM checkpoint has no beta schedule for another sampler to take over."""
    return () if "EDM" in scheduler["_class_name"] else tuple(NOISE_SAMPLERS)


def steps_of_calls(scheduler: Any, steps: int) -> list[int]:
    """The step that each call of the denoiser belongs to. Heun calls it twice a step, and PNDM twice in the first."""
    calls, order = len(scheduler.timesteps), scheduler.order
    warm_up = max(calls - steps * order, 0)
    return [max(call - warm_up, 0) // order for call in range(calls)]


def set_timesteps(scheduler: Any, steps: int, **options: Any) -> None:
    with library_errors(f"The sampler cannot run this model for {steps} steps: "):
        scheduler.set_timesteps(steps, **options)


def predicted_original(scheduler: Any, call: int, model_input: Any, prediction: Any) -> Any:
    """The final latents that the denoiser's prediction points to, as tensors. Few schedulers give them out."""
    config = scheduler.config
    if type(scheduler).__name__.startswith("FlowMatch") or config.get("use_flow_sigmas"):
        return model_input - float(scheduler.sigmas[call]) * prediction
    if "EDM" in type(scheduler).__name__:
        sigma = scheduler.sigmas[call].to(model_input)
        return scheduler.precondition_outputs(model_input * (sigma**2 + config.sigma_data**2) ** 0.5, prediction, sigma)
    levels = scheduler.alphas_cumprod.cpu().numpy()
    # A zero terminal SNR leaves no signal to divide by.
    signal = max(float(np.interp(float(scheduler.timesteps[call]), np.arange(len(levels)), levels)), 2**-24) ** 0.5
    noise = (1 - signal**2) ** 0.5
    match config.get("prediction_type", "epsilon"):
        case "epsilon":
            return (model_input - noise * prediction) / signal
        case "v_prediction":
            return signal * model_input - noise * prediction
        case _:
            return prediction
