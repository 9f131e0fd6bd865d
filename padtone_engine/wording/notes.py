"""What the user should know about a prompt, a span or a setting, though it is no error."""

from padtone_engine.core.catalogue import catalogue_entry
from padtone_engine.core.conditions import Condition
from padtone_engine.core.levels import LEVELS
from padtone_engine.core.options import Options
from padtone_engine.core.positions import chosen_rows, cleaned_positions
from padtone_engine.core.request import Patch, Settings
from padtone_engine.core.result import Result
from padtone_engine.core.spans import select
from padtone_engine.core.tokens import POOLED, Tokens


def prompt_notes(model: str, tokens: Tokens) -> list[str]:
    notes = []
    for lane in tokens.lanes:
        if lane.truncated:
            notes.append(f"The prompt is truncated: {lane.name} has {len(lane.ids)} rows and drops {lane.tokens_cut}.")
        if not lane.pads:
            notes.append(f"The prompt leaves no pads in {lane.name}.")
        elif lane.pads_masked:
            notes.append("This model masks its pads, so they cannot affect the image.")
        elif not lane.prompt_length:
            notes.append(f"Without its encoder, {lane.name} is rows of zeros, which count as pads.")
    if any(lane.truncated and lane not in tokens.lanes for lane in tokens.pooled):
        notes.append(f"The pooled vector's encoder truncates the prompt: it drops {tokens.pooled_cut} tokens.")
    if tokens.negative and any(lane.truncated for lane in tokens.negative.lanes):
        notes.append("The negative prompt is truncated.")
    entry = catalogue_entry(model)
    if entry and (unknown := entry.unknown_words(tokens.prompt)):
        notes.append(f"{entry.name} never learned: {', '.join(unknown):.120}.")
    return notes


def span_notes(condition: Condition, patch: Patch | None, tokens: Tokens) -> list[str]:
    notes = []
    for part in condition.interventions:
        selection = chosen_rows(part, tokens)
        if not selection and (part.span or "").strip().lower() != "none":
            notes.append(f"The span {part.span} selects nothing here.")
        elif POOLED in selection and part.fill == "mask":
            notes.append("Nothing attends to the pooled vector, so a mask leaves it the prompt's.")
        elif (
            POOLED in selection
            and part.blocks
            and not any(POOLED in select(one.rows, tokens) for one in (patch.parts if patch else ()))
        ):
            notes.append("The pooled vector belongs to no block, so with a block window it stays the base run's.")
        elif len(condition.interventions) == 1 and (LEVELS[part.level].in_denoiser or part.fill == "mask"):
            asked = selection if part.direction == "replace" else tokens.positions - selection
            if (cleaned_positions(patch, tokens) ^ asked) - {POOLED}:
                notes.append(
                    "The two CLIPs share rows, which are mixed inside this model's blocks, so whole rows are copied."
                )
        other = tokens.swapped(part.swap)
        if other and [lane.prompt_length for lane in other.lanes] != [lane.prompt_length for lane in tokens.lanes]:
            notes.append("The other prompt has a different number of tokens, so its words may not line up.")
        if other and any(lane.truncated for lane in other.lanes):
            notes.append("The other prompt is truncated.")
    return notes


def result_notes(result: Result) -> list[str]:
    options = result.options
    notes = prompt_notes(options.model, result.tokens) + span_notes(options, result.request.patch, result.tokens)
    notes += settings_notes(options, result.request.settings)
    if result.provenance.blanked:
        notes.append("The checkpoint's safety checker blanked this image.")
    return notes


def settings_notes(options: Options, settings: Settings) -> list[str]:
    notes = []
    if options.guidance is not None and settings.guidance is None:
        notes.append("This model takes no guidance, so none was applied.")
    if options.negative is not None and settings.negative is None:
        notes.append("The negative prompt was not used: this model has no negative branch at this guidance.")
    return notes
