"""A study's statistics, for each model and condition. They need neither a model nor a scorer."""

from collections import defaultdict
from contextlib import suppress
from itertools import cycle
from pathlib import Path

import numpy as np

from padtone_engine.core.errors import PadtoneError
from padtone_engine.core.frozen import Frozen
from padtone_engine.core.measures import Measure
from padtone_engine.core.scorers import Source, Sources
from padtone_engine.prompts.files import Prompt
from padtone_engine.statistics.comparisons import Comparison, Measured, count_comparisons, measured
from padtone_engine.statistics.estimates import ERROR_RATE, Estimate, mean_over_prompts, prompt_means
from padtone_engine.statistics.kid import RunningKid
from padtone_engine.statistics.values import ValueReader, units_of
from padtone_engine.workspace import locks
from padtone_engine.workspace.index import parsed
from padtone_engine.workspace.ledger import Ledger, Scored, State, StudyRecord, study_names
from padtone_engine.workspace.store import Workspace, text_key

# KID's curve gains a point whenever the pairs have grown by this share.
_CURVE_GROWTH = 1 / 16


class Row(Frozen):
    study: str
    model: str
    condition: str
    category: str | None = None
    n: int  # images that count
    prompts: int
    skipped: int  # images of prompts that lack what the span names
    failed: int
    clip_text: Estimate
    clip_change: Estimate  # paired difference from the reference condition's
    clip_image: Estimate
    kid: Estimate
    prompt_kid: Estimate
    standard_kid: float | None
    pixels: Estimate
    scorer: str
    kid_features: str
    against: str  # the reference condition
    measures: dict[str, Measured] = {}  # noqa: RUF012
    changes: dict[str, Measured] = {}  # noqa: RUF012
    measured_by: dict[str, str]  # each measure's judge, scorer, network or function


class Summary(Frozen):
    """Of one model at one LoRA scale. Its sequences are in the order of the study's arms."""

    arms: tuple[int, ...]
    sources: Sources
    measures: tuple[tuple[Measure, Source], ...] = ()  # each with what took it
    finished: int  # images made and scored, skipped or failed
    rows: tuple[Row, ...]
    by_category: tuple[Row, ...]
    kid_curves: tuple[tuple[tuple[int, float, float, float], ...], ...]  # pairs, value, low, high
    awaited: int = 0  # values of measures that have yet to be taken
    problems: tuple[tuple[str, int], ...] = ()  # why values failed, and how many; the commonest reasons


class Report(Frozen):
    name: str
    record: StudyRecord
    summaries: tuple[Summary, ...]
    is_running: bool
    comparison: Comparison = Comparison()

    @property
    def comparisons(self) -> int:
        """How many paired differences its table has."""
        return count_comparisons(self.record)

    @property
    def awaited(self) -> int:
        return sum(summary.awaited for summary in self.summaries)

    @property
    def rows(self) -> list[Row]:
        return [row for summary in self.summaries for row in summary.rows]

    @property
    def finished(self) -> int:
        return sum(summary.finished for summary in self.summaries)


class RunningSummary:
    """Follows one variant of a study as its scores arrive."""

    def __init__(self, ledger: Ledger, place: int) -> None:
        self._ledger, self._place, self._variant = ledger, place, ledger.record.variants[place]
        self._arms: dict[int, _Arm] = defaultdict(_Arm)
        self._values = ValueReader(ledger, place)
        prompts = self._values.prompts
        self._categories = {
            name: number for number, name in enumerate(dict.fromkeys(one.category for one in prompts.values()))
        }
        self._units = units_of(prompts)
        self._last_score = self._checksum = 0

    def update(self) -> Summary:
        """Takes in what is new, and stores the summary where the folder allows."""
        ledger, variant = self._ledger, self._variant
        stamp, new = ledger.stamp(variant), defaultdict(list)
        if self._last_score and ledger.checksum(variant, self._last_score) != self._checksum:
            # An image was lost or remade, and running sums cannot give back what they took.
            self._arms.clear()
            self._last_score = self._checksum = 0
        for scored in ledger.scored(variant, self._last_score):
            if scored.prompt in self._units:  # another program may have just given the study more
                new[scored.arm].append(scored)
            self._last_score, self._checksum = scored.id, self._checksum + scored.id
        for arm, rows in new.items():
            self._arms[arm].add(
                [row._replace(prompt=self._units[row.prompt]) for row in rows],
                [self._categories.get(row.category, -1) for row in rows],
                ledger.workspace,
                variant.sources,
                self._values.prompts,
            )
        summary = self.summary()
        with suppress(PadtoneError):
            ledger.keep_summary(self._place, stamp, summary.model_dump_json())
        return summary

    def summary(self) -> Summary:
        variant, counts = self._variant, self._ledger.counts(self._variant)
        named = list(zip(variant.arms, self._ledger.record.study.arms, strict=True))
        summary = Summary(
            arms=variant.arms,
            sources=variant.sources,
            measures=self._ledger.measures(variant),
            finished=sum(count * variant.arms.count(arm) for (arm, _, _), count in counts.items())
            - sum(variant.arms.count(one.arm) for one in self._ledger.unscored(variant)),
            rows=tuple(self._row(arm, condition.label, None, counts) for arm, condition in named),
            by_category=tuple(
                self._row(arm, condition.label, category, counts)
                for category in self._categories
                if category
                for arm, condition in named
            ),
            kid_curves=tuple(tuple(self._arms[arm].curve) for arm in variant.arms),
        )
        return _compared(summary, self._ledger.record, self._values, Comparison()) if variant.instruments else summary

    def _row(
        self, arm: int, condition: str, category: str | None, counts: dict[tuple[int, State, str | None], int]
    ) -> Row:
        own, sources = self._arms[arm], self._variant.sources
        number = None if category is None else self._categories[category]
        prompts, _, clip_text, full_clip_text, clip_image, pixels = (
            own.table if number is None else own.table[:, own.table[1] == number]
        )

        def count(state: State) -> int:
            return sum(n for key, n in counts.items() if key[:2] == (arm, state) and category in (None, key[2]))

        def clip(values: np.ndarray) -> Estimate:
            return mean_over_prompts(values, prompts) if sources.clip.id else _without_scorer(sources.clip)

        lacking = [one for one in (sources.clip, sources.kid) if not one.id]
        return Row(
            study=self._ledger.name,
            model=self._variant.label,
            condition=condition,
            category=category,
            n=len(prompts),
            prompts=len(np.unique(prompts)),
            skipped=count("skipped"),
            failed=count("failed"),
            clip_text=clip(clip_text),
            clip_change=clip(clip_text - full_clip_text),
            clip_image=clip(clip_image),
            kid=own.kid.estimate(number) if sources.kid.id else _without_scorer(sources.kid),
            prompt_kid=own.kid.prompt_aware(number) if not lacking else _without_scorer(lacking[0]),
            standard_kid=own.kid.standard if category is None else None,
            pixels=mean_over_prompts(pixels, prompts),
            scorer=sources.clip.label,
            kid_features=sources.kid.label,
            against=self._ledger.record.study.arms[0].label,
            measured_by={one.name: source.label for one, source in self._ledger.measures(self._variant)},
        )


class _Arm:
    def __init__(self) -> None:
        self.table = np.empty((6, 0))
        self.kid = RunningKid()
        self._curve: list[tuple[int, float, float, float]] = []

    @property
    def curve(self) -> list[tuple[int, float, float, float]]:
        now = self.kid.estimate()
        if now.value is None or now.low is None or now.high is None:
            return []
        return [
            *(point for point in self._curve if point[0] < self.kid.count),
            (self.kid.count, now.value, now.low, now.high),
        ]

    def add(
        self,
        rows: list[Scored],
        categories: list[int],
        workspace: Workspace,
        sources: Sources,
        prompts: dict[int, Prompt],
    ) -> None:
        kid = sources.kid
        columns = [
            (row.prompt, category, row.clip_text, row.full_clip_text, row.clip_image, row.pixels)
            for row, category in zip(rows, categories, strict=True)
        ]
        self.table = np.hstack([self.table, np.array(columns, np.float64).T])
        while kid.id and rows:
            last_point = self._curve[-1][0] if self._curve else self.kid.count
            size = max(1, int(last_point * (1 + _CURVE_GROWTH)) - self.kid.count)
            part, rows, own, categories = rows[:size], rows[size:], categories[:size], categories[size:]
            features = workspace.features(kid.id, {key for row in part for key in (row.key, row.full_key)})
            texts = [text_key(prompts[row.prompt].prompt) for row in part] if sources.clip.id else []
            of_texts = workspace.features(sources.clip.id, set(texts))
            self.kid.add(
                [features[row.full_key] for row in part],
                [features[row.key] for row in part],
                [row.prompt for row in part],
                own,
                [of_texts[text] for text in texts] or None,
            )
            if len(part) == size:
                self._curve = self.curve


def read_report(ledger: Ledger, comparison: Comparison | None = None) -> Report:
    """Stored summaries are used while they hold, and while the program that runs the study keeps them fresh."""
    is_running, summaries = locks.is_running(ledger.workspace, ledger.name), []
    comparison = comparison or Comparison()
    for place, variant in enumerate(ledger.record.variants):
        stamp, text = ledger.summary(place) or ("", "")
        stored = parsed(Summary, text) if text else None
        if is_running:
            fits = stored and (stored.arms, stored.sources, stored.measures) == (
                variant.arms,
                variant.sources,
                ledger.measures(variant),
            )
            summaries.append(stored if stored and fits else RunningSummary(ledger, place).summary())
        else:
            summaries.append(
                stored if stored and stamp == ledger.stamp(variant) else RunningSummary(ledger, place).update()
            )
    if comparison != Comparison():
        summaries = [
            _compared(summary, ledger.record, ValueReader(ledger, place), comparison)
            for place, summary in enumerate(summaries)
        ]
    return Report(
        name=ledger.name, record=ledger.record, summaries=tuple(summaries), is_running=is_running, comparison=comparison
    )


def reports(workspace: str | Path, *, against: str | None = None, simultaneous: bool = False) -> list[Report]:
    """Of every study in a workspace that has the condition `against`, the one started last at the end."""
    opened, comparison = Workspace(workspace, create=False), Comparison(against=against, simultaneous=simultaneous)
    ledgers = [Ledger(opened, name) for name in study_names(opened)]
    return [read_report(ledger, comparison) for ledger in with_condition(ledgers, against)]


def with_condition(ledgers: list[Ledger], name: str | None) -> list[Ledger]:
    """If none has it, all are given, so that reading the first names the mistake."""
    return [one for one in ledgers if name in (None, *(arm.label for arm in one.record.study.arms))] or ledgers


def scores_by_prompt(ledger: Ledger, place: int) -> list[dict[str, float]]:
    """For each arm, each prompt's mean CLIP score."""
    variant, prompts, rows = ledger.record.variants[place], ledger.prompts(), defaultdict(list)
    for scored in ledger.scored(variant) if variant.sources.clip.id else ():
        if scored.prompt in prompts:
            rows[scored.arm].append(scored)
    units = units_of(prompts)
    means = (
        prompt_means([row.clip_text or 0 for row in rows[arm]], [units[row.prompt] for row in rows[arm]])
        for arm in variant.arms
    )
    return [
        {prompts[number].prompt: mean for number, mean in zip(*(part.tolist() for part in pair), strict=True)}
        for pair in means
    ]


def _compared(summary: Summary, record: StudyRecord, reader: ValueReader, comparison: Comparison) -> Summary:
    """With the measures' means, and every paired difference from the comparison's reference."""
    values, study, place = reader.read(), record.study, comparison.reference_in(record.study)
    names = [measure.name for measure in study.measures]
    changes = {
        name: values.columns[name] - values.of_pairs(name, summary.arms[place]) for name in ("clip_text", *names)
    }
    groups: dict[tuple[int, str | None], list[int]] = defaultdict(list)
    for image, (arm, number) in enumerate(zip(values.arms.tolist(), values.prompts.tolist(), strict=True)):
        for category in {None, reader.prompts[number].category}:
            groups[arm, category].append(image)

    def completed(rows: tuple[Row, ...]) -> tuple[Row, ...]:
        error_rate = comparison.error_rate(count_comparisons(record) * len(rows) // len(summary.arms))
        return tuple(complete(row, arm, error_rate) for row, arm in zip(rows, cycle(summary.arms)))

    def complete(row: Row, arm: int, error_rate: float) -> Row:
        images = np.array(groups[arm, row.category], np.int64)
        own = {name: measured(values, name, numbers, images, error_rate) for name, numbers in changes.items()}
        clip_change = Estimate(**own.pop("clip_text").model_dump(include=set(Estimate.model_fields)))
        return row.model_copy(
            update={
                "against": study.arms[place].label,
                "clip_change": clip_change if summary.sources.clip.id else row.clip_change,
                "measures": {name: measured(values, name, values.columns[name], images, ERROR_RATE) for name in names},
                "changes": own,
            }
        )

    rows = {"rows": completed(summary.rows), "by_category": completed(summary.by_category)}
    return summary.model_copy(
        update=rows | {"awaited": values.awaited, "problems": tuple(values.problems.most_common(5))}
    )


def _without_scorer(source: Source) -> Estimate:
    return Estimate(needs=f"{source.label} did not load" if source.problem else "needs a scorer")
