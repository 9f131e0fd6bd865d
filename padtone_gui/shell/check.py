"""Shows the method's laws being tested on the chosen model."""

from pathlib import Path

from PySide6.QtWidgets import QDialog, QDialogButtonBox, QPlainTextEdit, QVBoxLayout, QWidget

from padtone_engine.core.laws import Verdict
from padtone_engine.jobs.generating import CheckModel
from padtone_engine.jobs.protocol import Event, Failed, Finished
from padtone_engine.wording.names import model_label
from padtone_gui.common.widgets import label
from padtone_gui.experiment.controller import Controller


class CheckDialog(QDialog):
    def __init__(self, controller: Controller, parent: QWidget) -> None:
        super().__init__(parent)
        self.setWindowTitle("Check model")
        self.resize(620, 320)
        self._controller = controller
        self._job: CheckModel | None = None
        self._failures, self._subject = 0, ""
        self.summary = label(wrap=True)
        self.verdicts = QPlainTextEdit(readOnly=True)
        buttons = QDialogButtonBox(QDialogButtonBox.StandardButton.Close)
        buttons.rejected.connect(self.reject)
        layout = QVBoxLayout(self)
        for part in (self.summary, self.verdicts, buttons):
            layout.addWidget(part)
        controller.generator.happened.connect(self._on_event)
        controller.check_stopped.connect(self._stopped)

    def start(self) -> None:
        self._job = None
        self.verdicts.clear()
        self._job, self._failures = self._controller.check_model(), 0
        experiment = self._controller.experiment
        loras = [f"LoRA {Path(lora).name}" for lora in experiment.lora]
        chosen = filter(None, (experiment.device, experiment.dtype, experiment.quantize, *loras))
        self._subject = ", ".join([model_label(experiment.model), *chosen])
        running = f"Testing {self._subject} against diffusers' own pipeline…"
        self.summary.setText(running if self._job else "The model is not ready. The main window says why.")
        self.show()

    def reject(self) -> None:
        if self._job:
            self._controller.cancel()
        super().reject()

    def _on_event(self, event: Event[object]) -> None:
        if event.job is not self._job:
            return
        match event.content:
            case Verdict() as verdict:
                self.verdicts.appendPlainText(str(verdict))
                self._failures += not verdict.passed
            case Failed(message):
                self._end(f"The check could not finish. {message}")
            case Finished():
                failed = f"{self._failures} failed. Do not trust the images of {self._subject}."
                passed = f"Every law holds for {self._subject}, with its own sampler and length and no negative prompt."
                self._end(failed if self._failures else passed)

    def _stopped(self) -> None:
        if self._job:
            self._end("The check was stopped before it finished.")

    def _end(self, summary: str) -> None:
        self._job = None
        self.summary.setText(summary)
