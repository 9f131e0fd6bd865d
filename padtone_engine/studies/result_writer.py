"""Stores what a pool makes for one variant of a study, scores it, and keeps the statistics up to date."""

import time
from collections.abc import Callable, Iterable
from functools import lru_cache

from PIL.Image import Image

from padtone_engine.measures.scorer import Features, Scorer
from padtone_engine.statistics.report import RunningSummary
from padtone_engine.statistics.scores import cosine, pixel_distance
from padtone_engine.studies.measuring import Measuring
from padtone_engine.studies.worker import Outcome
from padtone_engine.workspace.ledger import Ledger, Unscored
from padtone_engine.workspace.store import text_key

_PAGE = 32
_SUMMARY_SECONDS = 0.5
_MAX_SUMMARY_SHARE = 0.1  # of the time


class ResultWriter:
    def __init__(self, ledger: Ledger, place: int, scorer: Callable[[], Scorer], measuring: Measuring) -> None:
        """`scorer` is asked only for features that the workspace lacks."""
        self._ledger, self._variant, self._scorer = ledger, ledger.record.variants[place], scorer
        self._summary = RunningSummary(ledger, place) if ledger.record.kind != "sweep" else None
        self._stored_image = lru_cache(2)(ledger.workspace.image)
        self._next_summary = 0.0
        self.measuring, self.delivered = measuring, 0

    def deliver(self, outcomes: list[Outcome], features: Features) -> None:
        """Images, then items, then scores: after a kill at any point, what is there is whole."""
        workspace, results = self._ledger.workspace, [one.result for one in outcomes if one.result]
        stored = workspace.add(*results, in_history=False)
        others = {result.request.key for result in results} - stored  # the workspace has its own images of these
        if features:
            workspace.add_features(
                {name: {key: own[key] for key in own.keys() - others} for name, own in features.items()}
            )
        self._ledger.add(one.item for one in outcomes)
        fresh = {result.request.key: result.image for result in results if result.request.key in stored}
        prompts = {one.item.prompt for one in outcomes}
        self.score(fresh, prompts)
        self.measuring.keep_up(fresh, prompts)
        self.delivered += len(outcomes)
        self.summarise_if_due()

    def summarise_if_due(self) -> None:
        if time.monotonic() >= self._next_summary:
            self.summarise()

    def score(
        self, fresh: dict[str, Image], prompts: Iterable[int] | None = None, tick: Callable[[float], None] | None = None
    ) -> None:
        """Scores every image that lacks scores, among those of `prompts`."""
        unscored = self._ledger.unscored(self._variant, prompts)
        for start in range(0, len(unscored), _PAGE):
            if tick:
                tick(start / len(unscored))
            self._score_page(unscored[start : start + _PAGE], fresh)

    def summarise(self) -> None:
        started = time.monotonic()
        if self._summary:
            self._summary.update()
        self._next_summary = started + max(_SUMMARY_SECONDS, (time.monotonic() - started) / _MAX_SUMMARY_SHARE)

    def _score_page(self, page: list[Unscored], fresh: dict[str, Image]) -> None:
        workspace, sources = self._ledger.workspace, self._variant.sources
        keys = dict.fromkeys(key for one in page for key in (one.full_key, one.key))
        images = {key: image for key in keys if (image := fresh.get(key) or self._stored_image(key))}
        if lost := keys.keys() - images.keys():
            self._ledger.mark_lost(lost)
            self._stored_image.cache_clear()
            page = [one for one in page if lost.isdisjoint((one.key, one.full_key))]
        texts = list({one.prompt for one in page})
        wanted = {sources.kid.id: [*images], sources.clip.id: [*images, *map(text_key, texts)]}
        known = {name: workspace.features(name, keys) for name, keys in wanted.items() if name}
        clip = known.get(sources.clip.id, {})
        if any(len(known[name]) < len(wanted[name]) for name in known):
            scorer = self._scorer()
            for name in known:
                scorer.extractor(name)  # it must still be the study's
            clip = scorer.stored(workspace, images, texts)
        self._ledger.add_scores(
            self._variant,
            [
                (
                    one.item,
                    cosine(clip.get(one.key), clip.get(text_key(one.prompt))),
                    cosine(clip.get(one.key), clip.get(one.full_key)),
                    pixel_distance(images[one.key], images[one.full_key]),
                )
                for one in page
            ],
        )
