"""Fits the trials into the time that the user allows."""

import time
from collections.abc import Callable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from padtone_engine.benchmark.trials import Timing, Trials, timed
from padtone_engine.core.errors import OutOfMemoryError, PadtoneError
from padtone_engine.core.options import Options
from padtone_engine.core.result import OnProgress, Progress, ignore
from padtone_engine.core.scorers import MINI_CLIP, NONE, choose_scorers
from padtone_engine.models.devices import failures_explained, hardware_name
from padtone_engine.wording.phrases import duration
from padtone_engine.wording.settings import describe_settings

PROMPT = "a green car beside a yellow tree on sand at dusk"
_MARGIN = 0.85  # of the time that is left, since a trial's cost is only estimated


class _Trial(NamedTuple):
    """Its costs are in untouched runs."""

    name: str
    fixed: float
    each: float
    least: int
    most: int
    run: Callable[[int], list[str]]


def bench(
    model: str, on_progress: OnProgress = ignore, *, minutes: float = 9, scorer: str | None = None, **settings: Any
) -> Iterator[str]:
    """Gives a line for each kind of work. The minutes count from when the model is loaded and its self-tests done."""
    options = Options(model=model, prompt=PROMPT, **settings)
    options.refuse_condition("The benchmark")
    if not minutes > 0:
        raise PadtoneError("The benchmark needs a number of minutes above 0.")
    # A large model's usual scorer would have to be downloaded.
    scorer = scorer or (MINI_CLIP if choose_scorers(model, None, None).clip == MINI_CLIP else NONE)
    with TemporaryDirectory(prefix="padtone-bench-") as folder:
        trials = Trials(options, scorer, Path(folder), on_progress)
        yield heading(trials)
        yield from _within(trials, time.monotonic() + 60 * minutes, on_progress)


def heading(trials: Trials) -> str:
    spec = trials.loaded.spec
    facts = [
        hardware_name(spec.device),
        spec.weights.dtype,
        *describe_settings(trials.options, trials.plan.settings, spec.weights),
    ]
    library = "oneDNN" if trials.fast else "torch's own"
    paths = f" Padtone's fast paths: {', '.join(trials.fast_paths)}." if trials.fast_paths else ""
    setting = ", ".join(dict.fromkeys([*facts, str(trials.loaded.placement)]))
    return f"{setting}. Both sides use {library} matrix products.{paths}"


def line(timing: Timing) -> str:
    gap = "" if timing.pixel_gap is None else f", images differ by {timing.pixel_gap:.2f} of 255"
    seconds = f"script {timing.script:.3g} s, Padtone {timing.padtone:.3g} s"
    return f"{timing.script / timing.padtone:6.2f}×  {timing.work} ({seconds}{gap})"


def capture_line(plain: float, captured: float) -> str:
    return f"{captured / plain - 1:+7.0%}  Capturing all attention (an untouched run takes {plain:.3g} s)"


def _within(trials: Trials, deadline: float, on_progress: OnProgress) -> Iterator[str]:
    on_progress(Progress("Warming up"))
    device, steps, blocks = trials.loaded.spec.device, trials.plan.settings.steps, trials.checkpoint.profile.blocks
    with failures_explained(device):
        trials.warm_up()
    one, two = (timed(trials.ours, seed=next(trials.seeds), steps=count)[1] for count in (1, 2))
    run, tokens = max(one + (two - one) * (steps - 1), two * steps / 4), min(trials.plan.tokens.rows, 24)
    planned = [
        _Trial("Spans", 0, 11, 1, 7, lambda size: list(map(line, trials.spans(size)))),
        _Trial("Capturing attention", 0, 2.3, 1, 7, lambda size: [capture_line(*trials.capture(size))]),
        _Trial(
            "A draft map",
            2 + 2 / steps,
            blocks / steps,
            1,
            tokens,
            lambda size: [line(trials.draft_map(size, steps, 1))],
        ),
        _Trial("A study", 8 / steps, 8, 1, 24, lambda size: [line(trials.study(size))]),
        _Trial(
            "An exact map", 9, 0.8, min(8, blocks * steps), blocks * steps, lambda size: [line(trials.exact_map(size))]
        ),
    ]
    for place, trial in enumerate(planned):
        left = _MARGIN * (deadline - time.monotonic()) / run
        least = trial.fixed + trial.each * trial.least
        if least > left:
            yield f"{'':7}  {trial.name}: left out, as it needs {duration(least * run)}. Lower --steps or --size."
            continue
        size = int(min(max((left / (len(planned) - place) - trial.fixed) / trial.each, trial.least), trial.most))
        on_progress(Progress(f"Timing: {trial.name.lower()}", place / len(planned)))
        try:
            with failures_explained(device):
                yield from trial.run(size)
        except OutOfMemoryError:
            yield f"{'':7}  {trial.name}: left out, since the script's batch or Padtone ran out of memory."
