"""Cuts prompts into tokens, and says what a study would take. It never loads weights."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from padtone_engine.core.errors import NoBaseError, PadtoneError
from padtone_engine.core.settings import Length
from padtone_engine.jobs.replies import ColumnChoice, Described, LacksBase, SweepCost
from padtone_engine.models.checkpoints.checkpoint import open_checkpoint
from padtone_engine.planning.study import Study
from padtone_engine.planning.sweep import Sweep
from padtone_engine.prompts.files import AmbiguousColumnError, Prompt
from padtone_engine.studies.preview import Preview, preview_study
from padtone_engine.studies.prompt_preview import PromptPreview, preview_prompt
from padtone_engine.studies.sweep_plans import plan_for
from padtone_engine.workspace.store import Workspace


class Reader:
    def describe(self, model: str, prompt: str, length: Length, swaps: Sequence[str]) -> Described | LacksBase:
        try:
            checkpoint = open_checkpoint(model)
        except NoBaseError as error:
            return LacksBase(str(error))
        tokens = checkpoint.tokenizers.cut(prompt, length)
        swapped = tuple(checkpoint.tokenizers.cut_like(other, tokens) for other in swaps)
        download_bytes = None
        if checkpoint.needs_download:
            download_bytes = 0
            with suppress(PadtoneError):  # the strip needs no hub, and the download itself will say why
                download_bytes = sum(file.size for file in checkpoint.missing_files)
        return Described(checkpoint.profile, tokens.model_copy(update={"swaps": swapped}), download_bytes)

    def preview_study(self, workspace: Path, study: Study) -> Preview | ColumnChoice:
        try:
            return preview_study(study, Workspace(workspace))
        except AmbiguousColumnError as error:
            return ColumnChoice(error.candidates)

    def preview_prompt(self, study: Study, prompt: Prompt, fields: Sequence[str]) -> PromptPreview:
        return preview_prompt(study, prompt, fields)

    def sweep_cost(self, workspace: Path, sweep: Sweep) -> SweepCost:
        plan = plan_for(sweep)
        preview = preview_study(plan.study, Workspace(workspace))
        judging = ", and then the judge's time" if any(measure.question for measure in sweep.measures) else ""
        return SweepCost(
            f"{len(plan.cells):,} cells: {preview.cost}{judging}", preview.notes if sweep.is_over_prompts else ()
        )
