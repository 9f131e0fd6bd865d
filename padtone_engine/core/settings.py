"""The settings of the model and of sampling, each declared once with its limits and help.

Options, a study, the window's experiment and the command line all take them from here.
"""

import re
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from padtone_engine.core.errors import PadtoneError
from padtone_engine.core.typed import Setting, Typed

MAX_PROMPT_CHARACTERS = 10_000
MAX_STEPS = 200
MAX_GUIDANCE = 100
MAX_LORAS = 8
MAX_SCALE = 10
# torch's CPU generator reads 32 bits of a seed, so a larger seed would repeat a smaller one's noise.
MAX_SEED = 2**32 - 1

Dtype = Literal["float32", "bfloat16", "float16"]
Quantize = Literal["float8"]
Length = int | Literal["prompt"] | None


def check_prompt(prompt: str) -> str:
    if len(prompt) > MAX_PROMPT_CHARACTERS:
        raise PadtoneError(f"The prompt has {len(prompt):,} characters; the limit is {MAX_PROMPT_CHARACTERS:,}.")
    if re.search("[\ud800-\udfff]", prompt):
        raise PadtoneError("The prompt is not valid Unicode text. Check the encoding of its source.")
    return prompt


Text = Annotated[str, AfterValidator(check_prompt)]
Seed = Annotated[int, Field(ge=0, le=MAX_SEED), Setting("The noise's seed. Default: 0.", "N")]


class SamplingSettings(Typed):
    """Whatever is left as None takes the model's default."""

    steps: Annotated[int | None, Field(ge=1, le=MAX_STEPS), Setting("Denoising steps.", "N", per_model=True)] = None
    size: Annotated[str | None, Setting("Width x height in pixels.", "WxH", per_model=True)] = None
    guidance: Annotated[
        float | None,
        Field(ge=0, le=MAX_GUIDANCE, allow_inf_nan=False),
        Setting("Guidance, for a model that takes it.", "G", per_model=True),
    ] = None
    length: Annotated[
        Length, Setting("The padded length in rows, or 'prompt' for no padding.", "N|prompt", per_model=True)
    ] = None
    negative: Annotated[
        Text | None, Setting("What the guidance steers away from. This branch is never patched.", "TEXT")
    ] = None
    sampler: Annotated[str | None, Setting("Default: the model's own.", "NAME", per_model=True)] = None


class ModelSettings(Typed):
    """How the weights are loaded. Whatever is left as None takes the model's or the machine's default."""

    lora: Annotated[
        tuple[str, ...],
        Field(max_length=MAX_LORAS),
        Setting("A LoRA to add; may be repeated.", "PATH[:SCALE]", per_model=True),
    ] = ()
    alpha: Annotated[
        float | None,
        Field(ge=-MAX_SCALE, le=MAX_SCALE, allow_inf_nan=False),
        Setting("The scale of LaVi-Bridge's text LoRA, as in the paper's Figure 5.", "A", per_model=True),
    ] = None
    quantize: Annotated[Quantize | None, Setting("Keep the denoiser's weights in 8 bits.")] = None
    device: Annotated[str | None, Setting("Default: the best one.", "cuda[:N]|mps|cpu")] = None
    dtype: Annotated[Dtype | None, Setting("Default: what fits.")] = None


class RunSettings(ModelSettings, SamplingSettings):
    """All that the images of one grid or one study's model share."""


# What the check of the laws takes, on the command line and in the window.
CHECK_SETTINGS = ("seed", "steps", "size", "guidance", *ModelSettings.model_fields)


def parse_length(text: str | None) -> Length:
    if text is None:
        return None
    if text.strip().lower() == "prompt":
        return "prompt"
    if not re.fullmatch(r"\s*\d{1,9}\s*", text):
        raise PadtoneError(f"Invalid length {text!r:.80}: give a number of rows, or 'prompt' for no padding.")
    return int(text)


def parse_size(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"\s*(\d{1,9})\s*(?:[xX×]\s*(\d{1,9})\s*)?", text)
    if not match:
        raise PadtoneError(f"Invalid size {text!r:.80}: give width and height in pixels, as in 512x768.")
    return int(match[1]), int(match[2] or match[1])


def parse_lora(text: str) -> tuple[str, float]:
    """`PATH` or `PATH:SCALE`."""
    match = re.fullmatch(r"(.+):([-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)", text, re.DOTALL)
    path, scale = (match[1], float(match[2])) if match else (text, 1.0)
    if abs(scale) > MAX_SCALE:
        raise PadtoneError(f"Invalid LoRA scale {scale:g}: it must be from -{MAX_SCALE} to {MAX_SCALE}.")
    return path, scale
