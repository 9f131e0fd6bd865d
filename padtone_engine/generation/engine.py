"""Options in, result out: from the workspace if it is there, and otherwise computed and stored."""

import gc
import time
from collections.abc import Callable
from datetime import UTC, datetime
from functools import cache
from importlib.metadata import version
from pathlib import Path

import torch

from padtone_engine.generation.sampler import Sampler
from padtone_engine.models.checkpoint import Checkpoint, open_checkpoint
from padtone_engine.models.devices import choose_device, choose_dtype, free_bytes, hardware_name, memory_explained
from padtone_engine.models.loading import load_model
from padtone_engine.models.locating import download_weights
from padtone_engine.spec.options import Options
from padtone_engine.spec.request import Request
from padtone_engine.spec.result import Progress, Provenance, Result
from padtone_engine.workspace.store import Workspace

OnProgress = Callable[[Progress], None]
_DONOR_SHARE_OF_FREE_MEMORY = 0.25


class Engine:
    """Holds one model at a time. Use it from one thread."""

    def __init__(self, workspace: str | Path | None = None) -> None:
        self.workspace = Workspace(workspace)
        self._loaded: dict[tuple[str, torch.device, str], Sampler] = {}

    def generate(self, options: Options, on_progress: OnProgress = lambda progress: None) -> Result:
        """`on_progress` is called before every block. What it raises cancels the image and is passed on."""
        checkpoint = open_checkpoint(options.model)
        options = options.model_copy(update={"model": checkpoint.name})
        tokens, settings, patch = checkpoint.plan(options)
        device = choose_device(options.device)
        if checkpoint.hub_id and checkpoint.needs_download:
            on_progress(Progress(f"Downloading {checkpoint.hub_id}"))
            download_weights(checkpoint.hub_id, checkpoint.folder)
            checkpoint = open_checkpoint(options.model)
        if not checkpoint.has_fingerprint:
            on_progress(Progress(f"Reading {checkpoint.name}"))
        dtype = options.dtype or choose_dtype(device, checkpoint.size_bytes)
        request = Request(
            weights=checkpoint.fingerprint, device=device.type, dtype=dtype, settings=settings, patch=patch
        )

        result = self.workspace.find(request.key, options)
        if result is None:
            with memory_explained(device):
                sampler = self._sampler(checkpoint, request, device, on_progress)
                started = time.perf_counter()
                image = sampler.sample(settings, patch, tokens, lambda done: on_progress(Progress("Generating", done)))
            provenance = Provenance(
                created=datetime.now(UTC).isoformat(timespec="seconds"),
                seconds=time.perf_counter() - started,
                hardware=hardware_name(device),
                versions=_versions(),
            )
            result = Result(options, request, tokens, image, provenance)
        self.workspace.add(result)
        return result

    def _sampler(self, checkpoint: Checkpoint, request: Request, device: torch.device, report: OnProgress) -> Sampler:
        key = (request.weights, device, request.dtype)
        if key not in self._loaded:
            report(Progress(f"Loading {checkpoint.name}"))
            if self._loaded:
                self._loaded.clear()
                gc.collect()
                torch.cuda.empty_cache()
            model = load_model(checkpoint, device, request.dtype)
            self._loaded[key] = Sampler(model, device, int(free_bytes(device) * _DONOR_SHARE_OF_FREE_MEMORY))
        return self._loaded[key]


@cache
def _versions() -> dict[str, str]:
    return {package: version(package) for package in ("padtone", "torch", "diffusers", "transformers")}
