"""Chooses the prompts of the examples and the audit."""

from pathlib import Path

from padtone_engine.spec.prompt_sets import PROMPT_SETS
from padtone_gui.controller import Controller
from padtone_gui.dialogs.files import ask_prompt_file
from padtone_gui.widgets import Picker

_FILE = "?file"


class PromptSetPicker(Picker):
    def __init__(self, controller: Controller) -> None:
        super().__init__("Prompts", "The prompts of the examples and the audit. Choose some that the model can draw.")
        self._controller = controller
        self.picked.connect(self._pick)
        controller.changed.connect(self._refresh)

    def _pick(self, source: str | None) -> None:
        if source != _FILE:
            self._controller.change(prompt_set=source)
        elif path := ask_prompt_file(self):
            self._controller.change(prompt_set=str(path))
        self._refresh()

    def _refresh(self) -> None:
        chosen = self._controller.experiment.prompt_set
        self.offer(
            {None: "Usual prompts"}
            | {name: Path(name).name for name in (*PROMPT_SETS, chosen) if name}
            | {_FILE: "A file…"}
        )
        self.show_value(chosen)
