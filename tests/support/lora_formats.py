"""One random LoRA as each trainer saves it, and the same LoRA merged into the weights by hand."""

import json
import re

import torch
from safetensors.torch import save_file

from tests.support import original_formats as original

_SUFFIXES = {"kohya": (".lora_down.weight", ".lora_up.weight"), "peft": (".lora_A.weight", ".lora_B.weight")}


class Lora:
    """`add` gives layers a change, and merges it into the pipeline's weights."""

    def __init__(self, pipe):
        torch.manual_seed(1)
        self.pipe, self.tensors = pipe, {}
        self.denoiser_name = "unet" if hasattr(pipe, "unet") else "transformer"
        self.denoiser = getattr(pipe, self.denoiser_name)
        self.encoders = {name: part for name, part in sorted(pipe.components.items()) if "text_encoder" in name}

    def add(self, network, name_of, suffixes, *, fused=False, only="", alpha=None, scale=1.0):
        """`name_of` takes a layer's name to the file's. Ranks differ by layer. With `alpha`, the file says it."""
        layers = {
            name: layer.weight
            for name, layer in network.named_modules()
            if isinstance(layer, torch.nn.Linear | torch.nn.Conv2d) and re.search(only, name)
        }
        weights = list(layers.values())
        # Each row of a layer as the file has it says which row of which weight it is.
        rows = {
            f"{name}.weight": torch.tensor([(number, row) for row in range(len(weight))])
            for number, (name, weight) in enumerate(layers.items())
        }
        for place, (name, owners) in enumerate((original.denoiser_tensors(network, rows) if fused else rows).items()):
            shape, rank = weights[owners[0, 0]].shape[1:], 2 + place % 3
            down, up = torch.randn(rank, *shape) / shape.numel() ** 0.5, torch.randn(len(owners), rank) / 8
            change = (up @ down.flatten(1)) * (alpha / rank if alpha else scale)
            for number in owners[:, 0].unique():
                own = owners[:, 0] == number
                weights[number].data[owners[own, 1]] += change[own].view(-1, *shape)
            key = name_of(name.removesuffix(".weight"))
            self.tensors |= {key + suffixes[0]: down, key + suffixes[1]: up.view(*up.shape, *[1] * (len(shape) - 1))}
            if alpha:
                self.tensors[f"{key}.alpha"] = torch.tensor(alpha)

    def add_encoders(self, name_of, suffixes, **options):
        for number, (name, encoder) in enumerate(self.encoders.items(), 1):
            is_t5 = "T5" in type(encoder).__name__
            if is_t5 or "CLIP" in type(encoder).__name__:

                def named(layer, name=name, number=number, is_t5=is_t5):
                    inner = layer if is_t5 else f"text_model.{layer.removeprefix('text_model.')}"
                    return name_of(name, number, is_t5, inner)

                self.add(encoder, named, suffixes, only=r"\.", **options)


def _flat(name):
    return name.replace(".", "_")


def kohya(lora, *, text=True, only=""):
    """sd-scripts trains SD1 and SD2 under diffusers' names, and the later models under their publishers'."""
    is_old = type(lora.pipe).__name__ == "StableDiffusionPipeline"
    options = {"fused": not is_old, "only": only, "alpha": 1.5}
    lora.add(lora.denoiser, lambda name: f"lora_unet_{_flat(name)}", _SUFFIXES["kohya"], **options)
    if text:
        lora.add_encoders(
            lambda _, number, is_t5, name: f"lora_te{'' if is_old else 3 if is_t5 else number}_{_flat(name)}",
            _SUFFIXES["kohya"],
            alpha=3.0,
        )


def onetrainer(lora, *, text=True, only=""):
    """Its classic files have kohya's spelling of diffusers' names."""
    prefix = f"lora_{lora.denoiser_name}_"
    lora.add(lora.denoiser, lambda name: prefix + _flat(name), _SUFFIXES["kohya"], only=only, alpha=1.5)
    if text:
        lora.add_encoders(lambda _, number, __, name: f"lora_te{number}_{_flat(name)}", _SUFFIXES["kohya"], alpha=1.0)


def ai_toolkit(lora):
    lora.add(lora.denoiser, lambda name: f"diffusion_model.{name}", _SUFFIXES["peft"], fused=True, only="blocks")


def comfy(lora):
    lora.add(lora.denoiser, lambda name: f"diffusion_model.{name}", _SUFFIXES["kohya"], fused=True, alpha=1.5)
    lora.add_encoders(
        lambda _, number, is_t5, name: (
            f"text_encoders.{'t5xxl' if is_t5 else 'clip_' + 'lg'[number - 1]}.transformer.{name}"
        ),
        _SUFFIXES["kohya"],
        alpha=1.0,
    )


def diffusers_format(lora, *, text=True):
    lora.add(lora.denoiser, lambda name: f"{lora.denoiser_name}.{name}", _SUFFIXES["peft"], only=r"attn\d?\.")
    if text:
        lora.add_encoders(lambda encoder, _, __, name: f"{encoder}.{name}", _SUFFIXES["peft"])


def old_diffusers(lora):
    def named(name):
        attention, layer = name.removesuffix(".0").rsplit(".", 1)
        return f"{attention}.processor.{layer}_lora"

    lora.add(lora.denoiser, named, (".down.weight", ".up.weight"), only=r"attn\d\.")


def xlabs(lora):
    def named(name):
        block, side, layer = re.fullmatch(r"(.*)\.(img|txt)_attn\.(\w+)", name).groups()
        return f"{block}.processor.{layer}_lora{1 if side == 'img' else 2}"

    lora.add(lora.denoiser, named, (".down.weight", ".up.weight"), fused=True, only=r"^transformer_blocks.\d.attn")


def save(lora, file):
    save_file(lora.tensors, file)
    return file


def save_peft_folder(pipe, folder):
    """By PEFT itself, whose scale is in a file beside the weights."""
    import copy

    import peft

    lora = Lora(pipe)
    config = peft.LoraConfig(r=4, lora_alpha=2, lora_dropout=0.5, target_modules=["to_q", "to_k", "to_v", "to_out.0"])
    config.init_lora_weights, config.alpha_pattern = False, {"to_v": 8}
    peft.get_peft_model(copy.deepcopy(lora.denoiser), config).save_pretrained(folder)
    tensors = peft.load_peft_weights(str(folder))
    for key in filter(lambda key: "lora_A" in key, tensors):
        name = key.removeprefix("base_model.model.").removesuffix(".lora_A.weight")
        change = tensors[key.replace("lora_A", "lora_B")] @ tensors[key]
        lora.denoiser.get_submodule(name).weight.data += change * (8 if name.endswith("to_v") else 2) / 4
    assert json.loads((folder / "adapter_config.json").read_text())["lora_alpha"] == 2
    return folder
