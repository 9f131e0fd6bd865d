"""Keeps one model loaded, and swaps it or rescales its LoRAs when a request needs another."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import torch

from padtone_engine.core.errors import PadtoneError
from padtone_engine.core.options import Options
from padtone_engine.core.request import Rounding, Settings, Weights
from padtone_engine.core.result import OnProgress, Progress
from padtone_engine.generation.batching import Batching
from padtone_engine.generation.caching import CachingExecutor, Execution
from padtone_engine.generation.fast_paths import FastPaths
from padtone_engine.generation.roundings import choose_rounding
from padtone_engine.generation.texts import check_repeatable
from padtone_engine.models.adapter import Adapter
from padtone_engine.models.checkpoints.checkpoint import Checkpoint, open_checkpoint
from padtone_engine.models.checkpoints.fingerprint import FileStamp, changed_file
from padtone_engine.models.checkpoints.hub import download
from padtone_engine.models.checkpoints.lora_files import LoraFile, find_lora
from padtone_engine.models.devices import choose_device, choose_dtype, free_bytes, gpu_room
from padtone_engine.models.loading import load_model
from padtone_engine.models.loras import lora_name, set_scales
from padtone_engine.models.placement import Placement, place
from padtone_engine.models.tiling import set_tile, tile_for

_DONOR_SHARE_OF_FREE_MEMORY = 0.25


@dataclass(frozen=True)
class ModelSpec:
    """A model whose files are all here, and how it is to run."""

    checkpoint: Checkpoint
    weights: Weights
    device: torch.device
    loras: tuple[LoraFile, ...]

    @classmethod
    def resolve(cls, checkpoint: Checkpoint, options: Options, on_progress: OnProgress) -> "ModelSpec":
        device, loras = choose_device(options.device), list(map(find_lora, options.lora))
        if checkpoint.needs_download:
            download(checkpoint.missing_files, on_progress)
            checkpoint = open_checkpoint(options.model)
        if not checkpoint.has_fingerprint:
            on_progress(Progress(f"Reading {checkpoint.name}"))
        weights = Weights(
            fingerprint=checkpoint.fingerprint,
            device=device.type,
            dtype=options.dtype or choose_dtype(device, checkpoint.parameters, checkpoint.layout.family.half_dtype),
            quantize=options.quantize,
            loras=tuple((file.digest, scale) for file, scale in loras),
            alpha=checkpoint.profile.alpha if options.alpha is None else options.alpha,
        )
        weights = weights.model_copy(update={"decode_tile": tile_for(checkpoint, options.size, device, weights.dtype)})
        weights = weights.rounded(choose_rounding(checkpoint, weights, device))
        return cls(checkpoint, weights, device, tuple(file for file, _ in loras))

    def rounded(self, rounding: Rounding | None) -> "ModelSpec":
        return replace(self, weights=self.weights.rounded(rounding))

    @property
    def uses_onednn(self) -> bool:
        return self.weights.rounding == "onednn"

    @property
    def stamps(self) -> list[FileStamp]:
        return [*self.checkpoint.stamps, *(file for lora in self.loras for file in lora.stamps)]

    @property
    def files(self) -> object:
        """All that a change of scale leaves alone."""
        weights = self.weights
        return weights.fingerprint, self.device, weights.dtype, weights.quantize, [file for file, _ in weights.loras]


@dataclass
class LoadedModel:
    spec: ModelSpec
    model: Adapter
    placement: Placement
    donor_budget: int

    def __post_init__(self) -> None:
        # Weights may be mapped from these files, so a change on disk can reach the model.
        self.sources = self.spec.stamps
        self.paths = FastPaths(self.model, self.spec.checkpoint, self.spec.weights, self.donor_budget)
        self.rescale(self.spec)
        self.batching = Batching(self.model, self.spec.checkpoint.profile, free_bytes(self.spec.device))

    @contextmanager
    def running(self, settings: Settings, images: int, on_progress: OnProgress) -> Iterator[Execution]:
        """How to make that many images. Every call of the denoiser belongs in such a scope, to get its rounding."""
        with self.paths.running(self.spec.weights.rounding, on_progress) as fast:
            yield replace(self.batching.execution(settings, images), fast=fast)

    def check_unchanged(self) -> None:
        """Call it after making images and before storing them, so that their keys name the weights that made them."""
        if path := changed_file(self.sources):
            raise PadtoneError(f"{path} changed while the model was running, so its images were dropped. Try again.")

    def rescale(self, spec: ModelSpec) -> None:
        """This also forgets every encoding and donor run, clean ones included, and every graph."""
        self.paths.forget_graphs()
        scales = {lora_name(index): scale for index, (_, scale) in enumerate(spec.weights.loras)}
        set_scales(self.model, scales if spec.weights.alpha is None else scales | {"alpha": spec.weights.alpha})
        set_tile(self.model, spec.weights)
        self.spec, self.executor = spec, CachingExecutor(self.model, spec.checkpoint, self.donor_budget)


class ModelCache:
    def __init__(self) -> None:
        self._loaded: LoadedModel | None = None

    def get(self, spec: ModelSpec, on_progress: OnProgress) -> LoadedModel:
        if self._loaded is None or self._loaded.spec.files != spec.files or changed_file(self._loaded.sources):
            on_progress(Progress(f"Loading {spec.checkpoint.name}"))
            self.release()
            weights, device = spec.weights, spec.device
            model = load_model(spec.checkpoint, device, weights.dtype, weights.quantize, spec.loras)
            placement = place(model, gpu_room(device), spec.checkpoint.profile)
            check_repeatable(model, spec.checkpoint)
            self._loaded = LoadedModel(spec, model, placement, int(free_bytes(device) * _DONOR_SHARE_OF_FREE_MEMORY))
        elif self._loaded.spec.weights != spec.weights:
            self._loaded.rescale(spec)
        return self._loaded

    def batch(self, spec: ModelSpec, settings: Settings) -> int:
        """How many images to ask for together. It is 1 until the model is loaded."""
        loaded = self._loaded
        return loaded.batching.batch(settings) if loaded and loaded.spec.files == spec.files else 1

    def release(self) -> None:
        if self._loaded:
            self._loaded.paths.close()
            self._loaded = None
            gc.collect()
            torch.cuda.empty_cache()
