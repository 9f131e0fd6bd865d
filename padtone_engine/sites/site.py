"""A site names one place in one run. A patch, a mask, a capture and a plug-in's edit are each a function at sites."""

from collections.abc import Callable, Iterable
from enum import Enum, auto
from typing import Any, NamedTuple, TypeVar

from padtone_engine.core.spans import select
from padtone_engine.core.tokens import Selection, Tokens

_Value = TypeVar("_Value")


class Place(Enum):
    """Each says what a function there takes and returns."""

    ENCODER_LAYER = auto()  # a text encoder's hidden state, [1, row, feature]; it is only read
    POOLED = auto()  # the pooled vector at a step, or None
    BLOCK_TEXT = auto()  # the text that enters a block, [1, row, feature]
    HIDDEN_ROWS = auto()  # a flag for each row that nothing in a block may attend to, or None
    ATTENTION = auto()  # the `Reader`s of a block's attention, as a tuple


class Site(NamedTuple):
    place: Place
    run: str  # full, clean, swap or mean: the text that the run starts from
    tokens: Tokens  # of the prompt
    step: int | None = None
    block: int | None = None
    call: int | None = None  # of the denoiser; some samplers make two in a step
    lane: str | None = None
    layer: int | None = None

    def rows(self, span: str) -> list[int]:
        """The rows of a block's text that the span covers."""
        return denoiser_rows(select(span, self.tokens), self.tokens)


class Hook(NamedTuple):
    """A function, and the sites where it runs. It never changes its argument in place."""

    place: Place
    function: Callable[[Any, Site], Any]
    steps: range | None = None  # None: all
    blocks: range | None = None

    def runs_at(self, place: Place, step: int | None, block: int | None) -> bool:
        return (
            place is self.place
            and (self.steps is None or step in self.steps)
            and (self.blocks is None or block in self.blocks)
        )


def apply_hooks(hooks: Iterable[Hook], value: _Value, site: Site) -> _Value:
    """In their order, each on what the one before returned."""
    for hook in hooks:
        if hook.runs_at(site.place, site.step, site.block):
            value = hook.function(value, site)
    return value


def denoiser_rows(selection: Selection, tokens: Tokens) -> list[int]:
    return sorted({lane.first_row + row for lane in tokens.lanes for row in lane.rows_in(selection)})
