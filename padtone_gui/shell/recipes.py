"""Restores the experiment of an exported figure. Nothing is downloaded or guessed without asking."""

from dataclasses import replace
from pathlib import Path

from PySide6.QtCore import QObject
from PySide6.QtWidgets import QFileDialog, QWidget

from padtone_engine.core.catalogue import catalogue_entry
from padtone_engine.core.options import Options
from padtone_engine.core.settings import parse_lora
from padtone_engine.export.recipe import Recipe
from padtone_engine.jobs.replies import LocatedRecipe
from padtone_engine.jobs.stored import LocateRecipe
from padtone_engine.wording.names import model_parts
from padtone_gui.engine.job_handle import JobHandle
from padtone_gui.experiment.controller import Controller, Notice
from padtone_gui.experiment.state import MAX_SEEDS


class Restorer(QObject):
    def __init__(self, controller: Controller, window: QWidget) -> None:
        super().__init__(window)
        self._controller, self._window = controller, window
        self._expected: Recipe | None = None
        self._reading = JobHandle(controller.analyst, self, self._offer)
        self._reading.failed.connect(controller.show_problem)
        controller.board_changed.connect(self._compare)

    def restore(self, path: Path) -> None:
        self._reading.start(LocateRecipe(self._controller.workspace, path))

    def _offer(self, found: LocatedRecipe) -> None:
        recipe, options, missing = found.recipe, found.options, found.missing
        entry = catalogue_entry(options.model)
        if missing:
            message = f"This figure was made with {missing[0]}, which this workspace has not seen."
            self._controller.notify(Notice(message, "Locate…", lambda: self._locate(found)))
        elif found.is_known or recipe.is_local or (entry and entry.folder):
            self._apply(recipe, options)
        else:
            message = (
                f"This figure was made with {options.model}. "
                f"Restoring it fetches that model's tokenizer from the hub, and then asks before its weights."
            )
            self._controller.notify(Notice(message, "Restore", lambda: self._apply(recipe, options)))

    def _locate(self, found: LocatedRecipe) -> None:
        recipe, options, missing = found.recipe, found.options, found.missing
        name, window = missing[0], self._window
        parts = model_parts(options.model)
        is_model = recipe.is_local and name in parts
        is_folder = is_model and not name.lower().endswith(".safetensors")
        path = (
            QFileDialog.getExistingDirectory(window, f"Where is {name}?")
            if is_folder
            else QFileDialog.getOpenFileName(window, f"Where is {name}?")[0]
        )
        if path:
            loras = tuple(f"{path if own == name else own}:{scale}" for own, scale in map(parse_lora, options.lora))
            model = "@".join(path if part == name else part for part in parts)
            options = options.model_copy(update={"model": model} if is_model else {"lora": loras})
            conditions = tuple(
                one.model_copy(update={"mean_of": path}) if one.mean_of == name else one for one in recipe.conditions
            )
            recipe = recipe.model_copy(update={"conditions": conditions})
            self._offer(replace(found, recipe=recipe, options=options, missing=[one for one in missing if one != name]))

    def _apply(self, recipe: Recipe, options: Options) -> None:
        seeds = [seed for prompt, seed in recipe.rows if prompt == options.prompt]
        self._controller.notify(None)
        self._controller.apply(lambda experiment: experiment.showing(options, recipe.conditions, seeds))
        self._expected = recipe.model_copy(update={"options": options})
        self._compare()

    def _compare(self) -> None:
        """Once the first image and any edited ones are there, says how this differs from the figure."""
        experiment, recipe = self._controller.experiment, self._expected
        if recipe is None or (experiment.model, experiment.lora) != (recipe.options.model, recipe.options.lora):
            self._expected = None
            return
        board = self._controller.board
        cell, edited = board.columns[0].cells[0], [one for one in board.wanted() if one.edit]
        if cell.shown and not cell.stale and board.missing().isdisjoint(edited):
            own, theirs, shown = (
                cell.shown.request.weights,
                recipe.weights,
                {column.condition for column in experiment.columns},
            )
            is_whole = len(set(recipe.rows)) <= len(experiment.seeds) <= MAX_SEEDS and shown >= set(recipe.conditions)
            differences = []
            if (own.fingerprint, own.loras) != (theirs.fingerprint, theirs.loras):
                differences.append("These weights are not the figure's, so the images may differ.")
            if board.has_other_edits(recipe.edits):
                differences.append("The plug-in is not as it was for the figure, so its images may differ.")
            if own.device != theirs.device:
                differences.append(f"The figure was made on {theirs.device}, so the images may differ by rounding.")
            if own.decode_tile != theirs.decode_tile:
                differences.append("Only one of this and the figure is decoded in tiles, so the images will differ.")
            elif own.rounding != theirs.rounding:
                differences.append("The figure was made on another fast path, so the images may differ by rounding.")
            if not is_whole:
                differences.append("The grid cannot hold all of the figure. `padtone recipe` lists every image.")
            self._expected = None
            if differences:
                self._controller.show_problem(" ".join(differences))
