"""What is done to the text: interventions, and the conditions that combine them."""

from collections.abc import Sequence
from typing import Annotated, Any, ClassVar, Literal, Self

# Not `from pydantic import Field`: as pydantic's first use, that fails under PySide6's import hook.
import pydantic

from padtone_engine.core.errors import PadtoneError
from padtone_engine.core.levels import ENCODER, LEVELS, Level
from padtone_engine.core.settings import MAX_SEED, Text
from padtone_engine.core.tokens import Clean
from padtone_engine.core.typed import Setting, Typed, fields_of

MAX_COMBINED = 8
ROUNDING_EDIT = "rounding_noise"  # the one edit that needs no plug-in

Direction = Literal["replace", "keep"]
Fill = Literal["zeros", "mean", "mask"]


class PatchSettings(Typed):
    """Where a span is patched, and what stands in for its rows."""

    level: Annotated[Level, Setting("Where to patch. Default: encoder.")] = ENCODER
    blocks: Annotated[str | None, Setting("Patch only before these blocks.", "A:B")] = None
    during: Annotated[str | None, Setting("Patch only at these steps.", "A:B")] = None
    clean: Annotated[Clean, Setting("What clean pads encode. Default: empty.")] = "empty"
    fill: Annotated[Fill | None, Setting("Use this in place of clean pads.")] = None
    swap: Annotated[Text | None, Setting("Use this prompt's rows in place of clean pads.", "TEXT")] = None


class ConditionSettings(Typed):
    """What a condition has once, however many interventions it combines."""

    # None: the model's usual set.
    mean_of: Annotated[str | None, Setting("The prompts that --fill mean averages.", "FILE|SET")] = None
    edit: Annotated[
        str | None,
        pydantic.Field(pattern=r"^\w{1,100}$"),
        Setting("Run this function of a --plugin on the text before each block.", "NAME", omit_if_none=True),
    ] = None


class _InterventionFields(PatchSettings):
    """One intervention as it is written. A condition's first is written among the condition's own keys."""

    key_order: ClassVar[tuple[str, ...]] = ("keep", "replace")

    keep: Annotated[str | None, Setting("Copy these rows into the clean run.", "SPAN")] = None
    replace: Annotated[str | None, Setting("Replace these rows with clean pads.", "SPAN")] = None
    control: Annotated[
        int | None,
        pydantic.Field(ge=0, le=MAX_SEED),
        Setting("Take the Nth random span of the same size instead.", "N"),
    ] = None

    @pydantic.model_validator(mode="after")
    def _refuse_conflicts(self) -> Self:
        has_span = self.keep is not None or self.replace is not None
        has_stand_in = self.fill is not None or self.swap is not None
        if self.keep is not None and self.replace is not None:
            raise PadtoneError("Give keep or replace, not both.")
        if self.blocks is not None or self.during is not None:
            if not LEVELS[self.level].in_denoiser:
                raise PadtoneError("Block and step windows need the diffusion level; the encoder is patched only once.")
            if not has_span:
                raise PadtoneError("Block and step windows need a span to keep or replace.")
        if self.fill and self.swap is not None:
            raise PadtoneError("Give fill or swap, not both.")
        if has_stand_in and not LEVELS[self.level].takes_stand_in:
            raise PadtoneError(f"The {self.level} level puts pad ids in a span's place, so it takes no fill or swap.")
        if not has_span and (has_stand_in or self.control is not None):
            raise PadtoneError("fill, swap and control need a span to keep or replace.")
        return self


class Intervention(_InterventionFields):
    """With neither `keep` nor `replace` it does nothing."""

    @property
    def direction(self) -> Direction:
        return "replace" if self.keep is None else "keep"

    @property
    def span(self) -> str | None:
        return self.replace if self.keep is None else self.keep

    @property
    def starts_clean(self) -> bool:
        """Whether its base is the other run. Any other `keep` is `replace` of everything else."""
        return self.keep is not None and LEVELS[self.level].in_denoiser and self.fill not in ("zeros", "mask")


class Condition(ConditionSettings, _InterventionFields):
    """All that sets an image apart from the full run: a tuple of interventions, the padding and an edit.

    Its fields are the flat spelling that users write and files store. Code reads `interventions`, and builds with `of`.
    """

    key_order: ClassVar[tuple[str, ...]] = (*Intervention.key_order, *Intervention.model_fields, "also", "padding")

    also: Annotated[
        tuple[Intervention, ...] | None,
        pydantic.Field(max_length=MAX_COMBINED - 1),
        Setting("A further intervention, as in '--replace eos'; may be repeated.", "'OPTIONS'"),
    ] = None
    padding: Annotated[
        Annotated[str, pydantic.Field(pattern=r"^\d{1,9}$|^(\d{1,2}|100)%$", coerce_numbers_to_str=True)] | None,
        Setting("Keep only this many of the pads.", "N|N%"),
    ] = None

    @classmethod
    def of(cls, interventions: Sequence[Intervention], **others: Any) -> Self:
        first, *rest = interventions or [Intervention()]
        return cls(**dict(first), also=tuple(rest) or None, **others)

    @property
    def interventions(self) -> tuple[Intervention, ...]:
        return tuple(part for part in (self.flat_intervention, *(self.also or ())) if part.span is not None)

    @property
    def flat_intervention(self) -> Intervention:
        """The one that is written among the condition's own keys. It may have a level and yet no span."""
        return Intervention.model_construct(**fields_of(Intervention, self))

    @property
    def condition(self) -> "Condition":
        """Without what a subclass adds."""
        return Condition(**fields_of(Condition, self))

    @property
    def is_full(self) -> bool:
        return not self.interventions and self.padding is None and self.edit is None

    @property
    def uses_mean(self) -> bool:
        return any(part.fill == "mean" for part in self.interventions)

    @pydantic.model_validator(mode="after")
    def _refuse_combinations(self) -> Self:
        if any(part.span is None for part in self.also or ()):
            raise PadtoneError("Each intervention in also needs a span to keep or replace.")
        parts = self.interventions
        if any(part.starts_clean for part in parts) and not (
            parts[0].starts_clean and all(LEVELS[part.level].in_denoiser for part in parts)
        ):
            raise PadtoneError(
                "keep at the diffusion level starts from the clean run, so it must come first "
                "and combines only with others at the diffusion level."
            )
        if self.mean_of is not None and not self.uses_mean:
            raise PadtoneError("mean_of needs the fill mean.")
        return self


def paper_conditions(level: Level = ENCODER, clean: Clean = "empty") -> list[Condition]:
    """Full, prompt, pads and clean."""
    kept = [Condition(keep=span, level=level, clean=clean) for span in ("prompt", "pads")]
    return [Condition(), *kept, Condition(keep="none", clean=clean)]
