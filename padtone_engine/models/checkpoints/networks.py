"""One network from its folder or from a single file. Either way it has all its own weights, and is in eval mode."""

import re
from collections.abc import Iterable
from importlib import import_module
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open
from torch import Tensor

from padtone_engine.core.errors import PadtoneError
from padtone_engine.models.checkpoints.original_names import LayerNames
from padtone_engine.models.checkpoints.parts import Part
from padtone_engine.models.library_errors import library_errors
from padtone_engine.models.quiet import without_progress_bars

Tensors = dict[str, Tensor]
# From open_clip's names to those of transformers' CLIP.
_OPEN_CLIP = {
    "^positional_embedding": "text_model.embeddings.position_embedding.weight",
    "^token_embedding": "text_model.embeddings.token_embedding",
    "^transformer.resblocks": "text_model.encoder.layers",
    "^ln_final": "text_model.final_layer_norm",
    r"\.ln_": ".layer_norm",
    r"\.attn\.": ".self_attn.",
    "c_fc": "fc1",
    "c_proj": "fc2",
}


def class_of(part: Part) -> Any:
    with library_errors():  # the index names the class
        return getattr(import_module(part.library), part.class_name)


def from_folder(part: Part, dtype: torch.dtype) -> Any:
    if (weights := part.weights()) is None:
        raise PadtoneError(f"{part.path} has no complete set of weight files.")
    formats = {"variant": weights.variant, "use_safetensors": weights.names[0].endswith(".safetensors")}
    network_class = class_of(part)
    with library_errors(), without_progress_bars("transformers"):
        network, report = network_class.from_pretrained(part.path, output_loading_info=True, dtype=dtype, **formats)
    return _finished(part, network, report["missing_keys"])


def from_single_file(part: Part, path: Path, dtype: torch.dtype) -> Any:
    """The part's folder gives only its configuration."""
    with library_errors(), safe_open(path, "pt") as file:
        tensors = {own: file.get_tensor(stored) for own, stored in part.tensors_in_file}
    load = _diffusers_network if part.library == "diffusers" else _text_encoder
    return _finished(part, *load(part, tensors, dtype))


def _finished(part: Part, network: Any, missing: Iterable[str]) -> Any:
    """The libraries would fill missing weights at random, and the images would still look plausible."""
    if missing := sorted(missing):
        raise PadtoneError(f"{part.name} lacks {len(missing)} of its weights, such as {missing[0]}.")
    return network.eval()


def _diffusers_network(part: Part, tensors: Tensors, dtype: torch.dtype) -> tuple[Any, list[str]]:
    from accelerate import init_empty_weights

    network_class = class_of(part)
    with library_errors(), init_empty_weights():
        network = network_class.from_config(network_class.load_config(part.path))
    expected, names, weights = network.state_dict(), LayerNames(network), Tensors()
    for key, tensor in tensors.items():
        layer, _, kind = key.rpartition(".")
        if key in expected:
            weights[key] = tensor
        elif key == "pos_embed":
            weights["pos_embed.pos_embed"] = tensor
        elif layer in names.originals:
            kind = "weight" if kind == "scale" else kind
            weights |= {f"{name}.{kind}": rows for name, rows in names.split(layer, tensor).items()}
        elif part.name != "vae":  # which may have kept its training's discriminator
            weights[key] = tensor
    for key, tensor in weights.items():
        if key not in expected:
            raise PadtoneError(f"its base has no place for the file's {key}. Name the right base after an @.")
        # The original autoencoder's linear layers are convolutions of one pixel.
        if tensor.squeeze().shape != expected[key].squeeze().shape:
            raise PadtoneError(
                f"its {key} has the shape {list(tensor.shape)}, and its base's has {list(expected[key].shape)}. "
                "Name the right base after an @."
            )
        weights[key] = tensor.reshape(expected[key].shape).to(dtype if tensor.is_floating_point() else tensor.dtype)
    with library_errors():  # it refuses weights that are integers
        return network, network.load_state_dict(weights, strict=False, assign=True).missing_keys


def _text_encoder(part: Part, tensors: Tensors, dtype: torch.dtype) -> tuple[Any, list[str]]:
    network_class = class_of(part)
    with library_errors():
        config = network_class.config_class.from_pretrained(part.path)
    if "positional_embedding" in tensors:
        tensors = _from_open_clip(tensors)
    if part.name == "text_encoder" and part.class_name == "CLIPTextModelWithProjection":
        # Stability AI's SD3 files leave CLIP-L's projection out, and its code takes that as the identity.
        tensors.setdefault("text_projection.weight", torch.eye(config.hidden_size))
    with library_errors():
        network, report = network_class.from_pretrained(
            None, config=config, state_dict=tensors, output_loading_info=True, dtype=dtype
        )
    return network, report["missing_keys"]


def _from_open_clip(tensors: Tensors) -> Tensors:
    renamed = {}
    for key, tensor in tensors.items():
        for pattern, replacement in _OPEN_CLIP.items():
            key = re.sub(pattern, replacement, key)
        if "in_proj_" in key:
            if not tensor.ndim or len(tensor) % 3:
                raise PadtoneError(f"its {key} cannot be cut into queries, keys and values.")
            for letter, rows in zip("qkv", tensor.chunk(3), strict=True):
                renamed[key.replace("in_proj_", f"{letter}_proj.")] = rows
        elif key == "text_projection":
            renamed["text_projection.weight"] = tensor.T.contiguous()
        else:
            renamed[key] = tensor
    return renamed
