"""Loads a checkpoint's weights into its family's adapter."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib import import_module
from typing import Any

import torch

from padtone_engine.models.adapter import Adapter
from padtone_engine.models.checkpoint import FAMILIES, Checkpoint
from padtone_engine.models.devices import is_out_of_memory
from padtone_engine.spec.errors import PadtoneError
from padtone_engine.spec.options import Dtype


def load_model(checkpoint: Checkpoint, device: torch.device, dtype: Dtype) -> Adapter:
    torch_dtype = getattr(torch, dtype)
    try:
        with _without_progress_bars():
            networks = {name: _load_network(checkpoint, name, torch_dtype) for name in checkpoint.family.networks}
            pipeline_class = getattr(import_module("diffusers"), checkpoint.family.pipeline_class)
            pipeline = pipeline_class.from_pretrained(checkpoint.folder, dtype=torch_dtype, **networks)
    except Exception as error:  # each file format has errors of its own
        if is_out_of_memory(error):
            raise
        raise PadtoneError(f"Cannot load {checkpoint.name}: {' '.join(str(error).split()):.500}") from error
    return checkpoint.family(pipeline.to(device))


def import_families() -> None:
    """Do the slow imports now, for a program that would otherwise be idle."""
    for family in FAMILIES:
        getattr(import_module("diffusers"), family.pipeline_class)


@contextmanager
def _without_progress_bars() -> Iterator[None]:
    with ExitStack() as restore:
        for logging in map(import_module, ("diffusers.utils.logging", "transformers.utils.logging")):
            if logging.is_progress_bar_enabled():
                logging.disable_progress_bar()
                restore.callback(logging.enable_progress_bar)
        yield


def _load_network(checkpoint: Checkpoint, name: str, dtype: torch.dtype) -> Any:
    library, class_name = checkpoint.index[name]
    network_class = getattr(import_module(library), class_name)
    network, report = network_class.from_pretrained(checkpoint.folder / name, dtype=dtype, output_loading_info=True)
    # The libraries would fill these at random, and the images would still look plausible.
    if missing := sorted(report["missing_keys"]):
        raise ValueError(f"{name} lacks {len(missing)} of its weights, such as {missing[0]}.")
    return network
