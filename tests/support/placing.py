"""Forces a placement, and stands in for a GPU's second stream."""

from dataclasses import replace

from padtone_engine.generation import model_cache
from padtone_engine.models import placement, prefetching


def force(monkeypatch, wanted):
    """The next model to load is placed as `wanted`, or without prefetching if that cannot start."""

    def plan(*_, may_prefetch):
        return wanted if may_prefetch else replace(wanted, prefetches=False)

    monkeypatch.setattr(model_cache, "gpu_room", lambda _: 1)
    monkeypatch.setattr(placement, "plan_placement", plan)


class HostileStream(prefetching.CopyStream):
    """A copy spoils its target at once, and arrives only when it is waited for."""

    def __init__(self, device):
        super().__init__(device)
        self.pending = []

    def start(self, target, source):
        target.fill_(255)
        self.pending.append((target, source))

    def wait(self):
        while self.pending:
            super().start(*self.pending.pop(0))
