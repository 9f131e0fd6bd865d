"""Chooses how many runs share a call of the denoiser."""

from padtone_engine.core.profile import Profile
from padtone_engine.core.request import Settings
from padtone_engine.generation.caching import Execution
from padtone_engine.models.adapter import Adapter

_SMALL_PARAMETERS = 5 * 10**7
# The pixels in a batch that fill a device. Beyond them a batch gains nothing and takes memory.
_FILLING_PIXELS = {
    "small on a CPU": 16 * 64**2,
    "small": 64 * 64**2,
    "cross-attention": 8 * 512**2,
    "joint": 2 * 512**2,
}
# A large model's activations, with guidance and room to spare.
_BYTES_PER_PIXEL = 6000
_BYTES_PER_JOINT_ROW = 10**6
_MAX_BATCH = 64
_DECODED_TOGETHER = 4  # more outgrow the cache


class Batching:
    def __init__(self, model: Adapter, profile: Profile, free_bytes: int) -> None:
        self._is_small = sum(weight.numel() for weight in model.denoiser.parameters()) <= _SMALL_PARAMETERS
        self._free_bytes = free_bytes
        self._is_cuda, self._is_joint = model.device.type == "cuda", not profile.cross_attention

    def batch(self, settings: Settings) -> int:
        pixels = settings.width * settings.height
        if self._is_small:
            count = _FILLING_PIXELS["small" if self._is_cuda else "small on a CPU"] // pixels
        elif not self._is_cuda:
            count = 1  # one image fills a CPU
        else:
            filling, each = _FILLING_PIXELS["cross-attention"], _BYTES_PER_PIXEL * pixels
            if self._is_joint:
                filling, each = _FILLING_PIXELS["joint"], each + _BYTES_PER_JOINT_ROW * sum(settings.lengths)
            count = min(filling // pixels, self._free_bytes // each)
        return max(1, min(_MAX_BATCH, count))

    def execution(self, settings: Settings, images: int) -> Execution:
        """A single image shares no call with its donor, so that its laws hold exactly."""
        batch = min(self.batch(settings), images)
        return Execution(batch=batch, decoded_together=min(batch, _DECODED_TOGETHER) if self._is_small else 1)


def task_size(settings: Settings) -> int:
    """How many images of a long job to ask for at once: enough for a batch, and little to lose to an interruption."""
    return min(max(_FILLING_PIXELS["cross-attention"] // (settings.width * settings.height), 4), 32)
