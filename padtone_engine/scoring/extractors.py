"""CLIP, Inception and DINOv2 behind one interface. Each refuses to load without its trained weights."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from PIL.Image import Image
from torch import Tensor

from padtone_engine.models.fingerprint import fingerprint, stamp
from padtone_engine.spec.resources import RESOURCES
from padtone_engine.spec.scorers import DINOV2, INCEPTION, MINI_CLIP, Source

_DINOV2 = "facebook/dinov2-small"


class Extractor(ABC):
    source: Source

    @abstractmethod
    def images(self, images: Sequence[Image]) -> Tensor: ...


class Clip(Extractor):
    """Its features have a mean square of 1, so that KID's kernel is (cosine + 1) cubed."""

    def __init__(self, name: str, device: torch.device) -> None:
        import open_clip

        folder, tag = RESOURCES / "models" / name if name == MINI_CLIP else Path(name), None
        if folder.is_dir():
            files = [(file.name, stamp(file)) for file in folder.iterdir() if file.is_file()]
            model, self.source = f"local-dir:{folder}", Source(label=folder.name, id=f"clip {fingerprint(files)}")
        elif name.startswith("hf-hub:"):
            model, self.source = name, Source(label=name, id=name)
        else:
            model, _, tag = name.partition("/")
            if not (weights := open_clip.get_pretrained_cfg(model, tag)):
                raise ValueError("it is no folder, and no open_clip MODEL/TAG such as ViT-B-32/openai or hf-hub:ID")
            # open_clip would only warn, and run these weights with the wrong activation.
            model += "-quickgelu" * (weights.get("quick_gelu", False) and not model.endswith("-quickgelu"))
            self.source = Source(label=f"{model}/{tag}", id=f"{model}/{tag}")
        self._model, self._prepare = open_clip.create_model_from_pretrained(model, tag, device=device)
        self._model.eval()
        self._tokenize, self._device = open_clip.get_tokenizer(model), device

    def images(self, images: Sequence[Image]) -> Tensor:
        return _unit_scale(self._model.encode_image(torch.stack(list(map(self._prepare, images))).to(self._device)))

    def texts(self, texts: Sequence[str]) -> Tensor:
        return _unit_scale(self._model.encode_text(self._tokenize(list(texts)).to(self._device)))


class Inception(Extractor):
    source = Source(label="Inception", id="torchmetrics inception 2048")

    def __init__(self, device: torch.device) -> None:
        from torchmetrics.image.fid import NoTrainInceptionV3

        self._model, self._device = NoTrainInceptionV3("inception-v3-compat", ["2048"]).to(device), device

    def images(self, images: Sequence[Image]) -> Tensor:
        features: Tensor = self._model(torch.from_numpy(np.array(images)).permute(0, 3, 1, 2).to(self._device))
        return features


class Dinov2(Extractor):
    source = Source(label="DINOv2-small", id=_DINOV2)

    def __init__(self, device: torch.device) -> None:
        from transformers import BitImageProcessorPil, Dinov2Model

        self._prepare, self._device = BitImageProcessorPil.from_pretrained(_DINOV2), device
        self._model, report = Dinov2Model.from_pretrained(_DINOV2, use_safetensors=True, output_loading_info=True)
        if report["missing_keys"]:
            raise ValueError("its file lacks some weights")
        self._model.to(device)

    def images(self, images: Sequence[Image]) -> Tensor:
        pixels = self._prepare(list(images), return_tensors="pt").pixel_values
        features: Tensor = self._model(pixels.to(self._device)).pooler_output
        return features


def load_extractor(name: str, device: torch.device) -> Extractor:
    return Inception(device) if name == INCEPTION else Dinov2(device) if name == DINOV2 else Clip(name, device)


def _unit_scale(features: Tensor) -> Tensor:
    return torch.nn.functional.normalize(features, dim=-1) * math.sqrt(features.shape[-1])
