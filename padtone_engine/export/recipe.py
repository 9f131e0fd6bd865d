"""What an exported image or grid carries, so that its experiment can be restored."""

import base64
import re
from collections.abc import Sequence
from pathlib import Path

from PIL.PngImagePlugin import PngInfo
from pydantic import Field

from padtone_engine.core.catalogue import catalogue_entry
from padtone_engine.core.conditions import Condition
from padtone_engine.core.errors import PadtoneError
from padtone_engine.core.frozen import Frozen
from padtone_engine.core.options import Options
from padtone_engine.core.request import EditCode, Weights
from padtone_engine.core.result import Result
from padtone_engine.core.settings import parse_lora
from padtone_engine.export.labels import file_names, numbered
from padtone_engine.export.metadata import read_metadata
from padtone_engine.prompts.sets import PROMPT_SETS
from padtone_engine.wording.commands import explicit_options
from padtone_engine.wording.names import file_name, model_label, model_parts
from padtone_engine.workspace.files import png_bytes
from padtone_engine.workspace.store import Workspace

RECIPE_FORMAT = 1
MAX_FILE_BYTES = 500 * 10**6
RECIPE_MARK = "padtone-recipe"


class Recipe(Frozen):
    """Files are named without their folders, and known by the hashes in `weights`."""

    options: Options  # of the full run
    conditions: tuple[Condition, ...] = Field(min_length=1)
    rows: tuple[tuple[str, int], ...] = Field(min_length=1)  # each one's prompt and seed
    weights: Weights
    is_local: bool  # the model was a folder or a file, so its name must not be looked up
    edits: tuple[EditCode, ...] = ()  # those that the conditions name

    @classmethod
    def of(cls, columns: Sequence[Sequence[Result]]) -> "Recipe":
        first = columns[0][0]
        options = explicit_options(first).under(Condition())
        return cls(
            options=without_folders(options).model_copy(update={"device": None}),
            conditions=conditions_without_folders([column[0].options.condition for column in columns]),
            rows=tuple((result.options.prompt, result.options.seed) for result in columns[0]),
            weights=first.request.weights,
            is_local=model_label(options.model) != options.model,
            edits=tuple(dict.fromkeys(code for column in columns if (code := column[0].request.edit))),
        )

    @property
    def text(self) -> str:
        """Letters that PNG, PDF and SVG all store as they are."""
        packed = base64.urlsafe_b64encode(self.model_dump_json(exclude_defaults=True).encode())
        return f"{RECIPE_MARK}:{RECIPE_FORMAT}:{packed.decode()}"

    def located(self, workspace: Workspace) -> tuple[Options, list[str]]:
        """The options with the paths that these weights last had in the workspace, and the files still to find."""
        options, missing = self.options, []
        models, loras = workspace.known_files()
        if self.is_local:
            options = options.model_copy(update={"model": models.get(self.weights.fingerprint, options.model)})
            missing += [] if self.weights.fingerprint in models else _local_parts(options.model)
        given = [parse_lora(lora) for lora in options.lora]
        # Many LoRAs have the same file name.
        names, found = numbered([name for name, _ in given]), []
        for (file, _), name, (_, scale) in zip(self.weights.loras, names, given, strict=False):
            found.append(f"{loras.get(file, name)}:{scale}")
            missing += [] if file in loras else [name]
        missing += [one.mean_of for one in self.conditions if one.mean_of and one.mean_of not in PROMPT_SETS]
        return options.model_copy(update={"lora": tuple(found)}), list(dict.fromkeys(missing))


def without_folders(options: Options) -> Options:
    loras = tuple(f"{file_name(path)}:{scale}" for path, scale in map(parse_lora, options.lora))
    mean_of = options.mean_of and file_name(options.mean_of)
    return options.model_copy(update={"model": model_label(options.model), "lora": loras, "mean_of": mean_of})


def conditions_without_folders(conditions: Sequence[Condition]) -> tuple[Condition, ...]:
    """Two files of one name stay two."""
    names = file_names(one.mean_of for one in conditions if one.mean_of)
    return tuple(one.model_copy(update={"mean_of": one.mean_of and names[one.mean_of]}) for one in conditions)


def image_bytes(result: Result) -> bytes:
    info = PngInfo()
    info.add_text("Description", Recipe.of([[result]]).text)
    return png_bytes(result.image, info)


def read_recipe(path: Path) -> Recipe:
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise PadtoneError(f"{path.name} is larger than the limit of {MAX_FILE_BYTES // 10**6} MB.")
        found = re.search(rf"{RECIPE_MARK}:(\d{{1,9}}):([\w=-]*)", read_metadata(path).description or "")
    except OSError as error:
        raise PadtoneError(f"Cannot read {path}: {error.strerror}.") from error
    if not found:
        raise PadtoneError(
            f"{path.name} holds no recipe. Exported images and grids do, unless they were rewritten or damaged."
        )
    if int(found[1]) > RECIPE_FORMAT:
        raise PadtoneError(f"{path.name} was made by a newer Padtone. Upgrade to open it.")
    try:
        return Recipe.model_validate_json(base64.urlsafe_b64decode(found[2]))
    except (ValueError, PadtoneError) as error:
        raise PadtoneError(f"The recipe in {path.name} is damaged.") from error


def _local_parts(model: str) -> list[str]:
    """Those that are no hub id and no catalogue name. If there is none, a folder had such a name."""
    parts = [part for part in model_parts(model) if "/" not in part]
    return [part for part in parts if not catalogue_entry(part)] or parts[:1]
