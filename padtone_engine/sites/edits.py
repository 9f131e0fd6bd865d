"""Runs a user's edit on the text that enters each block."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import torch
from torch import Tensor

from padtone_engine.core.errors import AbsentError, PadtoneError, SkippedImageError
from padtone_engine.core.tokens import Tokens
from padtone_engine.models.library_errors import is_out_of_memory
from padtone_engine.sites.plugin_code import describe_failure
from padtone_engine.sites.plugins import PluginFunction, require_unchanged
from padtone_engine.sites.site import Hook, Place, Site

_APART_FROM_THE_NOISE = 2**31  # or an edit would draw the very numbers that the latents start from


@contextmanager
def editing(edit: PluginFunction | None, seed: int, device: torch.device) -> Iterator[list[Hook]]:
    """Gives the edit's hooks for one run. torch's own random numbers follow from the seed, and so from the key."""
    if edit is None:
        yield []
        return
    with torch.random.fork_rng(range(torch.cuda.device_count()) if device.type == "cuda" else []):
        torch.manual_seed(seed + _APART_FROM_THE_NOISE)
        yield [Hook(Place.BLOCK_TEXT, partial(_edited, edit))]
    require_unchanged(edit)


def features_of(text: Tensor, tokens: Tokens) -> Tensor:
    """[row, feature], without the mask that travels with the rows of a model that masks its pads."""
    return text[0, :, :-1] if tokens.masks_pads else text[0]


def _edited(edit: PluginFunction, text: Tensor, site: Site) -> Tensor:
    state = features_of(text, site.tokens)
    where = f"The edit {edit.code.name}, at step {site.step} and block {site.block},"
    try:
        new = edit.function(state.clone(), site)  # the text may be shared with other blocks
    except AbsentError as error:
        raise SkippedImageError(f"{where} asked for rows that this prompt lacks. {error}") from error
    except Exception as error:
        if edit.plugin is None or is_out_of_memory(error):
            raise
        raise PadtoneError(f"{where} failed with {describe_failure(error, edit.plugin)}") from error
    if not isinstance(new, Tensor) or new.shape != state.shape:
        given = list(new.shape) if isinstance(new, Tensor) else type(new).__name__
        raise PadtoneError(
            f"{where} returned {given}. It must return a tensor of the state's shape, {list(state.shape)}."
        )
    return torch.cat([new.to(state)[None], text[..., state.shape[1] :]], dim=-1)
