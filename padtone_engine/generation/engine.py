"""Options in, result out: from the workspace if it is there, and otherwise computed and stored."""

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import get_args

from PIL.Image import Image
from torch import Tensor

from padtone_engine.core.attention import Attention, Focus
from padtone_engine.core.conditions import Condition
from padtone_engine.core.errors import ImageError, PadtoneError
from padtone_engine.core.options import Options
from padtone_engine.core.request import Rounding, Weights
from padtone_engine.core.result import OnProgress, Result, ignore
from padtone_engine.generation.fast_paths import again_if_path_fails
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

        With `edit`, or without `store`, the whole run is computed, and no cache or stored image is read or written.
        """

        def plainly() -> list[Result | ImageError]:
            jobs = self._on_one_path([_job(options, on_progress, edit)], on_progress)
            return generate_images(jobs, self.models, on_progress, focus=attention, plainly=True)

        if edit or not store:
            (outcome,) = again_if_path_fails(plainly)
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

        def read() -> dict[str, Tensor]:
            (job,) = self._on_one_path([_job(options, on_progress, edit)], on_progress)
            return read_states(job, self.models, on_progress, span, at_step, at_block)

        return again_if_path_fails(read)

    def attention_of(self, options: Options, key: str, focus: Focus, on_progress: OnProgress) -> Attention | None:
        """Of the image with this key, on the path that made it."""
        asked = ImageJob.of(options, on_progress)
        job = next((one for one in map(asked.rounded, (None, *get_args(Rounding))) if one.request.key == key), None)
        if job is None:
            changed = "other weights, another version of its edit," if options.edit else "other weights"
            raise PadtoneError(
                f"This image was made with {changed} or on another kind of device, so its maps cannot be made here."
            )
        (outcome,) = self._find_or_make([job], on_progress, focus, only_if_new=False, on_preview=None)
        if isinstance(outcome, ImageError):
            raise outcome
        return outcome.attention

    def generate_together(
        self,
        options: Sequence[Options],
        on_progress: OnProgress = ignore,
        *,
        attention: Focus | None = None,
        only_if_new: bool = False,
        on_preview: Callable[[Options, Image], None] | None = None,
        among: Sequence[Options] = (),
    ) -> list[Result | ImageError]:
        """Faster than one by one where a batch helps, and equal to that within rounding.

        With `only_if_new`, a stored image is not run again for its attention. `among` are all the images of the
        comparison, if it takes several calls.
        """

        def work() -> list[Result | ImageError]:
            jobs = self._on_one_path([ImageJob.of(one, on_progress) for one in options], on_progress, among)
            return self._find_or_make(jobs, on_progress, attention, only_if_new=only_if_new, on_preview=on_preview)

        return again_if_path_fails(work)

    def _on_one_path(
        self, jobs: list[ImageJob], on_progress: OnProgress, among: Sequence[Options] = ()
    ) -> list[ImageJob]:
        """A comparison stays on the plain path if more of its untouched images are stored for that than for a fast one.

        Making its images only adds to that lead, so every call for one comparison gets the same answer.
        """
        if not any(job.spec.weights.rounding for job in jobs):
            return jobs
        lead = Counter[Weights]()
        for options in {one.under(Condition()) for one in among or [job.options for job in jobs]}:
            with suppress(PadtoneError):  # that image fails in its own turn
                full = ImageJob.of(options, on_progress)
                plain, fast = (
                    self.workspace.image_path(one.request.key).exists() for one in (full.rounded(None), full)
                )
                lead[full.spec.weights] += plain - fast
        return [job.rounded(None) if lead[job.spec.weights] > 0 else job for job in jobs]

    def _find_or_make(
        self,
        jobs: Sequence[ImageJob],
        on_progress: OnProgress,
        attention: Focus | None,
        *,
        only_if_new: bool,
        on_preview: Callable[[Options, Image], None] | None,
    ) -> list[Result | ImageError]:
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
