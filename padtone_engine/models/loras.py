"""LoRA files on a loaded model. They stay unmerged, so a change of scale is instant and exactly reversible."""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from padtone_engine.models.adapter import Adapter
from padtone_engine.models.fingerprint import FileStamp, stamp
from padtone_engine.models.single_file import read_shapes
from padtone_engine.spec.errors import PadtoneError
from padtone_engine.spec.options import parse_lora
from padtone_engine.workspace.files import typed_path

_UP_MATRIX = re.compile(r"(lora_B|[._]up)\.(\w+\.)?weight$")
# diffusers would load the rest of such a file without these: DoRA's magnitudes, T5's layers and whole-weight changes.
_DROPPED = re.compile(r"dora_scale|^lora_te3_|t5xxl|\.diff(_b)?$")


def find_lora(text: str) -> tuple[FileStamp, float]:
    name, scale = parse_lora(text)
    path = typed_path(name).absolute()
    try:
        if path.is_dir():
            (path,) = path.glob("*.safetensors")
        return stamp(path), scale
    except ValueError:
        raise PadtoneError(f"The folder {name} does not hold exactly one .safetensors file. Name the LoRA's.") from None
    except OSError as error:
        raise PadtoneError(f"Cannot read the LoRA {name}: {error.strerror}.") from error


def lora_name(index: int) -> str:
    return f"user{index}"


def add_loras(model: Adapter, paths: Sequence[Path]) -> None:
    for index, path in enumerate(paths):
        _add_lora(model, path, lora_name(index))
    for layer in _lora_layers(model):
        layer.set_adapter(list(layer.scaling))  # loading one switches off the others


def _add_lora(model: Adapter, path: Path, name: str) -> None:
    import torch

    keys = read_shapes(path) if path.suffix == ".safetensors" else torch.load(path, "meta", weights_only=True)
    if dropped := next(filter(_DROPPED.search, keys), None):
        raise ValueError(f"diffusers would leave out part of {path.name}, such as {dropped}.")
    source = {"pretrained_model_name_or_path_or_dict": path.parent, "weight_name": path.name}
    if hasattr(model.pipeline, "load_lora_weights"):
        converted = model.pipeline.lora_state_dict(**source)
        keys = converted[0] if isinstance(converted, tuple) else converted
        model.pipeline.load_lora_weights(**source, adapter_name=name)
    else:
        _add_to_denoiser(model, path, name)
    # diffusers only warns about the layers that it cannot place.
    wanted = sum(bool(_UP_MATRIX.search(key)) for key in keys)
    placed = sum(name in layer.scaling for layer in _lora_layers(model))
    if not placed or placed < wanted:
        raise ValueError(f"only {placed} of the {wanted} layers in the LoRA {path.name} fit this model.")


def _add_to_denoiser(model: Adapter, path: Path, name: str) -> None:
    """For a pipeline with no LoRA loader. PixArt's transformer lacks even the mixin, so it is lent one."""
    from diffusers.loaders import PeftAdapterMixin

    denoiser = model.denoiser
    if not isinstance(denoiser, PeftAdapterMixin):
        denoiser.__class__ = type(type(denoiser).__name__, (type(denoiser), PeftAdapterMixin), {})
    denoiser.load_lora_adapter(path.parent, weight_name=path.name, prefix=model.denoiser_name, adapter_name=name)


def set_scales(model: Adapter, scales: Mapping[str, float]) -> None:
    for layer in _lora_layers(model):
        for name in scales.keys() & layer.scaling.keys():
            layer.set_scale(name, scales[name])


def _lora_layers(model: Adapter) -> Iterator[Any]:
    return (layer for network in model.networks.values() for layer in network.modules() if hasattr(layer, "lora_B"))
