"""The hidden states of one image's run: the text that enters each block, and each text encoder's layers."""

from collections import defaultdict

import psutil
import torch
from torch import Tensor

from padtone_engine.core.errors import PadtoneError
from padtone_engine.core.result import OnProgress, Progress
from padtone_engine.core.spans import select
from padtone_engine.core.tokens import Selection
from padtone_engine.generation.image_jobs import ImageJob
from padtone_engine.generation.model_cache import ModelCache
from padtone_engine.generation.plain import PlainExecutor
from padtone_engine.generation.texts import Encoded, encode
from padtone_engine.models.adapter import Adapter
from padtone_engine.models.devices import failures_explained
from padtone_engine.sites.edits import editing, features_of
from padtone_engine.sites.encoders import hooked_encoders
from padtone_engine.sites.site import Hook, Place, Site, denoiser_rows
from padtone_engine.wording.phrases import amount

_MAX_SHARE_OF_FREE_MEMORY = 0.4  # saving them takes a second copy


@torch.no_grad()
def read_states(
    job: ImageJob, models: ModelCache, on_progress: OnProgress, span: str, at_step: int | None, at_block: int | None
) -> dict[str, Tensor]:
    plan, checkpoint = job.plan, job.spec.checkpoint
    steps, blocks = _chosen(at_step, plan.settings.steps, "step"), _chosen(at_block, checkpoint.profile.blocks, "block")
    selection = select(span, plan.tokens, strict=True)
    if not (rows := denoiser_rows(selection, plan.tokens)):
        raise PadtoneError(f"The span {span!r:.80} covers no row of the text, so it has no states.")
    with failures_explained(job.spec.device):
        loaded = models.get(job.spec, on_progress)
        model = loaded.model
        executor = PlainExecutor(model, checkpoint, plan, lambda done: on_progress(Progress.generating(done)))
        layers = _encoder_layers(model, executor.start, job, selection)
        shape = torch.Size((len(steps), len(blocks), len(rows), model.text_features))
        _state_size(shape.numel() * model.dtype.itemsize + sum(one.nbytes for one in layers.values()), on_progress)
        states = torch.empty(shape, dtype=model.dtype)

        def keep(text: Tensor, site: Site) -> Tensor:
            assert site.step is not None and site.block is not None
            if site.call == executor.base.steps.index(site.step):  # the step's first call
                states[site.step - steps.start, site.block - blocks.start] = features_of(text, site.tokens)[rows]
            return text

        with (
            loaded.running(plan.settings, 1, on_progress) as execution,
            editing(job.edit, plan.settings.seed, model.device) as hooks,
        ):
            executor.run([*hooks, Hook(Place.BLOCK_TEXT, keep, steps, blocks)], fast=execution.fast, steps=steps.stop)
    loaded.check_unchanged()
    return {"states": states} | layers


def _chosen(index: int | None, count: int, thing: str) -> range:
    if index is not None and not 0 <= index < count:
        raise PadtoneError(f"There is no {thing} {index}: there are {count}, from 0.")
    return range(count) if index is None else range(index, index + 1)


def _encoder_layers(model: Adapter, start: Encoded, job: ImageJob, selection: Selection) -> dict[str, Tensor]:
    """Of the text that the run starts from. A mean of many texts has none."""
    tokens, layers = job.plan.tokens, defaultdict[str, list[Tensor]](list)
    rows = {lane.name: lane.rows_in(selection) for lane in tokens.lanes}

    def keep(state: Tensor, site: Site) -> None:
        layers[f"encoder.{site.lane}"].append(state[0, rows[str(site.lane)]].cpu())

    if start.readings:
        with hooked_encoders(model, [Hook(Place.ENCODER_LAYER, keep)], start.source, tokens):
            encode(model, start.readings)
    return {name: torch.stack(states) for name, states in layers.items()}


def _state_size(size: int, on_progress: OnProgress) -> None:
    if size > (most := int(_MAX_SHARE_OF_FREE_MEMORY * psutil.virtual_memory().available)):
        raise PadtoneError(
            f"These states would take {amount(size)}, and there is memory for {amount(most)}. "
            "Narrow them to a span, a block or a step."
        )
    on_progress(Progress(f"The states take {amount(size)}.", is_warning=True))
