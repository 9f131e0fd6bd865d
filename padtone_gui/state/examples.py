"""The grid's conditions as a small study, which shows the statistics settle."""

from functools import lru_cache

from padtone_engine.spec.catalogue import catalogue_entry
from padtone_engine.spec.prompt_files import Prompt
from padtone_engine.spec.prompt_sets import load_prompts, usual_prompts
from padtone_engine.spec.spans import word_patterns
from padtone_engine.spec.study import NamedCondition, Study
from padtone_engine.spec.wording import label, model_label, title
from padtone_engine.workspace.index import digest
from padtone_gui.state.experiment import Experiment


def named_columns(experiment: Experiment) -> list[NamedCondition]:
    conditions = {label(condition): condition for condition in experiment.conditions}
    titles = [title(condition) for condition in conditions.values()]
    return [
        NamedCondition(**dict(one), name=title(one) if titles.count(title(one)) == 1 else name)
        for name, one in conditions.items()
    ]


@lru_cache(maxsize=1)
def examples_study(experiment: Experiment) -> Study:
    """A condition that names words also gets prompts that have them, the user's own among them."""
    conditions, entry = named_columns(experiment), catalogue_entry(experiment.model)
    count, seeds = (30, 2) if entry and entry.folder else (12, 1)
    usual = _first_prompts(experiment.prompt_set or usual_prompts(experiment.model))
    prompts = usual[:count]
    for condition in conditions:
        if patterns := [pattern for part in condition.interventions for pattern in word_patterns(part.span or "")]:
            suited = (one for one in usual if all(pattern.search(one.prompt) for pattern in patterns))
            prompts = [*prompts, *list(suited)[: count // 2], Prompt(prompt=experiment.prompt)]
    study = Study.like(
        experiment.full_options(0), prompts=prompts, seeds=seeds, conditions=conditions, scorer=experiment.scorer
    )
    name = f"examples {digest(study.model_dump_json())[:6]} ({model_label(experiment.model):.100})"
    return study.model_copy(update={"name": name})


@lru_cache(maxsize=2)
def _first_prompts(source: str) -> list[Prompt]:
    return load_prompts(source)[:500]
