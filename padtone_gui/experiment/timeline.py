"""Undo and redo."""

from collections import deque
from typing import Generic, TypeVar

State = TypeVar("State")


class Timeline(Generic[State]):
    def __init__(self, present: State) -> None:
        self.present = present
        self.past: deque[State] = deque(maxlen=200)
        self.future: deque[State] = deque()
        self._typing = False

    def record(self, state: State, *, typing: bool = False) -> None:
        """A run of changes made by typing is undone as one."""
        if state != self.present:
            if not (typing and self._typing):
                self.past.append(self.present)
            self.present = state
            self.future.clear()
        self._typing = typing

    def undo(self) -> None:
        self._move(self.past, self.future)

    def redo(self) -> None:
        self._move(self.future, self.past)

    def _move(self, source: deque[State], target: deque[State]) -> None:
        self._typing = False
        if source:
            target.append(self.present)
            self.present = source.pop()
