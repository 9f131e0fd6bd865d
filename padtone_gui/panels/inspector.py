"""The chosen image, large, with how it was made."""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QApplication, QGridLayout, QVBoxLayout

from padtone_engine.spec.result import Result
from padtone_engine.spec.wording import (
    CLEAN_NAMES,
    command,
    model_label,
    pooled_source,
    settings_summary,
    subtitle,
    title,
)
from padtone_gui.panels.comparison import Comparison
from padtone_gui.picture import Lens
from padtone_gui.widgets import Card, Choice, Line, button, label, spaced

_MODES = {
    "image": ("Image", "The image alone. The wheel zooms and dragging pans."),
    "wipe": ("Wipe", "Drag to move the line between the full run's image and this one."),
    "difference": ("Difference", "This image minus the full run's, in the colour channel that differs most."),
}
_FACTS = ("Condition", "Sites", "Clean pads", "Pooled", "Prompt", "Seed", "Settings", "Model", "Time")


class Inspector(Card):
    def __init__(self, lens: Lens) -> None:
        super().__init__()
        self.result: Result | None = None
        self._full: Result | None = None
        self.stale = False
        self.view = Comparison(lens)
        self.modes = Choice(_MODES)
        self.modes.show_value("image")
        self.modes.picked.connect(self._refresh)
        self.facts = {name: Line(wrap=name in ("Sites", "Settings")) for name in _FACTS}
        self.copy = button("Copy as command", "Copy the command that makes this image", self._copy_command)
        table = spaced(QGridLayout(), 5)
        table.setColumnStretch(1, 1)
        for row, (name, value) in enumerate(self.facts.items()):
            table.addWidget(label(name, "muted"), row, 0, Qt.AlignmentFlag.AlignTop)
            table.addWidget(value, row, 1)

        layout = QVBoxLayout(self)
        layout.addWidget(label("INSPECTOR", "heading"))
        layout.addWidget(self.view, 100)
        layout.addWidget(self.modes)
        layout.addLayout(table)
        layout.addWidget(self.copy)
        layout.addStretch(1)
        self._refresh()

    def show_result(self, result: Result | None, full: Result | None, *, stale: bool, remark: str) -> None:
        self.view.remark = remark
        self.result, self._full, self.stale = result, full, stale
        self._refresh()

    def _refresh(self) -> None:
        self.view.show_result(self.result, self._full, self.modes.value, stale=self.stale)
        for mode in ("wipe", "difference"):
            self.modes.buttons[mode].setEnabled(self._full is not None)
        self.copy.setEnabled(self.result is not None)
        values = _facts(self.result) if self.result else [""] * len(_FACTS)
        for line, value in zip(self.facts.values(), values, strict=True):
            line.say(value)

    def _copy_command(self) -> None:
        if self.result:
            QApplication.clipboard().setText(command(self.result))


def _facts(result: Result) -> list[str]:
    options, request, settings = result.options, result.request, result.request.settings
    weights, provenance = request.weights, result.provenance
    return [
        title(options),
        "all rows clean" if options.keep == "none" else subtitle(options),
        CLEAN_NAMES[request.patch.clean] if request.patch else "not used",
        f"from {pooled_source(request.patch, result.tokens, settings.steps)}" if result.tokens.pooled else "none",
        settings.prompt or "(empty)",
        str(settings.seed),
        ", ".join(settings_summary(result)),
        model_label(options.model),
        f"{provenance.seconds:.2f} s, {weights.device}, {weights.dtype}, {provenance.placement}",
    ]
