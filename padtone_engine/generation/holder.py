"""Keeps one model loaded, and swaps it or rescales its LoRAs when a request needs another."""

import gc
from dataclasses import dataclass

import torch

from padtone_engine.generation.pace import Pace
from padtone_engine.generation.sampler import Sampler
from padtone_engine.generation.texts import check_repeatable
from padtone_engine.models.adapter import Adapter
from padtone_engine.models.checkpoint import Checkpoint, open_checkpoint
from padtone_engine.models.devices import choose_device, choose_dtype, free_bytes, gpu_room
from padtone_engine.models.fingerprint import FileStamp, changed_file
from padtone_engine.models.hub import download
from padtone_engine.models.loading import load_model
from padtone_engine.models.lora_files import LoraFile, find_lora
from padtone_engine.models.loras import lora_name, set_scales
from padtone_engine.models.placement import Placement, place
from padtone_engine.spec.errors import PadtoneError
from padtone_engine.spec.options import Options
from padtone_engine.spec.request import Settings, Weights
from padtone_engine.spec.result import OnProgress, Progress

_DONOR_SHARE_OF_FREE_MEMORY = 0.25


@dataclass(frozen=True)
class Wanted:
    """A model whose files are all here, and how it is to run."""

    checkpoint: Checkpoint
    weights: Weights
    device: torch.device
    loras: tuple[LoraFile, ...]

    @classmethod
    def resolve(cls, checkpoint: Checkpoint, options: Options, on_progress: OnProgress) -> "Wanted":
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
        return cls(checkpoint, weights, device, tuple(file for file, _ in loras))

    @property
    def stamps(self) -> list[FileStamp]:
        return [*self.checkpoint.stamps, *(file for lora in self.loras for file in lora.stamps)]

    @property
    def files(self) -> object:
        """All that a change of scale leaves alone."""
        weights = self.weights
        return weights.fingerprint, self.device, weights.dtype, weights.quantize, [file for file, _ in weights.loras]


@dataclass
class Loaded:
    wanted: Wanted
    model: Adapter
    placement: Placement
    donor_budget: int

    def __post_init__(self) -> None:
        # Weights may be mapped from these files, so a change on disk can reach the model.
        self.sources = self.wanted.stamps
        self.rescale(self.wanted)
        self.pace = Pace(self.model, self.wanted.checkpoint.profile, free_bytes(self.wanted.device))

    def check_unchanged(self) -> None:
        """Call it after making images and before storing them, so that their keys name the weights that made them."""
        if path := changed_file(self.sources):
            raise PadtoneError(f"{path} changed while the model was running, so its images were dropped. Try again.")

    def rescale(self, wanted: Wanted) -> None:
        """This also forgets every encoding and donor run, clean ones included."""
        scales = {lora_name(index): scale for index, (_, scale) in enumerate(wanted.weights.loras)}
        set_scales(self.model, scales if wanted.weights.alpha is None else scales | {"alpha": wanted.weights.alpha})
        self.wanted, self.sampler = wanted, Sampler(self.model, wanted.checkpoint, self.donor_budget)


class ModelHolder:
    def __init__(self) -> None:
        self._loaded: Loaded | None = None

    def get(self, wanted: Wanted, on_progress: OnProgress) -> Loaded:
        if self._loaded is None or self._loaded.wanted.files != wanted.files or changed_file(self._loaded.sources):
            on_progress(Progress(f"Loading {wanted.checkpoint.name}"))
            self.release()
            weights, device = wanted.weights, wanted.device
            model = load_model(wanted.checkpoint, device, weights.dtype, weights.quantize, wanted.loras)
            placement = place(model, gpu_room(device), wanted.checkpoint.profile)
            check_repeatable(model, wanted.checkpoint)
            self._loaded = Loaded(wanted, model, placement, int(free_bytes(device) * _DONOR_SHARE_OF_FREE_MEMORY))
        elif self._loaded.wanted.weights != wanted.weights:
            self._loaded.rescale(wanted)
        return self._loaded

    def batch(self, wanted: Wanted, settings: Settings) -> int:
        """How many images to ask for together. It is 1 until the model is loaded."""
        loaded = self._loaded
        return loaded.pace.batch(settings) if loaded and loaded.wanted.files == wanted.files else 1

    def release(self) -> None:
        if self._loaded:
            self._loaded = None
            gc.collect()
            torch.cuda.empty_cache()
