"""Says in words what an experiment does, the same way in the window, the command line and figures."""

import shlex
from pathlib import Path

from padtone_engine.spec.catalogue import catalogue_entry
from padtone_engine.spec.options import Condition, Options, parse_lora
from padtone_engine.spec.plan import cleaned_positions
from padtone_engine.spec.ranges import format_range, runs
from padtone_engine.spec.request import Patch
from padtone_engine.spec.result import Result
from padtone_engine.spec.spans import select, words_of
from padtone_engine.spec.tokens import POOLED, Tokens

CLEAN_NAMES = {"empty": "empty prompt", "all-pads": "all pads"}
_PAPER_NAMES = {"prompt": "Prompt only", "pads": "Pads only", "none": "Clean"}


def title(condition: Condition) -> str:
    if condition.span is None:
        return "Full"
    if condition.keep in _PAPER_NAMES:
        return _PAPER_NAMES[condition.keep]
    return f"{condition.direction.capitalize()} {condition.span}"


def subtitle(condition: Condition) -> str:
    """The sites and the clean pads, which the title leaves out."""
    if condition.span is None:
        return "untouched"
    if condition.keep == "none":
        return CLEAN_NAMES[condition.clean]
    parts = [
        condition.level,
        condition.blocks and f"blocks {condition.blocks}",
        condition.during and f"steps {condition.during}",
        condition.clean != "empty" and CLEAN_NAMES[condition.clean],
    ]
    return " · ".join(part for part in parts if part)


def sentence(condition: Condition, tokens: Tokens) -> str:
    if condition.span is None:
        return "Generate from the untouched prompt"
    rows = _rows_in_words(condition.span, tokens)
    if condition.level == "encoder":
        if condition.direction == "replace":
            return f"Replace {rows} with clean pads at the text encoder's output"
        return f"Keep only {rows} at the text encoder's output, with clean pads elsewhere"
    blocks = f"blocks {condition.blocks}" if condition.blocks else "every block"
    steps = f"steps {condition.during}" if condition.during else "every step"
    if condition.direction == "replace":
        return f"Replace {rows} with the clean run's rows before {blocks}, at {steps}"
    return f"Copy {rows} from the full run into a clean run before {blocks}, at {steps}"


def pooled_source(patch: Patch | None, tokens: Tokens, steps: int) -> str:
    """Whose pooled vector the image gets."""
    source, other = ("clean", "prompt") if POOLED in cleaned_positions(patch, tokens) else ("prompt", "clean")
    if patch and patch.during and patch.during != (0, steps) and POOLED in select(patch.rows, tokens):
        return f"{source} at steps {format_range(range(*patch.during))}, else {other}"
    return source


def prompt_notes(model: str, tokens: Tokens) -> list[str]:
    """What the user should know about a prompt, though it is no error."""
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
    if condition.span is None:
        return []
    selection = select(condition.span, tokens)
    if not selection and condition.span.strip().lower() != "none":
        return [f"The span {condition.span} selects nothing here."]
    if POOLED in selection and (POOLED in cleaned_positions(patch, tokens)) != (condition.direction == "replace"):
        return ["The pooled vector belongs to no block, so with a block window it stays the base run's."]
    if condition.level == "diffusion" and (select(patch.rows, tokens) ^ selection if patch else selection) - {POOLED}:
        return ["The two CLIPs share rows, which are mixed inside this model's blocks, so whole rows are copied."]
    return []


def result_notes(result: Result) -> list[str]:
    options = result.options
    notes = prompt_notes(options.model, result.tokens) + span_notes(options, result.request.patch, result.tokens)
    if options.guidance is not None and result.request.settings.guidance is None:
        notes.append("This model takes no guidance, so none was applied.")
    if options.negative is not None and result.request.settings.negative is None:
        notes.append("The negative prompt was not used: this model has no negative branch at this guidance.")
    if result.provenance.blanked:
        notes.append("The checkpoint's safety checker blanked this image.")
    return notes


def settings_summary(result: Result) -> list[str]:
    """The settings besides the prompt, seed and intervention. No folder's name is among them."""
    settings, weights = result.request.settings, result.request.weights
    loras = [f"LoRA {Path(path).stem} × {scale:g}" for path, scale in map(parse_lora, result.options.lora)]
    facts = [
        f"{settings.width}×{settings.height}",
        f"{settings.steps} steps",
        f"{result.tokens.rows} rows",
        settings.guidance is not None and f"guidance {settings.guidance:g}",
        settings.sampler,
        settings.negative and f"negative “{settings.negative}”",
        weights.alpha is not None and f"α {weights.alpha:g}",
        *loras,
        weights.quantize,
    ]
    return [fact for fact in facts if fact]


def model_label(model: str) -> str:
    """A model's name without the folders above it, which may hold the user's name."""
    return "@".join(Path(part).name if Path(part).is_absolute() else part for part in model.split("@"))


def explicit_options(result: Result) -> Options:
    """The result's options with every default written out."""
    settings = result.request.settings
    return result.options.model_copy(
        update={
            **settings.model_dump(include={"steps", "guidance", "sampler"}),
            **result.request.weights.model_dump(include={"device", "dtype", "alpha"}),
            "size": f"{settings.width}x{settings.height}",
        }
    )


def command(result: Result) -> str:
    """The POSIX shell command that makes this image again."""
    fields = explicit_options(result).model_dump(exclude_none=True)
    names = dict.fromkeys(["model", "prompt", *fields])
    pairs = [(name, value) for name in names for value in (fields[name] if name == "lora" else [fields[name]])]
    words = [word for name, value in pairs for word in (f"--{name}", str(value))]
    return shlex.join(["padtone", "generate", *words, "--out", "image.png"])


def _rows_in_words(span: str, tokens: Tokens) -> str:
    selection = select(span, tokens)
    if len(tokens.lanes) > 1:
        counts = [f"{len(rows)} in {lane.name}" for lane in tokens.lanes if (rows := lane.rows_in(selection))]
        rows_counted = f"rows: {', '.join(counts)}" if counts else "no rows"
        return f"{span if len(span) <= 40 else 'the selection'} ({rows_counted})"
    parts = []
    for lane in tokens.lanes:
        for run in runs(lane.rows_in(selection)):
            words = " ".join(words_of(run, lane, tokens.prompt).split())
            pads = sum(row in lane.pads for row in run)
            held = [
                "BOS" * (lane.bos in run),
                words and f"“{words if len(words) <= 40 else f'{words[:22]}…{words[-16:]}'}”",
                "EOS" * (lane.eos in run),
                f"{pads} pad{'s' * (pads > 1)}" * (pads > 0),
            ]
            parts.append(f"{format_range(run)} ({', '.join(filter(None, held))})")
    if len(parts) > 3:
        parts[2:] = [f"{len(parts) - 2} more ranges"]
    return " and ".join(parts + ["pooled"] * (POOLED in selection)) or "nothing"
