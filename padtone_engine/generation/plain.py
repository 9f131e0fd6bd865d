"""The method, run the plain way: one image, whole runs and no cache. Every faster way is tested equal to this."""

from collections.abc import Callable, Sequence

import torch

from padtone_engine.generation.denoising import Fast, denoise
from padtone_engine.generation.runs import Run
from padtone_engine.generation.texts import Texts
from padtone_engine.models.adapter import Adapter
from padtone_engine.models.checkpoints.checkpoint import Checkpoint
from padtone_engine.planning.plan import Plan
from padtone_engine.sites.patch import BlockPatch, Donor, RowCopy, in_blocks
from padtone_engine.sites.site import Hook


class PlainExecutor:
    """The patches at the input and the encoder are in the text that the base run starts from."""

    def __init__(self, model: Adapter, checkpoint: Checkpoint, plan: Plan, report: Callable[[float], None]) -> None:
        self._blocks, self._report, self._done = model.blocks(plan.tokens.rows), report, 0.0
        texts = Texts(model, checkpoint)

        self.start = texts.base(plan, self._tick)
        self.base = Run(model, checkpoint.profile, plan, self.start, texts.negative(plan))
        self._donors: list[Run] = []
        for patch in in_blocks(plan.patches):
            donor = None
            if text := texts.donor(plan, patch, self._tick):  # zeros and masks have none
                donor, run = Donor(text.text), Run(model, checkpoint.profile, plan, text, texts.negative(plan))
                run.hooks.append(donor.hook)
                self._donors.append(run)
            self.base.hooks += BlockPatch(patch, RowCopy(patch.rows, plan.tokens, model), donor).hooks

    @torch.no_grad()
    def run(self, hooks: Sequence[Hook], *, fast: Fast, steps: int | None = None) -> Run:
        """`hooks` act in the base run, after its patches. `steps` stops it early."""
        self.base.hooks += hooks
        calls = [step for step in self.base.steps if steps is None or step < steps]
        for call in range(len(calls)):
            self._done = call / len(calls)
            for run in (*self._donors, self.base):
                denoise([run], self._blocks, self._tick, fast=fast)
        return self.base

    def _tick(self) -> None:
        self._report(self._done)
