"""One image as the user asks for it: the command line's options, with the same names and spelling."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, ModelWrapValidatorHandler, ValidationError, model_validator

from padtone_engine.spec.errors import PadtoneError
from padtone_engine.spec.frozen import Frozen
from padtone_engine.spec.tokens import Clean

MAX_PROMPT_CHARACTERS = 10_000
MAX_STEPS = 200
MAX_GUIDANCE = 100
MAX_LORAS = 8
MAX_SCALE = 10
# torch's CPU generator reads 32 bits of a seed, so a larger seed would repeat a smaller one's noise.
MAX_SEED = 2**32 - 1

Direction = Literal["replace", "keep"]
Level = Literal["encoder", "diffusion"]
Dtype = Literal["float32", "bfloat16", "float16"]
Quantize = Literal["float8"]
Length = int | Literal["prompt"] | None


def check_prompt(prompt: str) -> str:
    if len(prompt) > MAX_PROMPT_CHARACTERS:
        raise PadtoneError(f"The prompt has {len(prompt):,} characters; the limit is {MAX_PROMPT_CHARACTERS:,}.")
    if re.search("[\ud800-\udfff]", prompt):
        raise PadtoneError("The prompt is not valid Unicode text. Check the encoding of its source.")
    return prompt


class Condition(Frozen):
    """An intervention. With neither `keep` nor `replace` it is the full run."""

    keep: str | None = None
    replace: str | None = None
    level: Level = "encoder"
    blocks: str | None = None
    during: str | None = None
    clean: Clean = "empty"

    @property
    def direction(self) -> Direction:
        return "replace" if self.keep is None else "keep"

    @property
    def span(self) -> str | None:
        return self.replace if self.keep is None else self.keep

    @model_validator(mode="wrap")
    @classmethod
    def _explain(cls, fields: Any, validate: ModelWrapValidatorHandler[Self]) -> Self:
        try:
            condition = validate(fields)
        except ValidationError as error:
            first = error.errors()[0]
            name = first["loc"][0] if first["loc"] else "options"
            given = "" if first["type"] == "missing" else f" {first['input']!r:.80}"
            raise PadtoneError(f"Invalid {name}{given}: {first['msg']}.") from None
        if condition.keep is not None and condition.replace is not None:
            raise PadtoneError("Give keep or replace, not both.")
        if condition.blocks is not None or condition.during is not None:
            if condition.level != "diffusion":
                raise PadtoneError("Block and step windows need the diffusion level; the encoder is patched only once.")
            if condition.span is None:
                raise PadtoneError("Block and step windows need a span to keep or replace.")
        return condition


class Options(Condition):
    """Whatever is left as None takes the model's or the machine's default."""

    model: str
    prompt: Annotated[str, AfterValidator(check_prompt)]
    seed: int = Field(default=0, ge=0, le=MAX_SEED)
    steps: int | None = Field(default=None, ge=1, le=MAX_STEPS)
    size: str | None = None
    guidance: float | None = Field(default=None, ge=0, le=MAX_GUIDANCE, allow_inf_nan=False)
    length: Length = None
    negative: Annotated[str, AfterValidator(check_prompt)] | None = None
    sampler: str | None = None
    lora: tuple[str, ...] = Field(default=(), max_length=MAX_LORAS)
    alpha: float | None = Field(default=None, ge=-MAX_SCALE, le=MAX_SCALE, allow_inf_nan=False)
    quantize: Quantize | None = None
    device: str | None = None
    dtype: Dtype | None = None

    @property
    def condition(self) -> Condition:
        return Condition(**self.model_dump(include=set(Condition.model_fields)))

    def under(self, condition: Condition) -> "Options":
        """The same prompt, seed and settings with another intervention."""
        return self.model_copy(update=condition.model_dump())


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
