"""What a causal map is over: the window's prompt, or the prompts and measures of a study."""

from typing import Any

from PySide6.QtCore import Signal
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QWidget

from padtone_engine.core.fields import names_in
from padtone_engine.core.measures import Measure
from padtone_engine.jobs.stored import ListStudies, ReadStudyDefinition
from padtone_engine.planning.study import Study
from padtone_engine.planning.sweep import Sweep
from padtone_gui.common.widgets import Picker, in_a_row, spinner
from padtone_gui.engine.job_handle import JobHandle
from padtone_gui.experiment.controller import Controller

_USUAL_PROMPTS = 50


class MapSource(QWidget):
    changed = Signal()

    def __init__(self, controller: Controller) -> None:
        super().__init__()
        self._controller = controller
        self.study: Study | None = None
        tip = "Map the prompt above, or average over the prompts of a study, by that study's measures"
        self.picker = Picker("Prompts", tip, {None: "This prompt"}, letters=12)
        self.first = spinner("How many of the study's prompts", 1, 1, 1, " prompts")
        self.first.hide()
        self._listing = JobHandle(controller.analyst, self, self._offer)
        self._reading = JobHandle(controller.analyst, self, self._use)
        self._reading.failed.connect(controller.show_problem)
        self.picker.picked.connect(self._read)
        self.first.valueChanged.connect(self.changed)
        controller.workspace_changed.connect(self._list)
        layout = in_a_row(self.picker, self.first)
        layout.setContentsMargins(0, 0, 0, 0)
        self.setLayout(layout)

    @property
    def is_reading(self) -> bool:
        return self._reading.activity is not None

    @property
    def measures(self) -> tuple[Measure, ...]:
        return self.study.measures if self.study else ()

    def applied(self, sweep: Sweep) -> Sweep:
        """The study's seeds are kept, so that the two share their images of the full run.

        The window's span, swap and negative prompt may then hold the study's fields.
        """
        if (study := self.study) is None:
            return sweep
        options = sweep.options.model_copy(
            update={"prompt": "", "seed": 0 if isinstance(study.seed, str) else study.seed}
        )
        own: dict[str, Any] = {
            "prompts": study.prompts,
            "prompts_name": f"the study “{study.name}”",
            "first": self.first.value(),
            "options": options,
        }
        return sweep.model_copy(update=own | {"seed_from": next(iter(names_in(str(study.seed))), None)})

    def showEvent(self, event: QShowEvent) -> None:
        self._list()

    def _list(self) -> None:
        self._listing.start(ListStudies(self._controller.workspace, ("study",)))

    def _offer(self, names: list[str]) -> None:
        self.picker.offer({None: "This prompt"} | {name: f"Prompts of {name}" for name in reversed(names)})
        self._read()

    def _read(self) -> None:
        if self.picker.value is None:
            self._reading.cancel()
            self._use(None)
        else:
            self._reading.start(ReadStudyDefinition(self._controller.workspace, self.picker.value))

    def _use(self, study: Study | None) -> None:
        if study != self.study:
            is_other, self.study = not (study and self.study and study.name == self.study.name), study
            self.first.setVisible(study is not None)
            self.first.setMaximum(len({getattr(one, "prompt", one) for one in study.prompts or [""]}) if study else 1)
            if is_other:
                self.first.setValue(_USUAL_PROMPTS)
            self.changed.emit()
