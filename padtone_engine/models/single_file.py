"""Recognises a single `.safetensors` checkpoint from the names and shapes of its tensors."""

from pathlib import Path

from safetensors import SafetensorError, safe_open

from padtone_engine.spec.errors import PadtoneError

Shapes = dict[str, list[int]]
_DENOISER = "model.diffusion_model."
# The prefixes that each component has in the files of Stability AI, Black Forest Labs and ComfyUI.
_VAE = ("first_stage_model.", "vae.")
_CLIP_L = ("cond_stage_model.", "conditioner.embedders.0.", "text_encoders.clip_l.")
_CLIP_G = ("conditioner.embedders.1.", "text_encoders.clip_g.")
_T5 = ("text_encoders.t5xxl.",)
_QUANTISED = ("scale_weight", "scaled_fp8", "weight_scale", "absmax")


def read_shapes(path: Path) -> Shapes:
    try:
        with safe_open(path, "numpy") as file:
            return {name: file.get_slice(name).get_shape() for name in file.keys()}  # noqa: SIM118
    except SafetensorError as error:
        raise PadtoneError(f"{path} is not a whole .safetensors file: {error}.") from error


def usual_base(path: Path, shapes: Shapes) -> str:
    """The catalogue model whose configuration and tokenizers fit the file."""
    denoiser = {name.removeprefix(_DENOISER): shape for name, shape in shapes.items()}

    def has(prefix: str) -> bool:
        return any(name.startswith(prefix) for name in denoiser)

    text_width = denoiser.get("middle_block.1.transformer_blocks.0.attn2.to_k.weight", [0])[-1]
    if has("double_blocks.") and has("vector_in."):
        return "flux-dev" if has("guidance_in.") else "flux-schnell"
    if has("joint_blocks."):
        is_dual = has("joint_blocks.0.x_block.attn2.")
        return "sd3.5-large" if has("joint_blocks.37.") else "sd3.5-medium" if is_dual else "sd3-medium"
    if text_width == 1024:
        raise PadtoneError(
            f"{path.name} is Stable Diffusion 2, whose files do not say which kind. "
            f"Name its base: {path.name}@sd-2.1 (768 pixels, v-prediction), @sd-2.1-base or @sd-turbo."
        )
    if text_width in (768, 2048) and not has("edm_") and denoiser.get("input_blocks.0.0.weight", [0, 0])[1] == 4:
        return "sd-1.5" if text_width == 768 else "sdxl"
    if any("lora" in name for name in shapes):
        raise PadtoneError(f"{path.name} is a LoRA. Choose the model that it was trained on, and add it as a LoRA.")
    raise PadtoneError(
        f"Padtone does not recognise {path.name}. If it tunes a supported model, name that: {path.name}@BASE."
    )


def networks_in(path: Path, shapes: Shapes, parts: dict[str, str]) -> set[str]:
    """Which of `parts`, given as name and class, the file holds. The others come from its base."""
    if any(sign in name for name in shapes for sign in _QUANTISED):
        raise PadtoneError(f"{path.name} is quantised with scales that diffusers would ignore. Use the plain file.")

    def prefixes(name: str, class_name: str) -> tuple[str, ...]:
        if name.startswith("text_encoder"):
            return _T5 if class_name.startswith("T5") else _CLIP_L if name == "text_encoder" else _CLIP_G
        return {"vae": _VAE, "unet": ("",), "transformer": ("",)}.get(name, ())

    return {name for name, kind in parts.items() if any(key.startswith(prefixes(name, kind)) for key in shapes)}


def scheduler_changes(shapes: Shapes) -> tuple[tuple[str, object], ...]:
    """v-prediction fine-tunes mark themselves with empty tensors."""
    changes: dict[str, object] = {"prediction_type": "v_prediction"} if "v_pred" in shapes else {}
    if "ztsnr" in shapes:  # only trailing timesteps start at pure noise
        changes |= {"rescale_betas_zero_snr": True, "timestep_spacing": "trailing"}
    return tuple(changes.items())
