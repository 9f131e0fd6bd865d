"""The chosen extractors, and the features that they give. One that cannot be loaded says why and gives none."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TypeVar

import torch
from PIL.Image import Image

from padtone_engine.core.attention import Floats
from padtone_engine.core.errors import PadtoneError, log_cause
from padtone_engine.core.result import OnProgress, Result, ignore
from padtone_engine.core.scorers import DINOV2, INCEPTION, NONE, ScorerChoice, Source, Sources, choose_scorers
from padtone_engine.measures.extractors import Clip, Extractor, load_extractor
from padtone_engine.models.checkpoints.fingerprint import changed_file
from padtone_engine.models.library_errors import is_out_of_memory
from padtone_engine.statistics.scores import Scores, cosine
from padtone_engine.workspace.store import Workspace, text_key

Features = dict[str, dict[str, Floats]]  # by extractor, then by the key of an image or a text
_Input = TypeVar("_Input")
_BATCH = 16


class Scorer:
    def __init__(self, choice: ScorerChoice, device: torch.device, on_progress: OnProgress = ignore) -> None:
        if choice.clip in (INCEPTION, DINOV2):
            raise PadtoneError(f"{choice.clip} reads no text, so it can be kid_features but not the scorer.")
        self.choice, self._extractors, sources = choice, dict[str, Extractor](), {NONE: Source()}
        for name in set(choice) - {NONE}:
            label = Path(name).name if Path(name).is_absolute() else name
            try:
                extractor = _load(name, label, device, on_progress)
            except PadtoneError as error:
                log_cause(error)
                sources[name] = Source(label=label, problem=str(error))
            else:
                sources[name], self._extractors[extractor.source.id] = extractor.source, extractor
        self.sources = Sources(clip=sources[choice.clip], kid=sources[choice.kid])

    def changed_file(self) -> Path | None:
        """Weights may be mapped from their files, so after a change this is no longer the scorer that it names."""
        return changed_file(file for extractor in self._extractors.values() for file in extractor.stamps)

    def extractor(self, source_id: str) -> Extractor:
        if source_id not in self._extractors:
            raise PadtoneError(" ".join(self.sources.problems) or "The scorer has changed since the study started.")
        return self._extractors[source_id]

    def extract(self, images: Mapping[str, Image], texts: Iterable[str], known: Features | None = None) -> Features:
        """The features that `known` lacks. `images` are by their keys."""
        features: Features = {}
        for name, extractor in self._extractors.items():
            have = (known or {}).get(name, {})
            features[name] = in_batches(
                extractor.images, {key: image for key, image in images.items() if key not in have}
            )
            if name == self.sources.clip.id and isinstance(extractor, Clip):
                features[name] |= in_batches(
                    extractor.texts, {text_key(text): text for text in texts if text_key(text) not in have}
                )
        if path := self.changed_file():
            raise PadtoneError(f"{path} changed while the scorer was running, so its scores were dropped. Try again.")
        return features

    def stored(self, workspace: Workspace, images: Mapping[str, Image], texts: Sequence[str]) -> dict[str, Floats]:
        """Extracts and stores what the workspace lacks, and gives CLIP's features of all."""
        keys = [*images, *map(text_key, texts)]
        known = {name: workspace.features(name, keys) for name in self._extractors}
        new = self.extract(images, texts, known)
        if any(new.values()):
            workspace.add_features(new)
        return known.get(self.sources.clip.id, {}) | new.get(self.sources.clip.id, {})


def image_scorer(model: str, name: str | None, on_progress: OnProgress = ignore) -> Scorer:
    """CLIP alone, for a few images. It runs on the CPU, and leaves the GPU to the model."""
    scorer = Scorer(choose_scorers(model, name, NONE), torch.device("cpu"), on_progress)
    if not scorer.sources.clip.id:
        raise PadtoneError(scorer.sources.clip.problem or "Scores need a scorer other than none.")
    return scorer


def score_results(
    scorer: Scorer, workspace: Workspace, pairs: Sequence[tuple[Result, Result | None]]
) -> dict[str, Scores]:
    """By each result's key. It is paired with its full run, if there is one."""
    images = {one.request.key: one.image for pair in pairs for one in pair if one and not one.provenance.blanked}
    clip = scorer.stored(workspace, images, [result.options.prompt for result, _ in pairs])
    return {
        result.request.key: Scores(
            cosine(own, clip[text_key(result.options.prompt)]),
            cosine(own, clip.get(full.request.key) if full else None),
        )
        for result, full in pairs
        if (own := clip.get(result.request.key)) is not None
    }


def _load(name: str, label: str, device: torch.device, on_progress: OnProgress) -> Extractor:
    try:
        return load_extractor(name, device, on_progress)
    except Exception as error:
        if not (isinstance(error, PadtoneError | OSError) or is_out_of_memory(error)):
            raise
        reason = " ".join(str(error).split()).rstrip(".")
        raise PadtoneError(f"Cannot load the scorer {label}: {reason:.400}.") from error


@torch.no_grad()
def in_batches(extract: Callable[[Sequence[_Input]], torch.Tensor], inputs: Mapping[str, _Input]) -> dict[str, Floats]:
    values = list(inputs.values())
    batches = [extract(values[start : start + _BATCH]).float().cpu() for start in range(0, len(values), _BATCH)]
    if not all(batch.isfinite().all() for batch in batches):
        raise PadtoneError("The scorer gave NaN or infinite features. Its weights may be damaged.")
    return dict(zip(inputs, (row for batch in batches for row in batch.numpy()), strict=True))
