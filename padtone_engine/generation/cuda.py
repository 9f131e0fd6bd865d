"""All that the fast paths ask of CUDA itself. Tests put stand-ins in the place of these two classes."""

from collections.abc import Callable
from typing import TypeVar

import torch

_Value = TypeVar("_Value")


class SideStream:
    def __init__(self, device: torch.device, priority: int = 0) -> None:
        self._device, self._stream = device, torch.cuda.Stream(device, priority)

    def start(self, work: Callable[[], _Value]) -> _Value:
        """It follows all work so far, and runs beside later work. Keep its inputs until `join`, and read only then."""
        self._stream.wait_stream(torch.cuda.current_stream(self._device))
        with torch.cuda.device(self._device), torch.cuda.stream(self._stream):
            return work()

    def join(self) -> None:
        torch.cuda.current_stream(self._device).wait_stream(self._stream)


class CudaRecorder:
    """Its graphs share a pool. They leave nothing in it between replays, so they can replay in any order."""

    def __init__(self, device: torch.device) -> None:
        # torch hands out each priority's streams in a cycle. A graph keeps its stream's cuBLAS workspace, so that
        # stream must never be one that decodes or prefetches beside a replay.
        self._device, self._side, self._pool = device, SideStream(device, priority=-1), torch.cuda.graph_pool_handle()

    def record(self, work: Callable[[], None]) -> Callable[[], None]:
        graph = torch.cuda.CUDAGraph()

        def capture() -> None:
            work()  # the libraries make their workspaces and plans for this stream
            # torch.cuda.graph would empty the allocator's cache for every block. Another thread may be scoring.
            graph.capture_begin(pool=self._pool, capture_error_mode="thread_local")
            try:
                work()
            finally:
                graph.capture_end()

        try:
            self._side.start(capture)
        finally:
            self._side.join()
        return graph.replay

    def wait(self) -> None:
        torch.cuda.current_stream(self._device).synchronize()
