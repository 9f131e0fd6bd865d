"""Links the strip, the inspector and the attention tab: whose maps are on show, and how they are got."""

from dataclasses import dataclass, replace
from functools import lru_cache

from PySide6.QtCore import QObject, Signal

from padtone_engine.core.attention import MAX_DETAIL_BYTES, Attention, Flow, Focus
from padtone_engine.core.result import Result
from padtone_engine.core.tokens import Selection
from padtone_engine.jobs.client import Priority
from padtone_engine.jobs.generating import CaptureAttention
from padtone_engine.jobs.replies import AttentionMaps
from padtone_engine.jobs.stored import ReadAttention
from padtone_engine.statistics.attention import AttentionView, Scale
from padtone_gui.engine.job_handle import JobHandle
from padtone_gui.experiment.controller import Controller

_KEPT_BYTES = 2 * MAX_DETAIL_BYTES
_MAX_KEPT = 32


@dataclass(frozen=True)
class AttentionChoice:
    result: Result | None = None
    other: Result | None = None  # the one that it is compared with
    flow: Flow = "image-to-text"
    block: int | None = None
    head: int | None = None
    step: int | None = None
    scale: Scale = "words"
    selected: Selection = frozenset()
    pointed: Selection = frozenset()  # under the pointer, which goes before what is selected
    patch: tuple[int, int] | None = None
    is_wanted: bool = False  # the user is looking at attention, so missing maps are worth a run


class AttentionLink(QObject):
    changed = Signal()
    pointed = Signal()  # only the rows under the pointer changed

    def __init__(self, controller: Controller) -> None:
        super().__init__(controller)
        self._controller = controller
        self.choice = AttentionChoice()
        self._kept: dict[tuple[str, Focus], Attention] = {}
        self._views: dict[tuple[str, Focus, int | None], AttentionView] = {}
        self._problems: dict[tuple[str, Focus], str] = {}
        self._not_stored: set[str] = set()
        self._asked: tuple[str, Focus] | None = None
        self._reading = JobHandle(controller.analyst, self, self._accept)
        self._making = JobHandle(controller.generator, self, self._accept, Priority.ATTENTION)
        self._reading.failed.connect(self._fail)
        self._making.failed.connect(self._fail)

    def choose(self, **changes: object) -> None:
        if all(
            getattr(self.choice, name) is value
            or (not isinstance(value, Result) and getattr(self.choice, name) == value)
            for name, value in changes.items()
        ):
            return
        self.choice = replace(self.choice, **changes)  # type: ignore[arg-type]
        if changes.keys() == {"pointed"}:
            self.pointed.emit()
        else:
            self._problems.clear()
            self._fetch()

    def cancel(self) -> None:
        if self._making.activity:
            self._making.cancel()
            self._fail("Cancelled.")

    @property
    def view(self) -> AttentionView | None:
        return self.view_of(self.choice.result)

    @property
    def mean(self) -> Attention | None:
        result = self.choice.result
        return self._kept.get((result.request.key, Focus())) if result else None

    @property
    def status(self) -> str:
        """Why there is no view."""
        if self.choice.result is None:
            return "Choose an image that is up to date to see its attention."
        return next(
            iter(self._problems.values()),
            "Capturing attention…" if self._asked else "Open the Attention tab to capture this image's maps.",
        )

    def view_of(self, result: Result | None) -> AttentionView | None:
        if (
            result is None
            or (focus := self._focus(result)) is None
            or (attention := self._kept.get((result.request.key, focus))) is None
        ):
            return None
        key = result.request.key, focus, self.choice.step
        if key not in self._views or self._views[key].result is not result:
            self._views = dict(list(self._views.items())[-1:]) | {
                key: AttentionView(result, attention, self.choice.step)
            }
        return self._views[key]

    def rows(self, view: AttentionView) -> list[int]:
        """With nothing pointed at or selected, the pads."""
        rows = view.rows_of(self.choice.pointed) or view.rows_of(self.choice.selected)
        return rows or [row for row, part in enumerate(view.parts) if part == "pads"] or [0]

    def _focus(self, result: Result) -> Focus | None:
        """Finer detail needs the mean maps first, whose size says how many steps can be held at once."""
        choice, mean = self.choice, self._kept.get((result.request.key, Focus()))
        steps = None
        if choice.step is not None:
            if mean is None:
                return None
            count = max(1, MAX_DETAIL_BYTES // mean.maps.nbytes)
            first = choice.step - choice.step % count
            steps = first, max(min(first + count, result.request.settings.steps), choice.step + 1)
        return _focus(choice.flow, choice.block, choice.head, steps)

    def _fetch(self) -> None:
        choice, workspace = self.choice, self._controller.workspace
        needs = [
            (result, focus)
            for result in (choice.result, choice.other)
            if result
            for focus in (Focus(), self._focus(result))
            if focus
        ]
        missing = [
            (result, focus)
            for result, focus in needs
            if (result.request.key, focus) not in self._kept.keys() | self._problems.keys()
        ]
        need = (missing[0][0].request.key, missing[0][1]) if missing else None
        if need != self._asked:
            self._asked = None
            self._reading.cancel()
            self._making.cancel()
            if need:
                (result, focus), key = missing[0], need[0]
                if focus == Focus() and key not in self._not_stored:
                    self._asked = need
                    self._reading.start(ReadAttention(workspace, key))
                elif choice.is_wanted or (self._controller.live and self._controller.board.has(result.options)):
                    self._asked = need
                    self._making.start(CaptureAttention(workspace, ((result.options, key),), focus))
        self.changed.emit()

    def _accept(self, maps: AttentionMaps) -> None:
        key, attention = maps.key, maps.attention
        self._asked = None
        if attention is None:
            self._not_stored = {key}.union(
                one.request.key
                for one in (self.choice.result, self.choice.other)
                if one and one.request.key in self._not_stored
            )
        else:
            self._not_stored.discard(key)
            self._kept[key, attention.focus] = attention
            self._trim()
        self._fetch()

    def _fail(self, message: str) -> None:
        if self._asked:
            self._problems[self._asked], self._asked = message, None
        self._fetch()

    def _trim(self) -> None:
        shown = [one for one in (self.choice.result, self.choice.other) if one]
        needed = {(one.request.key, focus) for one in shown for focus in (Focus(), self._focus(one))}
        for key in [key for key in self._kept if key not in needed]:
            size = sum((kept.maps if kept.by_step is None else kept.by_step).nbytes for kept in self._kept.values())
            if size > _KEPT_BYTES or len(self._kept) > _MAX_KEPT:
                del self._kept[key]


@lru_cache(maxsize=8)
def _focus(flow: Flow, block: int | None, head: int | None, steps: tuple[int, int] | None) -> Focus:
    return Focus(flow=flow, block=block, head=head, steps=steps)
