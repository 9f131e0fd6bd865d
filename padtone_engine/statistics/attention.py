"""What the attention views show, worked out from stored maps and shares."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from padtone_engine.core.attention import Attention, Floats
from padtone_engine.core.ranges import format_range, runs
from padtone_engine.core.result import Result
from padtone_engine.core.spans import select
from padtone_engine.core.tokens import Selection
from padtone_engine.planning.audit import FIFTHS
from padtone_engine.wording.row_sources import IN_PART, row_stand_ins

Scale = Literal["words", "all", "own"]
SCALE_NAMES: dict[Scale, str] = {
    "words": "Shared scale, up to the largest value of a word or pad; start and end tokens are clipped",
    "all": "Shared scale, up to the largest value of any token",
    "own": "Scaled to this map's own largest value",
}
Part = Literal["prompt", "start", "end", "pads"]


@dataclass(frozen=True)
class AttentionView:
    result: Result
    attention: Attention
    step: int | None = None  # one of the focus's; None: their mean

    @cached_property
    def maps(self) -> Floats:
        attention = self.attention
        if self.step is None or attention.by_step is None or attention.focus.steps is None:
            return attention.maps
        maps: Floats = attention.by_step[self.step - attention.focus.steps[0]]
        return maps

    @cached_property
    def shares(self) -> Floats:
        """For each row, the mean probability over patches."""
        shares: Floats = self.maps.mean((1, 2))
        return shares

    @cached_property
    def parts(self) -> NDArray[np.str_]:
        """Each row's part of the text. A row that is prompt in any lane is no pad."""
        tokens = self.result.tokens
        parts = np.full(tokens.rows, "pads", "U6")
        for lane in reversed(tokens.lanes):
            for row in range(lane.prompt_length):
                parts[lane.first_row + row] = {lane.bos: "start", lane.eos: "end"}.get(row, "prompt")
        return parts

    @cached_property
    def labels(self) -> list[str]:
        """A patched row is named with what it holds, so that no map passes for a word that was not there."""
        own = self.result.tokens.row_labels
        return [f"{label} → {self.stand_ins[row]}" if row in self.stand_ins else label for row, label in enumerate(own)]

    @cached_property
    def is_sink(self) -> NDArray[np.bool_]:
        """The rows that hold a start or end token, or a chat template's."""
        sinks = np.zeros(len(self.parts), bool)
        for lane in self.result.tokens.lanes:
            sinks[[lane.first_row + row for row in range(lane.prompt_length) if lane.is_special(row)]] = True
        sinks[[row for row, name in self.stand_ins.items() if name.removesuffix(IN_PART) in ("BOS", "EOS")]] = True
        return sinks

    def rows_of(self, selection: Selection) -> list[int]:
        lanes = self.result.tokens.lanes
        return sorted(
            {lane.first_row + row for lane in lanes for row in lane.rows_in(selection) if row < len(lane.ids)}
        )

    def name_of(self, rows: list[int]) -> str:
        if len(rows) == 1:
            return f"{rows[0]} {self.labels[rows[0]]}"
        return f"rows {', '.join(map(format_range, runs(rows)))}, summed"

    def map_of(self, rows: list[int]) -> Floats:
        """The probability of attending to any of the rows."""
        summed: Floats = self.maps[rows].sum(0)
        return summed

    def top(self, scale: Scale, rows: list[int]) -> float:
        """The upper end of the colour bar for these rows' map. A sum of rows may need more than any one row."""
        own = float(self.map_of(rows).max())
        if scale == "own":
            return own or 1.0
        shared = float(self._peaks.max(initial=0, where=~self.is_sink | (scale == "all")))
        return max(shared, own if len(rows) > 1 else 0) or own or 1.0

    def sheet(self) -> list[tuple[str, list[int]]]:
        """Each prompt row, and the pads of each lane in fifths."""
        groups = [(self.name_of([row]), [row]) for row in np.flatnonzero(self.parts != "pads").tolist()]
        for rows in self._pad_fifths():
            held = {self.stand_ins.get(row) for row in rows}
            mark = "" if held == {None} else " (patched)" if None not in held else " (part patched)"
            groups.append((f"pads {format_range(range(rows[0], rows[-1] + 1))}{mark}", rows))
        return sorted(groups, key=lambda group: group[1][0])

    def share_by_site(self, part: Part) -> Floats:
        """[block, step]"""
        summed: Floats = self.attention.shares[..., self.parts == part].sum(-1)
        return summed

    def _pad_fifths(self) -> list[list[int]]:
        """As the span `pads[0:20%]` and its like cut them. Of lanes that share rows, the longest prompt decides."""
        tokens = self.result.tokens
        lanes = {lane.first_row: lane for lane in sorted(tokens.lanes, key=lambda lane: lane.prompt_length)}
        fifths = (self.rows_of(select(f"{lane.name}/{span}", tokens)) for lane in lanes.values() for span in FIFTHS)
        return [rows for rows in fifths if rows]

    @cached_property
    def _peaks(self) -> Floats:
        """Over all steps, so that playback has one scale."""
        peaks: Floats = self.maps.max((1, 2)) if self.step is None else self.attention.step_peaks
        return peaks

    @cached_property
    def stand_ins(self) -> dict[int, str]:
        """What each patched row holds."""
        tokens = self.result.tokens
        focus, (blocks, steps, _) = self.attention.focus, self.attention.shares.shape
        seen_blocks = range(blocks) if focus.block is None else range(focus.block, focus.block + 1)
        seen_steps = range(*focus.steps or (steps,)) if self.step is None else range(self.step, self.step + 1)
        names = row_stand_ins(self.result.request.patch, tokens, seen_blocks, seen_steps)
        first_rows = {lane.name: lane.first_row for lane in tokens.lanes}
        return {first_rows[lane] + row: name for (lane, row), name in sorted(names.items(), reverse=True)}
