"""Decodes finished runs, on a second stream while others are still being denoised if there is one."""

from collections.abc import Sequence
from functools import partial

from torch import Tensor

from padtone_engine.generation.cuda import SideStream
from padtone_engine.generation.runs import Run, decode


class Decoder:
    """The same runs share a call with or without the stream, so the pixels are the same."""

    def __init__(self, runs: Sequence[Run], together: int, side: SideStream | None) -> None:
        self._waiting = [runs[start : start + together] for start in range(0, len(runs), together)]
        self._side = side if len(self._waiting) > 1 else None
        self._pixels: dict[Run, Tensor] = {}

    def __enter__(self) -> "Decoder":
        return self

    def __exit__(self, *_: object) -> None:
        """Even after a cancel, the stream must be done with the latents before they are freed."""
        if self._side:
            self._side.join()

    def start_finished(self) -> None:
        if self._side:
            for batch in [one for one in self._waiting if all(run.calls_done == len(run.steps) for run in one)]:
                self._waiting.remove(batch)
                self._pixels.update(zip(batch, self._side.start(partial(decode, batch)), strict=True))

    def pixels(self, run: Run) -> Tensor:
        """Ask once for each run, after the scope has ended."""
        if run not in self._pixels:
            batch = next(one for one in self._waiting if run in one)
            self._pixels.update(zip(batch, decode(batch), strict=True))
        return self._pixels.pop(run)
