"""What a study will take, and its mistakes, found before any work and without the models' weights."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from statistics import median

import numpy as np

from padtone_engine.core.conditions import Condition
from padtone_engine.core.errors import AbsentError, PadtoneError
from padtone_engine.core.options import Options
from padtone_engine.core.request import Request, Settings
from padtone_engine.core.result import Provenance
from padtone_engine.core.scorers import MINI_CLIP, NONE, choose_scorers
from padtone_engine.core.settings import parse_lora
from padtone_engine.core.spans import phrases, select
from padtone_engine.core.tokens import Tokens
from padtone_engine.models.checkpoints.checkpoint import Checkpoint, open_checkpoint
from padtone_engine.models.tokenizing import BATCH
from padtone_engine.planning.study import MAX_CONDITIONS, Study, Variant
from padtone_engine.planning.sweep import Sweep, SweepPlan, plan_sweep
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


@dataclass(frozen=True)
class Preview:
    prompts: int
    truncated: int  # the most on any of the models
    padless: int
    images: int
    seconds: float | None  # None: a model has made no image in this workspace
    disk_bytes: int
    downloads: tuple[str, ...]  # the models that are not here, and the scorers that may not be
    examples: tuple[Prompt, ...]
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


def plan_for(sweep: Sweep) -> SweepPlan:
    checkpoint = open_checkpoint(sweep.options.model)
    sweep = sweep.model_copy(update={"options": sweep.options.model_copy(update={"model": checkpoint.name})})
    return plan_sweep(sweep, checkpoint.profile, checkpoint.plan(sweep.options.under(Condition())).tokens)


def check_study(study: Study, prompts: Sequence[Prompt]) -> list[Settings]:
    """Each variant's settings, if each condition can run on some prompt."""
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
    remarks = (note for variant in study.variants for note in _notes(study, variant, prompts[0]))
    return Preview(
        prompts=len(prompts),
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
        # LoRA scales give several variants of each model, with the same tokens.
        surveys=_survey_ranges(study.arms, study.model_copy(update={"lora_scales": ()}).variants, texts),
        remarks=tuple(dict.fromkeys(chain(_file_notes(study), remarks))),
    )


def grid_warnings(rows: Sequence[Options], conditions: Sequence[Condition]) -> list[str]:
    """Where a column's row numbers hold other tokens from row to row. The rows differ only in prompt and seed."""
    model, texts = Variant(model_label(rows[0].model), rows[0]), tuple(dict.fromkeys(row.prompt for row in rows))
    return range_warnings(_survey_ranges(conditions, [model], texts))


def _check_variant(study: Study, variant: Variant, prompts: Sequence[Prompt]) -> Settings:
    checkpoint = open_checkpoint(variant.options.model)
    if study.lora_scales and not study.lora and checkpoint.profile.alpha is None:
        raise PadtoneError(
            f"LoRA scales need a LoRA, and {variant.options.model} has none of its own. Give one with lora."
        )
    for path, _ in map(parse_lora, variant.options.lora):
        if not typed_path(path).exists():
            raise PadtoneError(f"There is no LoRA at {path}.")
    settings = checkpoint.plan(variant.options).settings
    for condition in study.arms:
        try:
            _require_a_prompt(checkpoint, variant.options.under(condition), prompts)
        except AbsentError as error:
            raise PadtoneError(
                f"No prompt suits the condition {condition.label!r} on {variant.label}: {error}"
            ) from None
        except PadtoneError as error:
            raise PadtoneError(f"In the condition {condition.label!r} on {variant.label}: {error}") from None
    return settings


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
        options = variant.options.under(condition).model_copy(update={"prompt": prompt.prompt})
        with suppress(PadtoneError):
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
