"""What the text encoders give the denoiser: for the prompt, for what stands in for it, and after a patch."""

from collections.abc import Callable, Hashable, Sequence
from functools import lru_cache, partial
from typing import NamedTuple

import torch

from padtone_engine.core.errors import PadtoneError
from padtone_engine.core.levels import ENCODER, INPUT
from padtone_engine.core.request import Patch
from padtone_engine.core.spans import select
from padtone_engine.core.tokens import POOLED, Clean, Lane, Reading, Selection, Tokens
from padtone_engine.models.adapter import Adapter, Ids, Text
from padtone_engine.models.checkpoints.checkpoint import Checkpoint
from padtone_engine.planning.plan import Plan
from padtone_engine.sites.patch import RowCopy

_MAX_ENCODINGS = 16
_MAX_MEANS = 4
Readings = tuple[tuple[str, Reading], ...]


class Encoded(NamedTuple):
    key: Hashable  # equal for equal texts, so that all prompts share one clean run
    text: Text
    source: str = "full"  # or clean, swap or mean
    readings: Readings | None = None  # what the encoders read for its rows; a mean has none
    is_patched: bool = False


class Texts:
    """Its caches hold for one set of weights and LoRA scales."""

    def __init__(self, model: Adapter, checkpoint: Checkpoint) -> None:
        self._model, self._checkpoint = model, checkpoint
        self._encode = lru_cache(_MAX_ENCODINGS)(partial(encode, model))
        self._means: dict[Hashable, Text] = {}

    def full(self, tokens: Tokens) -> Encoded:
        return self._read(_readings(tokens, None))

    def negative(self, plan: Plan) -> Text | None:
        if plan.tokens.negative:
            return self.full(plan.tokens.negative).text
        if not self._checkpoint.profile.is_guided(plan.settings.guidance):
            return None
        rows, pooled = self.full(plan.tokens).text
        return Text(torch.zeros_like(rows), None if pooled is None else torch.zeros_like(pooled))

    def stand_in(self, plan: Plan, patch: Patch, tick: Callable[[], None]) -> Encoded | None:
        """The text of the run that is not the full one. Zeros and masks have no such run."""
        if patch.fill:
            return self._mean(plan, tick) if patch.fill == "mean" else None
        if other := plan.tokens.swapped(patch.swap):
            return self.full(other)._replace(source="swap")
        # Either kind of clean pads has the empty prompt's pooled vector.
        return self._read(_readings(plan.tokens, patch.clean), _readings(plan.tokens, "empty"))._replace(source="clean")

    def donor(self, plan: Plan, patch: Patch, tick: Callable[[], None]) -> Encoded | None:
        """The text of the run that the patch copies from."""
        return self.full(plan.tokens) if patch.direction == "keep" else self.stand_in(plan, patch, tick)

    def base(self, plan: Plan, tick: Callable[[], None]) -> Encoded:
        """The base run's text, after the patches at the input and encoder levels."""
        tokens, patches = plan.tokens, plan.patches
        if patches and patches[0].direction == "keep" and (clean := self.stand_in(plan, patches[0], tick)):
            return clean
        removed = frozenset(row for patch in patches if patch.level == INPUT for row in select(patch.rows, tokens))
        base = self._without(tokens, removed) if removed else self.full(tokens)
        for patch in patches:
            if patch.level == ENCODER:
                copy, donor = RowCopy(patch.rows, tokens, self._model), self.donor(plan, patch, tick)
                if donor and copy.takes_everything:
                    base = donor
                else:
                    text = copy.text(base.text, donor.text if donor else None)
                    base = base._replace(key=(base.key, patch.rows, donor and donor.key), text=text, is_patched=True)
        return base

    def _without(self, tokens: Tokens, removed: Selection) -> Encoded:
        """The input level. The pooled vector reads the words that are left, closed up.

        CLIP pools at the first end token and pads with that token, so a pad in a word's place would cut off the rest.
        """
        characters = {
            character
            for lane in tokens.lanes
            for row in lane.rows_in(removed)
            if row < lane.prompt_length
            for character in range(*lane.characters[row])
            if not tokens.prompt[character].isspace()
        }

        def closed_up(lane: Lane) -> Reading:
            if POOLED in removed:
                return lane.reading("empty")
            left = zip(lane.ids, lane.characters, strict=False)
            return lane.padded([token for token, covered in left if characters.isdisjoint(range(*covered))])

        def with_pads(lane: Lane) -> Reading:
            gone = set(lane.rows_in(removed))
            return lane.padded([None if row in gone else lane.ids[row] for row in range(lane.prompt_length)])

        rows, pooled = (
            {lane.name: read(lane) for lane in lanes}
            for read, lanes in ((with_pads, tokens.lanes), (closed_up, tokens.pooled))
        )
        encoded = self._read(tuple(sorted((pooled | rows).items())), tuple(sorted((rows | pooled).items())))
        return encoded._replace(is_patched=True)

    def _mean(self, plan: Plan, tick: Callable[[], None]) -> Encoded:
        tokens = plan.tokens
        key: Hashable = plan.patch and plan.patch.mean_of, plan.settings.lengths
        if key not in self._means:
            cut = [self._checkpoint.tokenizers.cut_like(prompt, tokens) for prompt in plan.mean_prompts]
            self._means = dict(list(self._means.items())[1 - _MAX_MEANS :]) | {key: _average(self._model, cut, tick)}
        rows, pooled = self._means[key]
        if tokens.masks_pads:  # a mean of mask bits would mean nothing
            full = self.full(tokens)
            key, rows = (key, full.key), torch.cat([rows[..., :-1], full.text.rows[..., -1:]], dim=-1)
        return Encoded(key, Text(rows, pooled), "mean")

    def _read(self, readings: Readings, for_pooled: Readings | None = None) -> Encoded:
        text = self._encode(readings)
        if text.pooled is None or for_pooled in (None, readings):
            return Encoded(readings, text, readings=readings)
        return Encoded((readings, for_pooled), Text(text.rows, self._encode(for_pooled).pooled), readings=readings)


@torch.no_grad()
def check_repeatable(model: Adapter, checkpoint: Checkpoint) -> None:
    """An encoder that draws random numbers, as with dropout left on, would give plausible images that mean nothing."""
    readings = _readings(checkpoint.tokenizers.cut("", "prompt"), None)  # the fewest rows
    for first, second in zip(encode(model, readings), encode(model, readings), strict=True):
        if first is not None and second is not None and not first.allclose(second, 0, 0, equal_nan=True):
            raise PadtoneError(
                f"{checkpoint.name} encodes one prompt differently each time, so its images could not be compared. "
                "This is a fault in Padtone or in a library that it uses; please report it."
            )


def _average(model: Adapter, prompts: Sequence[Tokens], tick: Callable[[], None]) -> Text:
    sums: dict[int, torch.Tensor] = {}
    for tokens in prompts:
        tick()
        for index, part in enumerate(encode(model, _readings(tokens, None))):
            if part is not None:
                sums[index] = sums.get(index, 0) + part.float()
    return Text(*((total / len(prompts)).to(model.dtype) for total in sums.values()))


def _readings(tokens: Tokens, clean: Clean | None) -> Readings:
    return tuple({lane.name: lane.reading(clean) for lane in (*tokens.lanes, *tokens.pooled)}.items())


def encode(model: Adapter, readings: Readings) -> Text:
    return model.encode(
        {
            name: Ids(*(torch.tensor([row], dtype=torch.long, device=model.device) for row in reading))
            for name, reading in readings
        }
    )
