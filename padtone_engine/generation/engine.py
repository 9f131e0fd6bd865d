"""Options in, result out: from the workspace if it is there, and otherwise computed and stored."""

import time
from datetime import UTC, datetime
from functools import cache
from importlib.metadata import version
from pathlib import Path

from padtone_engine.generation.holder import ModelHolder, OnProgress, Wanted
from padtone_engine.models.checkpoint import open_checkpoint
from padtone_engine.models.devices import failures_explained, hardware_name
from padtone_engine.spec.options import Options
from padtone_engine.spec.request import Request
from padtone_engine.spec.result import GENERATING, Progress, Provenance, Result
from padtone_engine.workspace.store import Workspace


class Engine:
    """Holds one model at a time. Use it from one thread."""

    def __init__(self, workspace: str | Path | None = None, models: ModelHolder | None = None) -> None:
        self.workspace = Workspace(workspace)
        self.models = models or ModelHolder()

    def generate(self, options: Options, on_progress: OnProgress = lambda progress: None) -> Result:
        """`on_progress` is called before every block. What it raises cancels the image and is passed on."""
        checkpoint = open_checkpoint(options.model)
        tokens, settings, patch = checkpoint.plan(options)
        wanted = Wanted.resolve(checkpoint, options, on_progress)
        request = Request(weights=wanted.weights, settings=settings, patch=patch)
        # Recorded paths must mean the same from any working directory.
        loras = [f"{path}:{scale}" for path, (_, scale) in zip(wanted.lora_paths, wanted.weights.loras, strict=True)]
        options = options.model_copy(update={"model": checkpoint.name, "lora": tuple(loras)})

        result = self.workspace.find(request.key, options)
        if result is None:
            with failures_explained(wanted.device):
                loaded = self.models.get(wanted, on_progress)
                started = time.perf_counter()
                image, blanked = loaded.sampler.sample(
                    settings, patch, tokens, lambda done: on_progress(Progress(GENERATING, done))
                )
            provenance = Provenance(
                created=datetime.now(UTC).isoformat(timespec="seconds"),
                seconds=time.perf_counter() - started,
                hardware=hardware_name(wanted.device),
                placement=str(loaded.placement),
                versions=_versions(),
                blanked=blanked,
            )
            result = Result(options, request, tokens, image, provenance)
        self.workspace.add(result)
        return result


@cache
def _versions() -> dict[str, str]:
    return {package: version(package) for package in ("padtone", "torch", "diffusers", "transformers")}
