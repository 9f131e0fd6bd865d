"""A prompt as the model's tokenizers cut it, and the positions that can be selected in it."""

from typing import Literal, NamedTuple

from padtone_engine.spec.frozen import Frozen

Clean = Literal["empty", "all-pads"]


class Position(NamedTuple):
    lane: str
    row: int


Selection = frozenset[Position]
POOLED = Position("pooled", 0)


class Lane(Frozen):
    """One tokenizer's rows: `prompt_length` of the prompt, then pads."""

    name: str
    tokens: tuple[str, ...]
    ids: tuple[int, ...]
    characters: tuple[tuple[int, int], ...]  # the range of the prompt that each prompt token covers
    bos: int | None
    eos: int | None
    tokens_cut: int
    empty_ids: tuple[int, ...]  # the empty prompt, unpadded
    pad_id: int

    @property
    def prompt_length(self) -> int:
        return len(self.characters)

    @property
    def truncated(self) -> bool:
        return self.tokens_cut > 0

    @property
    def pads(self) -> range:
        return range(self.prompt_length, len(self.ids))

    def clean_ids(self, clean: Clean) -> tuple[int, ...]:
        start = self.empty_ids if clean == "empty" else ()
        return start + (self.pad_id,) * (len(self.ids) - len(start))

    def clean_name(self, row: int, clean: Clean) -> str:
        """The token whose clean row stands in for `row`."""
        if clean == "all-pads" or row >= len(self.empty_ids):
            return "pad"
        return "BOS" if row == self.bos else "EOS"

    def rows_in(self, selection: Selection) -> list[int]:
        return sorted(position.row for position in selection if position.lane == self.name)


class Tokens(Frozen):
    prompt: str
    lanes: tuple[Lane, ...]
    pooled: Lane  # what the pooled vector's own encoder reads

    @property
    def positions(self) -> Selection:
        rows = frozenset(Position(lane.name, row) for lane in self.lanes for row in range(len(lane.ids)))
        return rows | {POOLED}
