"""Writes a study file that runs here and can be shared, since its paths leave out the user's home folder."""

from pathlib import Path

from padtone_engine.core.settings import parse_lora
from padtone_engine.planning.study import Study
from padtone_engine.planning.study_files import study_text
from padtone_engine.wording.names import model_parts


def study_bytes(study: Study, folder: Path) -> bytes:
    """For a file in `folder`. Reading it there gives the full paths again."""

    def short(name: str) -> str:
        # The dot tells a file from a model or a prompt set of the same name.
        for start, mark in ((folder.absolute(), "."), (Path.home(), "~")):
            if Path(name).is_relative_to(start):
                return f"{mark}/{Path(name).relative_to(start).as_posix()}"
        return name

    def model(name: str) -> str:
        parts = [short(part) for part in model_parts(name)]
        # The reader cuts such a name at every @ before it looks for the files.
        return name if len(parts) > 1 and "@" in "".join(parts) else "@".join(parts)

    changes = {
        "model": tuple(map(model, study.model)),
        "prompts": short(study.prompts) if isinstance(study.prompts, str) else study.prompts,
        "lora": tuple(f"{short(path)}:{scale}" for path, scale in map(parse_lora, study.lora)),
        "scorer": study.scorer and short(study.scorer),
        "kid_features": study.kid_features and short(study.kid_features),
        "conditions": tuple(
            one.model_copy(update={"mean_of": one.mean_of and short(one.mean_of)}) for one in study.conditions
        ),
        "measures": tuple(one.model_copy(update={"judge": one.judge and short(one.judge)}) for one in study.measures),
    }
    return study_text(study.model_copy(update=changes)).encode()
