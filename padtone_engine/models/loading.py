"""Loads a checkpoint's weights into its family's adapter, on the CPU."""

import gc
import inspect
from collections.abc import Sequence
from contextlib import ExitStack
from importlib import import_module
from typing import Any

import torch

from padtone_engine.core.errors import PadtoneError
from padtone_engine.core.settings import Dtype, Quantize
from padtone_engine.models.adapter import Adapter
from padtone_engine.models.checkpoints.checkpoint import Checkpoint
from padtone_engine.models.checkpoints.layout import Layout
from padtone_engine.models.checkpoints.lora_files import LoraFile
from padtone_engine.models.checkpoints.networks import class_of, from_folder, from_single_file
from padtone_engine.models.compatibility import check_components_fit
from padtone_engine.models.families import FAMILIES
from padtone_engine.models.library_errors import library_errors
from padtone_engine.models.loras import add_loras
from padtone_engine.models.private_names import pinned_to
from padtone_engine.models.quiet import without_progress_bars


def load_model(
    checkpoint: Checkpoint,
    device: torch.device,
    dtype: Dtype,
    quantize: Quantize | None = None,
    loras: Sequence[LoraFile] = (),
) -> Adapter:
    layout, torch_dtype = checkpoint.layout, getattr(torch, dtype)
    for name in (layout.family.denoiser_name, layout.family.vae_name, "scheduler"):
        if not layout.part(name):
            raise PadtoneError(f"{checkpoint.name} lacks its {name}.")
    try:
        with library_errors():  # a broken installation
            import_libraries(layout.family.pipeline_class)
        with without_progress_bars("diffusers", "transformers"):
            networks = _load_networks(layout, torch_dtype)
            model = layout.family(_assemble(checkpoint, networks, device), networks, device, torch_dtype)
            model.finish_loading({part.name: part.path for part in layout.parts})
            add_loras(model, loras)
            if quantize:
                model.denoiser.enable_layerwise_casting(torch.float8_e4m3fn, torch_dtype)
    except PadtoneError as error:
        what = f"{checkpoint.name} with its LoRA" if loras else checkpoint.name
        raise PadtoneError(f"Cannot load {what}: {error!s:.500}") from error
    check_components_fit(model, checkpoint.name)
    if len(model.blocks(1)) != checkpoint.profile.blocks:
        raise PadtoneError(f"{checkpoint.name} has an arrangement of blocks that Padtone does not support.")
    return model


def import_libraries(pipeline_class: str = FAMILIES[0].pipeline_class) -> None:
    """They make a million lasting objects, and the collector would spend a quarter of the time searching them."""
    with ExitStack() as restore:
        if gc.isenabled():
            gc.disable()
            restore.callback(gc.enable)
        getattr(import_module("diffusers"), pipeline_class)
        if not gc.get_freeze_count():  # together, these count every object as old
            gc.freeze()
            gc.unfreeze()


def _load_networks(layout: Layout, dtype: torch.dtype) -> dict[str, Any]:
    return {
        part.name: from_single_file(part, layout.file, dtype)
        if layout.file and part.tensors_in_file
        else from_folder(part, dtype)
        for part in layout.parts
        if part.is_network
    }


def _assemble(checkpoint: Checkpoint, networks: dict[str, Any], device: torch.device) -> Any:
    layout = checkpoint.layout
    given = {name: value for name, value in layout.config("").items() if not isinstance(value, list)}
    given |= {**networks, **checkpoint.tokenizers.by_part, **layout.family.pipeline_options}
    if part := layout.part("scheduler"):
        scheduler_class = class_of(part)
        with library_errors():
            given["scheduler"] = scheduler_class.from_pretrained(part.path, **dict(layout.scheduler_changes))
    if part := layout.part("feature_extractor"):
        processor_class = import_module("transformers").CLIPImageProcessorPil
        with library_errors():
            given["feature_extractor"] = processor_class.from_pretrained(part.path)
    takes = inspect.signature(_pipeline_class(layout)).parameters
    required = {name: None for name, parameter in takes.items() if parameter.default is parameter.empty}
    pinned = pinned_to(_pipeline_class(layout), device)
    arguments = required | {name: value for name, value in given.items() if name in takes}
    with library_errors():  # it reads the components' configurations
        pipeline = pinned(**arguments)
    pipeline.set_progress_bar_config(disable=True)
    return pipeline


def _pipeline_class(layout: Layout) -> Any:
    return getattr(import_module("diffusers"), layout.family.pipeline_class)
