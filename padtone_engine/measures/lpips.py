"""The learned perceptual distance between two images, with AlexNet. It refuses to load without trained weights."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from PIL.Image import Image, Resampling
from torch import Tensor

from padtone_engine.core.errors import PadtoneError
from padtone_engine.core.scorers import Source
from padtone_engine.measures.extractors import require_when_offline, vision_library
from padtone_engine.models.library_errors import library_errors

_SMALLEST_SIDE = 31  # below it, AlexNet's second pooling has no input


class Lpips:
    source = Source(label="LPIPS (AlexNet)", id="torchmetrics lpips alex")

    def __init__(self, device: torch.device) -> None:
        url = vision_library("torchvision.models").AlexNet_Weights.DEFAULT.url
        metric_class = vision_library("torchmetrics.image.lpip").LearnedPerceptualImagePatchSimilarity
        folder = Path(torch.hub.get_dir()) / "checkpoints"
        try:
            require_when_offline(url, folder)
        except PadtoneError as error:
            raise PadtoneError(f"Cannot load LPIPS: {error}.") from error
        with library_errors(f"Cannot load LPIPS. Put {url} in {folder}. Fetching or reading it failed: "):
            self._network = metric_class(net_type="alex").net
        self._network.to(device)
        self._device = device

    @torch.inference_mode()
    def distances(self, images: Sequence[Image], others: Sequence[Image]) -> list[float]:
        """Pair by pair, since pairs differ in size and one large pair fills a processor."""
        values = []
        for image, other in zip(images, others, strict=True):
            if image.size != other.size:
                raise PadtoneError(f"LPIPS compares images of one size, and these are {image.size} and {other.size}.")
            values.append(float(self._network(self._pixels(image), self._pixels(other), normalize=True)))
        if not np.isfinite(values).all():
            raise PadtoneError("LPIPS gave NaN or infinite distances. Its weights may be damaged.")
        return values

    def _pixels(self, image: Image) -> Tensor:
        size = max(image.width, _SMALLEST_SIDE), max(image.height, _SMALLEST_SIDE)
        pixels = torch.from_numpy(np.array(image.convert("RGB").resize(size, Resampling.BICUBIC)))
        return pixels.to(self._device).permute(2, 0, 1)[None] / 255
