"""Takes measures on stored images, with the judges, networks and functions that they need."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from numbers import Real
from typing import NamedTuple

import torch
from PIL.Image import Image

from padtone_engine.core.attention import Floats
from padtone_engine.core.measures import Measure, Region, pixel_box
from padtone_engine.core.result import OnProgress, ignore
from padtone_engine.core.scorers import Source
from padtone_engine.measures.extractors import Dinov2, Extractor
from padtone_engine.measures.judge import Judge, Question
from padtone_engine.measures.lpips import Lpips
from padtone_engine.measures.scorer import in_batches
from padtone_engine.models.library_errors import is_out_of_memory
from padtone_engine.sites.plugin_code import describe_failure
from padtone_engine.sites.plugins import PluginFunction, find_measure
from padtone_engine.statistics.scores import cosine, pixel_distance
from padtone_engine.workspace.measurements import Asked, Measurement, Slot
from padtone_engine.workspace.store import Workspace, text_key

_PIXELS = Source(label="pixels", id="pixels")


class Wanted(NamedTuple):
    key: str
    full_key: str
    asked: Asked

    @property
    def slot(self) -> Slot:
        return self.asked.slot(self.key, self.full_key)


Found = dict[Slot, Measurement]
Images = Mapping[str, Image]  # by their keys


def cropped(image: Image, region: Region | None) -> Image:
    """A copy, so that a plug-in cannot change what the next measure sees."""
    return image.crop(pixel_box(region, image.size)) if region else image.copy()


def question_of(measure: Measure) -> Question:
    return Question(measure.question or "", measure.wanted_answer, measure.against)


def function_source(name: str) -> Source:
    return Source(label=f"the function {name}", id=f"function {name} {find_measure(name).code.digest}")


def judged(judge: Judge, wanted: Sequence[Wanted], images: Images) -> Found:
    """All the questions about one image, or one region of it, go together."""
    by_view: dict[tuple[str, Region | None], list[Wanted]] = defaultdict(list)
    for one in wanted:
        by_view[one.key, one.asked.measure.region].append(one)
    answers = judge.probabilities(
        [cropped(images[key], region) for key, region in by_view],
        [[question_of(one.asked.measure) for one in own] for own in by_view.values()],
    )
    return {
        one.slot: _finite(value, f"The judge {judge.name}")
        for own, values in zip(by_view.values(), answers, strict=True)
        for one, value in zip(own, values, strict=True)
    }


def captioned(workspace: Workspace, scorer: "FeatureSource", wanted: Sequence[Wanted], images: Images) -> Found:
    texts = {text for one in wanted for text in (one.asked.measure.text or "", *one.asked.measure.against)}
    of_texts = scorer.of_texts(workspace, texts)
    found = {}
    for region, own in _by_region(wanted).items():
        features = scorer.of_images(workspace, {one.key: images[one.key] for one in own}, region)
        for one in own:
            first, *others = (
                cosine(features[one.key], of_texts[text_key(text)]) or 0.0
                for text in (one.asked.measure.text or "", *one.asked.measure.against)
            )
            found[one.slot] = Measurement(first - sum(others))
    return found


def called(function: PluginFunction, wanted: Sequence[Wanted], images: Images) -> Found:
    return {one.slot: _call(function, cropped(images[one.key], one.asked.measure.region), one.asked) for one in wanted}


class FeatureSource(NamedTuple):
    """Stored features, and the network that makes those that are lacking. It is loaded only then."""

    id: str
    extractor: Callable[[], Extractor]

    def of_images(self, workspace: Workspace, images: Images, region: Region | None) -> dict[str, Floats]:
        name = self.id if region is None else f"{self.id} within {list(region)}"
        known = workspace.features(name, images)
        if lacking := {key: cropped(image, region) for key, image in images.items() if key not in known}:
            new = in_batches(self.extractor().images, lacking)
            workspace.add_features({name: new})
            known |= new
        return known

    def of_texts(self, workspace: Workspace, texts: Iterable[str]) -> dict[str, Floats]:
        by_key = {text_key(text): text for text in texts}
        known = workspace.features(self.id, by_key)
        if lacking := {key: text for key, text in by_key.items() if key not in known}:
            new = in_batches(self.extractor().texts, lacking)  # type: ignore[attr-defined]
            workspace.add_features({self.id: new})
            known |= new
        return known


class Distances:
    """It keeps each network once it is loaded."""

    def __init__(self) -> None:
        self._lpips: Lpips | None = None
        self._dinov2: Dinov2 | None = None

    def prepare(self, name: str, device: torch.device, on_progress: OnProgress = ignore) -> Source:
        if name == "lpips":
            self._lpips = self._lpips or Lpips(device)
            return self._lpips.source
        if name == "dinov2":
            self._dinov2 = self._dinov2 or Dinov2(device, on_progress)
            return self._dinov2.source
        return _PIXELS

    def measure(self, name: str, workspace: Workspace, wanted: Sequence[Wanted], images: Images) -> Found:
        found = {one.slot: Measurement(0.0) for one in wanted if one.key == one.full_key}
        for region, own in _by_region(one for one in wanted if one.key != one.full_key).items():
            values = self._distances(name, workspace, own, images, region)
            found |= {one.slot: _finite(value, name) for one, value in zip(own, values, strict=True)}
        return found

    def _distances(
        self, name: str, workspace: Workspace, wanted: Sequence[Wanted], images: Images, region: Region | None
    ) -> list[float]:
        if name == "dinov2" and (network := self._dinov2):
            shown = {key: images[key] for one in wanted for key in (one.key, one.full_key)}
            features = FeatureSource(network.source.id, lambda: network).of_images(workspace, shown, region)
            return [1 - (cosine(features[one.key], features[one.full_key]) or 0.0) for one in wanted]
        own, full = (
            [cropped(images[one.key], region) for one in wanted],
            [cropped(images[one.full_key], region) for one in wanted],
        )
        if name == "pixels":
            return list(map(pixel_distance, own, full))
        assert self._lpips, "prepare loads it"
        return self._lpips.distances(own, full)


def _by_region(wanted: Iterable[Wanted]) -> dict[Region | None, list[Wanted]]:
    groups = defaultdict(list)
    for one in wanted:
        groups[one.asked.measure.region].append(one)
    return groups


def _call(function: PluginFunction, image: Image, asked: Asked) -> Measurement:
    who = f"The function {function.code.name}"
    try:
        value = function.function(image, dict(asked.values))
        if getattr(value, "shape", None) is not None and math.prod(value.shape) == 1:
            value = value.item()
    except (Exception, SystemExit) as error:  # it is the user's code, and may raise anything
        if function.plugin is None or is_out_of_memory(error):
            raise
        return Measurement(None, f"{who} failed with {describe_failure(error, function.plugin)}")
    if not isinstance(value, Real):
        return Measurement(None, f"{who} returned {type(value).__name__}, and must return one number.")
    return _finite(float(value), who)


def _finite(value: float, who: str) -> Measurement:
    return Measurement(value) if math.isfinite(value) else Measurement(None, f"{who} gave {value}, which is no number.")
