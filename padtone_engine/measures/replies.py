"""A judge's own answers to one question about stored images. The workspace keeps them."""

import json
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError, Future, wait

import psutil
import torch

from padtone_engine.core.errors import OutOfMemoryError, PadtoneError
from padtone_engine.core.measures import Region
from padtone_engine.core.result import OnProgress, Progress
from padtone_engine.core.scorers import Source
from padtone_engine.measures.instruments import cropped
from padtone_engine.measures.judge import Judge
from padtone_engine.models.devices import choose_device, gpu_room
from padtone_engine.models.library_errors import is_out_of_memory
from padtone_engine.workspace.index import digest
from padtone_engine.workspace.measurements import Measurement, Slot, add_measurements, read_measurements
from padtone_engine.workspace.store import Workspace

_POLL_SECONDS = 0.1
_SPARE_GPU_BYTES = 8 * 2**30  # the model needs more while it runs than it holds between images


def reply_id(source: Source, question: str, region: Region | None) -> str:
    return digest(json.dumps((source.id, "reply", question, region and [float(edge) for edge in region])))[:32]


class _Fetching:
    """Gets a judge's files on a thread, since a file whose download was interrupted would start again from nothing."""

    def __init__(self, judge: Judge) -> None:
        self.is_wanted = True
        self._progress = Progress("Reading the judge's files")
        self._source = Future[Source]()
        threading.Thread(target=self._fetch, args=(judge,), daemon=True).start()

    @property
    def has_failed(self) -> bool:
        return self._source.done() and self._source.exception() is not None

    def source(self, on_progress: OnProgress) -> Source:
        """What `on_progress` raises ends only the waiting."""
        while not wait([self._source], _POLL_SECONDS).done:
            on_progress(self._progress)
        return self._source.result()

    def _fetch(self, judge: Judge) -> None:
        try:
            self._source.set_result(judge.fetch(self._note))
        except Exception as error:  # `source` raises it
            self._source.set_exception(error)

    def _note(self, progress: Progress) -> None:
        if not self.is_wanted:
            raise CancelledError
        self._progress = progress


class Replier:
    """It loads the judge's weights for the first answer that is not stored, and then keeps them."""

    def __init__(self, name: str, on_progress: OnProgress) -> None:
        on_progress(Progress("Opening the judge"))
        self.judge = Judge(name)
        self._fetching = _Fetching(self.judge)
        self.device: torch.device | None = None  # once it is loaded

    @property
    def is_spoilt(self) -> bool:
        """Whether it has to be opened again."""
        return self._fetching.has_failed or self.judge.changed_file() is not None

    def source(self, on_progress: OnProgress) -> Source:
        return self._fetching.source(on_progress)

    def close(self) -> None:
        """Stops a download."""
        self._fetching.is_wanted = False

    def replies(
        self,
        workspace: Workspace,
        keys: Sequence[str],
        question: str,
        region: Region | None,
        device: str | None,
        on_progress: OnProgress,
    ) -> Iterator[dict[str, Measurement]]:
        """By the images' keys: first the stored ones, and then a batch at a time. `device` is the image model's."""
        source = self.source(on_progress)
        asked, stored = reply_id(source, question, region), read_measurements(workspace, keys)
        known = {key: stored[Slot(key, asked)] for key in keys if Slot(key, asked) in stored}
        yield known
        lacking, lost = [key for key in keys if key not in known], 0
        if not lacking:
            return
        try:
            self._load(device, on_progress)
            for start in range(0, len(lacking), self.judge.batch):
                on_progress(Progress("Asking", start / len(lacking)))
                batch = lacking[start : start + self.judge.batch]
                images = {key: cropped(image, region) for key in batch if (image := workspace.image(key))}
                lost += len(batch) - len(images)
                replies = zip(images, self.judge.replies(list(images.values()), question), strict=True)
                found = {key: Measurement(reply.probability, reply.text) for key, reply in replies}
                add_measurements(workspace, {Slot(key, asked): one for key, one in found.items()})
                yield found
        except Exception as error:
            if not is_out_of_memory(error):
                raise
            raise OutOfMemoryError(f"The judge {source.label} ran out of memory. Choose a smaller one.") from error
        if lost:
            raise PadtoneError(f"The workspace no longer has {lost} of these images. Press Generate, then try again.")

    def _load(self, name: str | None, on_progress: OnProgress) -> None:
        if self.device is not None:
            return
        on_progress(Progress("Loading the judge"))
        device, size = choose_device(name), self.judge.weight_bytes
        if not _has_ample_room(device, size):
            device = torch.device("cpu")
            # There it runs in float32, and judges come in 16 bits. If memory ran out, the system might end any process.
            if 2 * size > (free := psutil.virtual_memory().available):
                raise PadtoneError(
                    f"This judge needs about {2 * size / 1e9:.1f} GB of main memory, and "
                    f"{free / 1e9:.1f} GB is free. Choose a smaller one."
                )
        self.judge.load(device)
        self.device = device


def _has_ample_room(device: torch.device, weight_bytes: int) -> bool:
    try:
        room = gpu_room(device)
    except RuntimeError as error:  # even asking takes some of its memory
        if not is_out_of_memory(error):
            raise
        return False
    return room is not None and room >= 1.5 * weight_bytes + _SPARE_GPU_BYTES
