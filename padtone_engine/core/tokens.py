"""A prompt as the model's tokenizers cut it, and the positions that can be selected in it."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from padtone_engine.core.frozen import Frozen

Clean = Literal["empty", "all-pads"]


class Position(NamedTuple):
    lane: str
    row: int


Selection = frozenset[Position]
POOLED = Position("pooled", 0)


class Reading(NamedTuple):
    """An encoder's input."""

    ids: tuple[int, ...]
    mask: tuple[bool, ...]


class Lane(Frozen):
    """One tokenizer's rows: `prompt_length` of the prompt, then pads."""

    name: str
    first_row: int = 0  # among the denoiser's rows; lanes that are joined feature-wise have the same
    tokens: tuple[str, ...]
    ids: tuple[int, ...]
    labels: tuple[str, ...] = ()  # the prompt's tokens as people read them
    characters: tuple[tuple[int, int], ...] = ()  # the range of the prompt that each covers; empty if special
    bos: int | None = None
    eos: int | None = None
    tokens_cut: int = 0
    empty_ids: tuple[int, ...] = ()  # the empty prompt, unpadded
    empty_labels: tuple[str, ...] = ()
    pad_id: int = 0
    pads_masked: bool = False  # the denoiser cannot see the pads

    @property
    def prompt_length(self) -> int:
        return len(self.characters)

    @property
    def truncated(self) -> bool:
        return self.tokens_cut > 0

    @property
    def pads(self) -> range:
        return range(self.prompt_length, len(self.ids))

    def is_special(self, row: int) -> bool:
        """Whether the row is a start or end token or part of a chat template."""
        return row < self.prompt_length and not range(*self.characters[row])

    def reading(self, clean: Clean | None) -> Reading:
        """The prompt's, or a clean encoding's."""
        start = {None: self.ids[: self.prompt_length], "empty": self.empty_ids, "all-pads": ()}[clean]
        return self.padded(start)

    def padded(self, ids: Sequence[int | None]) -> Reading:
        """None stands for a pad. A run of pads with none marked would be no input at all."""
        rows = [*ids, *[None] * (len(self.ids) - len(ids))]
        mask = tuple(token is not None for token in rows)
        return Reading(
            tuple(self.pad_id if token is None else token for token in rows), mask if any(mask) else (True,) * len(mask)
        )

    def clean_name(self, row: int, clean: Clean) -> str:
        """The token whose clean row stands in for `row`."""
        return self.empty_labels[row] if clean == "empty" and row < len(self.empty_labels) else "pad"

    def rows_in(self, selection: Selection) -> list[int]:
        return sorted(position.row for position in selection if position.lane == self.name)


class Tokens(Frozen):
    prompt: str
    lanes: tuple[Lane, ...]
    pooled: tuple[Lane, ...] = ()  # what the pooled vector's encoders read, if the model has one
    negative: "Tokens | None" = None
    swaps: "tuple[Tokens, ...]" = ()  # the other prompts that give rows, cut to the same lengths

    @property
    def masks_pads(self) -> bool:
        return any(lane.pads_masked for lane in self.lanes)

    @property
    def rows(self) -> int:
        """How many the denoiser sees."""
        return self.lanes[-1].first_row + len(self.lanes[-1].ids)

    @property
    def pooled_cut(self) -> int:
        return max((lane.tokens_cut for lane in self.pooled), default=0)

    @property
    def positions(self) -> Selection:
        rows = frozenset(Position(lane.name, row) for lane in self.lanes for row in range(len(lane.ids)))
        return rows | {POOLED} if self.pooled else rows

    @property
    def row_labels(self) -> list[str]:
        """Where lanes share a row, the first that has a token there names it."""
        labels = ["pad"] * self.rows
        for lane in reversed(self.lanes):
            labels[lane.first_row : lane.first_row + len(lane.labels)] = lane.labels
        return labels

    def swapped(self, prompt: str | None) -> "Tokens | None":
        return next((other for other in self.swaps if other.prompt == prompt), None)

    def shortened(self, padding: str | None) -> "Tokens":
        """With at most `padding` pads in each lane: a count, or a share such as 25%."""
        if padding is None:
            return self
        lanes: dict[str, Lane] = {}
        first_rows, rows = dict[int, int](), 0
        for lane in self.lanes:
            used = max(other.prompt_length for other in self.sharing(lane))
            pads = len(lane.ids) - used
            length = used + (pads * int(padding[:-1]) // 100 if "%" in padding else min(pads, int(padding)))
            if lane.first_row not in first_rows:
                first_rows[lane.first_row], rows = rows, rows + length
            cut = {"tokens": lane.tokens[:length], "ids": lane.ids[:length], "first_row": first_rows[lane.first_row]}
            lanes[lane.name] = lane.model_copy(update=cut)
        return Tokens(
            prompt=self.prompt,
            lanes=tuple(lane for lane in lanes.values() if lane.ids),
            pooled=tuple(lanes.get(lane.name, lane) for lane in self.pooled),
        )

    def sharing(self, lane: Lane) -> list[Lane]:
        """The lanes, this one among them, that have the same rows."""
        return [other for other in self.lanes if other.first_row == lane.first_row]
