"""Reads and writes study files, and knows the presets."""

import os
import tomllib
from pathlib import Path
from typing import Any

import tomli_w

from padtone_engine.core.catalogue import catalogue_entry
from padtone_engine.core.errors import PadtoneError
from padtone_engine.core.measures import Measure
from padtone_engine.core.resources import RESOURCES
from padtone_engine.core.settings import parse_lora
from padtone_engine.planning.study import MAX_CONDITIONS, Study
from padtone_engine.prompts import sets
from padtone_engine.wording.names import model_label

MAX_STUDY_BYTES = 32 * 10**6
PRESETS = {
    name: RESOURCES / "presets" / f"{name}.toml"
    for name in ("encoder", "diffusion", "pad-segments", "lora-scale", "pad-length", "binding")
}


def read_study(source: str | Path, **changes: Any) -> Study:
    """`source` is a file or a preset's name. `changes` replace its keys."""
    path, fields = _read_toml(source)
    if "model" not in fields and "model" not in changes:
        Study.model_validate({"model": "any"} | fields)  # it may be misspelt
        raise PadtoneError(f"{source} names no model. Give one with --model.")
    study = Study.model_validate({"name": path.stem[:100]} | fields | changes)
    if len(study.conditions) > MAX_CONDITIONS:
        raise PadtoneError(f"A study has at most {MAX_CONDITIONS} conditions. For more, use a sweep.")
    own, typed = (with_paths_from(study, folder) for folder in (path.absolute().parent, Path.cwd()))
    name = f"{study.name} ({', '.join(map(model_label, typed.model))})" if "model" in changes else study.name
    return own.model_copy(update={key: getattr(typed, key) for key in changes} | {"name": name[:200]})


def read_measures(source: str | Path) -> tuple[Measure, ...]:
    """The `[[measures]]` of a file or a preset, which may be a whole study."""
    path, fields = _read_toml(source)
    study = Study.model_validate(fields | {"model": "any"})
    if not study.measures:
        raise PadtoneError(f"{path.name} has no [[measures]].")
    return with_paths_from(study, path.absolute().parent).measures


def study_text(study: Study) -> str:
    fields = study.model_dump(mode="json", exclude_defaults=True, exclude={"conditions", "measures"})
    tables = {
        key: [one.model_dump(mode="json", exclude_defaults=True) for one in getattr(study, key)]
        for key in ("conditions", "measures")
    }
    if not study.measures:
        del tables["measures"]
    return tomli_w.dumps(fields | {"model": study.model[0] if len(study.model) == 1 else study.model} | tables)


def with_paths_from(study: Study, folder: Path) -> Study:
    """Whatever names a file there gets its full path. Other names are the catalogue's or the hub's."""

    def path(name: str) -> str:
        return str(folder / os.path.expanduser(name))  # noqa: PTH111

    def located(name: str) -> str:
        return path(name) if os.path.exists(path(name)) else name  # noqa: PTH110

    def model(name: str) -> str:
        return "@".join(
            part if (entry := catalogue_entry(part)) and entry.name == part else located(part)
            for part in name.split("@")
        )

    def prompts(name: Any) -> Any:
        return sets.located(name, folder) if isinstance(name, str) else name

    return study.model_copy(
        update={
            "model": tuple(
                located(name) if "@" in name and located(name) != name else model(name) for name in study.model
            ),
            "prompts": prompts(study.prompts),
            "lora": tuple(f"{path(file)}:{scale}" for file, scale in map(parse_lora, study.lora)),
            "scorer": study.scorer and located(study.scorer),
            "kid_features": study.kid_features and located(study.kid_features),
            "conditions": tuple(one.model_copy(update={"mean_of": prompts(one.mean_of)}) for one in study.conditions),
            "measures": tuple(
                one.model_copy(update={"judge": one.judge and located(one.judge)}) for one in study.measures
            ),
        }
    )


def _read_toml(source: str | Path) -> tuple[Path, dict[str, Any]]:
    path = PRESETS.get(str(source), Path(source))
    try:
        if path.stat().st_size > MAX_STUDY_BYTES:
            raise PadtoneError(f"{path.name} is larger than the limit of {MAX_STUDY_BYTES // 10**6} MB.")
        return path, tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise PadtoneError(f"Cannot read {source}: {error.strerror}. The presets are {', '.join(PRESETS)}.") from error
    except UnicodeDecodeError:
        raise PadtoneError(f"{path.name} is not UTF-8 text. Save it as UTF-8.") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise PadtoneError(f"{path.name} is not valid TOML: {error}.") from None
