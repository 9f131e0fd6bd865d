"""Finds a LoRA, and sorts its tensors into layers by their names, whichever trainer wrote them."""

import hashlib
import json
import math
import re
from collections import defaultdict
from collections.abc import Collection, Hashable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import torch
from safetensors import safe_open
from safetensors.torch import load_file
from torch import Tensor

from padtone_engine.core.errors import PadtoneError
from padtone_engine.core.settings import parse_lora
from padtone_engine.models.checkpoints.config import Config
from padtone_engine.models.checkpoints.fingerprint import FileStamp, digest, stamp
from padtone_engine.models.checkpoints.single_file import read_shapes
from padtone_engine.models.library_errors import library_errors
from padtone_engine.workspace.files import typed_path
from padtone_engine.workspace.misread import lora_was_misread, peft_scales_file, stored_alphas

# What follows a layer's name, for each of its tensors.
_ROLES = {
    "down": r"\.lora_A(\.\w+)?\.weight|[._]lora[._]down\.weight|(\.lora_linear_layer)?\.down\.weight",
    "up": r"\.lora_B(\.\w+)?\.weight|[._]lora[._]up\.weight|(\.lora_linear_layer)?\.up\.weight",
    "bias": r"\.lora_B(\.\w+)?\.bias",
    "magnitude": r"\.lora_magnitude_vector(\.\w+)*",
    "alpha": r"\.alpha",
}
_TENSOR_NAME = re.compile(f"(?P<layer>.+?)(?:{'|'.join(f'(?P<{role}>{end})' for role, end in _ROLES.items())})")
_OTHER_KINDS = {
    "hada_": "is a LyCORIS LoHa",
    "lokr_": "is a LyCORIS LoKr",
    "oft_": "is an OFT",
    "lora_mid": "is a LyCORIS LoCon with Tucker layers",
    "dora_scale": "is a DoRA in kohya's format",
    "bundle_emb": "has textual-inversion tokens bundled with it",
    ".diff": "also changes whole weights",
}


class LoraLayer(NamedTuple):
    """It adds `up @ down * alpha / rank` to a weight."""

    down: Tensor
    up: Tensor
    alpha: float
    bias: Tensor | None
    magnitude: Tensor | None  # PEFT's DoRA


@dataclass(frozen=True)
class LoraFile:
    weights: FileStamp
    peft_config: FileStamp | None  # PEFT saves the alphas beside the weights

    @property
    def path(self) -> Path:
        return self.weights.path

    @property
    def stamps(self) -> list[FileStamp]:
        return [file for file in (self.weights, self.peft_config) if file]

    @property
    def digest(self) -> str:
        return _digest(self)

    def read(self) -> dict[str, LoraLayer]:
        """By the names that the file gives them."""
        tensors, configs = _tensors(self.path), self._peft_configs()
        layers = {}
        for name, keys in _sorted_into_layers(self.path, tensors).items():
            own = {role: tensors[key] for role, key in keys.items()}
            if not all(own[role].ndim and own[role].numel() for role in ("down", "up")):
                raise PadtoneError(f"{name:.120} in {self.path.name} has an empty matrix.")
            if "alpha" in own and own["alpha"].numel() != 1:
                raise PadtoneError(f"the alpha of {name:.120} in {self.path.name} is not one number.")
            alpha = own["alpha"].item() if "alpha" in own else _peft_alpha(configs, name, len(own["down"]))
            layers[name] = LoraLayer(own["down"], own["up"], alpha, own.get("bias"), own.get("magnitude"))
        return layers

    def _peft_configs(self) -> dict[str, dict[str, Any]]:
        """By the start of the names of the layers that each is for."""
        if self.peft_config:
            return {"base_model.model.": Config(self.peft_config.path)}
        configs = defaultdict[str, dict[str, Any]](dict)
        if self.path.suffix == ".safetensors":
            with library_errors(f"the metadata of {self.path.name} is damaged: "), safe_open(self.path, "pt") as file:
                saved = dict(json.loads((file.metadata() or {}).get("lora_adapter_metadata", "{}")))
            for key, value in saved.items():  # diffusers names them like `transformer.lora_alpha`
                setting = key.rpartition(".")[2]
                configs[key.removesuffix(setting)][setting] = value
        return configs


def find_lora(text: str) -> tuple[LoraFile, float]:
    name, scale = parse_lora(text)
    path = typed_path(name).absolute()
    try:
        files = list(path.glob("*.safetensors")) if path.is_dir() else [path]
        if len(files) != 1:
            raise PadtoneError(f"The folder {name} does not hold exactly one .safetensors file. Name the LoRA's.")
        try:
            config = peft_scales_file(files[0])
        except (ValueError, TypeError) as error:
            raise PadtoneError(f"Cannot read the adapter_config.json of the LoRA {name}: {error}.") from error
        return LoraFile(stamp(files[0]), stamp(config) if config else None), scale
    except ValueError as error:  # a character that no path can hold
        raise PadtoneError(f"Cannot read the LoRA {name}: {error}.") from error
    except OSError as error:
        raise PadtoneError(f"Cannot read the LoRA {name}: {error.strerror}.") from error


@lru_cache(maxsize=64)
def _digest(lora: LoraFile) -> str:
    """A file that cannot be loaded has no hash, and so is never given a stored image."""
    marks = [digest(file) for file in lora.stamps]
    keys: Collection[str]
    alphas: Mapping[str, Hashable]
    if lora.path.suffix == ".safetensors":
        keys, alphas = read_shapes(lora.path), stored_alphas(lora.path)
    else:
        keys = tensors = _tensors(lora.path)
        alphas = {key: str(tensor) for key, tensor in tensors.items() if key.endswith(".alpha")}
    _sorted_into_layers(lora.path, keys)
    if lora_was_misread(keys, alphas):
        marks.append("read whole")
    return marks[0] if len(marks) == 1 else hashlib.sha256(" ".join(marks).encode()).hexdigest()


def _tensors(path: Path) -> dict[str, Tensor]:
    if path.suffix == ".safetensors":
        with library_errors():
            return dict(load_file(path))
    problem = f"Cannot load the LoRA {path.name}: it is not a file of tensors alone."
    try:
        tensors = dict(torch.load(path, "cpu", weights_only=True))
    except Exception as error:  # a damaged pickle may raise anything
        raise PadtoneError(problem) from error
    if not all(isinstance(key, str) and isinstance(value, Tensor) for key, value in tensors.items()):
        raise PadtoneError(problem)
    return tensors


def _sorted_into_layers(path: Path, keys: Collection[str]) -> dict[str, dict[str, str]]:
    """For each layer, the key of each of its tensors."""
    layers = defaultdict[str, dict[str, str]](dict)
    for key in keys:
        match = _TENSOR_NAME.fullmatch(key)
        if match is None:
            kind = next((kind for sign, kind in _OTHER_KINDS.items() if sign in key), None)
            if kind:
                raise PadtoneError(f"{path.name} {kind} ({key:.120}), which Padtone does not load. Use a plain LoRA.")
            raise PadtoneError(f"{path.name} is not a LoRA that Padtone knows: {key:.120} is no part of one.")
        layers[match["layer"]].update({role: key for role in _ROLES if match[role]})
    if not layers:
        raise PadtoneError(f"The LoRA {path.name} holds no tensors.")
    for name, roles in layers.items():
        if not {"down", "up"} <= roles.keys():
            raise PadtoneError(f"The LoRA {path.name} is not whole: {name:.120} lacks one of its two matrices.")
    return layers


def _peft_alpha(configs: dict[str, dict[str, Any]], name: str, rank: int) -> float:
    start = max((start for start in configs if name.startswith(start)), key=len, default=None)
    if start is None:
        return rank
    config, layer = configs[start], name.removeprefix(start)
    patterns = config.get("alpha_pattern") or {}
    if not isinstance(patterns, dict):
        raise PadtoneError("its alpha_pattern is not a table of layers and alphas.")
    matching = (alpha for pattern, alpha in patterns.items() if re.fullmatch(rf"(.*\.)?({pattern})", layer))
    try:
        written = next(matching, config.get("lora_alpha", rank))
    except re.error as error:
        raise PadtoneError(f"its alpha_pattern has a key that is no regular expression: {error}.") from error
    try:
        alpha = float(written)
    except (ValueError, TypeError) as error:
        raise PadtoneError(f"the alpha of {name:.120} is {written!r:.80}, which is not a number.") from error
    return alpha * math.sqrt(rank) if config.get("use_rslora") else alpha
