"""Reads LaVi-Bridge's published files: its adapter, and LoRAs saved as bare lists of tensors."""

from pathlib import Path
from typing import Any

import torch
from diffusers import ConfigMixin, ModelMixin
from diffusers.configuration_utils import register_to_config
from diffusers.models.attention import FeedForward
from peft import LoraConfig, inject_adapter_in_model
from torch import Tensor, nn

from padtone_engine.core.errors import PadtoneError
from padtone_engine.models.library_errors import library_errors


class TextAdapter(ModelMixin, ConfigMixin):  # type: ignore[misc]
    """The names are those in the published weights."""

    @register_to_config  # type: ignore[untyped-decorator]
    def __init__(self, in_dim: int, int_dim: int, out_dim: int) -> None:
        super().__init__()
        self.norm1, self.ff1 = nn.LayerNorm(in_dim), FeedForward(in_dim, int_dim)
        self.norm2, self.ff2 = nn.LayerNorm(int_dim), FeedForward(int_dim, out_dim)

    def forward(self, states: Tensor) -> Any:
        return self.ff2(self.norm2(self.ff1(self.norm1(states))))


def add_nameless_lora(network: nn.Module, path: Path, name: str, owners: set[str]) -> None:
    """The file has an up and then a down matrix for each layer inside an owner, in the order of registration."""
    with library_errors():
        tensors = torch.load(path, map_location="cpu", weights_only=True)
    if not isinstance(tensors, list | tuple) or not all(_is_matrix(tensor) for tensor in tensors):
        raise PadtoneError(f"{path.name} is not a list of matrices.")
    layers = [
        layer_name
        for owner_name, owner in network.named_modules()
        if type(owner).__name__ in owners
        for layer_name, layer in owner.named_modules(prefix=owner_name)
        if isinstance(layer, nn.Linear | nn.Conv2d)
    ]
    if len(tensors) != 2 * len(layers):
        raise PadtoneError(f"{path.name} has {len(tensors)} tensors, and this model takes {2 * len(layers)}.")
    rank = len(tensors[1])
    inject_adapter_in_model(LoraConfig(r=rank, lora_alpha=rank, target_modules=layers), network, name)
    for layer_name, up, down in zip(layers, tensors[::2], tensors[1::2], strict=True):
        layer: Any = network.get_submodule(layer_name)
        for matrix, tensor in ((layer.lora_B[name], up), (layer.lora_A[name], down)):
            with library_errors():  # it compares the shapes
                matrix.load_state_dict({"weight": tensor})
    network.eval()


def _is_matrix(value: object) -> bool:
    return isinstance(value, Tensor) and value.ndim >= 2 and value.numel() > 0
