"""Makes a request's image on a loaded model, reusing encodings and donor runs."""

from collections.abc import Callable
from functools import lru_cache, partial

import torch
from PIL.Image import Image
from torch import Tensor

from padtone_engine.generation.patch import RowCopy
from padtone_engine.generation.runs import Run, UntouchedRun
from padtone_engine.models.adapter import Adapter, Text
from padtone_engine.spec.request import Patch, Settings
from padtone_engine.spec.tokens import Clean, Tokens

_MAX_ENCODINGS = 16
_MAX_DONORS = 64

# The ids that the encoders read: each lane's, then the pooled vector's.
_Ids = tuple[tuple[int, ...], ...]


class Sampler:
    def __init__(self, model: Adapter, device: torch.device, donor_budget: int) -> None:
        self._model, self._device, self._donor_budget = model, device, donor_budget
        self._encode = lru_cache(_MAX_ENCODINGS)(partial(_encode, model, device))
        self._donors: dict[tuple[Settings, _Ids], UntouchedRun] = {}  # least recently used first

    @torch.inference_mode()
    def sample(self, settings: Settings, patch: Patch | None, tokens: Tokens, report: Callable[[float], None]) -> Image:
        """`report` gets the share of steps done before every block, and may raise to cancel."""
        full = _ids(tokens, None)
        if patch is None:
            return self._untouched_image(settings, full, report)
        clean = _ids(tokens, patch.clean)
        base, donor = (full, clean) if patch.direction == "replace" else (clean, full)
        copy = RowCopy(patch.rows, tokens, self._device)
        if patch.level == "encoder" and copy.takes_everything:
            return self._untouched_image(settings, donor, report)

        text, donor_text = self._encode(base), self._encode(donor)
        with_donor_pooled = Text(text.rows, copy.pooled(text.pooled, donor_text.pooled))
        if patch.level == "encoder":
            text = Text(copy.rows(text.rows, donor_text.rows), with_donor_pooled.pooled)
        blocks, during = range(*patch.blocks or (0,)), range(*patch.during or (0,))
        donor_run = self._take_donor(settings, donor) if during else None
        run = Run(self._model, settings)

        def before_block() -> None:
            report(run.steps_done / settings.steps)

        def edit(donor_states: list[Tensor], number: int, state: Tensor) -> Tensor:
            before_block()
            return copy.rows(state, donor_states[number]) if donor_states and number in blocks else state

        try:
            for step in range(settings.steps):
                if donor_run and step in during:
                    run.step(with_donor_pooled, partial(edit, donor_run.states(step, before_block)))
                else:
                    run.step(text, partial(edit, []))
        finally:
            if donor_run:
                self._keep_donor(settings, donor, donor_run)
        return run.image()

    def _untouched_image(self, settings: Settings, ids: _Ids, report: Callable[[float], None]) -> Image:
        untouched = self._take_donor(settings, ids)
        try:
            untouched.states(settings.steps - 1, lambda: report(untouched.run.steps_done / settings.steps))
        finally:
            self._keep_donor(settings, ids, untouched)
        return untouched.run.image()

    def _take_donor(self, settings: Settings, ids: _Ids) -> UntouchedRun:
        kept = self._donors.pop(_donor_key(settings, ids), None)
        return kept or UntouchedRun(self._model, settings, self._encode(ids), self._donor_budget)

    def _keep_donor(self, settings: Settings, ids: _Ids, run: UntouchedRun) -> None:
        if run.reusable:
            self._donors[_donor_key(settings, ids)] = run
        while (
            len(self._donors) > _MAX_DONORS
            or sum(kept.bytes_when_done for kept in self._donors.values()) > self._donor_budget
        ):
            del self._donors[next(iter(self._donors))]


def _donor_key(settings: Settings, ids: _Ids) -> tuple[Settings, _Ids]:
    # The ids stand for the prompt, so that all prompts share one clean run.
    return settings.model_copy(update={"prompt": ""}), ids


def _ids(tokens: Tokens, clean: Clean | None) -> _Ids:
    """The prompt's ids, or a clean encoding's. Either kind of clean pads has the empty prompt's pooled vector."""
    lanes = [lane.clean_ids(clean) if clean else lane.ids for lane in tokens.lanes]
    return *lanes, tokens.pooled.clean_ids("empty") if clean else tokens.pooled.ids


def _encode(model: Adapter, device: torch.device, ids: _Ids) -> Text:
    *lanes, pooled = (torch.tensor([row], device=device) for row in ids)
    return model.encode(lanes, pooled)
