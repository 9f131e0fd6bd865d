"""LaVi-Bridge: a language model and Stable Diffusion's UNet, each with a LoRA, joined by an adapter."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from padtone_engine.core.profile import Profile
from padtone_engine.core.request import Settings
from padtone_engine.models.adapter import Ids, LaneSpec, ReadConfig, Text
from padtone_engine.models.families.unet import UNetAdapter, unet_profile

if TYPE_CHECKING:
    from PIL.Image import Image
    from torch import Generator, Tensor


class LaviBridge(UNetAdapter):
    pipeline_class = "StableDiffusionPipeline"
    lanes = (LaneSpec("llm", "tokenizer", "language_model"),)
    loads_single_files = False
    # Its authors' tokenizer padded on the right, where today's LlamaTokenizer pads on the left.
    tokenizer_options: ClassVar = {"padding_side": "right"}

    lora_files = ("lora_text.pt", "lora_vis.pt")
    image_model = "sd-1.4"
    text_models: ClassVar = {4096: "meta-llama/Llama-2-7b-hf", 1024: "google-t5/t5-large"}  # by the adapter's input

    @staticmethod
    def profile(config: ReadConfig) -> Profile:
        return unet_profile(config, length=77, guidance=7.5, sampler="unipc", alpha=1.0)

    def finish_loading(self, folders: Mapping[str, Path]) -> None:
        from padtone_engine.models.checkpoints.lavi_files import add_nameless_lora

        text_file, unet_file = (folders["loras"] / name for name in self.lora_files)
        add_nameless_lora(self.networks["language_model"], text_file, "alpha", {"LlamaAttention", "T5Attention"})
        add_nameless_lora(self.denoiser, unet_file, "bridge", {"Attention", "GEGLU", "ResnetBlock2D"})

    def encode(self, lanes: Mapping[str, Ids]) -> Text:
        (lane,) = lanes.values()
        states = self.networks["language_model"](lane.ids).last_hidden_state
        return Text(self.networks["adapter"](states.to(self.dtype)))

    def stock_image(self, settings: Settings, generator: Generator, **changes: Any) -> Image:
        """diffusers has no pipeline for this family, so only its sampling loop can be compared."""

        def embedded(prompt: str) -> Tensor:
            tokenizer, length = self.pipeline.tokenizer, settings.lengths[0]
            ids = tokenizer(prompt, max_length=length, truncation=True, return_tensors="pt").input_ids.to(self.device)
            padded = ids.new_zeros(1, length).slice_scatter(ids, dim=1, end=ids.shape[1])
            return self.encode({"": Ids(padded, padded)}).rows

        texts = {
            "prompt_embeds": embedded(settings.prompt),
            "negative_prompt_embeds": embedded(settings.negative or ""),
        }
        return super().stock_image(settings, generator, prompt=None, negative_prompt=None, **texts)


class LaviBridgeT5(LaviBridge):
    lanes = (LaneSpec("t5", "tokenizer", "language_model"),)
    half_dtype = "bfloat16"  # T5 overflows in float16


# By the language model's type: the family, and the classes of the tokenizer and the model.
BRIDGES = {
    "llama": (LaviBridge, "LlamaTokenizer", "LlamaModel"),
    "t5": (LaviBridgeT5, "T5Tokenizer", "T5EncoderModel"),
}
