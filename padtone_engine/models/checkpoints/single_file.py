"""Recognises a single `.safetensors` checkpoint from the names and shapes of its tensors."""

import math
import re
from pathlib import Path

from safetensors import SafetensorError, safe_open

from padtone_engine.core.errors import NoBaseError, PadtoneError

Shapes = dict[str, list[int]]
_DENOISER = "model.diffusion_model."
# The prefixes that each component has in the files of Stability AI, Black Forest Labs and ComfyUI.
_VAE = re.compile(r"first_stage_model\.|vae\.")
_ANY_ENCODER = re.compile(r"cond_stage_model\.|conditioner\.embedders\.[01]\.|text_encoders\.\w+\.")
_INNER = r"\.(transformer|model)\."
_FIRST_CLIP = re.compile(rf"(cond_stage_model|conditioner\.embedders\.0|text_encoders\.clip_l){_INNER}")
_SECOND_CLIP = re.compile(rf"(conditioner\.embedders\.1|text_encoders\.clip_g){_INNER}")
_T5 = re.compile(rf"text_encoders\.t5xxl{_INNER}")
_QWEN = re.compile(rf"text_encoders\.qwen3_\w+{_INNER}")
_QUANTISED = ("scale_weight", "scaled_fp8", "weight_scale", "absmax", "comfy_quant")


def read_shapes(path: Path) -> Shapes:
    try:
        with safe_open(path, "numpy") as file:
            return {name: file.get_slice(name).get_shape() for name in file.keys()}  # noqa: SIM118
    except UnicodeError as error:
        raise PadtoneError(f"Cannot read {path}: its path is not valid UTF-8.") from error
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
    if has("double_stream_modulation_img."):
        raise NoBaseError(
            f"{path.name} is FLUX.2, whose files do not say whether they are distilled. "
            f"Name its base, as in {path.name}@flux2-klein."
        )
    if has("joint_blocks."):
        is_dual = has("joint_blocks.0.x_block.attn2.")
        return "sd3.5-large" if has("joint_blocks.37.") else "sd3.5-medium" if is_dual else "sd3-medium"
    if text_width == 1024:
        raise NoBaseError(
            f"{path.name} is Stable Diffusion 2, whose files do not say which kind. "
            f"Name its base: {path.name}@sd-2.1 (768 pixels, v-prediction), @sd-2.1-base or @sd-turbo."
        )
    if text_width in (768, 2048) and not has("edm_") and denoiser.get("input_blocks.0.0.weight", [0, 0])[1] == 4:
        return "sd-1.5" if text_width == 768 else "sdxl"
    if any("lora" in name for name in shapes):
        raise PadtoneError(f"{path.name} is a LoRA. Choose the model that it was trained on, and add it as a LoRA.")
    raise NoBaseError(
        f"Padtone does not recognise {path.name}. If it tunes a supported model, name that: {path.name}@BASE."
    )


def tensors_of_networks(path: Path, shapes: Shapes, parts: dict[str, str]) -> dict[str, dict[str, str]]:
    """For each of `parts`, given as name and class, its tensors in the file: by their own names, the stored ones.

    A part that has none comes from the base.
    """
    if any(sign in name for name in shapes for sign in _QUANTISED):
        raise PadtoneError(f"{path.name} is quantised with scales, which Padtone does not load. Use the plain file.")
    encoders = {key: match[0] for key in shapes if (match := _ANY_ENCODER.match(key))}
    layouts = (_FIRST_CLIP, _SECOND_CLIP, _T5, _QWEN)
    known = {encoder for key, encoder in encoders.items() if any(layout.match(key) for layout in layouts)}
    for key, encoder in encoders.items():
        if encoder not in known and len(shapes[key]) > 1:  # the base's would silently take its place
            raise PadtoneError(f"{path.name} holds a text encoder in a layout that Padtone does not know: {key:.120}.")

    def under(prefix: re.Pattern[str]) -> dict[str, str]:
        return {key[match.end() :]: key for key in shapes if (match := prefix.match(key))}

    in_file = {}
    for name, class_name in parts.items():
        if name in ("unet", "transformer"):
            in_file[name] = _denoiser_tensors(path, shapes)
        elif name == "vae":
            in_file[name] = under(_VAE)
        elif name.startswith("text_encoder") and class_name.startswith("CLIP"):
            in_file[name] = under(_FIRST_CLIP if name == "text_encoder" else _SECOND_CLIP)
        elif name.startswith("text_encoder"):
            in_file[name] = under(_T5 if class_name.startswith("T5") else _QWEN)
    return in_file


def _denoiser_tensors(path: Path, shapes: Shapes) -> dict[str, str]:
    keys = [key for key in shapes if key.startswith(_DENOISER)]
    keys = keys or [key for key in shapes if not (_VAE.match(key) or _ANY_ENCODER.match(key))]
    # Empty tensors are marks, such as v_pred.
    tensors = {key.removeprefix(_DENOISER): key for key in keys if math.prod(shapes[key])}
    if not tensors:
        raise PadtoneError(f"{path.name} holds no denoiser.")
    return tensors


def scheduler_changes(shapes: Shapes) -> tuple[tuple[str, object], ...]:
    """v-prediction fine-tunes mark themselves with empty tensors."""
    changes: dict[str, object] = {"prediction_type": "v_prediction"} if "v_pred" in shapes else {}
    if "ztsnr" in shapes:  # only trailing timesteps start at pure noise
        changes |= {"rescale_betas_zero_snr": True, "timestep_spacing": "trailing"}
    return tuple(changes.items())
