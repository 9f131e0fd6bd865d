"""LaVi-Bridge's published format, written and run without Padtone's code or peft."""

import json
from pathlib import Path

import diffusers
import torch
import transformers
from safetensors.torch import load_file, save_file
from torch.nn import functional

from tests.support import vocabularies

WIDTHS = {"in_dim": 24, "int_dim": 20, "out_dim": 16}
RANK = 3
_ATTENTION = [f"attn{n}.{layer}" for n in (1, 2) for layer in ("to_q", "to_k", "to_v", "to_out.0")] + ["ff.net.0.proj"]


def _attention(block, *indexes):
    return [f"{block}.attentions.{i}.transformer_blocks.0.{layer}" for i in indexes for layer in _ATTENTION]


def _resnets(block, *indexes, shortcut=True):
    layers = ["conv1", "time_emb_proj", "conv2"] + ["conv_shortcut"] * shortcut
    return [f"{block}.resnets.{i}.{layer}" for i in indexes for layer in layers]


# The files' order, spelt out: down, up, then middle, and attention before resnets.
UNET_LAYERS = [
    *_attention("down_blocks.0", 0),
    *_resnets("down_blocks.0", 0, shortcut=False),
    *_resnets("down_blocks.1", 0),
    *_resnets("up_blocks.0", 0, 1),
    *_attention("up_blocks.1", 0, 1),
    *_resnets("up_blocks.1", 0, 1),
    *_attention("mid_block", 0),
    *_resnets("mid_block", 0, 1, shortcut=False),
]
TEXT_LAYERS = {
    "llama": [f"model.layers.{i}.self_attn.{letter}_proj" for i in range(2) for letter in "qkvo"],
    "t5": [f"encoder.block.{i}.layer.0.SelfAttention.{letter}" for i in range(2) for letter in "qkvo"],
}


def save(folder, kind, image_model):
    if kind == "llama":
        tokenizer = vocabularies.llama()
        shape = {"intermediate_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "initializer_range": 0.1}
        text = transformers.LlamaForCausalLM(
            transformers.LlamaConfig(vocab_size=len(tokenizer), hidden_size=24, **shape)
        )
        text.model.embed_tokens.weight.data.normal_()
    else:
        tokenizer = vocabularies.t5()
        config = transformers.T5Config(d_model=24, d_kv=8, d_ff=32, num_layers=2, num_heads=2)
        text = transformers.T5ForConditionalGeneration(config)
    text.save_pretrained(folder / "text")
    tokenizer.save_pretrained(folder / "text")

    (adapter := folder / "bridge" / "adapter").mkdir(parents=True)
    (adapter / "config.json").write_text(json.dumps({"_class_name": "TextAdapter", **WIDTHS}))
    weights = {}
    for n, (wide, out) in enumerate([(24, 20), (20, 16)], 1):
        for name, shape in {
            f"norm{n}": [wide],
            f"ff{n}.net.0.proj": [8 * wide, wide],
            f"ff{n}.net.2": [out, 4 * wide],
        }.items():
            weights[f"{name}.weight"] = torch.randn(shape) * (1 if len(shape) == 1 else 1.5 / shape[1] ** 0.5)
            weights[f"{name}.bias"] = 0.1 * torch.randn(shape[0])
    save_file(weights, adapter / "diffusion_pytorch_model.safetensors")

    unet = diffusers.UNet2DConditionModel.from_pretrained(image_model / "unet")
    for network, layers, file in ((text, TEXT_LAYERS[kind], "lora_text.pt"), (unet, UNET_LAYERS, "lora_vis.pt")):
        tensors = []
        for out, *rest in (network.get_submodule(layer).weight.shape for layer in layers):
            tensors += [0.2 * torch.randn(out, RANK, *[1] * (len(rest) - 1)), 0.1 * torch.randn(RANK, *rest)]
        torch.save([tensor.half() for tensor in tensors], folder / "bridge" / file)
    return f"{folder / 'bridge'}@{folder / 'text'}@{image_model}"


class Bridged:
    """Stands in for the pipeline that diffusers lacks."""

    def __init__(self, model):
        bridge, text, image = map(Path, model.split("@"))
        kind = json.loads((text / "config.json").read_text())["model_type"]
        self.sd = diffusers.StableDiffusionPipeline.from_pretrained(image)
        self.sd.scheduler = diffusers.UniPCMultistepScheduler.from_config(self.sd.scheduler.config)
        self.unet, self.set_progress_bar_config = self.sd.unet, self.sd.set_progress_bar_config
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(text, padding_side="right")
        self.tokenizer.pad_token = self.tokenizer.convert_ids_to_tokens(0)
        loader = transformers.LlamaForCausalLM if kind == "llama" else transformers.T5EncoderModel
        self.text_encoder = loader.from_pretrained(text)
        self.adapter = load_file(bridge / "adapter" / "diffusion_pytorch_model.safetensors")
        self.alpha = 1.0
        self._add(self.text_encoder, TEXT_LAYERS[kind], bridge / "lora_text.pt", lambda: self.alpha)
        self._add(self.unet, UNET_LAYERS, bridge / "lora_vis.pt", lambda: 1.0)

    @staticmethod
    def _add(network, layers, file, scale):
        tensors = [tensor.float() for tensor in torch.load(file)]
        for name, up, down in zip(layers, tensors[::2], tensors[1::2], strict=True):

            def add(layer, inputs, output, up=up, down=down):
                if up.ndim == 2:
                    return output + functional.linear(functional.linear(inputs[0], down), up) * scale()
                return (
                    output + functional.conv2d(functional.conv2d(inputs[0], down, padding=layer.padding), up) * scale()
                )

            network.get_submodule(name).register_forward_hook(add)

    def _embed(self, prompt):
        ids = self.tokenizer(
            prompt, padding="max_length", max_length=77, truncation=True, return_tensors="pt"
        ).input_ids
        x, w = self.text_encoder(ids, output_hidden_states=True).hidden_states[-1], self.adapter
        for n in (1, 2):
            x = functional.layer_norm(x, x.shape[-1:], w[f"norm{n}.weight"], w[f"norm{n}.bias"])
            x, gate = functional.linear(x, w[f"ff{n}.net.0.proj.weight"], w[f"ff{n}.net.0.proj.bias"]).chunk(2, -1)
            x = functional.linear(x * functional.gelu(gate), w[f"ff{n}.net.2.weight"], w[f"ff{n}.net.2.bias"])
        return x

    @torch.no_grad()
    def __call__(self, prompt, negative_prompt="", **arguments):
        return self.sd(
            prompt_embeds=self._embed(prompt), negative_prompt_embeds=self._embed(negative_prompt), **arguments
        )
