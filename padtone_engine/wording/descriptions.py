"""Says in words what an experiment does, the same way in the window, the command line and figures."""

import os
import re
import shlex
from pathlib import Path, PureWindowsPath

from padtone_engine.core.errors import PadtoneError
from padtone_engine.core.option_text import as_options
from padtone_engine.core.options import Condition, Intervention, Options, parse_lora
from padtone_engine.core.positions import chosen_rows
from padtone_engine.core.ranges import format_range, runs
from padtone_engine.core.request import Patch, Settings, Weights
from padtone_engine.core.result import Result
from padtone_engine.core.spans import words_of
from padtone_engine.core.tokens import POOLED, Selection, Tokens

CLEAN_NAMES = {"empty": "empty prompt", "all-pads": "all pads"}
_FILL_NAMES = {"zeros": "zeros", "mean": "the mean over a prompt set", "mask": "a mask"}
_PAPER_NAMES = {"prompt": "Prompt only", "pads": "Pads only", "none": "Clean"}
# A terminal acts on these, or XML and UTF-8 cannot hold them.
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


def title(condition: Condition) -> str:
    if not condition.interventions:
        return "Full" if condition.padding is None else _padding(condition.padding).capitalize()
    first, *others = map(_action, condition.interventions)
    return " + ".join([first[0].upper() + first[1:], *others])


def subtitle(condition: Condition) -> str:
    """The sites and what stands in for the rows, which the title leaves out."""
    if not condition.interventions:
        return "untouched"
    sites = " + ".join(_sites(part, condition.mean_of) for part in condition.interventions)
    return sites if condition.padding is None else f"{sites} · {_padding(condition.padding)}"


def label(condition: Condition) -> str:
    return f"{title(condition)} ({subtitle(condition)})" if condition.interventions else title(condition)


def stand_in(part: Intervention | Patch) -> str:
    """What takes the place of the prompt's rows."""
    if part.swap is not None:
        return f"the rows of “{part.swap}”"
    return _FILL_NAMES[part.fill] if part.fill else "pad ids" if part.level == "input" else "clean pads"


def sentence(condition: Condition, tokens: Tokens) -> str:
    first, *others = [_clause(part, tokens) for part in condition.interventions] or [
        "generate from the untouched prompt"
    ]
    padding = "" if condition.padding is None else f", with {_padding(condition.padding)}"
    return "; then ".join([first[0].upper() + first[1:], *others]) + padding


def settings_summary(result: Result) -> list[str]:
    return describe_settings(result.options, result.request.settings, result.request.weights, result.tokens.rows)


def describe_settings(options: Options, settings: Settings, weights: Weights, rows: int | None = None) -> list[str]:
    """The settings besides the prompt, seed and intervention. No folder's name is among them."""
    loras = [f"LoRA {Path(file_name(path)).stem} × {scale:g}" for path, scale in map(parse_lora, options.lora)]
    facts = [
        f"{settings.width}×{settings.height}",
        f"{settings.steps} steps",
        f"{rows} rows" if rows else f"length {options.length}" * bool(options.length),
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
    return "@".join(file_name(part) if _is_path(part) else part for part in model_parts(model))


def model_parts(model: str) -> list[str]:
    """A single file has one base, as in `FILE@BASE`, and LaVi-Bridge has two. A path may itself hold an @."""
    if "@" not in model or os.path.exists(model):  # noqa: PTH110
        return [model]
    if single := re.fullmatch(r"(.*\.safetensors)@(.+)", model, re.IGNORECASE | re.DOTALL):
        return [single[1], *model_parts(single[2])]
    return model.rsplit("@", 2) if model.count("@") > 1 else [model]


def file_name(path: str) -> str:
    """Without its folders, also where another system wrote the path."""
    return PureWindowsPath(path).name or path


def one_line(text: str) -> str:
    """Line breaks and tabs become spaces, and other control characters are spelled out, as in `\\x1b`."""
    return _CONTROL.sub(lambda found: found[0].encode("unicode_escape").decode(), re.sub(r"[\t-\r]+", " ", text))


def duration(seconds: float) -> str:
    return (
        f"{max(seconds, 1):.0f} s"
        if seconds < 90
        else f"{seconds / 60:.0f} min"
        if seconds < 5400
        else f"{seconds / 3600:.1f} h"
    )


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}" + "s" * (number != 1)


def amount(size: int) -> str:
    return f"{size / 1e9:.1f} GB" if size >= 10**9 else f"{size / 1e6:.1f} MB"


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


def command(options: Options) -> str:
    """The POSIX shell command that makes this image."""
    fields = {"model": "", "prompt": ""} | options.model_dump(exclude_none=True)
    return " ".join(map(_shell_word, ["padtone", "generate", *as_options(fields), "--out", "image.png"]))


def _shell_word(word: str) -> str:
    """In `$'...'` the shell turns octal escapes into bytes, so no control character is printed."""
    if "\0" in word:
        raise PadtoneError(f"No command can hold {word!r:.80}, since it has a NUL character.")
    if not _CONTROL.search(word):
        return shlex.quote(word)

    def octal(found: re.Match[str]) -> str:
        return "".join(f"\\{byte:03o}" for byte in found[0].encode(errors="surrogateescape"))

    return "$'" + _CONTROL.sub(octal, re.sub(r"[\\']", r"\\\g<0>", word)) + "'"


def _is_path(name: str) -> bool:
    """Any other name is the catalogue's or the hub's, whose ids have no @ and at most three parts."""
    path = PureWindowsPath(name)
    is_typed_so = name.startswith((".", "~")) or name.lower().endswith(".safetensors") or "@" in name
    return bool(path.anchor) or len(path.parts) > 3 or is_typed_so or os.path.exists(name)  # noqa: PTH110


def _padding(padding: str) -> str:
    return (
        "no pads"
        if not int(padding.rstrip("%"))
        else f"{padding} of the pads"
        if "%" in padding
        else f"at most {padding} pads"
    )


def _action(part: Intervention) -> str:
    if part.control is not None:
        return f"control {part.control} for {part.direction} {part.span}"
    if part.keep is not None and not part.starts_clean and (part.blocks or part.during):
        return f"{'mask' if part.fill == 'mask' else 'replace'} all but {part.keep}"
    if part.keep in _PAPER_NAMES and not (
        part.keep == "none" and (part.fill or part.swap is not None or part.level == "input")
    ):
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
        source != CLEAN_NAMES["empty"] and part.level != "input" and source,
    ]
    return " · ".join(word for word in words if word)


def _clause(part: Intervention, tokens: Tokens) -> str:
    span = part.span if part.span and part.control is None else "a random span"
    rows, other = _rows_in_words(span, chosen_rows(part, tokens), tokens), stand_in(part)
    blocks = f"blocks {part.blocks}" if part.blocks else "every block"
    steps = f"steps {part.during}" if part.during else "every step"
    place = {
        "input": "before the text encoder",
        "encoder": "at the text encoder's output",
        "diffusion": f"before {blocks}, at {steps}",
    }[part.level]
    if part.fill == "mask":
        return f"mask {'all but ' * (part.keep is not None)}{rows} out of attention in {blocks}, at {steps}"
    if part.starts_clean:
        return (
            f"copy {rows} from the full run into "
            f"{'a clean run' if other == 'clean pads' else f'a run on {other}'} {place}"
        )
    if part.keep is not None:
        return f"keep only {rows} {place}, with {other} elsewhere"
    if part.level == "diffusion" and other == "clean pads":
        other = "the clean run's rows"
    return f"replace {rows} with {other} {place}"


def _rows_in_words(span: str, selection: Selection, tokens: Tokens) -> str:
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
