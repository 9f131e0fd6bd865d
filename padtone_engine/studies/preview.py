"""What a study will take, and its mistakes, found before any work and without the models' weights."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from statistics import median
from typing import TypeVar

import numpy as np

from padtone_engine.core.conditions import Condition
from padtone_engine.core.errors import AbsentError, PadtoneError
from padtone_engine.core.fields import EmptyFieldError, has_bare_field, literal, names_used
from padtone_engine.core.options import Options
from padtone_engine.core.request import Request, Settings
from padtone_engine.core.result import Provenance
from padtone_engine.core.scorers import MINI_CLIP, NONE, choose_judge, choose_scorers
from padtone_engine.core.settings import parse_lora
from padtone_engine.core.spans import phrases, select
from padtone_engine.core.tokens import Tokens
from padtone_engine.models.checkpoints.checkpoint import Checkpoint, open_checkpoint
from padtone_engine.models.tokenizing import BATCH
from padtone_engine.planning.field_notes import field_notes
from padtone_engine.planning.study import MAX_CONDITIONS, Study, Variant, options_for
from padtone_engine.prompts.files import Prompt
from padtone_engine.prompts.sets import file_notes
from padtone_engine.wording.names import model_label
from padtone_engine.wording.notes import settings_notes, span_notes
from padtone_engine.wording.phrases import amount, counted, duration
from padtone_engine.wording.row_ranges import RowRange, Survey, cover_of, range_warnings, row_ranges, shared_opening
from padtone_engine.workspace.files import typed_path
from padtone_engine.workspace.store import Workspace

# A photograph's PNG, and a result's rows and features.
_PNG_BYTES_PER_PIXEL = 1.5
_INDEX_BYTES = 16_000
_Filled = TypeVar("_Filled")


@dataclass(frozen=True)
class Preview:
    prompts: int
    truncated: int  # the most on any of the models
    padless: int
    images: int
    seconds: float | None  # None: a model has made no image in this workspace
    disk_bytes: int
    downloads: tuple[str, ...]  # the models that are not here, and the scorers and judges that may not be
    examples: tuple[Prompt, ...]
    fields: tuple[str, ...]  # of any of the prompts
    surveys: dict[RowRange, Survey]  # what the rows that are given by number hold
    remarks: tuple[str, ...]  # on the prompt files, and on the settings and spans as for the first prompt's image

    @property
    def notes(self) -> tuple[str, ...]:
        return *range_warnings(self.surveys), *self.remarks

    @property
    def prompt_summary(self) -> str:
        return f"{counted(self.prompts, 'prompt')}, {self.truncated:,} truncated, {self.padless:,} with no pads"

    @property
    def cost(self) -> str:
        time = (
            "time unknown until the model has made an image here"
            if self.seconds is None
            else f"about {duration(self.seconds)}"
        )
        return f"{self.images:,} images, {time}, about {amount(self.disk_bytes)} of disk"


def require_spans(condition: Condition, tokens: Tokens) -> None:
    for part in condition.interventions:
        select(part.span or "", tokens, strict=True)


def check_study(study: Study, prompts: Sequence[Prompt]) -> list[Settings]:
    """Each variant's settings, if each condition can run on some prompt."""
    _check_fields(study, prompts)
    return [_check_variant(study, variant, prompts) for variant in study.variants]


def preview_study(study: Study, workspace: Workspace) -> Preview:
    prompts = study.read_prompts()
    settings, texts = check_study(study, prompts), tuple(one.prompt for one in prompts)
    checkpoints = [open_checkpoint(variant.options.model) for variant in study.variants]
    misfits = [checkpoint.tokenizers.count_misfits(texts, study.length) for checkpoint in dict.fromkeys(checkpoints)]
    each = study.images(len(prompts)) // len(settings)
    durations = [
        _seconds(workspace, checkpoint.name, own) for checkpoint, own in zip(checkpoints, settings, strict=True)
    ]
    scorers = {name for model in study.model for name in choose_scorers(model, study.scorer, study.kid_features)}
    scorers |= {choose_judge(model, one.judge) for model in study.model for one in study.measures if one.question}
    scorers |= {one.distance for one in study.measures if one.distance and one.distance != "pixels"}
    remarks = (note for variant in study.variants for note in _notes(study, variant, prompts[0]))
    return Preview(
        prompts=len(set(texts)),
        truncated=max(truncated for truncated, _ in misfits),
        padless=max(padless for _, padless in misfits),
        images=study.images(len(prompts)),
        seconds=None if None in durations else each * sum(filter(None, durations)),
        disk_bytes=sum(each * int(own.width * own.height * _PNG_BYTES_PER_PIXEL + _INDEX_BYTES) for own in settings),
        downloads=tuple(
            dict.fromkeys(
                [*(one.name for one in checkpoints if one.needs_download), *sorted(scorers - {NONE, MINI_CLIP})]
            )
        ),
        examples=tuple(prompts[:100]),
        fields=tuple(dict.fromkeys(name for prompt in prompts for name in prompt.values if name != "prompt")),
        # LoRA scales give several variants of each model, with the same tokens.
        surveys=_survey_ranges(study.arms, study.model_copy(update={"lora_scales": ()}).variants, texts),
        remarks=tuple(dict.fromkeys(chain(_file_notes(study), field_notes(study, prompts), remarks))),
    )


def grid_warnings(rows: Sequence[Options], conditions: Sequence[Condition]) -> list[str]:
    """Where a column's row numbers hold other tokens from row to row. The rows differ only in prompt and seed."""
    model, texts = Variant(model_label(rows[0].model), rows[0]), tuple(dict.fromkeys(row.prompt for row in rows))
    return range_warnings(_survey_ranges(conditions, [model], texts))


def _check_fields(study: Study, prompts: Sequence[Prompt]) -> None:
    if isinstance(study.seed, str) and not sum(1 for _ in _where_filled(lambda one: study.seed_of(one, 0), prompts)):
        raise PadtoneError(f"The field {study.seed} is empty in every prompt, so none has a seed.")
    for measure in study.measures:
        if not any(measure.filled(one.values) for one in prompts):
            raise PadtoneError(
                f"No prompt suits the measure {measure.name!r}: each has an empty field, or its answer as against."
            )
        if measure.text and NONE in (choose_scorers(model, study.scorer, None).clip for model in study.model):
            raise PadtoneError(f"The measure {measure.name!r} compares captions, so it needs a scorer other than none.")


def _where_filled(fill_in: Callable[[Prompt], _Filled], prompts: Sequence[Prompt]) -> Iterator[_Filled]:
    for prompt in prompts:
        with suppress(AbsentError):
            yield fill_in(prompt)


def _check_variant(study: Study, variant: Variant, prompts: Sequence[Prompt]) -> Settings:
    checkpoint = open_checkpoint(variant.options.model)
    if study.lora_scales and not study.lora and checkpoint.profile.alpha is None:
        raise PadtoneError(
            f"LoRA scales need a LoRA, and {variant.options.model} has none of its own. Give one with lora."
        )
    for path, _ in map(parse_lora, variant.options.lora):
        if not typed_path(path).exists():
            raise PadtoneError(f"There is no LoRA at {path}.")
    settings = checkpoint.plan(literal(variant.options)).settings
    for condition in study.arms:
        try:
            options = variant.options.under(condition)
            if names_used(options):
                _require_a_filling(checkpoint, options, prompts)
            else:
                _require_a_prompt(checkpoint, literal(options), prompts)
        except AbsentError as error:
            raise PadtoneError(
                f"No prompt suits the condition {condition.label!r} on {variant.label}: {error}"
            ) from None
        except PadtoneError as error:
            raise PadtoneError(f"In the condition {condition.label!r} on {variant.label}: {error}") from None
    return settings


def _require_a_filling(checkpoint: Checkpoint, template: Options, prompts: Sequence[Prompt]) -> None:
    """Every prompt's spans must be readable, and some prompt must have what they name."""
    absence: AbsentError | None = EmptyFieldError("each has an empty field.")
    # Spans that have every field within quotes can be read with any values, and a sweep has thousands of such.
    may_be_unreadable = any(has_bare_field(part.span or "") for part in template.interventions)
    for options in _where_filled(lambda one: options_for(template, one), prompts):
        try:
            quoted = [phrase for part in options.interventions for phrase in phrases(part.span or "")]
            if absence and all(phrase.places_in(options.prompt) for phrase in quoted):
                require_spans(options, checkpoint.plan(options).tokens)
                absence = None
            elif absence:
                absence = AbsentError("its quoted words are not in the prompt.")
        except AbsentError as error:
            absence = error
        except PadtoneError as error:
            raise PadtoneError(f"For {options.prompt!r:.80}: {error}") from None
        if not (absence or may_be_unreadable):
            break
    if absence:
        raise absence


def _require_a_prompt(checkpoint: Checkpoint, options: Options, prompts: Sequence[Prompt]) -> None:
    """If no prompt has what the spans name, raises the error of the last one that was tried."""
    for prompt in chain([prompts[0].prompt], _unlike_prompts(checkpoint, options, prompts)):
        try:
            require_spans(options, checkpoint.plan(options.model_copy(update={"prompt": prompt})).tokens)
            return
        except AbsentError as error:
            absence = error
    raise absence


def _unlike_prompts(checkpoint: Checkpoint, options: Options, prompts: Sequence[Prompt]) -> Iterator[str]:
    """The prompts that have the quoted words, without those where the spans must fare as in an earlier one."""
    quoted = [phrase for part in options.interventions for phrase in phrases(part.span or "")]
    spare_rows, seen = checkpoint.tokenizers.spare_rows, set[bytes]()
    for start in range(0, len(prompts), BATCH):
        batch = (one.prompt for one in prompts[start : start + BATCH])
        texts = tuple(text for text in batch if all(phrase.places_in(text) for phrase in quoted))
        shapes = spare_rows(texts, options.length)
        if (shapes < 0).any():
            for phrase in quoted:
                # A word survives truncation if the text before it leaves a row.
                before = tuple(text[: phrase.places_in(text)[0].start].rstrip() for text in texts)
                shapes = np.hstack([shapes, np.minimum(spare_rows(before, options.length), 1)])
        for text, shape in zip(texts, shapes, strict=True):
            if shape.tobytes() not in seen:
                seen.add(shape.tobytes())
                yield text


def _survey_ranges(
    conditions: Sequence[Condition], models: Sequence[Variant], texts: tuple[str, ...]
) -> dict[RowRange, Survey]:
    surveys: dict[RowRange, Survey] = {rows: {} for rows in row_ranges(conditions)}
    if not surveys:
        return surveys
    opening = shared_opening(texts)
    for model in models:
        tokenizers, length = open_checkpoint(model.options.model).tokenizers, model.options.length
        _, firsts, counts = np.unique(
            tokenizers.spare_rows(texts, length), axis=0, return_index=True, return_counts=True
        )
        for first, count in zip(firsts, counts.tolist(), strict=True):
            tokens = tokenizers.cut(texts[first], length)
            for rows, survey in surveys.items():
                survey.setdefault(model.label, Counter())[cover_of(rows, tokens, opening)] += count
    return surveys


def _file_notes(study: Study) -> Iterator[str]:
    if study.prompts and isinstance(study.prompts, str):
        yield from file_notes(study.prompts, study.column)
    for source in dict.fromkeys(arm.mean_of for arm in study.arms if arm.mean_of):
        yield from file_notes(source)


def _notes(study: Study, variant: Variant, prompt: Prompt) -> Iterator[str]:
    """As for a single image of the first prompt."""
    for condition in study.arms[:MAX_CONDITIONS]:
        with suppress(PadtoneError):
            options = options_for(variant.options.under(condition), prompt)
            plan = open_checkpoint(options.model).plan(options)
            yield from settings_notes(options, plan.settings) + span_notes(options, plan.patch, plan.tokens)


def _seconds(workspace: Workspace, model: str, settings: Settings) -> float | None:
    """From the model's latest images, in proportion to steps and pixels."""
    fingerprints = {name: fingerprint for fingerprint, name in workspace.known_files()[0].items()}
    with workspace.index() as index:
        rows = index.execute(
            """SELECT request, provenance FROM (SELECT request, provenance FROM results ORDER BY rowid DESC LIMIT 5000)
               WHERE json_extract(request, '$.weights.fingerprint') = ? LIMIT 20""",
            (fingerprints.get(model),),
        ).fetchall()
    rates = [
        Provenance.model_validate_json(provenance).seconds / _work(Request.model_validate_json(request).settings)
        for request, provenance in rows
    ]
    return median(rates) * _work(settings) if rates else None


def _work(settings: Settings) -> int:
    return settings.steps * settings.width * settings.height
