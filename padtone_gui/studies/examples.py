"""The grid's conditions as a small study, which shows the statistics settle."""

from functools import lru_cache
from pathlib import Path

from padtone_engine.core.catalogue import catalogue_entry
from padtone_engine.core.fields import escaped, literal
from padtone_engine.core.spans import phrases
from padtone_engine.planning.study import NamedCondition, Study
from padtone_engine.prompts.files import Prompt
from padtone_engine.prompts.sets import load_prompts, usual_prompts
from padtone_engine.wording.descriptions import label, title
from padtone_engine.wording.names import model_label
from padtone_engine.workspace.index import digest
from padtone_gui.experiment.state import Experiment


def named_columns(experiment: Experiment) -> list[NamedCondition]:
    conditions = {label(condition): condition for condition in experiment.conditions}
    titles = [title(condition) for condition in conditions.values()]
    return [
        NamedCondition(**dict(escaped(one)), name=title(one) if titles.count(title(one)) == 1 else name)
        for name, one in conditions.items()
    ]


def examples_study(experiment: Experiment) -> Study:
    """A condition that names words also gets prompts that have them, the user's own among them."""
    source = experiment.prompt_set or usual_prompts(experiment.model)
    return _study_on(experiment, _first_prompts(source, _stamp(source)))


@lru_cache(maxsize=1)
def _study_on(experiment: Experiment, usual: tuple[Prompt, ...]) -> Study:
    conditions, entry = named_columns(experiment), catalogue_entry(experiment.model)
    count, seeds = (30, 2) if entry and entry.folder else (12, 1)
    prompts = list(usual[:count])
    for condition in conditions:
        if quoted := [phrase for part in literal(condition).interventions for phrase in phrases(part.span or "")]:
            suited = (one for one in usual if all(phrase.places_in(one.prompt) for phrase in quoted))
            prompts = [*prompts, *list(suited)[: count // 2], Prompt(prompt=experiment.prompt)]
    study = Study.like(
        experiment.full_options(0), prompts=prompts, seeds=seeds, conditions=conditions, scorer=experiment.scorer
    )
    name = f"examples {digest(study.model_dump_json())[:6]} ({model_label(experiment.model):.100})"
    return study.model_copy(update={"name": name})


@lru_cache(maxsize=2)
def _first_prompts(source: str, _stamp: object) -> tuple[Prompt, ...]:
    return tuple(load_prompts(source)[:500])


def _stamp(source: str) -> tuple[int, int] | None:
    """It changes when a prompt file is edited, so that the file is read again."""
    try:
        status = Path(source).stat()
    except (OSError, ValueError):
        return None  # a set's name, or a file whose fault the reader will name
    return status.st_mtime_ns, status.st_size
