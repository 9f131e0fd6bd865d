"""The names that a model's makers gave its layers, which single files and LoRAs use in place of diffusers'.

diffusers has a converter for each kind of file, but they drop what they do not know, and FLUX's fits one width.
"""

import re
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn

from padtone_engine.core.errors import PadtoneError

# From an original layer to diffusers' layers, whose rows it holds in this order. `#` is a block's number.
# FLUX.1 and FLUX.2 share a table, and a network takes the entries whose layers it has.
_QKV, _ADDED_QKV = "attn.to_q attn.to_k attn.to_v", "attn.add_q_proj attn.add_k_proj attn.add_v_proj"
_Table = dict[tuple[str, str], list[tuple[str, str]]]
_FLUX: _Table = {
    ("", ""): [
        ("img_in", "x_embedder"),
        ("txt_in", "context_embedder"),
        *(
            (f"{original}.{layer}", f"{owner}.{embedder}.linear_{number}")
            for owner in ("time_text_embed", "time_guidance_embed")
            for original, embedder in (
                ("time_in", "timestep_embedder"),
                ("vector_in", "text_embedder"),
                ("guidance_in", "guidance_embedder"),
            )
            for number, layer in ((1, "in_layer"), (2, "out_layer"))
        ),
        ("double_stream_modulation_img.lin", "double_stream_modulation_img.linear"),
        ("double_stream_modulation_txt.lin", "double_stream_modulation_txt.linear"),
        ("single_stream_modulation.lin", "single_stream_modulation.linear"),
        ("final_layer.adaLN_modulation.1", "norm_out.linear"),
        ("final_layer.linear", "proj_out"),
    ],
    ("double_blocks.#.", "transformer_blocks.#."): [
        ("img_mod.lin", "norm1.linear"),
        ("img_attn.qkv", _QKV),
        ("img_attn.norm.query_norm", "attn.norm_q"),
        ("img_attn.norm.key_norm", "attn.norm_k"),
        ("img_attn.proj", "attn.to_out.0"),
        ("img_mlp.0", "ff.net.0.proj"),
        ("img_mlp.0", "ff.linear_in"),
        ("img_mlp.2", "ff.net.2"),
        ("img_mlp.2", "ff.linear_out"),
        ("txt_mod.lin", "norm1_context.linear"),
        ("txt_attn.qkv", _ADDED_QKV),
        ("txt_attn.norm.query_norm", "attn.norm_added_q"),
        ("txt_attn.norm.key_norm", "attn.norm_added_k"),
        ("txt_attn.proj", "attn.to_add_out"),
        ("txt_mlp.0", "ff_context.net.0.proj"),
        ("txt_mlp.0", "ff_context.linear_in"),
        ("txt_mlp.2", "ff_context.net.2"),
        ("txt_mlp.2", "ff_context.linear_out"),
    ],
    ("single_blocks.#.", "single_transformer_blocks.#."): [
        ("modulation.lin", "norm.linear"),
        ("linear1", f"{_QKV} proj_mlp"),
        ("linear1", "attn.to_qkv_mlp_proj"),
        ("norm.query_norm", "attn.norm_q"),
        ("norm.key_norm", "attn.norm_k"),
        ("linear2", "proj_out"),
        ("linear2", "attn.to_out"),
    ],
}
_SD3: _Table = {
    ("", ""): [
        ("x_embedder.proj", "pos_embed.proj"),
        ("t_embedder.mlp.0", "time_text_embed.timestep_embedder.linear_1"),
        ("t_embedder.mlp.2", "time_text_embed.timestep_embedder.linear_2"),
        ("y_embedder.mlp.0", "time_text_embed.text_embedder.linear_1"),
        ("y_embedder.mlp.2", "time_text_embed.text_embedder.linear_2"),
        ("final_layer.adaLN_modulation.1", "norm_out.linear"),
        ("final_layer.linear", "proj_out"),
    ],
    ("joint_blocks.#.x_block.", "transformer_blocks.#."): [
        ("adaLN_modulation.1", "norm1.linear"),
        ("attn.qkv", _QKV),
        ("attn.ln_q", "attn.norm_q"),
        ("attn.ln_k", "attn.norm_k"),
        ("attn.proj", "attn.to_out.0"),
        ("attn2.qkv", "attn2.to_q attn2.to_k attn2.to_v"),
        ("attn2.ln_q", "attn2.norm_q"),
        ("attn2.ln_k", "attn2.norm_k"),
        ("attn2.proj", "attn2.to_out.0"),
        ("mlp.fc1", "ff.net.0.proj"),
        ("mlp.fc2", "ff.net.2"),
    ],
    ("joint_blocks.#.context_block.", "transformer_blocks.#."): [
        ("adaLN_modulation.1", "norm1_context.linear"),
        ("attn.qkv", _ADDED_QKV),
        ("attn.ln_q", "attn.norm_added_q"),
        ("attn.ln_k", "attn.norm_added_k"),
        ("attn.proj", "attn.to_add_out"),
        ("mlp.fc1", "ff_context.net.0.proj"),
        ("mlp.fc2", "ff_context.net.2"),
    ],
}
_TABLES = {"FluxTransformer2DModel": _FLUX, "Flux2Transformer2DModel": _FLUX, "SD3Transformer2DModel": _SD3}

# The UNet and the autoencoder fuse no layers, so each name is rewritten piece by piece, from diffusers' to theirs.
_UNET_PIECES = {
    r"(?<=resnets\.\d\.)norm1": "in_layers.0",
    r"(?<=resnets\.\d\.)conv1": "in_layers.2",
    r"(?<=resnets\.\d\.)norm2": "out_layers.0",
    r"(?<=resnets\.\d\.)conv2": "out_layers.3",
    "time_emb_proj": "emb_layers.1",
    "conv_shortcut": "skip_connection",
    "time_embedding.linear_1": "time_embed.0",
    "time_embedding.linear_2": "time_embed.2",
    "add_embedding.linear_1": "label_emb.0.0",
    "add_embedding.linear_2": "label_emb.0.2",
    "conv_in": "input_blocks.0.0",
    "mid_block.resnets.0": "middle_block.0",
    "mid_block.attentions.0": "middle_block.1",
    "mid_block.resnets.1": "middle_block.2",
    "conv_norm_out": "out.0",
    "conv_out": "out.2",
}
_VAE_PIECES = {
    "down_blocks": "down",
    "mid_block.resnets.0": "mid.block_1",
    "mid_block.resnets.1": "mid.block_2",
    "mid_block.attentions.0": "mid.attn_1",
    "resnets": "block",
    "samplers.0": "sample",
    "group_norm": "norm",
    "to_out.0": "proj_out",
    "to_(?=[qkv]$)": "",
    "conv_shortcut": "nin_shortcut",
    "conv_norm_out": "norm_out",
}


class LayerNames:
    """A network's layers, by diffusers' names and by the original ones."""

    def __init__(self, network: nn.Module) -> None:
        # A layer that already has a LoRA holds its own weights as `base_layer`.
        self.layers: dict[str, Any] = {
            name.removesuffix(".base_layer"): layer
            for name, layer in network.named_modules()
            if ".lora_" not in name and next(layer.parameters(recurse=False), None) is not None
        }
        self._network = network
        self.originals = dict(self._originals())

    def split(self, original: str, rows: Tensor) -> dict[str, Tensor]:
        """An original layer's weight, bias or LoRA up matrix, as that of each of diffusers' layers."""
        names = self.originals[original]
        sizes = [len(self.layers[name].weight) for name in names]
        outputs = len(rows) if rows.ndim else 0
        if outputs != sum(sizes):
            raise PadtoneError(f"its {original} has {outputs} outputs, and the model's has {sum(sizes)}.")
        if type(self._network.get_submodule(names[0].rpartition(".")[0])).__name__ == "AdaLayerNormContinuous":
            rows = torch.cat(rows.chunk(2)[::-1])  # the originals have the shift first, and diffusers the scale
        return dict(zip(names, rows.split(sizes), strict=True))

    def _originals(self) -> Iterator[tuple[str, list[str]]]:
        kind = type(self._network).__name__
        if kind in _TABLES:
            yield from _from_table(_TABLES[kind], self.layers)
        elif kind == "UNet2DConditionModel" or kind.startswith("AutoencoderKL"):
            pieces = _unet_pieces(self._network) if kind.startswith("UNet") else _vae_pieces(self._network)
            for name in self.layers:
                original = name
                for pattern, replacement in pieces.items():
                    original = re.sub(pattern, replacement, original)
                yield original, [name]


def _from_table(table: _Table, layers: dict[str, Any]) -> Iterator[tuple[str, list[str]]]:
    numbers = {number for name in layers for number in re.findall(r"_blocks\.(\d+)", name)}
    for (original_block, block), entries in table.items():
        for number in numbers:
            for original, own in entries:
                names = [block.replace("#", number) + name for name in own.split()]
                if all(name in layers for name in names):
                    yield original_block.replace("#", number) + original, names


def _unet_pieces(unet: Any) -> dict[str, str]:
    """The original numbers the stages of each side straight through, where diffusers numbers them in each level."""
    pieces = dict(_UNET_PIECES)
    for side, original_side, stage in (("down", "input", 1), ("up", "output", 0)):
        for level, block in enumerate(getattr(unet, f"{side}_blocks")):
            own = f"{side}_blocks.{level}"
            for index in range(len(block.resnets)):
                pieces[f"{own}.resnets.{index}"] = f"{original_side}_blocks.{stage}.0"
                pieces[f"{own}.attentions.{index}"] = f"{original_side}_blocks.{stage}.1"
                stage += 1
            if side == "down":
                pieces[f"{own}.downsamplers.0.conv"] = f"input_blocks.{stage}.0.op"
                stage += 1
            else:
                pieces[f"{own}.upsamplers.0"] = f"output_blocks.{stage - 1}.{2 if hasattr(block, 'attentions') else 1}"
    return pieces


def _vae_pieces(vae: Any) -> dict[str, str]:
    """The original numbers the decoder's levels from the image inwards."""
    top = len(vae.config.block_out_channels) - 1
    return {f"up_blocks.{level}": f"up.{top - level}" for level in range(top + 1)} | _VAE_PIECES
