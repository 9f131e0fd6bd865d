"""A study: models, prompts, seeds, conditions, measures and LoRA scales, as a TOML file holds them."""

import hashlib
import re
from collections import Counter
from collections.abc import Collection
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, Self

# Not `from pydantic import Field`: as pydantic's first use, that fails under PySide6's import hook.
import pydantic

from padtone_engine.core.conditions import Condition
from padtone_engine.core.errors import PadtoneError
from padtone_engine.core.fields import escaped, fill, filled, literal, names_in, names_used, require_fields
from padtone_engine.core.levels import ENCODER
from padtone_engine.core.measures import MAX_MEASURES, Measure, require_distinct
from padtone_engine.core.options import Options
from padtone_engine.core.settings import MAX_SCALE, MAX_SEED, RunSettings, SamplingSettings, Seed, Text, parse_lora
from padtone_engine.core.typed import Setting, fields_of
from padtone_engine.prompts.files import MAX_PROMPTS, Prompt
from padtone_engine.prompts.sets import load_prompts, usual_pairs, usual_prompts
from padtone_engine.wording.descriptions import label
from padtone_engine.wording.names import model_label

MAX_IMAGES = 2_000_000
MAX_PAIRS = 100_000  # of one condition; KID's work grows with their square
MAX_CONDITIONS = 64
MAX_MODELS = 32
BINDING = "binding"  # the preset whose usual prompts are minimal pairs
Kind = Literal["study", "audit", "sweep"]


class NamedCondition(Condition):
    name: Text | None = None

    @pydantic.model_validator(mode="after")
    def _refuse_lost_span(self) -> Self:
        """It would put the full run in a table under another experiment's name."""
        name = (self.name or "full").lower()
        if self.is_full and name != "full" and (self.level != ENCODER or name in ("prompt", "pads", "clean")):
            raise PadtoneError(
                f"The condition {self.name!r:.80} has no span to keep or replace, so it would be the full run."
            )
        return self

    @property
    def label(self) -> str:
        return self.name or label(literal(self))


PAPER_CONDITIONS = (
    NamedCondition(name="full"),
    NamedCondition(name="prompt", keep="prompt"),
    NamedCondition(name="pads", keep="pads"),
    NamedCondition(name="clean", keep="none"),
)


class Variant(NamedTuple):
    """One model at one LoRA scale. Its options have no prompt yet."""

    label: str
    options: Options


class Study(RunSettings):
    key_order: ClassVar[tuple[str, ...]] = (
        *("name", "preset", "model", "prompts", "column", "first", "seeds", "seed"),
        *SamplingSettings.model_fields,
        *("lora", "alpha", "lora_scales"),
    )

    name: Annotated[Text, pydantic.Field(min_length=1, max_length=200)] = "study"
    preset: str | None = None  # whose published values stand beside the results
    model: Annotated[tuple[str, ...], pydantic.Field(min_length=1, max_length=MAX_MODELS)]
    prompts: str | Annotated[tuple[Text | Prompt, ...], pydantic.Field(min_length=1, max_length=MAX_PROMPTS)] | None = (
        None
    )
    column: str | None = None
    first: Annotated[pydantic.StrictInt, pydantic.Field(ge=1)] | None = None  # use only this many of the prompts
    seeds: Annotated[pydantic.StrictInt, pydantic.Field(ge=1, le=1000)] = 10
    seed: Seed | Annotated[str, pydantic.Field(pattern=r"^\{[^{}]+\}$")] = 0  # the base seed, or each prompt's own
    lora_scales: Annotated[
        tuple[Annotated[float, pydantic.Field(ge=-MAX_SCALE, le=MAX_SCALE)], ...], pydantic.Field(max_length=32)
    ] = ()
    scorer: str | None = None
    kid_features: str | None = None
    conditions: tuple[NamedCondition, ...] = PAPER_CONDITIONS
    measures: Annotated[
        tuple[Measure, ...],
        pydantic.Field(max_length=MAX_MEASURES),
        Setting("What is asked of each image.", omit_if_none=True),
    ] = ()

    @classmethod
    def like(cls, options: Options, **fields: Any) -> "Study":
        """A study with the model and settings of one image."""
        return cls.model_validate(fields_of(RunSettings, escaped(options)) | {"model": options.model} | fields)

    @property
    def arms(self) -> tuple[NamedCondition, ...]:
        """The conditions, the full run first. It is every other's reference, so it runs even if it is not listed."""
        full = next((condition for condition in self.conditions if condition.is_full), PAPER_CONDITIONS[0])
        return full, *(condition for condition in self.conditions if condition is not full)

    @property
    def variants(self) -> list[Variant]:
        """A scale multiplies those of `lora`. With no `lora` it is LaVi-Bridge's alpha."""
        labels = [model_label(model) for model in self.model]
        variants = []
        for place, (model, name) in enumerate(zip(self.model, labels, strict=True), 1):
            if labels.count(name) > 1:
                name += f" ({place})"
            options = Options(model=model, prompt="", **fields_of(RunSettings, self))
            if not self.lora_scales:
                variants.append(Variant(name, options))
            for scale in dict.fromkeys(self.lora_scales):
                loras = tuple(f"{path}:{own * scale}" for path, own in map(parse_lora, self.lora))
                changes = {"lora": loras} if loras else {"alpha": scale}
                variants.append(Variant(f"{name}, α {scale:g}", options.model_copy(update=changes)))
        return variants

    @property
    def prompt_source(self) -> str | tuple[str | Prompt, ...]:
        return self.prompts or (usual_pairs if self.preset == BINDING else usual_prompts)(self.model[0])

    @property
    def image_fields(self) -> list[str]:
        return list(dict.fromkeys(name for arm in self.arms for name in self.fields_of(arm)))

    @property
    def used_fields(self) -> list[str]:
        return list(dict.fromkeys([*self.image_fields, *(name for one in self.measures for name in one.field_names)]))

    def fields_of(self, condition: Condition) -> list[str]:
        """Those that decide its images."""
        return [*names_in(str(self.seed)), *names_in(self.negative or ""), *names_used(condition)]

    def seed_of(self, prompt: Prompt, replicate: int) -> int:
        if isinstance(self.seed, int):
            return derived_seed(self.seed, prompt.prompt, replicate)
        text = fill(self.seed, prompt.values).strip()
        if not re.fullmatch(r"[0-9]{1,10}(\.0*)?", text) or (own := int(float(text))) > MAX_SEED:
            raise PadtoneError(
                f"The field {self.seed} of {prompt.prompt!r:.80} is {text!r:.40}. "
                f"A seed is a whole number from 0 to {MAX_SEED}."
            )
        return derived_seed(own, prompt.prompt, replicate) if replicate else own

    def read_prompts(self) -> list[Prompt]:
        """A repeated prompt would repeat its images, so it counts once, unless it differs in a field that is used."""
        source = self.prompt_source
        entries = load_prompts(source, self.column) if isinstance(source, str) else source
        given = [Prompt(prompt=entry) if isinstance(entry, str) else entry for entry in entries]
        known = dict.fromkeys(name for prompt in given for name in prompt.values)
        self._require_fields(known)
        # A plug-in's function may read any field.
        used = [name for name in known if name != "category"] if any(one.function for one in self.measures) else []
        used += ["prompt", *self.used_fields]
        unique: dict[tuple[str | None, ...], Prompt] = {}
        for prompt in given:
            unique.setdefault(tuple(map(prompt.values.get, used)), prompt)
        chosen = set(list(dict.fromkeys(prompt.prompt for prompt in given))[: self.first])
        prompts = [prompt for prompt in unique.values() if prompt.prompt in chosen]
        pairs = len(prompts) * self.seeds
        for count, most, things in (
            (pairs, MAX_PAIRS, "images a condition"),
            (self.images(len(prompts)), MAX_IMAGES, "images"),
        ):
            if count > most:
                raise PadtoneError(
                    f"This study has {count:,} {things}; the limit is {most:,}. Use fewer prompts or seeds."
                )
        return prompts

    def images(self, prompts: int) -> int:
        return prompts * self.seeds * len(self.arms) * len(self.variants)

    def _require_fields(self, known: Collection[str]) -> None:
        require_fields(names_in(str(self.seed)), known, "The seed")
        require_fields(names_in(self.negative or ""), known, "The negative prompt")
        for arm in self.arms:
            require_fields(names_used(arm), known, f"The condition {arm.label!r:.80}")
        for measure in self.measures:
            require_fields(measure.field_names, known, f"The measure {measure.name!r:.80}")

    @pydantic.field_validator("model", "lora", mode="before")
    @classmethod
    def _list_a_single_name(cls, value: Any) -> Any:
        return (value,) if isinstance(value, str) else value

    @pydantic.model_validator(mode="after")
    def _refuse_repeats(self) -> Self:
        for things, names in (("models are", self.model), ("conditions are called", [arm.label for arm in self.arms])):
            name, count = Counter(names).most_common(1)[0]
            if count > 1:
                raise PadtoneError(f"{count} {things} {name!r:.80}. Each needs a name of its own.")
        require_distinct(self.measures)
        return self


def options_for(template: Options, prompt: Prompt) -> Options:
    return filled(template, prompt.values).model_copy(update={"prompt": prompt.prompt})


def derived_seed(base: int, prompt: str, replicate: int) -> int:
    """One list of seeds for all prompts would correlate their images, and bias KID."""
    return int.from_bytes(hashlib.sha256(f"{base} {replicate} {prompt}".encode()).digest()[:4], "big")
