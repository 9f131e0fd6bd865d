"""Options resolved against a model's files, and their images, with no workspace involved."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import cache, cached_property, partial
from importlib.metadata import version

import torch
from PIL.Image import Image

from padtone_engine.core.attention import Focus
from padtone_engine.core.errors import ImageError
from padtone_engine.core.options import Options
from padtone_engine.core.request import Request, Rounding
from padtone_engine.core.result import OnProgress, Progress, Provenance, Result
from padtone_engine.generation.caching import Execution, Report, shape_of
from padtone_engine.generation.denoising import Fast
from padtone_engine.generation.fast_paths import again_if_path_fails
from padtone_engine.generation.model_cache import LoadedModel, ModelCache, ModelSpec
from padtone_engine.generation.plain import PlainExecutor
from padtone_engine.generation.runs import Output, decode
from padtone_engine.models.adapter import Adapter
from padtone_engine.models.checkpoints.checkpoint import open_checkpoint
from padtone_engine.models.devices import failures_explained, hardware_name
from padtone_engine.planning.plan import Plan
from padtone_engine.prompts.sets import Averaged
from padtone_engine.sites.edits import editing
from padtone_engine.sites.plugins import PluginFunction, find_edit


@dataclass(frozen=True)
class ImageJob:
    options: Options
    plan: Plan
    spec: ModelSpec
    edit: PluginFunction | None = None

    @classmethod
    def of(cls, options: Options, on_progress: OnProgress, edit: PluginFunction | None = None) -> "ImageJob":
        """This downloads the model if it is not here, but only for options that can run."""
        checkpoint = open_checkpoint(options.model)
        checkpoint.plan(options)
        edit = edit or find_edit(options.edit)
        return cls.with_model(ModelSpec.resolve(checkpoint, options, on_progress), options, edit=edit)

    @classmethod
    def with_model(
        cls, spec: ModelSpec, options: Options, averaged: Averaged | None = None, edit: PluginFunction | None = None
    ) -> "ImageJob":
        plan = spec.checkpoint.plan(options, averaged)
        # Recorded paths must mean the same from any working directory.
        loras = [f"{file.path}:{scale}" for file, (_, scale) in zip(spec.loras, spec.weights.loras, strict=True)]
        recorded = {"model": spec.checkpoint.name, "lora": tuple(loras), "edit": edit.code.name if edit else None}
        return cls(options.model_copy(update=recorded), plan, spec, edit)

    def rounded(self, rounding: Rounding | None) -> "ImageJob":
        return replace(self, spec=self.spec.rounded(rounding))

    @cached_property
    def request(self) -> Request:
        plan, edit = self.plan, self.edit.code if self.edit else None
        return Request(weights=self.spec.weights, settings=plan.settings, patch=plan.patch, edit=edit)


def generate_images(
    jobs: Sequence[ImageJob],
    models: ModelCache,
    on_progress: OnProgress,
    *,
    focus: Focus | None = None,
    plainly: bool = False,
    remembers: bool = True,
    on_preview: Callable[[Options, Image], None] | None = None,
) -> list[Result | ImageError]:
    """An edited image always runs plainly, so that its edit sees every step and block, and no other image sees it."""
    groups: dict[object, list[int]] = {}
    for place, job in enumerate(jobs):
        shared = job.request.weights, shape_of(job.plan.settings)
        groups.setdefault(place if plainly or job.edit else shared, []).append(place)
    results: dict[int, Result | ImageError] = {}
    for places in groups.values():
        first = jobs[places[0]]

        def report(share: float, before: int = len(results), count: int = len(places)) -> None:
            on_progress(Progress.generating((before + share * count) / len(jobs)))

        with failures_explained(first.spec.device):
            loaded = models.get(first.spec, on_progress)
            group, show = [jobs[place] for place in places], on_preview and partial(on_preview, first.options)
            how = Execution(remembers=remembers, focus=focus, on_preview=show)
            make = partial(_make, group, loaded, how, report, on_progress, plainly=plainly)
            outputs, seconds = again_if_path_fails(make)
        loaded.check_unchanged()
        for place, output in zip(places, outputs, strict=True):
            results[place] = output if isinstance(output, ImageError) else _result(jobs[place], output, loaded, seconds)
    return [results[place] for place in range(len(jobs))]


def _make(
    jobs: Sequence[ImageJob],
    loaded: LoadedModel,
    how: Execution,
    report: Report,
    on_progress: OnProgress,
    plainly: bool,
) -> tuple[list[Output | ImageError], float]:
    """The outputs, and the seconds that each took."""
    with loaded.running(jobs[0].plan.settings, len(jobs), on_progress) as execution:
        started = time.perf_counter()
        if plainly or jobs[0].edit:
            outputs = [_generate_plainly(jobs[0], loaded.model, report, how.focus, fast=execution.fast)]
        else:
            execution = replace(execution, remembers=how.remembers, focus=how.focus, on_preview=how.on_preview)
            outputs = loaded.executor.generate([job.plan for job in jobs], report, execution)
    return outputs, (time.perf_counter() - started) / len(jobs)


@torch.no_grad()
def _generate_plainly(
    job: ImageJob, model: Adapter, report: Report, focus: Focus | None, *, fast: Fast
) -> Output | ImageError:
    executor = PlainExecutor(model, job.spec.checkpoint, job.plan, report)
    recorder = executor.base.record(focus) if focus else None
    try:
        with editing(job.edit, job.plan.settings.seed, model.device) as hooks:
            run = executor.run(hooks, fast=fast)
    except ImageError as error:
        return error
    return run.output_from(decode([run])[0], recorder, batch=1)


def _result(job: ImageJob, output: Output, loaded: LoadedModel, seconds: float) -> Result:
    provenance = Provenance(
        created=datetime.now(UTC).isoformat(timespec="seconds"),
        seconds=seconds,
        hardware=hardware_name(job.spec.device),
        placement=str(loaded.placement),
        versions=_versions(),
        blanked=output.blanked,
        batch=output.batch,
    )
    return Result(job.options, job.request, job.plan.tokens, output.image, provenance, attention=output.attention)


@cache
def _versions() -> dict[str, str]:
    return {package: version(package) for package in ("padtone", "torch", "diffusers", "transformers")}
