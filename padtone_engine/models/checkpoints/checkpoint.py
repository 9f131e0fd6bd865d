"""A model on disk, and all that can be known of it without loading its weights."""

import math
from functools import cached_property, lru_cache

from padtone_engine.core.catalogue import catalogue_entry
from padtone_engine.core.errors import PadtoneError
from padtone_engine.core.options import Options
from padtone_engine.core.profile import Profile
from padtone_engine.core.settings import Length
from padtone_engine.core.tokens import Tokens
from padtone_engine.models.checkpoints import hub
from padtone_engine.models.checkpoints.fingerprint import FileStamp, fingerprint, stamp
from padtone_engine.models.checkpoints.layout import INDEX, Layout, find_layout
from padtone_engine.models.checkpoints.single_file import read_shapes
from padtone_engine.models.tokenizing import Tokenizers
from padtone_engine.planning.plan import Plan, plan_patch, plan_settings
from padtone_engine.prompts.sets import Averaged, prompts_to_average, usual_prompts
from padtone_engine.workspace.misread import checkpoint_was_misread

_Files = tuple[tuple[str, FileStamp], ...]


class Checkpoint:
    """One state of a model's files. `open_checkpoint` gives a new one when they change."""

    def __init__(self, layout: Layout, files: _Files) -> None:
        self.layout, self.name, self._files = layout, layout.name, files
        entry = catalogue_entry(layout.catalogue_name or "")
        profile = layout.family.profile(layout.config)
        self.profile = Profile.model_validate(profile.model_dump() | (entry.defaults if entry else {}))
        self.tokenizers = Tokenizers(layout, self.profile)
        self.needs_download = any(part.repo.hub_id and not part.has_weights for part in layout.parts)

    @cached_property
    def fingerprint(self) -> str:
        file = self.layout.file
        return fingerprint(self._files, "read whole" if file and checkpoint_was_misread(file) else "")

    @property
    def stamps(self) -> list[FileStamp]:
        return [file for _, file in self._files]

    @property
    def has_fingerprint(self) -> bool:
        """If not, getting it may mean reading every file."""
        return "fingerprint" in vars(self)

    @cached_property
    def parameters(self) -> int:
        """Pickled files are not opened for this, and are taken to hold 32-bit numbers."""
        return sum(
            sum(map(math.prod, read_shapes(file.path).values()))
            if file.path.suffix == ".safetensors"
            else file.size // 4
            for _, file in self._files
        )

    @cached_property
    def missing_files(self) -> list[hub.RemoteFile]:
        """This asks the hub."""
        parts = [part for part in self.layout.parts if part.repo.hub_id]
        listings = {repo: hub.list_files(repo) for repo in {part.repo for part in parts}}
        return list(dict.fromkeys(file for part in parts for file in part.to_download(listings[part.repo])))

    def plan(self, options: Options, averaged: Averaged | None = None) -> Plan:
        """`averaged` is what `mean_of` held, if it has been read already."""
        tokens = self.tokenizers.cut(options.prompt, options.length).shortened(options.padding)
        settings = plan_settings(options, self.profile, tokens)
        patch = plan_patch(options, self.profile, tokens, settings.steps)
        parts, mean_prompts = patch.parts if patch else (), tuple[str, ...]()
        if patch and any(part.fill == "mean" for part in parts):
            mean_prompts, digest = averaged or prompts_to_average(options.mean_of or usual_prompts(self.name))
            patch = patch.model_copy(update={"mean_of": digest})
        others = {
            "negative": None if settings.negative is None else self.tokenizers.cut_like(settings.negative, tokens),
            "swaps": tuple(self.tokenizers.cut_like(part.swap, tokens) for part in parts if part.swap is not None),
        }
        return Plan(tokens.model_copy(update=others), settings, patch, mean_prompts)


def open_checkpoint(model: str) -> Checkpoint:
    try:
        layout = find_layout(model)
        try:
            return _open(layout)
        except PadtoneError:
            if not any(part.repo.hub_id for part in layout.parts):
                raise
            return _open(find_layout(model, refresh=True))  # another program may have cached only some files
    except OSError as error:
        raise PadtoneError(f"Cannot read the model {model}: {error.strerror or error}.") from error


def tokenize(model: str, prompt: str, length: Length = None) -> Tokens:
    """Cut `prompt` as `model` does. This needs no weights."""
    return open_checkpoint(model).tokenizers.cut(prompt, length)


def _open(layout: Layout) -> Checkpoint:
    for part in layout.parts:
        # LLaMA's and T5's own repositories need no tokenizer configuration.
        if part.class_name and not part.name.startswith("tokenizer") and not part.config_path.exists():
            raise PadtoneError(f"{layout.name} lacks its {part.config_path.relative_to(part.repo.root)}.")
    paths = {INDEX: layout.pipeline.root / INDEX} | ({"single file": layout.file} if layout.file else {})
    paths |= {f"{part.name}/{name}": part.path / name for part in layout.parts for name in part.files()}
    return _cached_checkpoint(layout, tuple((name, stamp(path)) for name, path in paths.items()))


_cached_checkpoint = lru_cache(maxsize=4)(Checkpoint)
