"""One component of a model, and which of the files in its folder it is made of."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from padtone_engine.models.checkpoints.hub import RemoteFile, Repo

_WEIGHTS = re.compile(
    r"(?:diffusion_pytorch_model|pytorch_model|model)(?:\.(?P<variant>fp16|bf16))?"
    r"(?:-\d+-of-(?P<shards>\d+))?\.(?P<suffix>safetensors|bin)"
)
_SMALL_SUFFIXES = (".json", ".txt", ".model", ".jinja")


@dataclass(frozen=True)
class WeightFiles:
    names: tuple[str, ...]
    variant: str | None = None


@dataclass(frozen=True)
class Part:
    name: str
    repo: Repo
    subfolder: str
    library: str = ""
    class_name: str = ""
    # If it is in a single file, and this folder has only its configuration: its tensors' own and stored names.
    tensors_in_file: tuple[tuple[str, str], ...] = ()
    own_files: tuple[str, ...] = ()  # weights that no library has a name for

    @property
    def path(self) -> Path:
        return self.repo.root / self.subfolder

    @property
    def is_network(self) -> bool:
        return bool(self.class_name) and not self.name.startswith(("tokenizer", "scheduler", "feature_extractor"))

    @property
    def config_path(self) -> Path:
        kind = re.match("tokenizer|scheduler", self.name)
        if kind:
            return self.path / f"{kind[0]}_config.json"
        return self.path / ("preprocessor_config.json" if self.name == "feature_extractor" else "config.json")

    @property
    def has_weights(self) -> bool:
        return self.weights() is not None

    def weights(self, names: Iterable[str] | None = None) -> WeightFiles | None:
        """The files that the libraries' own loaders would choose, among `names` or on disk. None: incomplete."""
        present = set(self._on_disk() if names is None else names)
        if self.tensors_in_file or not self.is_network:
            return WeightFiles(self.own_files) if present.issuperset(self.own_files) else None
        sets: dict[tuple[str, str, int], list[str]] = defaultdict(list)
        for match in filter(None, map(_WEIGHTS.fullmatch, sorted(present))):
            sets[match["variant"] or "", match["suffix"], int(match["shards"] or 1)].append(match[0])
        # Full precision before a variant, and safetensors before pickles.
        for key in sorted(sets, key=lambda key: (key[0], key[1] == "bin", key[2])):
            if len(sets[key]) == key[2] and (key[2] == 1 or any(".index." in name for name in present)):
                return WeightFiles(tuple(sets[key]), key[0] or None)
        return None

    def files(self, names: Iterable[str] | None = None) -> list[str]:
        """All that decides what the component does."""
        names = list(self._on_disk() if names is None else names)
        weights = self.weights(names)
        return sorted(
            {*(name for name in names if name.endswith(_SMALL_SUFFIXES)), *(weights.names if weights else ())}
        )

    def to_download(self, listing: list[RemoteFile]) -> list[RemoteFile]:
        """The small files come first, so that weights are never there without them."""
        folder = PurePosixPath(self.subfolder)
        remote = {path.name: file for file in listing if (path := PurePosixPath(file.path)).parent == folder}
        needed = [name for name in self.files(remote) if name.endswith(_SMALL_SUFFIXES) or not self.has_weights]
        missing = (remote[name] for name in needed if not (self.path / name).exists())
        return sorted(missing, key=lambda file: not file.path.endswith(_SMALL_SUFFIXES))

    def _on_disk(self) -> list[str]:
        return [path.name for path in self.path.glob("[!.]*") if path.is_file()]
