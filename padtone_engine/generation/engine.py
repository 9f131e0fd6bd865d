"""Options in, result out: from the workspace if it is there, and otherwise computed and stored."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from PIL.Image import Image
from torch import Tensor

from padtone_engine.core.attention import Focus
from padtone_engine.core.errors import ImageError, PadtoneError
from padtone_engine.core.options import Options
from padtone_engine.core.result import OnProgress, Result, ignore
from padtone_engine.generation.image_jobs import ImageJob, generate_images
from padtone_engine.generation.model_cache import ModelCache
from padtone_engine.generation.states import read_states
from padtone_engine.sites.plugins import EditFunction, passed_edit
from padtone_engine.workspace.store import Workspace


class Engine:
    """Holds one model at a time. Use it from one thread."""

    def __init__(self, workspace: str | Path | None = None, models: ModelCache | None = None) -> None:
        self.workspace = Workspace(workspace)
        self.models = models or ModelCache()

    def generate(
        self,
        options: Options,
        on_progress: OnProgress = ignore,
        *,
        attention: Focus | None = None,
        edit: EditFunction | None = None,
        store: bool = True,
    ) -> Result:
        """`on_progress` is called before every block. What it raises cancels the image and is passed on.

        With `edit`, or without `store`, the whole run is computed, and no cache or workspace is read or written.
        """
        if edit or not store:
            job = _job(options, on_progress, edit)
            (outcome,) = generate_images([job], self.models, on_progress, focus=attention, plainly=True)
        else:
            (outcome,) = self.generate_together([options], on_progress, attention=attention)
        if isinstance(outcome, ImageError):
            raise outcome
        return outcome

    def states(
        self,
        options: Options,
        on_progress: OnProgress = ignore,
        *,
        span: str = "all",
        at_step: int | None = None,
        at_block: int | None = None,
        edit: EditFunction | None = None,
    ) -> dict[str, Tensor]:
        """`states[step, block, row, feature]`, and each lane's `encoder.NAME[layer, row, feature]`."""
        return read_states(_job(options, on_progress, edit), self.models, on_progress, span, at_step, at_block)

    def generate_together(
        self,
        options: Sequence[Options],
        on_progress: OnProgress = ignore,
        *,
        attention: Focus | None = None,
        only_if_new: bool = False,
        on_preview: Callable[[Options, Image], None] | None = None,
    ) -> list[Result | ImageError]:
        """Faster than one by one where a batch helps, and equal to that within rounding.

        With `only_if_new`, a stored image is not run again for its attention.
        """
        jobs = [ImageJob.of(one, on_progress) for one in options]
        stored = [
            self.workspace.find(job.request.key, job.options, attention=attention == Focus() and not only_if_new)
            for job in jobs
        ]
        outcomes: dict[int, Result | ImageError] = {
            place: result
            for place, result in enumerate(stored)
            if result and (result.attention or only_if_new or not attention)
        }
        missing = [place for place in range(len(jobs)) if place not in outcomes]
        made = generate_images(
            [jobs[place] for place in missing], self.models, on_progress, focus=attention, on_preview=on_preview
        )
        for place, outcome in zip(missing, made, strict=True):
            earlier = stored[place]
            if isinstance(outcome, Result):
                outcome = (
                    replace(earlier, attention=outcome.attention) if earlier else outcome
                )  # an image never changes
                if outcome.attention and attention == Focus():
                    self.workspace.add_attention(outcome.request.key, outcome.attention)
            outcomes[place] = outcome
        ordered = [outcomes[place] for place in range(len(jobs))]
        self.workspace.add(*(outcome for outcome in ordered if isinstance(outcome, Result)))
        return ordered


def _job(options: Options, on_progress: OnProgress, edit: EditFunction | None) -> ImageJob:
    if edit and options.edit:
        raise PadtoneError("Give an edit by name in the options or as a function, not both.")
    return ImageJob.of(options, on_progress, passed_edit(edit) if edit else None)
