"""One call of the stock denoiser, with ordinary hooks that run each run's functions at its sites."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch

from padtone_engine.generation.cuda import SideStream
from padtone_engine.generation.runs import Run
from padtone_engine.generation.static import Static
from padtone_engine.models.adapter import Text
from padtone_engine.models.blocks import Arguments, Block
from padtone_engine.sites.attention_call import tapping
from padtone_engine.sites.capture import Reader
from padtone_engine.sites.onednn import fast_products
from padtone_engine.sites.site import Place
from padtone_engine.sites.tap import Layout, Tap

Tick = Callable[[], None]


@dataclass(frozen=True)
class Fast:
    """The fast paths that are on. By default none is."""

    onednn: bool = False  # large matrix products go through it
    static: Static | None = None
    decoding: SideStream | None = None

    @contextmanager
    def applied(self) -> Iterator[None]:
        """To any call of the denoiser in this scope."""
        with fast_products(self.onednn), self.static.installed() if self.static else nullcontext():
            yield


def denoise(
    runs: Sequence[Run],
    blocks: Sequence[Block],
    tick: Tick,
    *,
    fast: Fast,
    shortcuts: AbstractContextManager[None] | None = None,
) -> None:
    """Advances runs that differ only in text and seed by one call. If `tick` raises, they are as they were."""
    model, settings, timestep = runs[0].model, runs[0].settings, runs[0].timestep
    latents = [run.model_input() for run in runs]
    texts = [Text(run.text.rows, run.at(Place.POOLED, run.text.pooled)) for run in runs]
    negatives = [run.negative for run in runs if run.negative]
    is_batched = bool(negatives) and model.batches_guidance
    if fast.static:
        # Shortcuts skip nothing in a cross-attention layer, and there they would lie inside a stage.
        blocks, shortcuts = fast.static.blocks(blocks), shortcuts if runs[0].is_joint else None
    with fast.applied():
        with _hooked(runs, blocks, tick, fast), shortcuts or nullcontext():
            if is_batched:
                prediction = model.predict(
                    settings, torch.cat([*latents, *latents]), timestep, stacked(negatives + texts)
                )
            else:
                prediction = model.predict(settings, torch.cat(latents), timestep, stacked(texts))
        if negatives and settings.guidance is not None:
            if is_batched:
                unguided, prediction = prediction.chunk(2)
            else:
                unguided = model.predict(settings, torch.cat(latents), timestep, stacked(negatives))
            prediction = unguided + settings.guidance * (prediction - unguided)
    for run, own in zip(runs, prediction.split(1), strict=True):
        run.advance(own)


def reads_attention(runs: Sequence[Run], block: int) -> bool:
    return any(run.has_hook(Place.ATTENTION, block) or run.has_hook(Place.HIDDEN_ROWS, block) for run in runs)


@contextmanager
def _hooked(runs: Sequence[Run], blocks: Sequence[Block], tick: Tick, fast: Fast) -> Iterator[None]:
    with ExitStack() as handles, ExitStack() as tap:

        def before(index: int, is_tapped: bool, _module: object, args: Any, arguments: Arguments) -> Any:
            tick()
            arguments = _with_hooked_text(runs, blocks[index], index, arguments)
            if is_tapped:  # only now, since an edit may call torch's attention itself
                tap.enter_context(_tapped(runs, index, fast))
            return args, arguments

        for index, block in enumerate(blocks):
            is_tapped, module = reads_attention(runs, index), block.module
            handles.enter_context(module.register_forward_pre_hook(partial(before, index, is_tapped), with_kwargs=True))
            if is_tapped:
                handles.enter_context(module.register_forward_hook(lambda *_: tap.close()))
        yield


def _with_hooked_text(runs: Sequence[Run], block: Block, index: int, arguments: Arguments) -> Arguments:
    """The runs are the batch's last entries. Any before them are negative branches, which nothing touches."""
    if not any(run.has_hook(Place.BLOCK_TEXT, index) for run in runs):
        return arguments
    entries = block.read(arguments).split(1)
    negatives, own = entries[: -len(runs)], entries[-len(runs) :]
    hooked = [run.at(Place.BLOCK_TEXT, text, index) for run, text in zip(runs, own, strict=True)]
    if all(new is old for new, old in zip(hooked, own, strict=True)):
        return arguments
    return block.replaced(arguments, torch.cat([*negatives, *hooked]) if len(entries) > 1 else hooked[0])


@contextmanager
def _tapped(runs: Sequence[Run], block: int, fast: Fast) -> Iterator[None]:
    """Hides the runs' rows from the block that runs in this scope, and then gives their readers its attention."""
    rows = [run.at(Place.HIDDEN_ROWS, None, block) for run in runs]
    hidden = next((own for own in rows if own is not None), None)
    if hidden is not None:
        hidden = torch.stack([torch.zeros_like(hidden) if own is None else own for own in rows])
    readers: list[tuple[Reader, ...]] = [run.at(Place.ATTENTION, (), block) for run in runs]
    views = tuple(tuple(reader.view for reader in own if reader.view) for own in readers)
    text, image = ((part.start, part.stop) for part in runs[0].text_and_image)
    tap = Tap(Layout(text, image, runs[0].is_joint, fast.onednn, views), hidden)
    with fast.static.tapping(tap) if fast.static else tapping(tap.attend):
        yield
    for own, maps in zip(readers, map(iter, tap.maps), strict=True):
        for reader in own:
            reader.add(tap.heads, next(maps) if reader.view else None)


def stacked(texts: Sequence[Text]) -> Text:
    pooled = [text.pooled for text in texts if text.pooled is not None]
    return Text(torch.cat([text.rows for text in texts]), torch.cat(pooled) if pooled else None)
