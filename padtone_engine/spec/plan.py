"""Resolves options against a model and its tokens. Spellings of the same experiment resolve alike."""

from padtone_engine.spec.errors import PadtoneError
from padtone_engine.spec.options import Condition, Options, parse_size
from padtone_engine.spec.profile import Profile
from padtone_engine.spec.ranges import parse_range
from padtone_engine.spec.request import Patch, Settings
from padtone_engine.spec.spans import exact_span, select
from padtone_engine.spec.tokens import POOLED, Selection, Tokens

MAX_PATCHES_PER_SIDE = 128


def plan_settings(options: Options, profile: Profile, tokens: Tokens) -> Settings:
    width, height = (profile.side, profile.side) if options.size is None else parse_size(options.size)
    unit, most = profile.patch_pixels, profile.patch_pixels * MAX_PATCHES_PER_SIDE
    if any(side % unit or not unit <= side <= most for side in (width, height)):
        raise PadtoneError(
            f"This model cannot make the size {width}x{height}: "
            f"each side must be a multiple of {unit}, from {unit} to {most}."
        )
    return Settings(
        prompt=options.prompt,
        seed=options.seed,
        steps=options.steps or profile.steps,
        width=width,
        height=height,
        guidance=profile.guidance if profile.guidance is None or options.guidance is None else options.guidance,
        length=len(tokens.lanes[-1].ids),
    )


def plan_patch(condition: Condition, profile: Profile, tokens: Tokens, steps: int) -> Patch | None:
    """The patch that `condition` needs, or None for the full run."""
    if condition.span is None:
        return None
    rows = select(condition.span, tokens)
    if condition.level == "diffusion":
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
