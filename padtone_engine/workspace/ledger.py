"""Which of a study's images are made, and their scores.

An arm is one condition on one state of one model. Items belong to arms and not to studies, so a study that grows,
or another that overlaps it, finds what is done, and results of different weights or settings cannot mix.
A prompt's row is its text with its fields, so an arm and a row decide an image even where the condition is a template.
"""

import json
import time
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

from padtone_engine.core.errors import PadtoneError
from padtone_engine.core.frozen import Frozen
from padtone_engine.core.measures import Measure
from padtone_engine.core.options import Options
from padtone_engine.core.request import EditCode, Settings, Weights
from padtone_engine.core.scorers import Source, Sources
from padtone_engine.planning.study import Kind, Study
from padtone_engine.prompts.files import Prompt
from padtone_engine.wording.phrases import counted
from padtone_engine.workspace.index import digest, parsed
from padtone_engine.workspace.store import Workspace

State = Literal["done", "failed", "skipped"]
# The items of :study's prompts and seeds, in the arms that the JSON list :arms holds.
ITEMS = """json_each(:arms) AS chosen CROSS JOIN items ON items.arm = chosen.value AND items.replicate < :seeds
    CROSS JOIN study_prompts ON study_prompts.study = :study AND study_prompts.prompt = items.prompt"""
_PAIRED = f"""{ITEMS} CROSS JOIN items AS full ON full.arm = :full AND full.prompt = items.prompt
    AND full.replicate = items.replicate AND full.state = 'done' AND items.state = 'done'"""
_SCORED = f"""{_PAIRED} CROSS JOIN scores AS own ON own.item = items.id AND own.scorer = :scorer
    CROSS JOIN scores AS other ON other.item = full.id AND other.scorer = :scorer"""

_AMONG_PROMPTS = "items.prompt IN (SELECT value FROM json_each(:prompts))"
# An arm that uses no field makes the same images for every row of one text.
_ADOPT = """INSERT OR IGNORE INTO items (arm, prompt, replicate, seed, state, key)
    SELECT arm, own.id, replicate, seed, state, items.key
    FROM (SELECT text, min(id) AS id FROM prompts GROUP BY text HAVING count(*) > 1) AS first
    CROSS JOIN prompts AS own ON own.text = first.text AND own.id != first.id
    CROSS JOIN study_prompts ON study = :study AND study_prompts.prompt = own.id
    CROSS JOIN json_each(:arms) AS chosen CROSS JOIN items ON arm = chosen.value AND items.prompt = first.id
    WHERE state = 'done'"""


class VariantRecord(Frozen):
    label: str
    options: Options
    weights: Weights
    settings: Settings
    sources: Sources
    arms: tuple[int, ...]  # in the order of the study's, so the full run is first
    edits: tuple[EditCode, ...] = ()  # those that its conditions name
    instruments: tuple[Source, ...] = ()  # what takes each of the study's measures


class StudyRecord(Frozen):
    kind: Kind
    study: Study  # its prompts are in a table of their own
    prompts: int  # rows, of which one prompt may have several
    repeats: int = 0  # the rows beyond each prompt's first
    prompt_set: str  # where they came from
    variants: tuple[VariantRecord, ...]

    @property
    def images(self) -> int:
        return self.study.images(self.prompts)

    @property
    def sample(self) -> str:
        """Its prompts and seeds, in words."""
        rows = f" in {self.prompts:,} rows" if self.repeats else ""
        return f"{counted(self.prompts - self.repeats, 'prompt')}{rows} × {counted(self.study.seeds, 'seed')}"

    @property
    def arms_without_fields(self) -> list[int]:
        plain = [place for place, arm in enumerate(self.study.arms) if not self.study.fields_of(arm)]
        return [variant.arms[place] for variant in self.variants for place in plain]


class Item(NamedTuple):
    arm: int
    prompt: int
    replicate: int
    seed: int
    state: State
    key: str | None = None
    reason: str | None = None


class Unscored(NamedTuple):
    item: int
    arm: int
    prompt: str
    key: str
    full_key: str


class StudyImage(NamedTuple):
    item: int
    arm: int
    prompt: int
    replicate: int
    seed: int
    key: str
    full_key: str
    clip_text: float | None
    clip_image: float | None
    pixels: float | None


class Scored(NamedTuple):
    id: int
    arm: int
    prompt: int
    replicate: int
    category: str | None
    key: str
    full_key: str
    clip_text: float | None
    clip_image: float | None
    pixels: float
    full_clip_text: float | None


def study_names(workspace: Workspace, kinds: Sequence[Kind] = ("study",)) -> list[str]:
    """The one that was started last comes last."""
    with workspace.index() as index:
        rows = index.execute("SELECT name, json_extract(record, '$.kind') FROM studies ORDER BY started").fetchall()
    return [name for name, kind in rows if kind in kinds]


def chosen_ledgers(workspace: Workspace, name: str | None) -> list["Ledger"]:
    """The study of this name, or all studies. Audits count if one is named or there is nothing else."""
    names = study_names(workspace, ("study", "audit") if name else ("study",)) or study_names(workspace, ("audit",))
    if not names or name not in (None, *names):
        wanted = f"study {name!r}" if name else "study"
        raise PadtoneError(f"{workspace.folder} has no {wanted}. It has: {', '.join(map(repr, names)) or 'none'}.")
    return [Ledger(workspace, one) for one in ([name] if name else names)]


def arm_ids(workspace: Workspace, identities: Sequence[str]) -> tuple[int, ...]:
    rows = [(digest(identity),) for identity in identities]
    with workspace.index() as index:
        index.executemany("INSERT OR IGNORE INTO arms (identity) VALUES (?)", rows)
        return tuple(index.execute("SELECT id FROM arms WHERE identity = ?", row).fetchone()[0] for row in rows)


class Ledger:
    """One study's part of the index."""

    def __init__(self, workspace: Workspace, name: str) -> None:
        self.workspace, self.name = workspace, name
        with workspace.index() as index:
            row = index.execute("SELECT id, record FROM studies WHERE name = ?", (name,)).fetchone()
        if row is None:
            raise PadtoneError(f"{workspace.folder} has no study {name!r}.")
        self.id: int = row[0]
        self.record = parsed(StudyRecord, row[1])

    @classmethod
    def begin(cls, workspace: Workspace, record: StudyRecord, prompts: Sequence[Prompt]) -> "Ledger":
        """A study of this name that the new one does not contain is kept, under another name."""
        name, names = record.study.name, study_names(workspace, ("study", "audit", "sweep"))
        earlier = cls(workspace, name) if name in names else None
        is_kept = earlier and record.kind != "sweep" and not earlier._is_within(record, prompts)
        with workspace.index() as index:
            if is_kept:
                spare = next(new for n in range(1, len(names) + 1) if (new := f"{name}, earlier {n}") not in names)
                index.execute("UPDATE studies SET name = ? WHERE name = ?", (spare, name))
            (study,) = index.execute(
                """INSERT INTO studies (name, record, started) VALUES (?, ?, ?) ON CONFLICT (name)
                   DO UPDATE SET record = excluded.record, started = excluded.started RETURNING id""",
                (name, record.model_dump_json(exclude_defaults=True), time.time()),
            ).fetchone()
            # The category is no part of a row unless it can change the row's images or values.
            with_category = "category" in record.study.used_fields
            rows = [(one.prompt, _fields_text(one, with_category=with_category)) for one in prompts]
            index.executemany("INSERT OR IGNORE INTO prompts (text, fields) VALUES (?, ?)", rows)
            index.execute("DELETE FROM study_prompts WHERE study = ?", (study,))
            index.executemany(
                "INSERT OR IGNORE INTO study_prompts SELECT ?, id, ?, ? FROM prompts WHERE text = ? AND fields = ?",
                [(study, one.category, position, *rows[position]) for position, one in enumerate(prompts)],
            )
            index.execute(_ADOPT, {"study": study, "arms": json.dumps(record.arms_without_fields)})
        return cls(workspace, name)

    def require_current(self) -> None:
        now = Ledger(self.workspace, self.name)
        if (now.id, now.record) != (self.id, self.record):
            raise PadtoneError(f"Another study has taken the name {self.name!r}. Start this one again.")

    def scope(self, variant: VariantRecord, arms: Iterable[int] | None = None) -> dict[str, object]:
        """The parameters of ITEMS."""
        chosen = json.dumps(list(dict.fromkeys(variant.arms if arms is None else arms)))
        return {
            "study": self.id,
            "seeds": self.record.study.seeds,
            "arms": chosen,
            "full": variant.arms[0],
            "scorer": variant.sources.key,
        }

    def prompts(self) -> dict[int, Prompt]:
        with self.workspace.index() as index:
            rows = index.execute(
                (
                    "SELECT id, text, category, fields FROM study_prompts JOIN prompts ON id = prompt "
                    "WHERE study = ? ORDER BY position"
                ),
                (self.id,),
            ).fetchall()
        return {number: stored_prompt(text, category, fields) for number, text, category, fields in rows}

    def measures(self, variant: VariantRecord) -> tuple[tuple[Measure, Source], ...]:
        """Each with its judge, scorer, network or function."""
        return tuple(zip(self.record.study.measures, variant.instruments, strict=True))

    def definition(self) -> Study:
        """The study as it ran, with its prompts written out, so that it can go on without their file."""
        prompts = tuple(one if one.category or one.fields else one.prompt for one in self.prompts().values())
        return self.record.study.model_copy(
            update={"name": self.name, "prompts": prompts, "column": None, "first": None}
        )

    def settled(self, variant: VariantRecord) -> set[tuple[int, int, int]]:
        """The arm, prompt and replicate of all that need not run again."""
        with self.workspace.index() as index:
            query = f"SELECT arm, items.prompt, replicate FROM {ITEMS} WHERE state != 'failed'"
            return set(index.execute(query, self.scope(variant)))

    def keys(self, variant: VariantRecord) -> list[str]:
        with self.workspace.index() as index:
            return [
                key
                for (key,) in index.execute(f"SELECT items.key FROM {ITEMS} WHERE state = 'done'", self.scope(variant))
            ]

    def add(self, items: Iterable[Item]) -> None:
        with self.workspace.index() as index:
            index.executemany(
                """INSERT INTO items (arm, prompt, replicate, seed, state, key, reason) VALUES (?, ?, ?, ?, ?, ?, ?)
                   ON CONFLICT (arm, prompt, replicate) DO UPDATE
                   SET state = excluded.state, key = excluded.key, reason = excluded.reason WHERE state != 'done'""",
                items,
            )

    def mark_lost(self, keys: Iterable[str]) -> None:
        """Their scores stay, but count only once the images are back."""
        rows = [(key,) for key in keys]
        with self.workspace.index() as index:
            index.executemany("UPDATE items SET state = 'failed', reason = 'Its file is lost.' WHERE key = ?", rows)

    def counts(self, variant: VariantRecord) -> dict[tuple[int, State, str | None], int]:
        """By arm, state and category."""
        with self.workspace.index() as index:
            query = f"SELECT arm, state, category, count(*) FROM {ITEMS} GROUP BY 1, 2, 3"
            return {
                (arm, state, category): count
                for arm, state, category, count in index.execute(query, self.scope(variant))
            }

    def unscored(self, variant: VariantRecord, prompts: Iterable[int] | None = None) -> list[Unscored]:
        """Images that have their full run and no scores yet, that run before its pairs."""
        only = "" if prompts is None else f"AND {_AMONG_PROMPTS}"
        with self.workspace.index() as index:
            rows = index.execute(
                f"""SELECT items.id, items.arm, text, items.key, full.key
                    FROM {_PAIRED} JOIN prompts ON prompts.id = items.prompt
                    WHERE NOT EXISTS (SELECT 1 FROM scores WHERE item = items.id AND scorer = :scorer) {only}
                    ORDER BY items.replicate, position, items.arm != :full""",
                self.scope(variant) | {"prompts": json.dumps(list(prompts or ()))},
            )
            return [Unscored(*row) for row in rows]

    def images(self, variant: VariantRecord, prompts: Iterable[int] | None = None) -> list[StudyImage]:
        """Those that have their full run, scored or not, in the order in which they are made."""
        with self.workspace.index() as index:
            rows = index.execute(
                f"""SELECT items.id, items.arm, items.prompt, items.replicate, items.seed, items.key, full.key,
                        clip_text, clip_image, pixels
                    FROM {_PAIRED} LEFT JOIN scores ON item = items.id AND scorer = :scorer
                    WHERE {"1" if prompts is None else _AMONG_PROMPTS}
                    ORDER BY items.replicate, position, chosen.key""",
                self.scope(variant) | {"prompts": json.dumps(list(prompts or ()))},
            )
            return [StudyImage(*row) for row in rows]

    def add_scores(self, variant: VariantRecord, rows: Iterable[tuple[int, float | None, float | None, float]]) -> None:
        with self.workspace.index() as index:
            index.executemany(
                "INSERT OR IGNORE INTO scores (scorer, item, clip_text, clip_image, pixels) VALUES (?, ?, ?, ?, ?)",
                [(variant.sources.key, *row) for row in rows],
            )

    def scored(self, variant: VariantRecord, after: int = 0) -> list[Scored]:
        """In the order of their scoring, from the score `after`."""
        with self.workspace.index() as index:
            rows = index.execute(
                f"""SELECT own.id, items.arm, items.prompt, items.replicate, category, items.key, full.key,
                        own.clip_text, own.clip_image, own.pixels, other.clip_text
                    FROM {_SCORED} WHERE own.id > :after ORDER BY own.id""",
                self.scope(variant) | {"after": after},
            )
            return [Scored(*row) for row in rows]

    def checksum(self, variant: VariantRecord, last: int) -> int:
        """The sum of the ids that `scored` gives now, up to `last`. An id is never used twice."""
        with self.workspace.index() as index:
            query = f"SELECT ifnull(sum(own.id), 0) FROM {_SCORED} WHERE own.id <= :last"
            return int(index.execute(query, self.scope(variant) | {"last": last}).fetchone()[0])

    def stamp(self, variant: VariantRecord) -> str:
        """Changes with anything that a summary of the variant depends on."""
        study = self.record.study
        with self.workspace.index() as index:
            counts = index.execute(
                f"""SELECT count(*), total(items.id * (state = 'done')), count(scores.id), total(scores.id),
                        (SELECT group_concat(prompt || ifnull(category, '')) FROM study_prompts WHERE study = :study)
                    FROM {ITEMS} LEFT JOIN scores ON item = items.id AND scorer = :scorer""",
                self.scope(variant),
            ).fetchone()
            if study.measures:
                query = f"""SELECT count(*), count(own.value), total(length(note))
                    FROM {ITEMS} CROSS JOIN measurements AS own ON own.key = items.key"""
                counts += index.execute(query, self.scope(variant)).fetchone()
        return digest(repr((counts, variant, self.name, study.arms, study.seeds, study.measures)))

    def summary(self, place: int) -> tuple[str, str] | None:
        """The stamp and text of the variant's stored summary."""
        with self.workspace.index() as index:
            query = "SELECT stamp, summary FROM summaries WHERE study = ? AND variant = ?"
            row: tuple[str, str] | None = index.execute(query, (self.id, place)).fetchone()
        return row

    def keep_summary(self, place: int, stamp: str, summary: str) -> None:
        with self.workspace.index() as index:
            index.execute("INSERT OR REPLACE INTO summaries VALUES (?, ?, ?, ?)", (self.id, place, stamp, summary))

    def _is_within(self, record: StudyRecord, prompts: Sequence[Prompt]) -> bool:
        own, new = ({arm for variant in one.variants for arm in variant.arms} for one in (self.record, record))
        if not any(self.counts(variant) for variant in self.record.variants):
            return True
        was_scored = not any(variant.sources.problems for variant in self.record.variants)
        if was_scored and any(variant.sources.problems for variant in record.variants):
            return False
        if record.kind == "audit":  # it starts small again, and grows to what it was
            return self.record.variants[0].arms[0] in new and self.record.prompt_set == record.prompt_set
        # A field that decided images or values must still have its value.
        used = ["prompt", *self.record.study.used_fields]
        rows = {tuple(map(one.values.get, used)) for one in prompts}
        return (
            own <= new
            and _unnamed_measures(self.record) <= _unnamed_measures(record)
            and self.record.study.seeds <= record.study.seeds
            and all(tuple(map(one.values.get, used)) in rows for one in self.prompts().values())
        )


def _unnamed_measures(record: StudyRecord) -> set[Measure]:
    return {measure.model_copy(update={"name": ""}) for measure in record.study.measures}


def stored_prompt(text: str, category: str | None, fields: str) -> Prompt:
    return Prompt.model_validate(json.loads(fields) | {"prompt": text, "category": category})


def _fields_text(prompt: Prompt, *, with_category: bool) -> str:
    return json.dumps(prompt.fields | ({"category": prompt.category} if with_category else {}), ensure_ascii=False)
