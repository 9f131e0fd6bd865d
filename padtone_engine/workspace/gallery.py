"""A study's images, filtered and sorted, a page at a time."""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from padtone_engine.core.fields import EmptyFieldError, filled
from padtone_engine.core.options import Options
from padtone_engine.prompts.files import Prompt
from padtone_engine.workspace.ledger import ITEMS, Ledger, State, stored_prompt

Ordering = Literal["order", "clip_text", "clip_image", "pixels"]
_JOINS = """JOIN prompts ON prompts.id = items.prompt
    LEFT JOIN items AS full ON full.arm = :full AND full.prompt = items.prompt AND full.replicate = items.replicate
    LEFT JOIN scores AS own ON own.item = items.id AND own.scorer = :scorer
    LEFT JOIN scores AS other ON other.item = full.id AND other.scorer = :scorer"""
# The largest effect first.
_ORDERS: dict[Ordering, str] = {
    "order": "position, items.replicate, chosen.key",
    "clip_text": "own.clip_text - other.clip_text NULLS LAST",
    "clip_image": "own.clip_image NULLS LAST",
    "pixels": "own.pixels DESC",
}


@dataclass(frozen=True)
class Filter:
    variant: int = 0
    condition: int | None = None  # its place among the study's arms
    category: str | None = None
    text: str = ""  # part of the prompt
    prompt: str | None = None  # all of it
    state: State | None = None
    ordering: Ordering = "order"


class Tile(NamedTuple):
    options: Options
    condition: str
    key: str | None
    full_key: str | None
    reason: str | None
    thumbnail: bytes | None
    clip_text: float | None
    clip_change: float | None
    clip_image: float | None
    pixels: float | None


def find_items(ledger: Ledger, chosen: Filter) -> NDArray[np.int64]:
    variant = ledger.record.variants[chosen.variant]
    arms = variant.arms if chosen.condition is None else [variant.arms[chosen.condition]]
    with ledger.workspace.index() as index:
        rows = index.execute(
            f"""SELECT items.id FROM {ITEMS} {_JOINS}
                WHERE ifnull(:category, '') IN ('', category) AND instr(lower(text), lower(:text))
                AND ifnull(:prompt, text) = text AND ifnull(:state, items.state) = items.state
                ORDER BY {_ORDERS[chosen.ordering]}, items.id""",
            ledger.scope(variant, arms) | vars(chosen),
        )
        return np.fromiter((item for (item,) in rows), np.int64)


def read_tiles(ledger: Ledger, place: int, items: Sequence[int]) -> dict[int, Tile]:
    variant = ledger.record.variants[place]
    conditions = dict(zip(variant.arms[::-1], ledger.record.study.arms[::-1], strict=True))
    with ledger.workspace.index() as index:
        rows = index.execute(
            f"""SELECT items.id, items.arm, text, category, fields, items.seed, items.key, full.key, items.reason,
                    thumbnail, own.clip_text, own.clip_text - other.clip_text, own.clip_image, own.pixels
                FROM items {_JOINS} LEFT JOIN results ON results.key = items.key
                JOIN study_prompts ON study = :study AND study_prompts.prompt = items.prompt
                WHERE items.id IN (SELECT value FROM json_each(:items))""",
            ledger.scope(variant) | {"items": json.dumps(list(items))},
        ).fetchall()
    return {
        item: Tile(
            _options(variant.options.under(conditions[arm]), stored_prompt(text, category, fields), seed),
            conditions[arm].label,
            *rest,
        )
        for item, arm, text, category, fields, seed, *rest in rows
        if arm in conditions
    }


def _options(template: Options, prompt: Prompt, seed: int) -> Options:
    """An image that was skipped for an empty field keeps its template."""
    with suppress(EmptyFieldError):
        template = filled(template, prompt.values)
    return template.model_copy(update={"prompt": prompt.prompt, "seed": seed})
