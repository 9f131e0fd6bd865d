"""Makes a request's image on a loaded model, reusing encodings and donor runs."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import lru_cache, partial

import torch
from PIL.Image import Image
from torch import Tensor

from padtone_engine.generation.patch import RowCopy
from padtone_engine.generation.runs import Run, UntouchedRun
from padtone_engine.models.adapter import Adapter, Ids, Text
from padtone_engine.spec.profile import Profile
from padtone_engine.spec.request import Patch, Settings
from padtone_engine.spec.tokens import Clean, Reading, Tokens

_MAX_ENCODINGS = 16
_MAX_DONORS = 64

_Readings = tuple[tuple[str, Reading], ...]
Report = Callable[[float], None]


class Sampler:
    """Its caches hold for one set of weights and LoRA scales."""

    def __init__(self, model: Adapter, profile: Profile, donor_budget: int) -> None:
        self._model, self._profile, self._donor_budget = model, profile, donor_budget
        self._encode = lru_cache(_MAX_ENCODINGS)(partial(_encode, model))
        self._donors: dict[tuple[Settings, _Readings], UntouchedRun] = {}  # least recently used first

    @torch.no_grad()
    def sample(self, settings: Settings, patch: Patch | None, tokens: Tokens, report: Report) -> tuple[Image, bool]:
        """The image, and whether it is blanked. `report` gets the share done before every block, and may raise."""
        if patch is None:
            return self._untouched_image(settings, tokens, None, report)
        base, donor = (None, patch.clean) if patch.direction == "replace" else (patch.clean, None)
        copy = RowCopy(patch.rows, tokens, self._model)
        if patch.level == "encoder" and copy.takes_everything:
            return self._untouched_image(settings, tokens, donor, report)

        text, donor_text = self._text(tokens, base), self._text(tokens, donor)
        pooled = copy.pooled(text, donor_text)
        if patch.level == "encoder":
            text = Text(copy.rows(text.rows, donor_text.rows), pooled)
        blocks, during = range(*patch.blocks or (0,)), range(*patch.during or (0,))
        run = self._new_run(settings, tokens)

        def before_block() -> None:
            report(run.done)

        def edit(donor_states: list[Tensor], number: int, state: Tensor) -> Tensor:
            before_block()
            return copy.rows(state, donor_states[number]) if donor_states and number in blocks else state

        with self._untouched(settings, tokens, donor) if during else nullcontext() as donor_run:
            for call, step in enumerate(run.steps):
                if donor_run and step in during:
                    run.advance(Text(text.rows, pooled), partial(edit, donor_run.states(call, before_block)))
                else:
                    run.advance(text, partial(edit, []))
        return run.image()

    def _untouched_image(
        self, settings: Settings, tokens: Tokens, clean: Clean | None, report: Report
    ) -> tuple[Image, bool]:
        with self._untouched(settings, tokens, clean) as untouched:
            return untouched.finish(lambda: report(untouched.run.done)).image()

    @contextmanager
    def _untouched(self, settings: Settings, tokens: Tokens, clean: Clean | None) -> Iterator[UntouchedRun]:
        """The full run, or a clean one. It is kept afterwards, even half done, if there is room."""
        # The ids stand for the prompt, so that all prompts share one clean run.
        key = settings.model_copy(update={"prompt": ""}), _readings(tokens, clean)
        untouched = self._donors.pop(key, None) or UntouchedRun(
            self._new_run(settings, tokens),
            self._text(tokens, clean),
            self._donor_budget,
            is_static=self._profile.cross_attention,
        )
        try:
            yield untouched
        finally:
            if untouched.reusable:
                self._donors[key] = untouched
            while (
                len(self._donors) > _MAX_DONORS
                or sum(kept.bytes_when_done for kept in self._donors.values()) > self._donor_budget
            ):
                del self._donors[next(iter(self._donors))]

    def _new_run(self, settings: Settings, tokens: Tokens) -> Run:
        negative = None
        if tokens.negative:
            negative = self._text(tokens.negative, None)
        elif self._profile.is_guided(settings.guidance):
            rows, pooled = self._text(tokens, None)
            negative = Text(torch.zeros_like(rows), None if pooled is None else torch.zeros_like(pooled))
        return Run(self._model, settings, tokens.rows, negative)

    def _text(self, tokens: Tokens, clean: Clean | None) -> Text:
        text = self._encode(_readings(tokens, clean))
        # Either kind of clean pads has the empty prompt's pooled vector.
        return Text(text.rows, self._text(tokens, "empty").pooled) if clean == "all-pads" and tokens.pooled else text


def _readings(tokens: Tokens, clean: Clean | None) -> _Readings:
    return tuple({lane.name: lane.reading(clean) for lane in (*tokens.lanes, *tokens.pooled)}.items())


def _encode(model: Adapter, readings: _Readings) -> Text:
    lanes = {}
    for name, (ids, marked) in readings:
        mask = [1] * marked + [0] * (len(ids) - marked)
        lanes[name] = Ids(torch.tensor([ids], device=model.device), torch.tensor([mask], device=model.device))
    return model.encode(lanes)
