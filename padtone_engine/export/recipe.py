"""What an exported image or grid carries, so that its experiment can be restored."""

import base64
import re
from collections.abc import Sequence
from pathlib import Path

from PIL.PngImagePlugin import PngInfo
from pydantic import Field

from padtone_engine.spec.errors import PadtoneError
from padtone_engine.spec.frozen import Frozen
from padtone_engine.spec.options import Condition, Options, parse_lora
from padtone_engine.spec.prompt_sets import PROMPT_SETS
from padtone_engine.spec.request import Weights
from padtone_engine.spec.result import Result
from padtone_engine.spec.wording import explicit_options, model_label
from padtone_engine.workspace.files import png_bytes
from padtone_engine.workspace.store import Workspace

RECIPE_FORMAT = 1
MAX_FILE_BYTES = 500 * 10**6
_MARK = "padtone-recipe"


class Recipe(Frozen):
    """Files are named without their folders, and known by the hashes in `weights`."""

    options: Options  # of the full run
    conditions: tuple[Condition, ...] = Field(min_length=1)
    rows: tuple[tuple[str, int], ...] = Field(min_length=1)  # each one's prompt and seed
    weights: Weights
    is_local: bool  # the model was a folder or a file, so its name must not be looked up

    @classmethod
    def of(cls, columns: Sequence[Sequence[Result]]) -> "Recipe":
        first = columns[0][0]
        options = explicit_options(first).under(Condition())
        loras = tuple(f"{Path(path).name}:{scale}" for path, scale in map(parse_lora, options.lora))
        conditions = [column[0].options.condition for column in columns]
        return cls(
            options=options.model_copy(update={"model": model_label(options.model), "lora": loras, "device": None}),
            conditions=tuple(
                one.model_copy(update={"mean_of": one.mean_of and Path(one.mean_of).name}) for one in conditions
            ),
            rows=tuple((result.options.prompt, result.options.seed) for result in columns[0]),
            weights=first.request.weights,
            is_local=model_label(options.model) != options.model,
        )

    @property
    def text(self) -> str:
        """Letters that PNG, PDF and SVG all store as they are."""
        packed = base64.urlsafe_b64encode(self.model_dump_json(exclude_defaults=True).encode())
        return f"{_MARK}:{RECIPE_FORMAT}:{packed.decode()}"

    def located(self, workspace: Workspace) -> tuple[Options, list[str]]:
        """The options with the paths that these weights last had in the workspace, and the files still to find."""
        options, missing = self.options, []
        models, loras = workspace.known_files()
        if self.is_local:
            options = options.model_copy(update={"model": models.get(self.weights.fingerprint, options.model)})
            missing += [options.model] * (self.weights.fingerprint not in models)
        hashes = [file for file, _ in self.weights.loras]
        named = list(zip(hashes, map(parse_lora, options.lora), strict=False))
        missing += [name for file, (name, _) in named if file not in loras]
        missing += [one.mean_of for one in self.conditions if one.mean_of and one.mean_of not in PROMPT_SETS]
        return options.model_copy(
            update={"lora": tuple(f"{loras.get(file, name)}:{scale}" for file, (name, scale) in named)}
        ), missing


def image_bytes(result: Result) -> bytes:
    info = PngInfo()
    info.add_text("Description", Recipe.of([[result]]).text)
    return png_bytes(result.image, info)


def read_recipe(path: Path) -> Recipe:
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise PadtoneError(f"{path.name} is larger than the limit of {MAX_FILE_BYTES // 10**6} MB.")
        found = re.search(rf"{_MARK}:(\d{{1,9}}):([\w=-]+)".encode(), path.read_bytes())
    except OSError as error:
        raise PadtoneError(f"Cannot read {path}: {error.strerror}.") from error
    if not found:
        raise PadtoneError(
            f"{path.name} holds no recipe. Exported images and grids do, unless an editor has rewritten them."
        )
    if int(found[1]) > RECIPE_FORMAT:
        raise PadtoneError(f"{path.name} was made by a newer Padtone. Upgrade to open it.")
    try:
        return Recipe.model_validate_json(base64.urlsafe_b64decode(found[2]))
    except ValueError as error:
        raise PadtoneError(f"The recipe in {path.name} is damaged.") from error
