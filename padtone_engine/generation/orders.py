"""Options resolved against a model's files, and their images, with no workspace involved."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import cache, partial
from importlib.metadata import version

from PIL.Image import Image

from padtone_engine.generation.holder import ModelHolder, Wanted
from padtone_engine.generation.sampler import shape_of
from padtone_engine.models.checkpoint import open_checkpoint
from padtone_engine.models.devices import failures_explained, hardware_name
from padtone_engine.spec.attention import Focus
from padtone_engine.spec.errors import ImageError
from padtone_engine.spec.options import Options
from padtone_engine.spec.plan import Plan
from padtone_engine.spec.prompt_sets import Averaged
from padtone_engine.spec.request import Request
from padtone_engine.spec.result import GENERATING, OnProgress, Progress, Provenance, Result


@dataclass(frozen=True)
class Order:
    options: Options
    plan: Plan
    wanted: Wanted
    request: Request

    @classmethod
    def of(cls, options: Options, on_progress: OnProgress) -> "Order":
        """This downloads the model if it is not here, but only for options that can run."""
        checkpoint = open_checkpoint(options.model)
        checkpoint.plan(options)
        return cls.with_model(Wanted.resolve(checkpoint, options, on_progress), options)

    @classmethod
    def with_model(cls, wanted: Wanted, options: Options, averaged: Averaged | None = None) -> "Order":
        plan = wanted.checkpoint.plan(options, averaged)
        # Recorded paths must mean the same from any working directory.
        loras = [f"{file.path}:{scale}" for file, (_, scale) in zip(wanted.loras, wanted.weights.loras, strict=True)]
        options = options.model_copy(update={"model": wanted.checkpoint.name, "lora": tuple(loras)})
        return cls(options, plan, wanted, Request(weights=wanted.weights, settings=plan.settings, patch=plan.patch))


def fulfil(
    orders: Sequence[Order],
    models: ModelHolder,
    on_progress: OnProgress,
    *,
    focus: Focus | None = None,
    remembers: bool = True,
    on_preview: Callable[[Options, Image], None] | None = None,
) -> list[Result | ImageError]:
    groups: dict[object, list[int]] = {}
    for place, order in enumerate(orders):
        groups.setdefault((order.request.weights, shape_of(order.plan.settings)), []).append(place)
    made: dict[int, Result | ImageError] = {}
    for places in groups.values():
        wanted, settings = orders[places[0]].wanted, orders[places[0]].plan.settings

        def report(share: float, before: int = len(made), count: int = len(places)) -> None:
            on_progress(Progress(GENERATING, (before + share * count) / len(orders)))

        with failures_explained(wanted.device):
            loaded = models.get(wanted, on_progress)
            way = loaded.pace.way(settings, len(places))
            started = time.perf_counter()
            outcomes = loaded.sampler.sample(
                [orders[place].plan for place in places],
                report,
                replace(
                    way,
                    remembers=remembers,
                    focus=focus,
                    on_preview=on_preview and partial(on_preview, orders[places[0]].options),
                ),
            )
        seconds = (time.perf_counter() - started) / len(places)
        loaded.check_unchanged()
        for place, outcome in zip(places, outcomes, strict=True):
            if isinstance(outcome, ImageError):
                made[place] = outcome
                continue
            provenance = Provenance(
                created=datetime.now(UTC).isoformat(timespec="seconds"),
                seconds=seconds,
                hardware=hardware_name(wanted.device),
                placement=str(loaded.placement),
                versions=_versions(),
                blanked=outcome.blanked,
                batch=outcome.batch,
            )
            order = orders[place]
            made[place] = Result(
                order.options,
                order.request,
                order.plan.tokens,
                outcome.image,
                provenance,
                attention=outcome.attention,
            )
    return [made[place] for place in range(len(orders))]


@cache
def _versions() -> dict[str, str]:
    return {package: version(package) for package in ("padtone", "torch", "diffusers", "transformers")}
