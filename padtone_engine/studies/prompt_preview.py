"""What each condition and measure of a study comes to for one prompt, on the study's first model."""

from collections.abc import Collection
from dataclasses import dataclass

from padtone_engine.core.errors import AbsentError, PadtoneError
from padtone_engine.core.fields import require_fields
from padtone_engine.core.measures import Measure
from padtone_engine.core.scorers import choose_judge, choose_scorers
from padtone_engine.models.checkpoints.checkpoint import open_checkpoint
from padtone_engine.planning.study import NamedCondition, Study, options_for
from padtone_engine.prompts.prompt import Prompt
from padtone_engine.studies.preview import require_spans
from padtone_engine.wording.descriptions import sentence
from padtone_engine.wording.measures import describe_measure
from padtone_engine.wording.miniature_strip import Bar, miniature_strip
from padtone_engine.wording.names import model_label


@dataclass(frozen=True)
class Filled:
    name: str
    text: str
    runs: bool = True  # if not, `text` says why
    strip: tuple[Bar, ...] = ()


@dataclass(frozen=True)
class PromptPreview:
    prompt: str
    model: str
    conditions: tuple[Filled, ...]
    measures: tuple[Filled, ...]


def preview_prompt(study: Study, prompt: Prompt, fields: Collection[str]) -> PromptPreview:
    """`fields` are those of all the prompts, which tell a misspelt field from one that is empty in this prompt."""
    known = ("prompt", *fields)
    open_checkpoint(study.model[0])  # its faults are not those of each condition
    return PromptPreview(
        prompt.prompt,
        model_label(study.model[0]),
        tuple(_condition(study, condition, prompt, known) for condition in study.arms),
        tuple(_measure(study, measure, prompt, known) for measure in study.measures),
    )


def _condition(study: Study, condition: NamedCondition, prompt: Prompt, known: Collection[str]) -> Filled:
    name = condition.name or "Unnamed"
    try:
        name = condition.label
        require_fields(study.fields_of(condition), known, "It")
        study.seed_of(prompt, 0)
        options = options_for(study.variants[0].options.under(condition), prompt)
        plan = open_checkpoint(options.model).plan(options)
        require_spans(options, plan.tokens)
        return Filled(name, f"{sentence(options, plan.tokens)}.", strip=tuple(miniature_strip(plan.patch, plan.tokens)))
    except PadtoneError as error:
        return _left_out(name, error)


def _measure(study: Study, measure: Measure, prompt: Prompt, known: Collection[str]) -> Filled:
    model = study.model[0]
    instrument = {
        "question": model_label(choose_judge(model, measure.judge)),
        "text": choose_scorers(model, study.scorer, None).clip,
        "distance": "DINOv2" if measure.distance == "dinov2" else "learned features",
        "function": f"The plug-in's function {measure.function}",
    }[measure.kind]
    try:
        require_fields(measure.field_names, known, "It")
        if (own := measure.filled(prompt.values)) is None:
            raise AbsentError("This prompt has an empty field, or its answer is the same as against.")
        return Filled(measure.name, describe_measure(own, instrument))
    except PadtoneError as error:
        return _left_out(measure.name, error)


def _left_out(name: str, error: PadtoneError) -> Filled:
    return Filled(name, f"Skipped. {error}" if isinstance(error, AbsentError) else str(error), runs=False)
