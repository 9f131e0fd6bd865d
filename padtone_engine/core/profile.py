"""What a model can do and its defaults, known from its configuration alone."""

from typing import Literal

from padtone_engine.core.frozen import Frozen


class Profile(Frozen):
    blocks: int
    size_unit: int  # each side must be a multiple of this
    max_side: int
    max_length: int
    samplers: tuple[str, ...]

    side: int
    length: int
    steps: int
    guidance: float | None  # None: the model takes no guidance
    sampler: str | None = None  # None: the checkpoint's own scheduler
    alpha: float | None = None  # the scale of the text encoder's built-in LoRA, if it has one

    # When the denoiser also runs a negative branch, by the guidance given.
    negative_branch: Literal["never", "above 1", "unless 1"] = "above 1"
    zero_negative: bool = False  # without a negative prompt, that branch gets zeros and not the empty prompt
    cross_attention: bool = False  # every block gets the same text, which the image never writes to

    def is_guided(self, guidance: float | None) -> bool:
        if guidance is None or self.negative_branch == "never":
            return False
        return guidance > 1 if self.negative_branch == "above 1" else guidance != 1
