"""Says in words what a condition does, the same way in the window, the command line and figures."""

from padtone_engine.core.conditions import Condition, Intervention
from padtone_engine.core.levels import LEVELS
from padtone_engine.core.positions import chosen_rows
from padtone_engine.core.ranges import format_range, runs
from padtone_engine.core.request import Patch
from padtone_engine.core.spans import words_of
from padtone_engine.core.tokens import POOLED, Lane, Selection, Tokens
from padtone_engine.wording.names import file_name
from padtone_engine.wording.phrases import counted

CLEAN_NAMES = {"empty": "empty prompt", "all-pads": "all pads"}
_FILL_NAMES = {"zeros": "zeros", "mean": "the mean over a prompt set", "mask": "a mask"}
_PAPER_NAMES = {"prompt": "Prompt only", "pads": "Pads only", "none": "Clean"}


def title(condition: Condition) -> str:
    actions = [_action(part) for part in condition.interventions]
    if not actions and condition.padding is not None:
        actions.append(_padding(condition.padding))
    if condition.edit:
        actions.append(f"edit {condition.edit}")
    return _capitalised(" + ".join(actions)) if actions else "Full"


def subtitle(condition: Condition) -> str:
    """The sites and what stands in for the rows, which the title leaves out."""
    sites = [_sites(part, condition.mean_of) for part in condition.interventions]
    if condition.edit:
        sites.append("plug-in")
    if condition.interventions and condition.padding is not None:
        return f"{' + '.join(sites)} · {_padding(condition.padding)}"
    return " + ".join(sites) or "untouched"


def label(condition: Condition) -> str:
    if condition.interventions or condition.edit:
        return f"{title(condition)} ({subtitle(condition)})"
    return title(condition)


def stand_in(part: Intervention | Patch) -> str:
    """What takes the place of the prompt's rows."""
    if part.swap is not None:
        return f"the rows of “{part.swap}”"
    if part.fill:
        return _FILL_NAMES[part.fill]
    return "clean pads" if LEVELS[part.level].takes_stand_in else "pad ids"


def sentence(condition: Condition, tokens: Tokens) -> str:
    clauses = [_clause(part, tokens) for part in condition.interventions]
    if condition.edit:
        clauses.append(f"edit the text with the plug-in's function {condition.edit} before each block")
    said = _capitalised("; then ".join(clauses)) if clauses else "Generate from the untouched prompt"
    return said if condition.padding is None else f"{said}, with {_padding(condition.padding)}"


def _capitalised(text: str) -> str:
    """Unlike `str.capitalize`, it leaves the user's words as they are."""
    return text[0].upper() + text[1:]


def _padding(padding: str) -> str:
    if not int(padding.rstrip("%")):
        return "no pads"
    return f"{padding} of the pads" if "%" in padding else f"at most {padding} pads"


def _action(part: Intervention) -> str:
    if part.control is not None:
        return f"control {part.control} for {part.direction} {part.span}"
    if part.keep is not None and not part.starts_clean and (part.blocks or part.during):
        return f"{'mask' if part.fill == 'mask' else 'replace'} all but {part.keep}"
    if part.keep in _PAPER_NAMES and (part.keep != "none" or stand_in(part) == "clean pads"):
        return _PAPER_NAMES[part.keep].lower()
    return f"{'mask' if part.fill == 'mask' and part.keep is None else part.direction} {part.span}"


def _sites(part: Intervention, mean_of: str | None) -> str:
    source = f"“{part.swap}”" if part.swap is not None else part.fill or CLEAN_NAMES[part.clean]
    if part.fill == "mean" and mean_of:
        source = f"mean of {file_name(mean_of)}"
    if _action(part) == "clean":
        return source
    words = [
        "attention" if part.fill == "mask" else part.level,
        part.blocks and f"blocks {part.blocks}",
        part.during and f"steps {part.during}",
        source != CLEAN_NAMES["empty"] and LEVELS[part.level].takes_stand_in and source,
    ]
    return " · ".join(word for word in words if word)


def _clause(part: Intervention, tokens: Tokens) -> str:
    span = part.span if part.span and part.control is None else "a random span"
    rows, other = _rows_in_words(span, chosen_rows(part, tokens), tokens), stand_in(part)
    blocks, steps = _window("block", part.blocks), _window("step", part.during)
    place = LEVELS[part.level].place.format(blocks=blocks, steps=steps)
    if part.fill == "mask":
        masked = rows if part.keep is None else f"all but {rows}"
        return f"mask {masked} out of attention in {blocks}, at {steps}"
    if part.starts_clean:
        base = "a clean run" if other == "clean pads" else f"a run on {other}"
        return f"copy {rows} from the full run into {base} {place}"
    if part.keep is not None and rows == "nothing":
        return f"replace everything with {other} {place}"
    if part.keep is not None:
        return f"keep only {rows} {place}, with {other} elsewhere"
    if LEVELS[part.level].in_denoiser and other == "clean pads":
        other = "the clean run's rows"
    return f"replace {rows} with {other} {place}"


def _window(noun: str, window: str | None) -> str:
    return f"{noun}{'s' if ':' in window else ''} {window}" if window else f"every {noun}"


def _rows_in_words(span: str, selection: Selection, tokens: Tokens) -> str:
    if len(tokens.lanes) > 1:
        counts = [f"{len(rows)} in {lane.name}" for lane in tokens.lanes if (rows := lane.rows_in(selection))]
        rows_counted = f"rows: {', '.join(counts)}" if counts else "no rows"
        return f"{span if len(span) <= 40 else 'the selection'} ({rows_counted})"
    parts = [_run_in_words(run, lane, tokens.prompt) for lane in tokens.lanes for run in runs(lane.rows_in(selection))]
    if len(parts) > 3:
        parts[2:] = [f"{len(parts) - 2} more ranges"]
    if POOLED in selection:
        parts.append("pooled")
    return " and ".join(parts) or "nothing"


def _run_in_words(run: range, lane: Lane, prompt: str) -> str:
    held = []
    if lane.bos in run:
        held.append("BOS")
    if words := " ".join(words_of(run, lane, prompt).split()):
        held.append(f"“{words}”" if len(words) <= 40 else f"“{words[:22]}…{words[-16:]}”")
    if lane.eos in run:
        held.append("EOS")
    if pads := sum(row in lane.pads for row in run):
        held.append(counted(pads, "pad"))
    return f"{format_range(run)} ({', '.join(held)})"
