"""Chooses the prompts of the examples and the audit, or those of the mean."""

from pathlib import Path
from typing import Literal

from padtone_engine.jobs.reading import ReadPromptNotes
from padtone_engine.prompts.sets import PROMPT_SETS
from padtone_gui.common.files import ask_prompt_file
from padtone_gui.common.widgets import Picker
from padtone_gui.engine.job_handle import JobHandle
from padtone_gui.experiment.controller import Controller, Notice

_FILE = "?file"
_NAMES_AND_TIPS = {
    "prompt_set": ("Prompts", "The prompts of the examples and the audit. Choose some that the model can draw."),
    "mean_of": ("Mean of", "The prompts to average"),
}


class PromptSetPicker(Picker):
    def __init__(self, controller: Controller, setting: Literal["prompt_set", "mean_of"] = "prompt_set") -> None:
        super().__init__(*_NAMES_AND_TIPS[setting])
        self._controller, self._setting = controller, setting
        self._reading = JobHandle(controller.reader, self, self._show_notes)
        self._reading.failed.connect(controller.show_problem)
        self.picked.connect(self._pick)
        controller.changed.connect(self._refresh)

    def _pick(self, source: str | None) -> None:
        if source != _FILE:
            self._choose(source)
        elif path := ask_prompt_file(self):
            self._choose(str(path))
        self._refresh()

    def _choose(self, source: str | None) -> None:
        self._reading.cancel()
        self._controller.change(**{self._setting: source})
        if source and source not in PROMPT_SETS:
            self._reading.start(ReadPromptNotes(source))

    def _show_notes(self, notes: list[str]) -> None:
        if notes:
            self._controller.notify(Notice("\n".join(notes)))

    def _refresh(self) -> None:
        chosen = getattr(self._controller.experiment, self._setting)
        self.offer(
            {None: "Usual prompts"}
            | {name: Path(name).name for name in (*PROMPT_SETS, chosen) if name}
            | {_FILE: "A file…"}
        )
        self.show_value(chosen)
