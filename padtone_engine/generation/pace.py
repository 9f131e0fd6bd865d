"""Chooses how many runs share a call of the denoiser."""

from padtone_engine.generation import products
from padtone_engine.generation.sampler import Way
from padtone_engine.models.adapter import Adapter
from padtone_engine.spec.profile import Profile
from padtone_engine.spec.request import Settings

_SMALL_PARAMETERS = 5 * 10**7
# The pixels in a batch that fill a device. Beyond them a batch gains nothing and takes memory.
_FILLING_PIXELS = {"small on a CPU": 16 * 64**2, "small": 64 * 64**2, "cross-attention": 8 * 512**2}
_BYTES_PER_PIXEL = 6000  # of a large UNet's activations, with guidance
_MAX_BATCH = 64
_DECODED_TOGETHER = 4  # more outgrow the cache


class Pace:
    def __init__(self, model: Adapter, profile: Profile, free_bytes: int) -> None:
        is_small = sum(weight.numel() for weight in model.denoiser.parameters()) <= _SMALL_PARAMETERS
        self._is_small, self._has_products = is_small, products.helps(model.device, model.dtype)
        is_cuda = model.device.type == "cuda"
        if is_small:
            self._pixels = _FILLING_PIXELS["small" if is_cuda else "small on a CPU"]
        else:  # one image fills a CPU, and a large MM-DiT's fills a GPU
            self._pixels = min(_FILLING_PIXELS["cross-attention"], free_bytes // _BYTES_PER_PIXEL) * (
                is_cuda and profile.cross_attention
            )

    def batch(self, settings: Settings) -> int:
        return max(1, min(_MAX_BATCH, self._pixels // (settings.width * settings.height)))

    def way(self, settings: Settings, images: int) -> Way:
        """A small model's single image keeps torch's own products, and so equals the stock pipeline's exactly."""
        batch = min(self.batch(settings), images)
        return Way(
            batch=batch,
            fast=self._has_products and (batch > 2 or not self._is_small),
            decoded_together=min(batch, _DECODED_TOGETHER) if self._is_small else 1,
        )


def task_size(settings: Settings) -> int:
    """How many images of a long job to ask for at once: enough for a batch, and little to lose to an interruption."""
    return min(max(_FILLING_PIXELS["cross-attention"] // (settings.width * settings.height), 4), 32)
