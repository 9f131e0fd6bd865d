"""Takes a study's measures on the images that it has stored."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from hashlib import sha256
from itertools import groupby, islice

from PIL.Image import Image

from padtone_engine.core.errors import PadtoneError
from padtone_engine.core.measures import Measure
from padtone_engine.core.result import OnProgress, Progress
from padtone_engine.core.scorers import Source, choose_judge, choose_scorers
from padtone_engine.measures import instruments
from padtone_engine.measures.extractors import Extractor
from padtone_engine.measures.instruments import FeatureSource, Found, Images, Wanted
from padtone_engine.measures.judge import Judge
from padtone_engine.models.devices import failures_explained
from padtone_engine.planning.study import Study
from padtone_engine.prompts.files import Prompt
from padtone_engine.sites.plugins import find_measure, require_unchanged
from padtone_engine.statistics.values import ValueReader
from padtone_engine.studies.pool import WorkerPool
from padtone_engine.workspace.ledger import Ledger
from padtone_engine.workspace.measurements import Measurement, add_measurements, read_measurements

_PAGE = 16  # images
_KEYS_AT_ONCE = 4096


def check_measures(study: Study, prompts: Sequence[Prompt]) -> dict[str, Judge]:
    """Names what can be known to fail without any weights, and gives the judges by their names."""
    judges: dict[str, Judge] = {}
    for measure in study.measures:
        try:
            if measure.function:
                find_measure(measure.function)
            for name in {choose_judge(model, measure.judge) for model in study.model if measure.question}:
                judges[name] = judges.get(name) or Judge(name)
                judges[name].require_answers({instruments.question_of(one) for one in _filled(measure, prompts)})
        except PadtoneError as error:
            raise PadtoneError(f"In the measure {measure.name!r}: {error}") from error
    return judges


def instrument_of(
    measure: Measure, judge: Judge | None, clip: Source, pool: WorkerPool, device: str | None, on_progress: OnProgress
) -> Source:
    """This downloads whatever is not here."""
    try:
        if judge:
            return judge.fetch(on_progress)
        if measure.distance:
            return pool.distances.prepare(measure.distance, pool.spare_device(device), on_progress)
        return instruments.function_source(measure.function) if measure.function else clip
    except PadtoneError as error:
        raise PadtoneError(f"In the measure {measure.name!r}: {error}") from error


class Measuring:
    """Of one variant. Captions and distances keep up with the images; judges and plug-ins may be slow, so come last."""

    def __init__(self, ledger: Ledger, place: int, pool: WorkerPool) -> None:
        self._ledger, self._pool = ledger, pool
        self._study, self._variant = ledger.record.study, ledger.record.variants[place]
        self._asked = ValueReader(ledger, place).asked
        self._sources = {measure.name: source for measure, source in ledger.measures(self._variant) if source.id}
        self._measures = [measure for measure in self._study.measures if measure.name in self._sources]
        self._quick = [measure for measure in self._measures if measure.text or measure.distance]

    def keep_up(self, fresh: Images, prompts: Iterable[int]) -> None:
        for page in _pages(self._lacking(self._quick, prompts), _PAGE):
            self._store(self._take, page, fresh)

    def finish(self, on_progress: OnProgress) -> None:
        """Takes every value that is lacking, and tries again those that failed."""
        wanted = self._lacking([measure for measure in self._measures if not measure.question])
        for page in _reported(_pages(wanted, _PAGE), len(wanted), "Measuring", on_progress):
            self._store(self._take, page, {})
        by_judge = defaultdict(list)
        for measure in self._measures:
            if measure.question:
                by_judge[choose_judge(self._variant.options.model, measure.judge)].append(measure)
        for name, measures in by_judge.items():
            if wanted := self._lacking(measures):
                self._ask_judge(name, self._sources[measures[0].name], wanted, on_progress)

    def _ask_judge(self, name: str, source: Source, wanted: list[Wanted], on_progress: OnProgress) -> None:
        """The judge is freed with this call, and leaves its memory to the next model."""

        # Rows that are alike give the same pixels under many keys, as in most cells of a map.
        by_pixels: dict[tuple[bytes, str], Measurement] = {}

        def take(page: Sequence[Wanted], images: Images) -> Found:
            marks = {key: sha256(image.tobytes()).digest() for key, image in images.items()}
            new = [one for one in page if (marks[one.key], one.asked.id) not in by_pixels]
            found = instruments.judged(judge, new, images)
            if path := judge.changed_file():
                raise PadtoneError(f"{path} changed while the judge was running. Start the study again.")
            by_pixels.update({(marks[one.key], one.asked.id): found[one.slot] for one in new})
            return {one.slot: by_pixels[marks[one.key], one.asked.id] for one in page}

        judge = Judge(name)
        if judge.fetch(on_progress).id != source.id:
            raise PadtoneError(f"The judge {source.label} has changed since the study started. Start it again.")
        on_progress(Progress(f"Loading {source.label}"))
        device = self._pool.make_room(judge.weight_bytes, self._study.device)
        with failures_explained(device):
            judge.load(device)
            for page in _reported(_pages(wanted, judge.batch), len(wanted), f"Asking {source.label}", on_progress):
                self._store(take, page, {})

    def _lacking(self, measures: Sequence[Measure], prompts: Iterable[int] | None = None) -> list[Wanted]:
        images, lacking = iter(self._ledger.images(self._variant, prompts) if measures else ()), {}
        while some := list(islice(images, _KEYS_AT_ONCE)):
            stored = read_measurements(self._ledger.workspace, (image.key for image in some))
            for image in some:
                for asked in filter(None, (self._asked[measure.name][image.prompt] for measure in measures)):
                    one = Wanted(image.key, image.full_key, asked)
                    if one.slot not in stored or stored[one.slot].value is None:
                        lacking[one.slot] = one
        return list(lacking.values())

    def _store(self, take: Callable[[Sequence[Wanted], Images], Found], page: list[Wanted], fresh: Images) -> None:
        workspace = self._ledger.workspace
        keys = {key for one in page for key in (one.key, one.slot.reference) if key}
        images: dict[str, Image] = {key: image for key in keys if (image := fresh.get(key) or workspace.image(key))}
        if lost := keys - images.keys():
            self._ledger.mark_lost(lost)
        if page := [one for one in page if lost.isdisjoint((one.key, one.slot.reference))]:
            add_measurements(workspace, take(page, images))

    def _take(self, page: Sequence[Wanted], images: Images) -> Found:
        groups, found, workspace = defaultdict(list), Found(), self._ledger.workspace
        for one in page:
            groups[one.asked.measure.distance, one.asked.measure.function].append(one)
        for (distance, name), wanted in groups.items():
            if distance:
                found |= self._pool.distances.measure(distance, workspace, wanted, images)
            elif name:
                function = find_measure(name)
                if instruments.function_source(name) != self._sources[wanted[0].asked.measure.name]:
                    raise PadtoneError(f"The function {name} has changed since the study started. Start it again.")
                found |= instruments.called(function, wanted, images)
                require_unchanged(function)
            else:
                clip = FeatureSource(self._variant.sources.clip.id, self._clip)
                found |= instruments.captioned(workspace, clip, wanted, images)
        return found

    def _clip(self) -> Extractor:
        choice = choose_scorers(self._variant.options.model, self._study.scorer, self._study.kid_features)
        return self._pool.scorer(choice, self._study.device).extractor(self._variant.sources.clip.id)


def _filled(measure: Measure, prompts: Sequence[Prompt]) -> Iterator[Measure]:
    return filter(None, (measure.filled(prompt.values) for prompt in prompts))


def _pages(wanted: Sequence[Wanted], images: int) -> Iterator[list[Wanted]]:
    """All that is asked of one image stays together."""
    by_image = (list(own) for _, own in groupby(wanted, lambda one: one.key))
    while page := [one for own in islice(by_image, images) for one in own]:
        yield page


def _reported(pages: Iterator[list[Wanted]], total: int, stage: str, on_progress: OnProgress) -> Iterator[list[Wanted]]:
    done = 0
    for page in pages:
        on_progress(Progress(stage, done / total))
        yield page
        done += len(page)
