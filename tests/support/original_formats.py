"""Writes small pipelines under the tensor names of Stability AI's single files."""

import re

import torch

_RESNET = {"norm1": "in_layers.0", "conv1": "in_layers.2", "time_emb_proj": "emb_layers.1"}
_RESNET |= {"norm2": "out_layers.0", "conv2": "out_layers.3", "conv_shortcut": "skip_connection"}
# For UNets of two levels and one layer a block.
_UNET = {
    "time_embedding.linear_1": "time_embed.0",
    "time_embedding.linear_2": "time_embed.2",
    "add_embedding.linear_1": "label_emb.0.0",
    "add_embedding.linear_2": "label_emb.0.2",
    "conv_in": "input_blocks.0.0",
    "down_blocks.0.resnets.0": "input_blocks.1.0",
    "down_blocks.0.attentions.0": "input_blocks.1.1",
    "down_blocks.0.downsamplers.0.conv": "input_blocks.2.0.op",
    "down_blocks.1.resnets.0": "input_blocks.3.0",
    "mid_block.resnets.0": "middle_block.0",
    "mid_block.attentions.0": "middle_block.1",
    "mid_block.resnets.1": "middle_block.2",
    "up_blocks.0.resnets.0": "output_blocks.0.0",
    "up_blocks.0.resnets.1": "output_blocks.1.0",
    "up_blocks.0.upsamplers.0": "output_blocks.1.1",
    "up_blocks.1.resnets.0": "output_blocks.2.0",
    "up_blocks.1.attentions.0": "output_blocks.2.1",
    "up_blocks.1.resnets.1": "output_blocks.3.0",
    "up_blocks.1.attentions.1": "output_blocks.3.1",
    "conv_norm_out": "out.0",
    "conv_out": "out.2",
}
_VAE = {
    r"down_blocks\.(\d)\.resnets": r"down.\1.block",
    r"down_blocks\.(\d)\.downsamplers\.0": r"down.\1.downsample",
    r"up_blocks\.(\d)\.resnets": lambda match: f"up.{1 - int(match[1])}.block",
    r"up_blocks\.0\.upsamplers\.0": "up.1.upsample",
    r"mid_block\.resnets\.(\d)": lambda match: f"mid.block_{int(match[1]) + 1}",
    r"mid_block\.attentions\.0": "mid.attn_1",
    "group_norm": "norm",
    r"to_out\.0": "proj_out",
    "to_([qkv])": r"\1",
    "conv_norm_out": "norm_out",
}


def unet_tensors(unet):
    for name, tensor in unet.state_dict().items():
        prefix = next(prefix for prefix in _UNET if name.startswith(f"{prefix}."))
        first, *rest = name.removeprefix(f"{prefix}.").split(".")
        first = _RESNET[first] if "resnets" in prefix else first
        yield ".".join(["model.diffusion_model", _UNET[prefix], first, *rest]), tensor


def vae_tensors(vae):
    for name, tensor in vae.state_dict().items():
        for pattern, replacement in _VAE.items():
            name = re.sub(pattern, replacement, name)
        yield f"first_stage_model.{name}", tensor[..., None, None] if tensor.ndim == 2 else tensor


def clip_tensors(encoder, prefix):
    for name, tensor in encoder.state_dict().items():
        yield f"{prefix}.transformer.text_model.{name.removeprefix('text_model.')}", tensor


def open_clip_tensors(encoder, prefix):
    weights = {name.removeprefix("text_model."): tensor for name, tensor in encoder.state_dict().items()}
    yield f"{prefix}.text_projection", weights.pop("text_projection.weight").T.contiguous()
    yield f"{prefix}.positional_embedding", weights.pop("embeddings.position_embedding.weight")
    names = {"embeddings.": "", "encoder.layers": "transformer.resblocks", "final_layer_norm": "ln_final"}
    names |= {"layer_norm": "ln_", "fc1": "c_fc", "fc2": "c_proj", "self_attn": "attn", "q_proj.": "in_proj_"}
    for name, tensor in weights.items():
        if "q_proj" in name:
            tensor = torch.cat([weights[name.replace("q_proj", f"{letter}_proj")] for letter in "qkv"])
        if "k_proj" not in name and "v_proj" not in name:
            for old, new in names.items():
                name = name.replace(old, new)
            yield f"{prefix}.{name}", tensor
