"""What a study will take, and its mistakes, found before any work and without the models' weights."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from statistics import median

from padtone_engine.models.checkpoint import open_checkpoint
from padtone_engine.spec.errors import AbsentError, PadtoneError
from padtone_engine.spec.notes import settings_notes, span_notes
from padtone_engine.spec.options import Condition, parse_lora
from padtone_engine.spec.prompt_files import Prompt
from padtone_engine.spec.request import Request, Settings
from padtone_engine.spec.result import Provenance
from padtone_engine.spec.scorers import MINI_CLIP, NONE, choose_scorers
from padtone_engine.spec.spans import select
from padtone_engine.spec.study import MAX_CONDITIONS, Study, Variant
from padtone_engine.spec.sweep import Sweep, SweepPlan, plan_sweep
from padtone_engine.spec.tokens import Tokens
from padtone_engine.spec.wording import amount, counted, duration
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
    notes: tuple[str, ...]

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
    settings, texts = check_study(study, prompts), [one.prompt for one in prompts]
    checkpoints = [open_checkpoint(variant.options.model) for variant in study.variants]
    misfits = [checkpoint.tokenizers.count_misfits(texts, study.length) for checkpoint in dict.fromkeys(checkpoints)]
    each = study.images(len(prompts)) // len(settings)
    paces = [_seconds(workspace, checkpoint.name, own) for checkpoint, own in zip(checkpoints, settings, strict=True)]
    scorers = {name for model in study.model for name in choose_scorers(model, study.scorer, study.kid_features)}
    return Preview(
        prompts=len(prompts),
        truncated=max(truncated for truncated, _ in misfits),
        padless=max(padless for _, padless in misfits),
        images=study.images(len(prompts)),
        seconds=None if None in paces else each * sum(filter(None, paces)),
        disk_bytes=sum(each * int(own.width * own.height * _PNG_BYTES_PER_PIXEL + _INDEX_BYTES) for own in settings),
        downloads=tuple(
            dict.fromkeys(
                [*(one.name for one in checkpoints if one.needs_download), *sorted(scorers - {NONE, MINI_CLIP})]
            )
        ),
        examples=tuple(prompts[:100]),
        notes=tuple(dict.fromkeys(note for variant in study.variants for note in _notes(study, variant, prompts[0]))),
    )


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
        options = variant.options.under(condition)
        for prompt in prompts:
            try:
                require_spans(condition, checkpoint.plan(options.model_copy(update={"prompt": prompt.prompt})).tokens)
                break
            except AbsentError as error:
                if prompt is prompts[-1]:
                    raise PadtoneError(
                        f"No prompt suits the condition {condition.label!r} on {variant.label}: {error}"
                    ) from None
            except PadtoneError as error:
                raise PadtoneError(f"In the condition {condition.label!r} on {variant.label}: {error}") from None
    return settings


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
    paces = [
        Provenance.model_validate_json(made).seconds / _work(Request.model_validate_json(asked).settings)
        for asked, made in rows
    ]
    return median(paces) * _work(settings) if paces else None


def _work(settings: Settings) -> int:
    return settings.steps * settings.width * settings.height
