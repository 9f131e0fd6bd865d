"""Resolves options against a model and its tokens. Spellings of the same experiment resolve alike."""

from padtone_engine.spec.errors import PadtoneError
from padtone_engine.spec.options import Condition, Options, parse_size
from padtone_engine.spec.profile import Profile
from padtone_engine.spec.ranges import parse_range
from padtone_engine.spec.request import Patch, Settings
from padtone_engine.spec.spans import exact_span, select
from padtone_engine.spec.tokens import POOLED, Position, Selection, Tokens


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
    """The patch that `condition` needs, or None for the full run."""
    if condition.span is None:
        return None
    rows = select(condition.span, tokens)
    if condition.clean == "all-pads" and any(lane.pads_masked for lane in tokens.lanes):
        raise PadtoneError(
            "This model masks its pads, so a clean run of all pads would have no row to read. Use empty."
        )
    if condition.level == "diffusion":
        rows = rows if profile.cross_attention else _whole_rows(rows, tokens)
        blocks = parse_range(":" if condition.blocks is None else condition.blocks, profile.blocks, "blocks")
        during = parse_range(":" if condition.during is None else condition.during, steps, "steps")
        if len(blocks) < profile.blocks:
            rows -= {POOLED}  # it belongs to no block
        if rows:
            return Patch(
                direction=condition.direction,
                level="diffusion",
                rows=exact_span(rows),
                clean=condition.clean,
                blocks=(blocks.start, blocks.stop),
                during=(during.start, during.stop),
            )
    # With no rows to copy, the diffusion level is its base run, which the encoder level can also spell.
    cleaned = tokens.positions - rows if condition.direction == "keep" else rows
    if not cleaned:
        return None
    return Patch(direction="replace", level="encoder", rows=exact_span(cleaned), clean=condition.clean)


def cleaned_positions(patch: Patch | None, tokens: Tokens) -> Selection:
    """The positions that come from the clean run at the patch's sites."""
    if patch is None:
        return frozenset()
    rows = select(patch.rows, tokens)
    return rows if patch.direction == "replace" else tokens.positions - rows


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
