"""One image as the user asks for it: the command line's options, with the same names and spelling."""

import re
from difflib import get_close_matches
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, ModelWrapValidatorHandler, ValidationError, model_validator

from padtone_engine.core.errors import PadtoneError
from padtone_engine.core.frozen import Frozen
from padtone_engine.core.levels import Level as Level
from padtone_engine.core.tokens import Clean

MAX_PROMPT_CHARACTERS = 10_000
MAX_STEPS = 200
MAX_GUIDANCE = 100
MAX_LORAS = 8
MAX_SCALE = 10
MAX_COMBINED = 8
# torch's CPU generator reads 32 bits of a seed, so a larger seed would repeat a smaller one's noise.
MAX_SEED = 2**32 - 1

Direction = Literal["replace", "keep"]
Fill = Literal["zeros", "mean", "mask"]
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


class Typed(Frozen):
    """A value that users write. Its mistakes are PadtoneErrors."""

    @model_validator(mode="wrap")
    @classmethod
    def _explain(cls, fields: Any, validate: ModelWrapValidatorHandler[Self]) -> Self:
        for name in fields if isinstance(fields, dict) else ():
            if name not in cls.model_fields:
                (nearest,) = get_close_matches(str(name).lower(), cls.model_fields, n=1, cutoff=0)
                raise PadtoneError(f"There is no key {name!r:.80}. The nearest is {nearest!r}.")
        try:
            return validate(fields)
        except ValidationError as error:
            first = error.errors()[0]
            name = first["loc"][0] if first["loc"] else cls.__name__.lower()
            given = "" if first["type"] == "missing" else f" {first['input']!r:.80}"
            raise PadtoneError(f"Invalid {name}{given}: {first['msg']}.") from None


class Intervention(Typed):
    """With neither `keep` nor `replace` it does nothing."""

    keep: str | None = None
    replace: str | None = None
    level: Level = "encoder"
    blocks: str | None = None
    during: str | None = None
    clean: Clean = "empty"
    fill: Fill | None = None  # stands in for clean pads
    swap: Text | None = None  # another prompt, whose rows stand in for clean pads
    control: int | None = Field(default=None, ge=0, le=MAX_SEED)  # which random span of this size to take instead

    @property
    def direction(self) -> Direction:
        return "replace" if self.keep is None else "keep"

    @property
    def span(self) -> str | None:
        return self.replace if self.keep is None else self.keep

    @property
    def starts_clean(self) -> bool:
        """Whether its base is the other run. Any other `keep` is `replace` of everything else."""
        return self.keep is not None and self.level == "diffusion" and self.fill not in ("zeros", "mask")

    @model_validator(mode="after")
    def _refuse_conflicts(self) -> Self:
        if self.keep is not None and self.replace is not None:
            raise PadtoneError("Give keep or replace, not both.")
        if self.blocks is not None or self.during is not None:
            if self.level != "diffusion":
                raise PadtoneError("Block and step windows need the diffusion level; the encoder is patched only once.")
            if self.span is None:
                raise PadtoneError("Block and step windows need a span to keep or replace.")
        if self.fill and self.swap is not None:
            raise PadtoneError("Give fill or swap, not both.")
        if self.level == "input" and (self.fill or self.swap is not None):
            raise PadtoneError("The input level puts pad ids in a span's place, so it takes no fill or swap.")
        if self.span is None and (self.fill or self.swap is not None or self.control is not None):
            raise PadtoneError("fill, swap and control need a span to keep or replace.")
        return self


class Condition(Intervention):
    """All that sets an image apart from the full run."""

    also: tuple[Intervention, ...] | None = Field(default=None, max_length=MAX_COMBINED - 1)
    padding: Annotated[str, Field(pattern=r"^\d{1,9}$|^(\d{1,2}|100)%$", coerce_numbers_to_str=True)] | None = None
    mean_of: str | None = None  # a prompt set or file; None: the model's usual set
    edit: Annotated[str, Field(pattern=r"^\w{1,100}$")] | None = None  # the name of a plug-in's function

    @property
    def interventions(self) -> list[Intervention]:
        first = Intervention.model_construct(**{name: getattr(self, name) for name in Intervention.model_fields})
        return [part for part in (first, *(self.also or ())) if part.span is not None]

    @property
    def condition(self) -> "Condition":
        return Condition(**{name: getattr(self, name) for name in Condition.model_fields})

    @property
    def is_full(self) -> bool:
        return not self.interventions and self.padding is None and self.edit is None

    @model_validator(mode="after")
    def _refuse_combinations(self) -> Self:
        if any(part.span is None for part in self.also or ()):
            raise PadtoneError("Each intervention in also needs a span to keep or replace.")
        parts = self.interventions
        if any(part.starts_clean for part in parts) and not (
            parts[0].starts_clean and all(part.level == "diffusion" for part in parts)
        ):
            raise PadtoneError(
                "keep at the diffusion level starts from the clean run, so it must come first "
                "and combines only with others at the diffusion level."
            )
        if self.mean_of is not None and not any(part.fill == "mean" for part in parts):
            raise PadtoneError("mean_of needs the fill mean.")
        return self


class Options(Condition):
    """Whatever is left as None takes the model's or the machine's default."""

    model: str
    prompt: Text
    seed: int = Field(default=0, ge=0, le=MAX_SEED)
    steps: int | None = Field(default=None, ge=1, le=MAX_STEPS)
    size: str | None = None
    guidance: float | None = Field(default=None, ge=0, le=MAX_GUIDANCE, allow_inf_nan=False)
    length: Length = None
    negative: Text | None = None
    sampler: str | None = None
    lora: tuple[str, ...] = Field(default=(), max_length=MAX_LORAS)
    alpha: float | None = Field(default=None, ge=-MAX_SCALE, le=MAX_SCALE, allow_inf_nan=False)
    quantize: Quantize | None = None
    device: str | None = None
    dtype: Dtype | None = None

    def under(self, condition: Condition) -> "Options":
        """The same prompt, seed and settings with another intervention."""
        return self.model_copy(update={name: getattr(condition, name) for name in Condition.model_fields})


def paper_conditions(level: Level = "encoder", clean: Clean = "empty") -> list[Condition]:
    """Full, prompt, pads and clean."""
    kept = [Condition(keep=span, level=level, clean=clean) for span in ("prompt", "pads")]
    return [Condition(), *kept, Condition(keep="none", clean=clean)]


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
