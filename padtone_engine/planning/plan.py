"""Resolves options against a model and its tokens. Spellings of the same experiment resolve alike."""

from dataclasses import dataclass

from padtone_engine.core.conditions import Condition, Intervention
from padtone_engine.core.errors import PadtoneError
from padtone_engine.core.levels import DIFFUSION, ENCODER, INPUT, LEVELS, Level
from padtone_engine.core.options import Options
from padtone_engine.core.positions import chosen_rows
from padtone_engine.core.profile import Profile
from padtone_engine.core.ranges import parse_range
from padtone_engine.core.request import Patch, Settings
from padtone_engine.core.settings import parse_size
from padtone_engine.core.spans import exact_span, select
from padtone_engine.core.tokens import POOLED, Position, Selection, Tokens


@dataclass(frozen=True)
class Plan:
    """All that an executor needs for one image."""

    tokens: Tokens
    settings: Settings
    patch: Patch | None
    mean_prompts: tuple[str, ...] = ()

    @property
    def patches(self) -> tuple[Patch, ...]:
        return self.patch.parts if self.patch else ()


def plan_settings(options: Options, profile: Profile, tokens: Tokens) -> Settings:
    width, height = (profile.side, profile.side) if options.size is None else parse_size(options.size)
    unit, most = profile.size_unit, profile.max_side
    if any(side % unit or not unit <= side <= most for side in (width, height)):
        raise PadtoneError(
            f"This model cannot make the size {width}x{height}: "
            f"each side must be a multiple of {unit}, from {unit} to {most}."
        )
    if options.sampler not in (None, *profile.samplers):
        names = ", ".join(profile.samplers) or "only its own"
        raise PadtoneError(f"This model has no sampler {options.sampler!r:.40}. It has: {names}.")
    if options.alpha is not None and profile.alpha is None:
        raise PadtoneError("alpha scales LaVi-Bridge's own LoRA. For another LoRA give its scale as PATH:SCALE.")
    guidance = profile.guidance if profile.guidance is None or options.guidance is None else options.guidance
    negative = "" if options.negative is None and not profile.zero_negative else options.negative
    return Settings(
        prompt=options.prompt,
        seed=options.seed,
        steps=options.steps or profile.steps,
        width=width,
        height=height,
        guidance=guidance,
        lengths=tuple(len(lane.ids) for lane in tokens.lanes),
        negative=negative if profile.is_guided(guidance) else None,
        sampler=options.sampler or profile.sampler,
    )


def plan_patch(condition: Condition, profile: Profile, tokens: Tokens, steps: int) -> Patch | None:
    """The patch that `condition` needs, or None for an untouched run."""
    planned = (
        _plan_part(part, not index, profile, tokens, steps) for index, part in enumerate(condition.interventions)
    )
    patches = [patch for patch in planned if patch]
    hidden = {row for patch in patches if patch.fill == "mask" for row in select(patch.rows, tokens)}
    removed = {row for patch in patches if patch.level == INPUT for row in select(patch.rows, tokens)}
    readable = select("prompt", tokens) - removed if tokens.masks_pads else tokens.positions
    if profile.cross_attention and not readable - hidden - {POOLED}:
        raise PadtoneError("This would mask every row that the model reads, and leave the image nothing to attend to.")
    return patches[0].model_copy(update={"also": tuple(patches[1:]) or None}) if patches else None


def _plan_part(part: Intervention, is_first: bool, profile: Profile, tokens: Tokens, steps: int) -> Patch | None:
    # A mask acts inside attention, whatever level it is given.
    level: Level = DIFFUSION if part.fill == "mask" else part.level
    rows, traits = chosen_rows(part, tokens), LEVELS[level]
    takes_clean_pads = traits.takes_stand_in and not part.fill and part.swap is None
    clean = part.clean if takes_clean_pads else "empty"
    if clean == "all-pads" and tokens.masks_pads:
        raise PadtoneError(
            "This model masks its pads, so a clean run of all pads would have no row to read. Use empty."
        )
    if part.fill == "mask" or (traits.in_denoiser and not profile.cross_attention):
        rows = _whole_rows(rows, tokens)
    if part.keep is not None and not part.starts_clean:
        rows = tokens.positions - rows
    source = {"clean": clean, "fill": part.fill, "swap": part.swap}
    if traits.in_denoiser:
        blocks = parse_range(":" if part.blocks is None else part.blocks, profile.blocks, "blocks")
        during = parse_range(":" if part.during is None else part.during, steps, "steps")
        if len(blocks) < profile.blocks or part.fill == "mask":
            rows -= {POOLED}  # it belongs to no block, and nothing attends to it
        if rows:
            windows = {"blocks": (blocks.start, blocks.stop), "during": (during.start, during.stop)}
            direction = "keep" if part.starts_clean else "replace"
            return Patch.model_validate(
                {"direction": direction, "level": level, "rows": exact_span(rows)} | source | windows
            )
        # With no rows to copy, the diffusion level is its base run, which the encoder level can also spell.
        level = ENCODER
        if part.starts_clean and is_first:
            rows = tokens.positions
    if not rows:
        return None
    return Patch.model_validate({"direction": "replace", "level": level, "rows": exact_span(rows)} | source)


def _whole_rows(selection: Selection, tokens: Tokens) -> Selection:
    """Inside an MM-DiT, lanes that share rows are mixed beyond parting, so a row is copied for all or none.

    Where a row is prompt in one lane and pad in another, it counts as prompt, so `pads` never carries a word.
    """
    whole = set(selection & {POOLED})
    for lane in tokens.lanes:
        sharing = tokens.sharing(lane)
        for row in lane.rows_in(selection):
            if row not in lane.pads or all(row in other.pads for other in sharing):
                whole.update(Position(other.name, row) for other in sharing)
    return frozenset(whole)
