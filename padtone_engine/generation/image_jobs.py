"""Options resolved against a model's files, and their images, with no workspace involved."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import cache, partial
from importlib.metadata import version

from PIL.Image import Image

from padtone_engine.core.attention import Focus
from padtone_engine.core.errors import ImageError
from padtone_engine.core.options import Options
from padtone_engine.core.request import Request
from padtone_engine.core.result import OnProgress, Progress, Provenance, Result
from padtone_engine.generation.caching import shape_of
from padtone_engine.generation.model_cache import ModelCache, ModelSpec
from padtone_engine.models.checkpoints.checkpoint import open_checkpoint
from padtone_engine.models.devices import failures_explained, hardware_name
from padtone_engine.planning.plan import Plan
from padtone_engine.prompts.sets import Averaged


@dataclass(frozen=True)
class ImageJob:
    options: Options
    plan: Plan
    spec: ModelSpec
    request: Request

    @classmethod
    def of(cls, options: Options, on_progress: OnProgress) -> "ImageJob":
        """This downloads the model if it is not here, but only for options that can run."""
        checkpoint = open_checkpoint(options.model)
        checkpoint.plan(options)
        return cls.with_model(ModelSpec.resolve(checkpoint, options, on_progress), options)

    @classmethod
    def with_model(cls, spec: ModelSpec, options: Options, averaged: Averaged | None = None) -> "ImageJob":
        plan = spec.checkpoint.plan(options, averaged)
        # Recorded paths must mean the same from any working directory.
        loras = [f"{file.path}:{scale}" for file, (_, scale) in zip(spec.loras, spec.weights.loras, strict=True)]
        options = options.model_copy(update={"model": spec.checkpoint.name, "lora": tuple(loras)})
        return cls(options, plan, spec, Request(weights=spec.weights, settings=plan.settings, patch=plan.patch))


def generate_images(
    jobs: Sequence[ImageJob],
    models: ModelCache,
    on_progress: OnProgress,
    *,
    focus: Focus | None = None,
    remembers: bool = True,
    on_preview: Callable[[Options, Image], None] | None = None,
) -> list[Result | ImageError]:
    groups: dict[object, list[int]] = {}
    for place, job in enumerate(jobs):
        groups.setdefault((job.request.weights, shape_of(job.plan.settings)), []).append(place)
    made: dict[int, Result | ImageError] = {}
    for places in groups.values():
        spec, settings = jobs[places[0]].spec, jobs[places[0]].plan.settings

        def report(share: float, before: int = len(made), count: int = len(places)) -> None:
            on_progress(Progress.generating((before + share * count) / len(jobs)))

        with failures_explained(spec.device):
            loaded = models.get(spec, on_progress)
            execution = loaded.batching.execution(settings, len(places))
            started = time.perf_counter()
            outcomes = loaded.executor.generate(
                [jobs[place].plan for place in places],
                report,
                replace(
                    execution,
                    remembers=remembers,
                    focus=focus,
                    on_preview=on_preview and partial(on_preview, jobs[places[0]].options),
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
                hardware=hardware_name(spec.device),
                placement=str(loaded.placement),
                versions=_versions(),
                blanked=outcome.blanked,
                batch=outcome.batch,
            )
            job = jobs[place]
            made[place] = Result(
                job.options,
                job.request,
                job.plan.tokens,
                outcome.image,
                provenance,
                attention=outcome.attention,
            )
    return [made[place] for place in range(len(jobs))]


@cache
def _versions() -> dict[str, str]:
    return {package: version(package) for package in ("padtone", "torch", "diffusers", "transformers")}
