"""The levels at which text can be patched, and what sets each apart."""

from typing import Final, Literal, NamedTuple

Level = Literal["encoder", "diffusion", "input"]
INPUT: Final = "input"
ENCODER: Final = "encoder"
DIFFUSION: Final = "diffusion"


class LevelTraits(NamedTuple):
    order: int  # patches act in this order, whatever order they are given in
    place: str  # where its sites are, in words; {blocks} and {steps} stand for the windows
    help: str
    # Its sites are the denoiser's blocks at each step. It thus takes windows, and its donor is a second run.
    in_denoiser: bool = False
    # Its sites hold rows, so clean pads, a fill or a swap can stand in for them. Token ids just become the pad id.
    takes_stand_in: bool = True


LEVELS: dict[Level, LevelTraits] = {
    INPUT: LevelTraits(
        order=0,
        place="before the text encoder",
        help="Swap the token ids for the pad id before the encoder, which removes the word itself.",
        takes_stand_in=False,
    ),
    ENCODER: LevelTraits(
        order=1,
        place="at the text encoder's output",
        help="Patch once, on the text encoder's output (the paper's ITE).",
    ),
    DIFFUSION: LevelTraits(
        order=2,
        place="before {blocks}, at {steps}",
        help="Patch before the chosen blocks at the chosen steps (the paper's IDP).",
        in_denoiser=True,
    ),
}
# The two that the paper compares.
PAPER_LEVELS: tuple[Level, ...] = (ENCODER, DIFFUSION)
