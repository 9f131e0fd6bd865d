"""The grid's contents: which image each cell wants, and what it shows until that arrives."""

from collections.abc import Sequence
from dataclasses import dataclass

from padtone_engine.core.conditions import Condition
from padtone_engine.core.errors import PadtoneError
from padtone_engine.core.options import Options
from padtone_engine.core.request import EditCode, Patch, Weights
from padtone_engine.core.result import Result
from padtone_engine.core.settings import ModelSettings
from padtone_engine.jobs.replies import Described
from padtone_engine.planning.plan import plan_patch, plan_settings
from padtone_engine.wording.notes import settings_notes
from padtone_gui.experiment.state import Column, Experiment

_SPARE_IMAGES = 32
_NAME_THE_WEIGHTS = ("model", *ModelSettings.model_fields)


@dataclass(frozen=True)
class Cell:
    wanted: Options | None = None
    shown: Result | None = None
    stale: bool = False  # `shown` was made for other options
    error: str = ""


@dataclass(frozen=True)
class BoardColumn:
    column: Column
    cells: list[Cell]
    patch: Patch | None = None
    error: str = ""


class Board:
    def __init__(self) -> None:
        self.columns: list[BoardColumn] = []
        self.seeds: tuple[int, ...] = ()
        self.error = ""  # why no column can run
        self.notes: list[str] = []  # on settings that the model does not use
        self._outcomes: dict[Options, Result | str] = {}

    def arrange(self, experiment: Experiment, described: Described | None) -> None:
        """`described` is None until the experiment's model and prompt have been read."""
        self.seeds, self.error, steps = experiment.seeds, "", 0
        try:
            rows = [experiment.full_options(seed) for seed in experiment.seeds]
            if described:
                settings = plan_settings(rows[0], described.profile, described.tokens)
                steps, self.notes = settings.steps, settings_notes(rows[0], settings)
        except PadtoneError as error:
            self.error, self.notes, rows = str(error), [], []
        before = {self._slot(index, old.column): old.cells for index, old in enumerate(self.columns)}
        self.columns = []
        for index, column in enumerate(experiment.columns):
            patch, problem = None, column.problem
            if described and rows and column.condition:
                try:
                    patch = plan_patch(
                        column.condition, described.profile, described.tokens.shortened(column.condition.padding), steps
                    )
                except PadtoneError as error:
                    problem = str(error)
            old = dict(enumerate(before.get(self._slot(index, column), [])))
            cells = [
                self._cell(rows[row].under(column.condition) if rows else None, old.get(row, Cell()).shown)
                if column.condition and not problem
                else Cell(error=problem)
                for row in range(len(self.seeds))
            ]
            self.columns.append(BoardColumn(column, cells, patch, problem))
        # A few images that are no longer wanted stay for undo.
        wanted = set(self.wanted())
        spare = [options for options in self._outcomes if options not in wanted]
        for age, options in enumerate(reversed(spare)):
            if age >= _SPARE_IMAGES or not self.has(options):
                del self._outcomes[options]

    def accept(self, options: Options, outcome: Result | str) -> None:
        if isinstance(outcome, Result):
            self._outcomes = {
                other: kept
                for other, kept in self._outcomes.items()
                if isinstance(kept, str) or not _is_outdated(other, kept, options, outcome)
            }
        self._outcomes[options] = outcome
        for column in self.columns:
            column.cells[:] = [self._cell(cell.wanted, cell.shown) if cell.wanted else cell for cell in column.cells]

    def wanted(self) -> list[Options]:
        """Every cell's options: the missing first, and among those the user's selection."""
        ordered = [*self.columns[-1:], *self.columns[:-1]]
        cells = dict.fromkeys(cell.wanted for column in ordered for cell in column.cells if cell.wanted)
        return sorted(cells, key=self.has)

    def missing(self) -> set[Options]:
        return {options for options in self.wanted() if options not in self._outcomes}

    def has(self, options: Options) -> bool:
        return isinstance(self._outcomes.get(options), Result)

    def full_of(self, result: Result) -> Result | None:
        """The untouched image with the same weights, prompt, seed and settings."""
        weights, plain = result.request.weights, result.options.under(Condition())
        shown = (cell.shown for column in self.columns for cell in column.cells if cell.shown)
        return next(
            (
                other
                for other in shown
                if other.options == plain and other.request.weights == weights and not other.provenance.blanked
            ),
            None,
        )

    def has_other_edits(self, edits: Sequence[EditCode]) -> bool:
        """Whether an image on show comes from another state of one of their plug-ins."""
        shown = (cell.shown.request.edit for column in self.columns for cell in column.cells if cell.shown)
        return any(code and code.name == other.name and code != other for code in shown for other in edits)

    def has_other_weights(self, weights: Weights) -> bool:
        """Whether the grid shows that the model's files have changed since `weights`."""
        cells = (cell for column in self.columns for cell in column.cells)
        shown = (cell.shown.request.weights for cell in cells if cell.shown and not cell.stale)
        return any(own.rounded(weights.rounding) != weights for own in shown)

    def locate(self, condition: Condition, seed: int) -> tuple[int, int] | None:
        for index, column in enumerate(self.columns):
            if column.column.condition == condition and seed in self.seeds:
                return index, self.seeds.index(seed)
        return None

    def finished_columns(self) -> list[list[Result]]:
        """What an export holds. It never holds a stale image."""
        columns = [column for column in self.columns if column.column.condition and not column.error]
        cells = [cell for column in columns for cell in column.cells]
        if not cells or any(cell.shown is None or cell.stale for cell in cells):
            raise PadtoneError("The grid has missing or out-of-date images. Generate them first.")
        return [[cell.shown for cell in column.cells if cell.shown] for column in columns]

    def _cell(self, wanted: Options | None, previous: Result | None) -> Cell:
        outcome = self._outcomes.get(wanted) if wanted else None
        if isinstance(outcome, str):
            return Cell(wanted, error=outcome)
        return Cell(wanted, outcome or previous, stale=outcome is None and previous is not None)

    @staticmethod
    def _slot(index: int, column: Column) -> object:
        return {"paper": index, "pinned": column.condition, "selection": None}[column.kind]


def _is_outdated(old_options: Options, old: Result, new_options: Options, new: Result) -> bool:
    """Whether a new image shows that the model's or the plug-in's files have changed since the old one."""
    is_same_model = all(getattr(old_options, name) == getattr(new_options, name) for name in _NAME_THE_WEIGHTS)
    if is_same_model and old.request.weights != new.request.weights:
        return True
    return old_options.edit == new_options.edit and old.request.edit != new.request.edit
