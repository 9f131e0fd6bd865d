"""How much of a GPU's memory is set aside for work, and whether an image can be decoded whole in that."""

from collections.abc import Mapping
from typing import Any

# Left free for activations, decoding and donor runs.
_WORKING_BYTES = 5 * 10**9
_MAX_WORKING_SHARE = 0.4
# A residual block holds three at once, and the convolutions and the allocator need some more.
_DECODER_ACTIVATIONS = 3.75
# The rest must hold the autoencoder and the parts of the denoiser that are never offloaded.
_MAX_DECODING_SHARE = 0.7
_CUDA_OWN_BYTES = 10**9
_TILES = (1024, 512, 256)


def working_bytes(free: int, decoding: int) -> int:
    return max(min(_WORKING_BYTES, int(_MAX_WORKING_SHARE * free)), decoding)


def decoding_bytes(vae: Mapping[str, Any], itemsize: int, pixels: int) -> int:
    """The decoder's last level starts with the channels of the one before, at the image's full size."""
    return int(_DECODER_ACTIVATIONS * max(vae["block_out_channels"][:2]) * pixels * itemsize)


def kept_for_decoding(total: int | None, usual: int) -> int:
    """Room for an image of the model's usual size, unless the card is too small to decode that whole."""
    return usual if total is None or usual <= _MAX_DECODING_SHARE * total else 0


def choose_tile(total: int, weights: int, per_pixel: int, usual_side: int, size: tuple[int, int]) -> int | None:
    """A tile's side in pixels, or None to decode whole. The first three are in bytes.

    Tiles change the image, so this goes by total and not free memory, and a machine always makes the same choice.
    """
    working = working_bytes(total, kept_for_decoding(total, per_pixel * usual_side**2))
    pixels = max(working, total - _CUDA_OWN_BYTES - weights) // per_pixel
    if size[0] * size[1] <= pixels or max(size) <= _TILES[-1]:
        return None
    return next((side for side in _TILES if side**2 <= pixels), _TILES[-1])
