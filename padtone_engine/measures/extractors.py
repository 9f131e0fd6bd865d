"""CLIP, SigLIP, Inception and DINOv2 behind one interface. Each refuses to load without its trained weights."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL.Image import Image
from torch import Tensor

from padtone_engine.core.errors import PadtoneError
from padtone_engine.core.resources import RESOURCES
from padtone_engine.core.result import OnProgress
from padtone_engine.core.scorers import DINOV2, INCEPTION, MINI_CLIP, Source
from padtone_engine.models.checkpoints import hub
from padtone_engine.models.checkpoints.config import Config
from padtone_engine.models.checkpoints.fingerprint import FileStamp, fingerprint, stamp
from padtone_engine.models.checkpoints.networks import from_folder
from padtone_engine.models.checkpoints.parts import Part
from padtone_engine.models.library_errors import library_errors

_DINOV2 = "facebook/dinov2-small"
_OPEN_CLIP_CONFIG = "open_clip_config.json"
_TRANSFORMERS_CLASSES = {"clip": "CLIPModel", "siglip": "SiglipModel", "siglip2": "Siglip2Model"}


class Extractor(ABC):
    source: Source
    stamps: Sequence[FileStamp] = ()  # of the files that its id was made from

    @abstractmethod
    def images(self, images: Sequence[Image]) -> Tensor: ...


class Clip(Extractor):
    """Its features have a mean square of 1, so that KID's kernel is (cosine + 1) cubed."""

    @abstractmethod
    def texts(self, texts: Sequence[str]) -> Tensor: ...

    def _identify(self, label: str, files: Sequence[Path]) -> None:
        self.stamps = list(map(stamp, files))
        self.source = Source(label=label, id=f"clip {fingerprint((file.path.name, file) for file in self.stamps)}")


class OpenClip(Clip):
    def __init__(self, name: str | Path, device: torch.device) -> None:
        open_clip = vision_library("open_clip")
        if isinstance(name, Path):
            model, tag = f"local-dir:{name}", None
            self._identify(name.name, [file for file in name.iterdir() if file.is_file()])
        elif name.startswith("hf-hub:"):
            model, tag = name, None
        else:
            model, _, tag = name.partition("/")
            if not (weights := open_clip.get_pretrained_cfg(model, tag)):
                raise PadtoneError(f"open_clip has no weights for {model} under the tag {tag!r}")
            if not weights.get("hf_hub"):
                require_when_offline(weights["url"], Path.home() / ".cache" / "clip")
            # open_clip would only warn, and run these weights with the wrong activation.
            if weights.get("quick_gelu") and not model.endswith("-quickgelu"):
                model += "-quickgelu"
            self.source = Source(label=f"{model}/{tag}", id=f"{model}/{tag}")
        with library_errors():
            self._model, self._prepare = open_clip.create_model_from_pretrained(model, tag, device=device)
            self._tokenize = open_clip.get_tokenizer(model)
        self._model.eval()
        self._device = device
        if model.startswith("hf-hub:"):  # open_clip has just taken the repository's newest commit
            repo = hub.open_hub_repo(model.removeprefix("hf-hub:"), _OPEN_CLIP_CONFIG, [], refresh=False)
            self.source = Source(label=model, id=f"{model} {repo.root.name}")

    def images(self, images: Sequence[Image]) -> Tensor:
        return _unit_scale(self._model.encode_image(torch.stack(list(map(self._prepare, images))).to(self._device)))

    def texts(self, texts: Sequence[str]) -> Tensor:
        return _unit_scale(self._model.encode_text(self._tokenize(list(texts)).to(self._device)))


class TransformersClip(Clip):
    def __init__(self, repo: hub.Repo, device: torch.device, on_progress: OnProgress) -> None:
        from transformers import AutoProcessor

        kind = Config(repo.root / "config.json").get("model_type")
        if kind not in _TRANSFORMERS_CLASSES:
            raise PadtoneError(f"it is a {kind} model, and a scorer must be a CLIP or a SigLIP")
        part = _downloaded(repo, _TRANSFORMERS_CLASSES[kind], on_progress, has_text=True)
        self._identify(Path(repo.hub_id or repo.root).name, [part.path / name for name in part.files()])
        self._model, self._device = from_folder(part, torch.float32).to(device), device
        with library_errors():
            self._processor = AutoProcessor.from_pretrained(part.path, trust_remote_code=False)
        if not hasattr(self._processor, "tokenizer"):  # transformers gives whichever half it finds
            raise PadtoneError("it lacks the files of its tokenizer or of its image processor")
        if len(self._processor.tokenizer) <= len(self._processor.tokenizer.all_special_ids):
            raise PadtoneError("it lacks its tokenizer's files")  # transformers would read every word as unknown

    def images(self, images: Sequence[Image]) -> Tensor:
        inputs = self._processor.image_processor(list(images), return_tensors="pt").to(self._device)
        return _unit_scale(self._model.get_image_features(**inputs).pooler_output)

    def texts(self, texts: Sequence[str]) -> Tensor:
        # SigLIP reads its last row, and was trained with every text padded to the full length.
        length = self._model.config.text_config.max_position_embeddings
        inputs = self._processor.tokenizer(
            list(texts), padding="max_length", max_length=length, truncation=True, return_tensors="pt"
        )
        return _unit_scale(self._model.get_text_features(**inputs.to(self._device)).pooler_output)


class Inception(Extractor):
    source = Source(label="Inception", id="torchmetrics inception 2048")

    def __init__(self, device: torch.device) -> None:
        url = vision_library("torch_fidelity.feature_extractor_inceptionv3").URL_INCEPTION_V3
        network_class = vision_library("torchmetrics.image.fid").NoTrainInceptionV3
        require_when_offline(url, Path(torch.hub.get_dir()) / "checkpoints")
        with library_errors():  # it downloads and reads the weights
            network = network_class("inception-v3-compat", ["2048"])
        self._model, self._device = network.to(device), device

    def images(self, images: Sequence[Image]) -> Tensor:
        features: Tensor = self._model(torch.from_numpy(np.array(images)).permute(0, 3, 1, 2).to(self._device))
        return features


class Dinov2(Extractor):
    source = Source(label="DINOv2-small", id=_DINOV2)

    def __init__(self, device: torch.device, on_progress: OnProgress) -> None:
        from transformers import BitImageProcessorPil

        part = _downloaded(_on_hub(_DINOV2), "Dinov2Model", on_progress, has_text=False)
        with library_errors():
            self._prepare = BitImageProcessorPil.from_pretrained(part.path)
        self._model, self._device = from_folder(part, torch.float32).to(device), device

    def images(self, images: Sequence[Image]) -> Tensor:
        pixels = self._prepare(list(images), return_tensors="pt").pixel_values
        features: Tensor = self._model(pixels.to(self._device)).pooler_output
        return features


def load_extractor(name: str, device: torch.device, on_progress: OnProgress) -> Extractor:
    if name in (INCEPTION, DINOV2):
        return Inception(device) if name == INCEPTION else Dinov2(device, on_progress)
    folder = RESOURCES / "models" / name if name == MINI_CLIP else Path(name).absolute()
    if (folder / _OPEN_CLIP_CONFIG).exists():
        return OpenClip(folder, device)
    if (folder / "config.json").exists():
        return TransformersClip(hub.Repo(folder), device, on_progress)
    if folder.is_dir():
        raise PadtoneError(f"its folder has neither transformers' config.json nor open_clip's {_OPEN_CLIP_CONFIG}")
    if name.startswith("hf-hub:") or _is_open_clip_model(name.partition("/")[0]):
        return OpenClip(name, device)
    if hub.HUB_ID.fullmatch(name):
        return TransformersClip(_on_hub(name), device, on_progress)
    raise PadtoneError(
        "it is no folder, no hub id such as google/siglip-base-patch16-224, "
        "and no open_clip MODEL/TAG such as ViT-B-32/openai"
    )


def vision_library(name: str) -> Any:
    """These need torchvision, which fails to import beside another build of torch. Images can still be made."""
    with library_errors():
        return import_module(name)


def _is_open_clip_model(name: str) -> bool:
    return name in vision_library("open_clip").list_models()


def _on_hub(hub_id: str) -> hub.Repo:
    return hub.open_hub_repo(hub_id, "config.json", [], refresh=False)


def _downloaded(repo: hub.Repo, class_name: str, on_progress: OnProgress, *, has_text: bool) -> Part:
    """A transformers model, with any of its files that were not here downloaded."""
    part = Part("its file", repo, "", "transformers", class_name)
    needed = ["*processor_config.json", "tokenizer_config.json"] if has_text else ["*processor_config.json"]
    if repo.hub_id and not (part.has_weights and all(any(part.path.glob(name)) for name in needed)):
        hub.download(part.to_download(hub.list_files(repo)), on_progress)
    return part


def require_when_offline(url: str, folder: Path) -> None:
    """These weights are not on the hub, and the libraries that fetch them know no offline mode."""
    from huggingface_hub import constants

    if constants.HF_HUB_OFFLINE and not (folder / Path(url).name).exists():
        raise PadtoneError(f"offline mode is on, and its weights are not here. Put {url} in {folder}")


def _unit_scale(features: Tensor) -> Tensor:
    return torch.nn.functional.normalize(features, dim=-1) * math.sqrt(features.shape[-1])
