"""LoRAs on a loaded model. They stay unmerged, so a change of scale is instant and exactly reversible.

diffusers' loaders drop the layers and alphas that they do not know, so here every layer finds its place or is refused.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from torch import nn

from padtone_engine.core.errors import PadtoneError
from padtone_engine.models.adapter import Adapter
from padtone_engine.models.checkpoints.lora_files import LoraFile, LoraLayer
from padtone_engine.models.checkpoints.original_names import LayerNames
from padtone_engine.models.library_errors import library_errors

# Names are compared with underscores for dots, as kohya writes them.
_TEXT_ENCODER = re.compile(
    r"(?:lora_te(?P<kohya>\d?)|text_encoders_(?P<comfy>\w+?)_transformer|text_encoder(?:_(?P<diffusers>\d))?)_"
    r"(?:text_model_)?(?P<layer>.+)"
)
_DENOISER = re.compile(
    r"(?:base_model_model_)?(?:lora_unet_|lora_transformer_|(?:model_)?diffusion_model_|unet_|transformer_(?!blocks))?"
)
# The attention processors of XLabs and of early diffusers had names of their own.
_PROCESSORS = {
    r"processor_(qkv|proj)_lora1$": r"img_attn_\1",
    r"processor_(qkv|proj)_lora2$": r"txt_attn_\1",
    r"(?<=\d_)processor_qkv$": "attn_qkv",
    r"(?<=\d_)processor_proj$": "linear2",
    r"processor_to_out$": "to_out_0",
    r"processor_(?=to_[qkv]$)": "",
    r"self_attn_to_(q|k|v|out)$": r"self_attn_\1_proj",
}


def lora_name(index: int) -> str:
    return f"user{index}"


def add_loras(model: Adapter, files: Sequence[LoraFile]) -> None:
    for index, file in enumerate(files):
        for network, layers in _layers_by_network(model, file).items():
            _add_layers(model.networks[network], layers, lora_name(index))
    for layer in _lora_layers(model):
        layer.set_adapter(list(layer.scaling))  # loading one switches off the others


def set_scales(model: Adapter, scales: Mapping[str, float]) -> None:
    for layer in _lora_layers(model):
        for name in scales.keys() & layer.scaling.keys():
            layer.set_scale(name, scales[name])


class _LayerFinder:
    """Where a LoRA's layers go in one network."""

    def __init__(self, network: nn.Module) -> None:
        self._names = names = LayerNames(network)
        self._own = {_flat(name).removeprefix("text_model_"): name for name in names.layers}
        self._originals = {_flat(name): name for name in names.originals}

    def find(self, name: str, change: LoraLayer) -> dict[str, LoraLayer]:
        """By diffusers' names. A fused layer goes to several, and one that fits nowhere to none."""
        if name in self._own:
            placed = {self._own[name]: change}
        elif name in self._originals and change.magnitude is None:
            original = self._originals[name]
            ups = self._names.split(original, change.up)
            biases = {} if change.bias is None else self._names.split(original, change.bias)
            placed = {own: change._replace(up=up, bias=biases.get(own)) for own, up in ups.items()}
        elif name.startswith("single_blocks_") and name.endswith("_attn_qkv"):  # XLabs changes only these of its rows
            if len(change.up) % 3:
                return {}
            block = f"single_transformer_blocks_{name.split('_')[2]}_attn_to"
            parts = zip("qkv", change.up.chunk(3), strict=True)
            return {
                own: layer
                for letter, up in parts
                for own, layer in self.find(f"{block}_{letter}", change._replace(up=up)).items()
            }
        else:
            return {}
        return placed if all(_fits(self._names.layers[own], layer) for own, layer in placed.items()) else {}


def _layers_by_network(model: Adapter, file: LoraFile) -> dict[str, dict[str, LoraLayer]]:
    """By network, then by layer."""
    changes, placed, misfits = file.read(), defaultdict[str, dict[str, LoraLayer]](dict), []
    finders: dict[str, _LayerFinder] = {}
    for written, change in changes.items():
        network, name = _network_and_layer(model, written)
        if network in model.networks and network not in finders:
            finders[network] = _LayerFinder(model.networks[network])
        layers = finders[network].find(name, change) if network in finders else {}
        if not layers:
            misfits.append(written)
        elif twice := layers.keys() & placed[network].keys():
            raise PadtoneError(f"{file.path.name} changes {min(twice)} twice, under two names.")
        else:
            placed[network] |= layers
    if misfits:
        raise PadtoneError(
            f"{len(misfits)} of the {len(changes)} layers in {file.path.name} have no place of their shape in this "
            f"model, such as {misfits[0]}. Is it for another model?"
        )
    return placed


def _network_and_layer(model: Adapter, written: str) -> tuple[str, str]:
    """The network that a layer's name speaks of, and its name within that."""
    name = _flat(written)
    for pattern, replacement in _PROCESSORS.items():
        name = re.sub(pattern, replacement, name)
    text = _TEXT_ENCODER.fullmatch(name)
    if text is None:
        return model.denoiser_name, _DENOISER.sub("", name, count=1)
    if text["layer"].startswith("encoder_block_"):  # kohya calls T5 the third encoder even where it is the second
        t5s = (key for key, network in model.networks.items() if type(network).__name__.startswith("T5"))
        return next(t5s, ""), text["layer"]
    number = text["kohya"] or text["diffusers"] or ("2" if text["comfy"] == "clip_g" else "1")
    return "text_encoder" if number == "1" else f"text_encoder_{number}", text["layer"]


def _fits(layer: nn.Module, change: LoraLayer) -> bool:
    if not isinstance(layer, nn.Linear | nn.Conv2d):
        return False
    outputs, inputs, rank = len(layer.weight), layer.weight[0].numel(), len(change.down)
    if any(vector is not None and vector.numel() != outputs for vector in (change.bias, change.magnitude)):
        return False
    return change.down.numel() == rank * inputs and (len(change.up), change.up.numel()) == (outputs, outputs * rank)


def _add_layers(network: Any, layers: dict[str, LoraLayer], name: str) -> None:
    from peft import LoraConfig, inject_adapter_in_model

    groups = defaultdict(list)
    for layer_name, change in layers.items():
        groups[len(change.down), change.alpha, change.bias is not None, change.magnitude is not None].append(layer_name)
    for (rank, alpha, has_bias, is_dora), names in groups.items():
        # A list would also match longer names, as FLUX's last `proj_out` does those in its blocks.
        targets = "|".join(map(re.escape, names))
        vars(network).pop("peft_config", None)  # or PEFT warns of a second adapter
        with library_errors():  # PEFT refuses some files, such as a DoRA with biases
            config = LoraConfig(r=rank, lora_alpha=alpha, target_modules=targets, lora_bias=has_bias, use_dora=is_dora)
            inject_adapter_in_model(config, network, name)
    for layer_name, change in layers.items():
        layer = network.get_submodule(layer_name)
        weights = [(layer.lora_A[name].weight, change.down), (layer.lora_B[name].weight, change.up)]
        if change.bias is not None:
            weights.append((layer.lora_B[name].bias, change.bias))
        if change.magnitude is not None:
            weights.append((layer.lora_magnitude_vector[name].weight, change.magnitude))
        for weight, values in weights:
            weight.data.copy_(values.reshape(weight.shape))
    network.eval()


def _flat(name: str) -> str:
    return name.replace(".", "_")


def _lora_layers(model: Adapter) -> Iterator[Any]:
    return (layer for network in model.networks.values() for layer in network.modules() if hasattr(layer, "lora_B"))
