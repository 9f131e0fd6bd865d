"""From a model's name to where each of its components is."""

import re
from dataclasses import dataclass, replace
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from padtone_engine.core.catalogue import catalogue_entry, list_models
from padtone_engine.core.errors import NoBaseError, PadtoneError
from padtone_engine.core.resources import RESOURCES
from padtone_engine.models.adapter import Adapter
from padtone_engine.models.checkpoints import single_file
from padtone_engine.models.checkpoints.config import AbsentConfig, Config
from padtone_engine.models.checkpoints.hub import HUB_ID, Repo, open_hub_repo
from padtone_engine.models.checkpoints.parts import Part
from padtone_engine.models.families import FAMILIES
from padtone_engine.models.families.lavi_bridge import BRIDGES, LaviBridge
from padtone_engine.workspace.files import typed_path

INDEX = "model_index.json"
_HUB_PATH = re.compile(rf"({HUB_ID.pattern})(?:/(\w+))?")
# Enough to describe a model and to tokenize, at a few megabytes.
_PIPELINE_FILES = ("*/*config.json", "tokenizer*/*")
_TEXT_MODEL_FILES = ("tokenizer*", "spiece.model", "special_tokens_map.json")
_LIBRARIES = {
    "diffusers": "diffusers",
    "transformers": "transformers",
    "stable_diffusion": "diffusers.pipelines.stable_diffusion",
    "latent_diffusion": "diffusers.pipelines.latent_diffusion",
}


@dataclass(frozen=True)
class Layout:
    name: str  # means the same from any working directory
    family: type[Adapter]
    pipeline: Repo  # holds the index
    parts: tuple[Part, ...]
    catalogue_name: str | None = None  # whose defaults apply
    file: Path | None = None
    scheduler_changes: tuple[tuple[str, object], ...] = ()

    def part(self, name: str) -> Part | None:
        return next((part for part in self.parts if part.name == name), None)

    def config(self, name: str) -> dict[str, Any]:
        """A component's configuration: the index's for "", and nothing for one that the model lacks."""
        if not name:
            return Config(self.pipeline.root / INDEX)
        part = self.part(name)
        return Config(part.config_path, is_unet=name == "unet") if part else AbsentConfig(self.name, name)


def find_layout(model: str, *, refresh: bool = False) -> Layout:
    """`refresh` fetches the small files of hub repositories again."""
    entry = catalogue_entry(model)
    if entry and entry.folder:
        return replace(_pipeline(model, Repo(RESOURCES / entry.folder)), catalogue_name=entry.name)
    if entry and entry.source and (model == entry.name or not Path(model).exists()):
        layout = _from_source(entry.source, [], refresh)
        parts = tuple(part for part in layout.parts if part.name not in entry.without)
        return replace(layout, name=model, parts=parts, catalogue_name=entry.name)
    # A path may itself hold an @.
    pieces = model.split("@")
    count = next((n for n in range(len(pieces), 0, -1) if typed_path("@".join(pieces[:n])).exists()), 1)
    source = "@".join(pieces[:count])
    entry = catalogue_entry(source)
    return _from_source(entry.source if entry and entry.source and pieces[count:] else source, pieces[count:], refresh)


def _from_source(source: str, bases: list[str], refresh: bool) -> Layout:
    path, on_hub = typed_path(source), _HUB_PATH.fullmatch(source)
    if path.is_file():
        return _single_file(path.absolute(), bases, refresh)
    if source and (path / LaviBridge.lora_files[0]).exists():
        return _bridge(str(path.resolve()), Repo(path.resolve()), "", bases, refresh)
    if on_hub and on_hub[2] and not path.exists():
        repo = open_hub_repo(on_hub[1], f"{on_hub[2]}/adapter/config.json", [], refresh=refresh)
        return _bridge(source, repo, on_hub[2], bases, refresh)
    if source and path.is_dir():
        name, repo = str(path.resolve()), Repo(path.resolve())
    elif on_hub and not source.endswith(".safetensors"):
        name, repo = source, open_hub_repo(source, INDEX, _PIPELINE_FILES, refresh=refresh)
    else:
        guesses = get_close_matches(source, [entry.name for entry in list_models()], 1)
        raise PadtoneError(
            f"Unknown model {source!r}: it is no file or folder, no hub id (owner/name) and no name from "
            "`padtone models`." + "".join(f" Did you mean {guess}?" for guess in guesses)
        )
    if bases:
        raise PadtoneError(f"{source} is a whole pipeline, so it takes no @BASE.")
    return _pipeline(name, repo)


def _pipeline(name: str, repo: Repo) -> Layout:
    if not (repo.root / INDEX).exists():
        raise PadtoneError(f"{name} is not a diffusers pipeline: it has no {INDEX}.")
    index = Config(repo.root / INDEX)
    family = next((family for family in FAMILIES if family.pipeline_class == index["_class_name"]), None)
    if family is None:
        supported = ", ".join(family.pipeline_class for family in FAMILIES)
        raise PadtoneError(f"{name} is a {index['_class_name']}. Padtone supports: {supported}.")
    parts = []
    for part, source in index.items():
        if not isinstance(source, list) or part.startswith("_") or part == "image_encoder":
            continue
        if not source or not source[0]:  # left out
            continue
        if len(source) != 2 or not all(word and isinstance(word, str) for word in source):
            raise PadtoneError(f"Cannot read {repo.root / INDEX}: {part!r} must name a library and a class.")
        library, class_name = source
        if library not in _LIBRARIES:
            raise PadtoneError(f"{name} needs its own code for {part}, and Padtone runs no checkpoint's code.")
        parts.append(Part(part, repo, part, _LIBRARIES[library], class_name))
    return Layout(name, family, repo, tuple(parts))


def _single_file(path: Path, bases: list[str], refresh: bool) -> Layout:
    if path.suffix.lower() != ".safetensors":
        raise PadtoneError(f"{path} is not a .safetensors file. Give one, or the folder that holds {INDEX}.")
    shapes = single_file.read_shapes(path)
    base_name = "@".join(bases) or single_file.usual_base(path, shapes)
    try:
        base = find_layout(base_name, refresh=refresh)
    except PadtoneError as error:
        raise NoBaseError(
            f"{path.name} takes its configuration and tokenizers from a base, {base_name}. {error} "
            f"A diffusers folder can be the base too, as in {path.name}@FOLDER."
        ) from error
    if base.file or not base.family.loads_single_files:
        raise NoBaseError(f"{base.name} cannot be the base of a single file.")
    in_file = single_file.tensors_of_networks(path, shapes, {part.name: part.class_name for part in base.parts})
    # As in diffusers, a single file does not borrow its base's safety checker.
    parts = (part for part in base.parts if part.name not in ("safety_checker", "feature_extractor"))
    if "ztsnr" in shapes:  # SD1's own scheduler cannot reach zero SNR
        parts = (
            replace(part, class_name="EulerDiscreteScheduler") if part.name == "scheduler" else part for part in parts
        )
    return replace(
        base,
        name=f"{path}@{base.name}",
        parts=tuple(replace(part, tensors_in_file=tuple(in_file.get(part.name, {}).items())) for part in parts),
        file=path,
        scheduler_changes=single_file.scheduler_changes(shapes),
    )


def _bridge(name: str, repo: Repo, folder: str, bases: list[str], refresh: bool) -> Layout:
    """LaVi-Bridge's files, joined to a language model and to Stable Diffusion's UNet and autoencoder."""
    adapter = Part(
        "adapter", repo, f"{folder}/adapter".lstrip("/"), "padtone_engine.models.checkpoints.lavi_files", "TextAdapter"
    )
    widths = Config(adapter.path / "config.json")
    if len(bases) not in (0, 2) or not (bases or widths["in_dim"] in LaviBridge.text_models):
        raise PadtoneError(f"Name the two models that {name} bridges, as in FOLDER@LANGUAGE_MODEL@STABLE_DIFFUSION.")
    text_name, image_name = bases or (LaviBridge.text_models[widths["in_dim"]], LaviBridge.image_model)
    if (path := typed_path(text_name)).is_dir():
        text_name, text = str(path.resolve()), Repo(path.resolve())
    else:
        text = open_hub_repo(text_name, "config.json", _TEXT_MODEL_FILES, refresh=refresh)
    image, config = find_layout(image_name, refresh=refresh), Config(text.root / "config.json")
    joins = (config.get("d_model", config.get("hidden_size")), image.config("unet").get("cross_attention_dim"))
    if config["model_type"] not in BRIDGES or image.file or joins != (widths["in_dim"], widths["out_dim"]):
        raise PadtoneError(
            f"{name} does not join {text_name} to {image.name}. Padtone supports its LLaMA and T5 UNets."
        )
    family, tokenizer_class, model_class = BRIDGES[config["model_type"]]
    parts = (
        *(part for part in image.parts if part.name in ("unet", "vae", "scheduler")),
        Part("tokenizer", text, "", "transformers", tokenizer_class),
        Part("language_model", text, "", "transformers", model_class),
        adapter,
        Part("loras", repo, folder, own_files=LaviBridge.lora_files),
    )
    return Layout(f"{name}@{text_name}@{image.name}" if bases else name, family, image.pipeline, parts)
