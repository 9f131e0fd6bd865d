"""The stored drafts of causal maps' cells. Like an item, each belongs to an arm, a prompt and a replicate."""

from collections.abc import Iterable
from typing import NamedTuple

from padtone_engine.workspace.ledger import Ledger


class StoredDraft(NamedTuple):
    arm: int
    prompt: int
    replicate: int
    change: float | None  # None: the prompt lacks the cell's span, or the model gave NaN
    gap: float | None


def read_drafts(ledger: Ledger) -> list[StoredDraft]:
    with ledger.workspace.index() as index:
        rows = index.execute(
            """SELECT arm, drafts.prompt, replicate, change, gap FROM json_each(:arms) AS chosen
               CROSS JOIN drafts ON arm = chosen.value AND replicate < :seeds
               CROSS JOIN study_prompts ON study = :study AND study_prompts.prompt = drafts.prompt""",
            ledger.scope(ledger.record.variants[0]),
        )
        return [StoredDraft(*row) for row in rows]


def add_drafts(ledger: Ledger, drafts: Iterable[StoredDraft]) -> None:
    with ledger.workspace.index() as index:
        index.executemany("INSERT OR REPLACE INTO drafts VALUES (?, ?, ?, ?, ?)", drafts)
