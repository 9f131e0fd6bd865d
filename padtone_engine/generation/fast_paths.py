"""The gate before one loaded model's fast paths: it tests each between jobs, and turns off any that fails."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cached_property, partial
from typing import TypeVar

import torch

from padtone_engine.core.errors import PadtoneError
from padtone_engine.core.request import Rounding, Weights
from padtone_engine.core.result import OnProgress, Progress
from padtone_engine.generation import roundings
from padtone_engine.generation.cuda import CudaRecorder, SideStream
from padtone_engine.generation.denoising import Fast
from padtone_engine.generation.graphs import PATIENCE, Graphs
from padtone_engine.generation.isolated import Isolated
from padtone_engine.generation.rehearsal import NO_ROOM, Sampler, rehearse
from padtone_engine.generation.self_test import SelfTest
from padtone_engine.generation.static import Stage, StageError, Static, is_hooked, obstacle, stages_of
from padtone_engine.generation.verdicts import Verdict, Verdicts
from padtone_engine.models.adapter import Adapter
from padtone_engine.models.checkpoints.checkpoint import Checkpoint
from padtone_engine.models.devices import free_bytes
from padtone_engine.models.library_errors import is_out_of_memory

_Value = TypeVar("_Value")
_log = logging.getLogger(__name__)
# In the order of their tests, with the gain that each must show over those before it.
_MARGINS = {"graphs": 1.03, "overlap": 1.01, "compiled": 1.1}
_BACKEND = "inductor"
_JOBS_BEFORE_TESTING = 2  # a command that makes one image should not wait for a test
_PAUSE_AFTER_CANCEL = 60.0
_REHEARSAL_SECONDS = 1200.0
_POLL_SECONDS = 0.2
_ROOM_FOR_TESTS = 8 * 10**9  # for the rehearsal's process beside the user's work
_GRAPHS_PER_STAGE = 24


class PathFailedError(PadtoneError):
    """A fast path could not run, and is now off. The same work may succeed without it."""


def again_if_path_fails(work: Callable[[], _Value]) -> _Value:
    with suppress(PathFailedError):  # by the second try, its traceback has let go of the failed run's memory
        return work()
    return work()


class _Cancelled(BaseException):
    """Carries what `on_progress` raised past the handlers that would blame a path for it."""

    def __init__(self, error: Exception) -> None:
        self.error = error


class FastPaths:
    def __init__(self, model: Adapter, checkpoint: Checkpoint, weights: Weights, budget: int) -> None:
        self._model, self._checkpoint, self._weights, self._budget = model, checkpoint, weights, budget
        self._graphs: Graphs | None = None
        self._statics: dict[tuple[bool, bool], Static] = {}
        self._rehearsals: dict[str, Isolated] = {}
        self._without_room: set[str] = set()
        self._jobs, self._tests_due = 0, 0.0

    @contextmanager
    def running(self, rounding: Rounding | None, on_progress: OnProgress) -> Iterator[Fast]:
        """The paths for one job. They have its rounding, or this raises."""
        self._jobs += 1
        if self._jobs > _JOBS_BEFORE_TESTING and time.monotonic() >= self._tests_due and (path := self._untested()):
            self._test(path, on_progress, waits=False)
        if rounding:
            self._require(rounding, on_progress)
        fast = self._fast(rounding)
        try:
            yield fast
        except Exception as error:
            self._blame(fast, error)
            raise
        finally:
            if self._graphs is not None and self._graphs.failure:
                self._verdicts.fail("graphs", self._graphs.failure)
                self._graphs.failure = None

    def test_all(self, on_progress: OnProgress) -> dict[str, Verdict]:
        """Waits for the tests that are left. Requests that are resolved afterwards take every path that passed."""
        while path := self._untested():
            self._test(path, on_progress, waits=True)
        if self.obstacle:
            return {}
        roundings.set_compiling(self._weights, self._model.device, is_on=self._verdicts.is_on("compiled"))
        return {path: verdict for path in _MARGINS if (verdict := self._verdicts.get(path))}

    def forget_graphs(self) -> None:
        if self._graphs is not None:
            self._graphs.clear()

    def close(self) -> None:
        while self._rehearsals:
            self._rehearsals.popitem()[1].stop()
        self.forget_graphs()

    @property
    def obstacle(self) -> str | None:
        """Why the model cannot run the static way now."""
        if roundings.allowed() == "off":
            return f"{roundings.VARIABLE} is off"
        if self._model.device.type not in roundings.STATIC_DEVICES:
            return "they need CUDA"
        return self._lasting_obstacle or ("its blocks have hooks" if is_hooked(self._stages) else None)

    @cached_property
    def _lasting_obstacle(self) -> str | None:
        if why := obstacle(self._stages, self._model.device):
            _log.info("%s runs on the plain path, since %s.", self._checkpoint.name, why)
        return why

    @cached_property
    def _stages(self) -> list[Stage]:
        return stages_of(self._model)

    @cached_property
    def _verdicts(self) -> Verdicts:
        return roundings.verdicts_for(self._weights, self._model.device)

    @cached_property
    def _side(self) -> SideStream:
        return SideStream(self._model.device)

    def _fast(self, rounding: Rounding | None) -> Fast:
        if self.obstacle:
            return Fast(onednn=rounding == "onednn")
        compiles = rounding == "compiled"
        # Compiled blocks were timed inside graphs, even if graphs alone gain nothing.
        replays = self._is_equal("graphs") if compiles else self._verdicts.is_on("graphs")
        overlaps = self._verdicts.is_on("overlap") and "overlap" not in self._without_room
        static = self._static(replays=replays, compiles=compiles) if replays or compiles else None
        return Fast(rounding == "onednn", static, self._side if overlaps else None)

    def _static(self, *, replays: bool, compiles: bool) -> Static:
        attempting = self._verdicts.attempting
        if self._graphs is None:
            recorder, most = partial(CudaRecorder, self._model.device), _GRAPHS_PER_STAGE * len(self._stages)
            self._graphs = Graphs(recorder, most, partial(attempting, "graphs"))
        if (replays, compiles) not in self._statics:
            graphs, backend = self._graphs if replays else None, _BACKEND if compiles else None
            self._statics[replays, compiles] = Static(self._stages, graphs, backend, partial(attempting, "compiled"))
        return self._statics[replays, compiles]

    def _is_equal(self, path: str) -> bool:
        verdict = self._verdicts.get(path)
        return verdict is not None and verdict.is_equal

    def _require(self, rounding: Rounding, on_progress: OnProgress) -> None:
        """Work that began elsewhere, or before an upgrade, may ask for a path that is untested here."""
        weights, device = self._weights, self._model.device
        why = None if roundings.allowed() == "all" else f"{roundings.VARIABLE} is {roundings.allowed()}"
        if rounding == "compiled" and not (why := why or self.obstacle):
            while self._verdicts.get(rounding) is None and (path := self._untested()):
                self._test(path, on_progress, waits=True)
        if not why:
            verdict = roundings.verdict_on(rounding, weights, device)
            if verdict and verdict.is_equal:
                return
            why = "its self-test failed" if verdict else "its self-test could not run"
        _log.warning("The fast path %r cannot run, since %s.", rounding, why)
        if rounding == "compiled":
            roundings.set_compiling(weights, device, is_on=False)
        raise PathFailedError(
            f"This work began on the fast path {rounding!r}, which cannot run now, since {why}. One comparison never "
            f"mixes two paths. What is done is kept; to make it all on the plain path, set {roundings.VARIABLE}=exact."
        )

    def _blame(self, fast: Fast, error: Exception) -> None:
        """Turns off the paths that may have caused it. An edit's error and a cancel are none of theirs."""
        static, reason = fast.static, f"{type(error).__name__}: {error}"
        graphs = static.graphs if static else None
        if is_out_of_memory(error):
            if graphs or fast.decoding or self._rehearsals:  # they hold memory that the plain path can use
                while self._rehearsals:
                    self._rehearsals.popitem()[1].stop()
                _log.warning("Graphs and overlapped decoding are off until the model is loaded again: %s", reason)
                self._without_room |= set(_MARGINS)
                if graphs is not None:
                    graphs.stop()
                raise PathFailedError("A fast path ran out of memory, and is now off. Try again.") from error
            return
        # CUDA reports a fault at some later call, so it could be any path's.
        is_fault = any(isinstance(one, torch.AcceleratorError) for one in (error, error.__cause__))
        if is_fault and fast.decoding:
            self._verdicts.fail("overlap", reason)
        if static and (is_fault or isinstance(error, StageError)):
            self._verdicts.fail("compiled" if static.backend else "graphs", reason)
            if static.backend:
                roundings.set_compiling(self._weights, self._model.device, is_on=False)
            if not is_fault:  # after a fault, only a new process can use the device
                raise PathFailedError("A fast path failed, and is now off. Try again.") from error

    def _untested(self) -> str | None:
        if self.obstacle:
            return None
        may_compile = roundings.may_compile(self._checkpoint, self._weights, self._model.device)
        paths = [path for path in _MARGINS if path != "compiled" or (may_compile and self._is_equal("graphs"))]
        if self._graphs is not None and self._graphs.is_stopped:
            paths = ["overlap"]
        return next((one for one in paths if one not in self._without_room and not self._verdicts.get(one)), None)

    def _test(self, path: str, on_progress: OnProgress, *, waits: bool) -> None:
        """It ends in a verdict, unless the test is cancelled, lacks memory, or is still being rehearsed."""

        def report(done: float) -> None:
            try:
                on_progress(Progress("Testing a faster path", done))
            except Exception as error:
                raise _Cancelled(error) from None

        test = SelfTest(self._model, self._checkpoint, self._budget, report)
        self._tests_due = time.monotonic() + _PAUSE_AFTER_CANCEL
        try:
            if path not in self._rehearsals:
                self._begin(path, test)
            while path in self._rehearsals and self._rehearsals[path].ending() is None and waits:
                report(0.0)
                time.sleep(_POLL_SECONDS)
            self._conclude(path, test)
        except _Cancelled as cancelled:
            raise cancelled.error from None
        except Exception as error:
            _log.info("The self-test of the fast path %r did not finish.", path, exc_info=error)
            if is_out_of_memory(error):
                self._without_room.add(path)
            else:
                self._verdicts.fail(path, f"{type(error).__name__}: {error}")
        self._tests_due = 0.0

    def _begin(self, path: str, test: SelfTest) -> None:
        device = self._model.device
        if free_bytes(device) < _ROOM_FOR_TESTS:
            raise MemoryError("There is too little free memory for it.")
        if path != "overlap":
            test.outputs(Fast(static=(sampler := Sampler(self._stages))))
            torch.cuda.empty_cache()  # for the other process
            call = sampler.shapes(), device, CudaRecorder, _BACKEND if path == "compiled" else None
            self._rehearsals[path] = Isolated(_REHEARSAL_SECONDS, rehearse, *call)

    def _conclude(self, path: str, test: SelfTest) -> None:
        if path in self._rehearsals:
            if (ending := self._rehearsals[path].ending()) is None:
                return
            if ending.status == NO_ROOM:
                raise MemoryError("Its rehearsal ran out of memory.")
            if ending.status:
                raise RuntimeError(f"Its rehearsal ended with status {ending.status}: {ending.output[-1500:]}")
        with self._verdicts.attempting(path):
            verdict = self._trial(path, test)
        self._verdicts.put(path, verdict)

    def _trial(self, path: str, test: SelfTest) -> Verdict:
        usual = self._fast(None)
        if path == "overlap":
            candidate = replace(usual, decoding=self._side)
        else:
            candidate = replace(usual, static=self._static(replays=True, compiles=path == "compiled"))
        with self._recording_at_once():
            return test.verdict(usual, candidate, _MARGINS[path], is_exact=path != "compiled")

    @contextmanager
    def _recording_at_once(self) -> Iterator[None]:
        """Graphs that fail fall back silently, which must not pass for a success."""
        graphs = self._static(replays=True, compiles=False).graphs
        assert graphs is not None
        graphs.clear()
        graphs.patience, was_stopped = 0, graphs.is_stopped
        try:
            yield
        finally:
            graphs.patience = PATIENCE
            graphs.clear()
        if graphs.is_stopped and not was_stopped:
            failure, graphs.failure = graphs.failure, None
            raise (
                RuntimeError(f"Recording failed with {failure}")
                if failure
                else MemoryError("There is no room for the graphs.")
            )
