"""Writes pipelines as the single files of Stability AI, Black Forest Labs and ComfyUI. It uses no Padtone code."""

import re
from collections import defaultdict

import torch
from safetensors.torch import save_file

# Each is a list of substitutions that take diffusers' name to the original one. A final @N is the place of a
# layer's rows within a fused layer.
_UNET = [
    (r"(resnets\.\d)\.norm1", r"\1.in_layers.0"),
    (r"(resnets\.\d)\.conv1", r"\1.in_layers.2"),
    (r"(resnets\.\d)\.norm2", r"\1.out_layers.0"),
    (r"(resnets\.\d)\.conv2", r"\1.out_layers.3"),
    ("time_emb_proj", "emb_layers.1"),
    ("conv_shortcut", "skip_connection"),
    (r"time_embedding.linear_(\d)", lambda m: f"time_embed.{2 * int(m[1]) - 2}"),
    (r"add_embedding.linear_(\d)", lambda m: f"label_emb.0.{2 * int(m[1]) - 2}"),
    ("^conv_in", "input_blocks.0.0"),
    ("conv_norm_out", "out.0"),
    ("^conv_out", "out.2"),
    (r"mid_block.resnets.(\d)", lambda m: f"middle_block.{2 * int(m[1])}"),
    ("mid_block.attentions.0", "middle_block.1"),
]
_VAE = [
    (r"down_blocks\.(\d)\.resnets", r"down.\1.block"),
    (r"down_blocks\.(\d)\.downsamplers\.0", r"down.\1.downsample"),
    (r"mid_block\.resnets\.(\d)", lambda m: f"mid.block_{int(m[1]) + 1}"),
    (r"mid_block\.attentions\.0", "mid.attn_1"),
    ("group_norm", "norm"),
    (r"to_out\.0", "proj_out"),
    ("to_([qkv])", r"\1"),
    ("conv_norm_out", "norm_out"),
    ("conv_shortcut", "nin_shortcut"),
]
_FLUX = [
    (r"^transformer_blocks", "double_blocks"),
    (r"^single_transformer_blocks", "single_blocks"),
    (r"(single_blocks.\d+).attn.to_([qkv])$", lambda m: f"{m[1]}.linear1@{'qkv'.index(m[2])}"),
    (r"(single_blocks.\d+).proj_mlp", r"\1.linear1@3"),
    (r"(single_blocks.\d+).attn.to_qkv_mlp_proj", r"\1.linear1"),
    (r"(single_blocks.\d+).(proj_out|attn.to_out)", r"\1.linear2"),
    (r"(single_blocks.\d+).norm.linear", r"\1.modulation.lin"),
    (r"(single_blocks.\d+).attn.norm_q", r"\1.norm.query_norm"),
    (r"(single_blocks.\d+).attn.norm_k", r"\1.norm.key_norm"),
    (r"attn.to_([qkv])$", lambda m: f"img_attn.qkv@{'qkv'.index(m[1])}"),
    (r"attn.add_([qkv])_proj", lambda m: f"txt_attn.qkv@{'qkv'.index(m[1])}"),
    ("attn.to_out.0", "img_attn.proj"),
    ("attn.to_add_out", "txt_attn.proj"),
    ("attn.norm_q", "img_attn.norm.query_norm"),
    ("attn.norm_k", "img_attn.norm.key_norm"),
    ("attn.norm_added_q", "txt_attn.norm.query_norm"),
    ("attn.norm_added_k", "txt_attn.norm.key_norm"),
    ("norm1.linear", "img_mod.lin"),
    ("norm1_context.linear", "txt_mod.lin"),
    (r"\.ff\.", ".img_mlp."),
    ("ff_context", "txt_mlp"),
    ("mlp.(net.0.proj|linear_in)", "mlp.0"),
    ("mlp.(net.2|linear_out)", "mlp.2"),
    (r"^\w+\.timestep_embedder", "time_in"),
    (r"^\w+\.text_embedder", "vector_in"),
    (r"^\w+\.guidance_embedder", "guidance_in"),
    ("linear_1", "in_layer"),
    ("linear_2", "out_layer"),
    (r"(_stream_modulation\w*).linear", r"\1.lin"),
    ("x_embedder", "img_in"),
    ("context_embedder", "txt_in"),
    ("norm_out.linear", "final_layer.adaLN_modulation.1"),
    ("^proj_out", "final_layer.linear"),
]
_SD3 = [
    (r"\.(attn2?).to_([qkv])$", lambda m: f".x_block.{m[1]}.qkv@{'qkv'.index(m[2])}"),
    (r"attn.add_([qkv])_proj", lambda m: f"context_block.attn.qkv@{'qkv'.index(m[1])}"),
    (r"(attn2?).to_out.0", r"x_block.\1.proj"),
    ("attn.to_add_out", "context_block.attn.proj"),
    (r"(attn2?).norm_([qk])$", r"x_block.\1.ln_\2"),
    (r"attn.norm_added_([qk])", r"context_block.attn.ln_\1"),
    ("norm1.linear", "x_block.adaLN_modulation.1"),
    ("norm1_context.linear", "context_block.adaLN_modulation.1"),
    (r"\.ff\.", ".x_block.mlp."),
    ("ff_context", "context_block.mlp"),
    ("net.0.proj", "fc1"),
    ("net.2", "fc2"),
    ("transformer_blocks", "joint_blocks"),
    ("time_text_embed.timestep_embedder", "t_embedder"),
    ("time_text_embed.text_embedder", "y_embedder"),
    ("linear_1", "mlp.0"),
    ("linear_2", "mlp.2"),
    ("pos_embed.proj", "x_embedder.proj"),
    ("norm_out.linear", "final_layer.adaLN_modulation.1"),
    ("^proj_out", "final_layer.linear"),
]


def _substituted(name, rules):
    for pattern, replacement in rules:
        name = re.sub(pattern, replacement, name)
    return name


def _unet_rules(unet):
    """The original UNet numbers its stages straight through each side."""
    rules, count = list(_UNET), 1
    for level, block in enumerate(unet.down_blocks):
        for index in range(len(block.resnets)):
            rules.append((f"down_blocks.{level}.resnets.{index}", f"input_blocks.{count}.0"))
            rules.append((f"down_blocks.{level}.attentions.{index}", f"input_blocks.{count}.1"))
            count += 1
        rules.append((f"down_blocks.{level}.downsamplers.0.conv", f"input_blocks.{count}.0.op"))
        count += 1
    count = 0
    for level, block in enumerate(unet.up_blocks):
        for index in range(len(block.resnets)):
            rules.append((f"up_blocks.{level}.resnets.{index}", f"output_blocks.{count}.0"))
            rules.append((f"up_blocks.{level}.attentions.{index}", f"output_blocks.{count}.1"))
            count += 1
        place = 2 if hasattr(block, "attentions") else 1
        rules.append((f"up_blocks.{level}.upsamplers.0", f"output_blocks.{count - 1}.{place}"))
    return rules


def denoiser_tensors(denoiser, tensors=None):
    """`tensors`, by default its weights, under the original names. Their rows are fused and reordered as there."""
    kind = type(denoiser).__name__
    rules = _unet_rules(denoiser) if "UNet" in kind else _SD3 if "SD3" in kind else _FLUX
    last = f"transformer_blocks.{denoiser.config.num_layers - 1}.norm1_context.linear" if "SD3" in kind else None
    pieces = defaultdict(dict)
    for name, tensor in (denoiser.state_dict() if tensors is None else tensors).items():
        layer, _, suffix = name.rpartition(".")
        if layer in ("norm_out.linear", last):  # shift comes before scale
            tensor = torch.cat(tensor.chunk(2)[::-1])
        original, _, place = _substituted(layer, rules).partition("@")
        suffix = "scale" if original.endswith("_norm") else suffix
        pieces["pos_embed" if suffix == "pos_embed" else f"{original}.{suffix}"][place] = tensor
    return {name: torch.cat([parts[place] for place in sorted(parts)]) for name, parts in pieces.items()}


def vae_tensors(vae):
    top = len(vae.config.block_out_channels) - 1
    rules = [
        (r"up_blocks\.(\d)\.resnets", lambda m: f"up.{top - int(m[1])}.block"),
        (r"up_blocks\.(\d)\.upsamplers\.0", lambda m: f"up.{top - int(m[1])}.upsample"),
        *_VAE,
    ]
    return {
        _substituted(name, rules): tensor[..., None, None] if tensor.ndim == 2 else tensor
        for name, tensor in vae.state_dict().items()
    }


def clip_tensors(encoder):
    weights = {
        name if name.startswith("text_") else f"text_model.{name}": tensor
        for name, tensor in encoder.state_dict().items()
    }
    return weights | {"text_model.embeddings.position_ids": torch.arange(77)[None]}


def open_clip_tensors(encoder):
    weights = {name.removeprefix("text_model."): tensor for name, tensor in encoder.state_dict().items()}
    projection = weights.pop("text_projection.weight", torch.randn(2 * [encoder.config.hidden_size]))
    tensors = {"text_projection": projection.T, "logit_scale": torch.tensor(4.6)}
    tensors["positional_embedding"] = weights.pop("embeddings.position_embedding.weight")
    names = [("embeddings.", ""), ("encoder.layers", "transformer.resblocks"), ("final_layer_norm", "ln_final")]
    names += [("layer_norm", "ln_"), ("fc1", "c_fc"), ("fc2", "c_proj"), ("self_attn", "attn"), ("q_proj.", "in_proj_")]
    for name, tensor in weights.items():
        if "q_proj" in name:
            tensor = torch.cat([weights[name.replace("q_proj", f"{letter}_proj")] for letter in "qkv"])
        if "k_proj" not in name and "v_proj" not in name:
            tensors[_substituted(name, names)] = tensor
    return tensors


def under(prefix, tensors, dtype=None):
    return {
        prefix + name: tensor.to(dtype) if dtype and tensor.is_floating_point() else tensor
        for name, tensor in tensors.items()
    }


def without(name, tensors):
    return {key: tensor for key, tensor in tensors.items() if key != name}


def publisher_tensors(pipe):
    """Stability AI publishes whole models, and Black Forest Labs the denoiser alone."""
    kind = type(pipe).__name__
    if "Flux" in kind:
        return denoiser_tensors(pipe.transformer)
    tensors = under("first_stage_model.", vae_tensors(pipe.vae))
    if "Diffusion3" in kind:
        tensors |= under("model.diffusion_model.", denoiser_tensors(pipe.transformer))
        tensors |= under("text_encoders.clip_l.transformer.", clip_tensors(pipe.text_encoder))
        tensors |= under("text_encoders.clip_g.transformer.", clip_tensors(pipe.text_encoder_2))
        return tensors | under("text_encoders.t5xxl.transformer.", pipe.text_encoder_3.state_dict())
    tensors |= under("model.diffusion_model.", denoiser_tensors(pipe.unet))
    if "XL" in kind:
        tensors |= under("conditioner.embedders.0.transformer.", clip_tensors(pipe.text_encoder))
        return tensors | under("conditioner.embedders.1.model.", open_clip_tensors(pipe.text_encoder_2))
    tensors |= {"alphas_cumprod": pipe.scheduler.alphas_cumprod, "model_ema.decay": torch.tensor(0.9999)}
    if pipe.text_encoder.config.hidden_act == "quick_gelu":
        return tensors | under("cond_stage_model.transformer.", clip_tensors(pipe.text_encoder))
    # SD2's file has one more layer than its folder, which is cut before the last.
    encoder = open_clip_tensors(pipe.text_encoder)
    last = f"resblocks.{pipe.text_encoder.config.num_hidden_layers}."
    encoder |= {name.replace("resblocks.0.", last): encoder[name] for name in encoder if "resblocks.0." in name}
    return tensors | under("cond_stage_model.model.", encoder)


def comfy_tensors(pipe):
    """ComfyUI saves every component, tied weights once, and a projection and scale for each CLIP."""
    kind, eight = type(pipe).__name__, torch.float8_e4m3fn
    if hasattr(pipe, "unet"):
        tensors = {name: tensor for name, tensor in publisher_tensors(pipe).items() if "." in name}
        # Its earlier versions also saved a projection for CLIP-L, which these models do not use.
        clip = "conditioner.embedders.0" if "XL" in kind else "cond_stage_model"
        tensors |= {f"{clip}.text_projection": torch.eye(16), f"{clip}.logit_scale": torch.tensor(4.6)}
        return under("", without("model_ema.decay", tensors), torch.float16)
    tensors = under("model.diffusion_model.", denoiser_tensors(pipe.transformer), eight)
    tensors |= under("first_stage_model." if "Diffusion3" in kind else "vae.", vae_tensors(pipe.vae))
    if "Klein" in kind:
        encoder = without("lm_head.weight", pipe.text_encoder.state_dict())
        tensors["text_encoders.qwen3_4b.logit_scale"] = torch.tensor(4.6)
        return tensors | under("text_encoders.qwen3_4b.transformer.", encoder, torch.bfloat16)
    *clips, t5 = (getattr(pipe, name) for name in sorted(pipe.components) if name.startswith("text_encoder"))
    for name, clip in zip(("clip_l", "clip_g"), clips, strict=False):
        encoder = {"text_projection.weight": torch.eye(clip.config.hidden_size)} | clip_tensors(clip)
        tensors |= under(f"text_encoders.{name}.transformer.", encoder, torch.float16)
        tensors[f"text_encoders.{name}.logit_scale"] = torch.tensor(4.6)
    encoder = without("encoder.embed_tokens.weight", t5.state_dict())
    tensors["text_encoders.t5xxl.logit_scale"] = torch.tensor(4.6)
    return tensors | under("text_encoders.t5xxl.transformer.", encoder, eight)


def save(tensors, file):
    file.unlink(missing_ok=True)  # a loaded model may have the old one mapped
    save_file({name: tensor.detach().clone().contiguous() for name, tensor in tensors.items()}, file)
    return file
