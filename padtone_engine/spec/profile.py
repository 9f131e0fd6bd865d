"""What a model can do and its defaults, known from its configuration alone."""

from padtone_engine.spec.frozen import Frozen


class Profile(Frozen):
    blocks: int
    patch_pixels: int
    max_length: int
    length: int
    side: int
    steps: int
    guidance: float | None  # None: the model takes no guidance
