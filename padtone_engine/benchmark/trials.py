"""Each kind of work, timed on both sides in turn. Both encode, generate, decode and save."""

import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from itertools import count
from pathlib import Path
from statistics import fmean, median
from typing import Any, NamedTuple, TypeVar

from PIL.Image import Image

from padtone_engine.benchmark.script import Script
from padtone_engine.core.attention import Focus
from padtone_engine.core.conditions import paper_conditions
from padtone_engine.core.levels import DIFFUSION
from padtone_engine.core.options import Options
from padtone_engine.core.result import OnProgress
from padtone_engine.core.scorers import NONE, ScorerChoice
from padtone_engine.generation.engine import Engine
from padtone_engine.generation.graphs import PATIENCE
from padtone_engine.generation.model_cache import ModelSpec
from padtone_engine.models.checkpoints.checkpoint import open_checkpoint
from padtone_engine.planning.study import Study, derived_seed
from padtone_engine.planning.sweep import FIRST_CELL, Sweep
from padtone_engine.prompts.sets import load_prompts
from padtone_engine.statistics.scores import pixel_distance
from padtone_engine.studies.pool import WorkerPool
from padtone_engine.studies.runner import StudyRun
from padtone_engine.studies.sweep_plans import plan_for
from padtone_engine.studies.sweeping import SweepRun
from padtone_engine.workspace.gallery import Filter, find_items, read_tiles

_Value = TypeVar("_Value")
_SCRIPT_CELLS = 3  # every cell of a map costs the script the same, so a few stand for all


class Timing(NamedTuple):
    work: str
    script: float  # in seconds
    padtone: float
    pixel_gap: float | None = None  # the mean difference between the two sides' images, of 255


def timed(function: Callable[..., _Value], *args: Any, **named: Any) -> tuple[_Value, float]:
    started = time.perf_counter()
    return function(*args, **named), time.perf_counter() - started


class Trials:
    def __init__(self, options: Options, scorer: str, folder: Path, on_progress: OnProgress) -> None:
        """`folder` becomes a workspace, and must have nothing stored in it."""
        self.options, self.engine, self._scorer, self._folder = options, Engine(folder), scorer, folder
        self.checkpoint, self._pool, self.seeds = (
            open_checkpoint(options.model),
            WorkerPool(self.engine.models),
            count(1),
        )
        self.plan = self.checkpoint.plan(options)
        resolve = partial(ModelSpec.resolve, self.checkpoint, options, on_progress)
        # The self-tests must not fall into a timing, and their verdicts decide the requests.
        verdicts = self.engine.models.get(resolve(), on_progress).paths.test_all(on_progress)
        self.fast_paths = [path for path, verdict in verdicts.items() if verdict.is_on]
        self.loaded = self.engine.models.get(resolve(), on_progress)
        self.fast = self.loaded.spec.uses_onednn
        self._warming_steps = PATIENCE + 2 if self.fast_paths else 1  # until the graphs are recorded
        self.script = Script(self.loaded.model, self.checkpoint, fast=self.fast)

    def ours(self, attention: Focus | None = None, **changes: Any) -> Image:
        return self.engine.generate(self.options.model_copy(update=changes), attention=attention).image

    def theirs(self, **changes: Any) -> Image:
        image = self.script.patched(
            self.checkpoint.plan(self.options.model_copy(update=changes | {"level": DIFFUSION}))
        )
        image.save(self._folder / "script.png")
        return image

    def warm_up(self) -> None:
        for attention in (None, Focus()):
            self.ours(attention, seed=next(self.seeds), steps=self._warming_steps)
        self.theirs(replace="1", steps=1)

    def spans(self, repeats: int) -> list[Timing]:
        kinds = {
            "The first span of a seed": {"replace": "1"},
            "One more span": {"replace": "2"},
            "One more span, large and kept": {"keep": f"{max(self.plan.tokens.rows // 16, 1)}:"},
        }
        runs: dict[str, list[tuple[tuple[Image, float], ...]]] = {work: [] for work in kinds}
        for _, seed in zip(range(repeats), self.seeds, strict=False):
            for work, span in kinds.items():
                if "keep" in span:  # its donor is the full run, which the window shows anyway
                    self.ours(seed=seed, level=DIFFUSION, keep="2")
                ours = timed(self.ours, seed=seed, level=DIFFUSION, **span)
                runs[work].append((timed(self.theirs, seed=seed, **span), ours))
        return [
            Timing(
                work,
                median(theirs[1] for theirs, _ in own),
                median(ours[1] for _, ours in own),
                _gap((theirs[0], ours[0]) for theirs, ours in own),
            )
            for work, own in runs.items()
        ]

    def exact_map(self, most_cells: int) -> Timing:
        """A map that has more cells than that is timed on an even sample of them."""
        options = self.options.model_copy(update={"seed": next(self.seeds), "replace": "1:8", "level": DIFFUSION})
        plan = plan_for(Sweep(options=options, over=("blocks", "steps"), scorer=NONE))
        cells = _spread(sorted(plan.cells), most_cells)
        arms = [plan.study.arms[FIRST_CELL + plan.cells.index(cell)] for cell in cells]
        study = plan.study.model_copy(update={"conditions": (*plan.study.arms[:FIRST_CELL], *arms)})
        ours = timed(lambda: SweepRun(replace(plan, cells=cells, study=study), self.engine.workspace, self._pool).go())[
            1
        ]
        some = [
            arm.condition.model_dump(exclude_none=True) | {"seed": options.seed} for arm in _spread(arms, _SCRIPT_CELLS)
        ]
        theirs = [timed(self.theirs, **one) for one in some]
        return Timing(
            f"An exact block × step map, {len(cells):,} of {len(plan.cells):,} cells",
            median(seconds for _, seconds in theirs) * len(cells),
            ours,
            _gap((image, self.ours(None, **one)) for (image, _), one in zip(theirs, some, strict=True)),
        )

    def draft_map(self, tokens: int, steps: int, script_cells: int = _SCRIPT_CELLS) -> Timing:
        """The script has no drafts, so it makes the exact map."""
        shared = {"seed": next(self.seeds), "steps": steps}
        options = self.options.model_copy(update=shared | {"replace": f"0:{tokens}", "level": DIFFUSION})
        plan = plan_for(Sweep(options=options, over=("tokens", "blocks"), scorer=NONE))
        ours = timed(lambda: SweepRun(plan, self.engine.workspace, self._pool, "draft").go())[1]
        theirs = median(timed(self.theirs, replace="1", blocks="0", **shared)[1] for _ in range(script_cells))
        return Timing(
            f"A draft token × block map, {len(plan.cells):,} cells, {steps} steps", theirs * len(plan.cells), ours
        )

    def study(self, prompts: int) -> Timing:
        base, texts = next(self.seeds), [one.prompt for one in load_prompts("scenes")[:prompts]]
        design = {"seeds": 1, "seed": base, "scorer": self._scorer, "kid_features": self._scorer}
        warm_up = Study.like(self.options, name="warm-up", prompts=["a"], steps=self._warming_steps, **design)
        StudyRun(warm_up, self.engine.workspace, self._pool).go()
        scorer = self._pool.scorer(ScorerChoice(self._scorer, self._scorer), self.options.device)

        def four_conditions(text: str, steps: int | None) -> Image:
            own = self.options.model_copy(update={"prompt": text, "seed": derived_seed(base, text, 0), "steps": steps})
            images = self.script.together([self.checkpoint.plan(own.under(one)) for one in paper_conditions()])
            scorer.extract({str(place): image for place, image in enumerate(images)}, [text])
            for place, image in enumerate(images):
                image.save(self._folder / f"script-{own.seed}-{place}.png")
            return images[2]

        four_conditions("a", 1)
        study = Study.like(self.options, prompts=texts, name=f"study {base}", **design)
        ledger, ours = timed(lambda: StudyRun(study, self.engine.workspace, self._pool).go())
        images, theirs = timed(lambda: [four_conditions(text, self.options.steps) for text in texts])
        items = find_items(ledger, Filter(condition=2)).tolist()
        tiles = read_tiles(ledger, 0, items)
        stored = (self.engine.workspace.image(tiles[item].key or "") for item in items)
        pairs = [(image, own) for image, own in zip(images, stored, strict=True) if own]
        return Timing(f"A four-condition study, {4 * prompts:,} images", theirs, ours, _gap(pairs))

    def capture(self, repeats: int) -> tuple[float, float]:
        """The seconds of an untouched run without and with all its attention."""
        pairs = [
            [timed(self.ours, focus, seed=next(self.seeds))[1] for focus in (None, Focus())] for _ in range(repeats)
        ]
        plain, captured = map(median, zip(*pairs, strict=True))
        return plain, captured


def _spread(values: Sequence[_Value], most: int) -> list[_Value]:
    """From the middles of equal stretches, so that neither end is favoured."""
    size = min(most, len(values))
    return [values[(2 * place + 1) * len(values) // (2 * size)] for place in range(size)]


def _gap(pairs: Iterable[tuple[Image, Image]]) -> float | None:
    gaps = [255 * pixel_distance(*pair) for pair in pairs]
    return fmean(gaps) if gaps else None
