"""One network from its folder or from a single file. Either way it has all its own weights, and is in eval mode."""

import re
from collections.abc import Iterable
from importlib import import_module
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open
from torch import Tensor

from padtone_engine.models.checkpoints.original_names import Names
from padtone_engine.models.checkpoints.parts import Part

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
    return getattr(import_module(part.library), part.class_name)


def from_folder(part: Part, dtype: torch.dtype) -> Any:
    if (weights := part.weights()) is None:
        raise ValueError(f"{part.path} has no complete set of weight files.")
    formats = {"variant": weights.variant, "use_safetensors": weights.names[0].endswith(".safetensors")}
    network, report = class_of(part).from_pretrained(part.path, output_loading_info=True, dtype=dtype, **formats)
    return _finished(part, network, report["missing_keys"])


def from_single_file(part: Part, path: Path, dtype: torch.dtype) -> Any:
    """The part's folder gives only its configuration."""
    with safe_open(path, "pt") as file:
        tensors = {own: file.get_tensor(stored) for own, stored in part.tensors_in_file}
    load = _diffusers_network if part.library == "diffusers" else _text_encoder
    return _finished(part, *load(part, tensors, dtype))


def _finished(part: Part, network: Any, missing: Iterable[str]) -> Any:
    """The libraries would fill missing weights at random, and the images would still look plausible."""
    if missing := sorted(missing):
        raise ValueError(f"{part.name} lacks {len(missing)} of its weights, such as {missing[0]}.")
    return network.eval()


def _diffusers_network(part: Part, tensors: Tensors, dtype: torch.dtype) -> tuple[Any, list[str]]:
    from accelerate import init_empty_weights

    with init_empty_weights():
        network = class_of(part).from_config(class_of(part).load_config(part.path))
    wanted, names, weights = network.state_dict(), Names(network), Tensors()
    for key, tensor in tensors.items():
        layer, _, kind = key.rpartition(".")
        if key in wanted:
            weights[key] = tensor
        elif key == "pos_embed":
            weights["pos_embed.pos_embed"] = tensor
        elif layer in names.originals:
            kind = "weight" if kind == "scale" else kind
            weights |= {f"{name}.{kind}": rows for name, rows in names.split(layer, tensor).items()}
        elif part.name != "vae":  # which may have kept its training's discriminator
            weights[key] = tensor
    for key, tensor in weights.items():
        if key not in wanted:
            raise ValueError(f"its base has no place for the file's {key}. Name the right base after an @.")
        # The original autoencoder's linear layers are convolutions of one pixel.
        if tensor.squeeze().shape != wanted[key].squeeze().shape:
            raise ValueError(
                f"its {key} has the shape {list(tensor.shape)}, and its base's has {list(wanted[key].shape)}. "
                "Name the right base after an @."
            )
        weights[key] = tensor.reshape(wanted[key].shape).to(dtype if tensor.is_floating_point() else tensor.dtype)
    return network, network.load_state_dict(weights, strict=False, assign=True).missing_keys


def _text_encoder(part: Part, tensors: Tensors, dtype: torch.dtype) -> tuple[Any, list[str]]:
    config = class_of(part).config_class.from_pretrained(part.path)
    if "positional_embedding" in tensors:
        tensors = _from_open_clip(tensors)
    if part.name == "text_encoder" and part.class_name == "CLIPTextModelWithProjection":
        # Stability AI's SD3 files leave CLIP-L's projection out, and its code takes that as the identity.
        tensors.setdefault("text_projection.weight", torch.eye(config.hidden_size))
    network, report = class_of(part).from_pretrained(
        None, config=config, state_dict=tensors, output_loading_info=True, dtype=dtype
    )
    return network, report["missing_keys"]


def _from_open_clip(tensors: Tensors) -> Tensors:
    renamed = {}
    for key, tensor in tensors.items():
        for pattern, replacement in _OPEN_CLIP.items():
            key = re.sub(pattern, replacement, key)
        if "in_proj_" in key:
            for letter, rows in zip("qkv", tensor.chunk(3), strict=True):
                renamed[key.replace("in_proj_", f"{letter}_proj.")] = rows
        elif key == "text_projection":
            renamed["text_projection.weight"] = tensor.T.contiguous()
        else:
            renamed[key] = tensor
    return renamed
