"""The chosen image, large, with how it was made."""

from PySide6.QtCore import Qt
from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QApplication, QGridLayout, QStackedWidget, QVBoxLayout

from padtone_engine.core.result import Result
from padtone_engine.export.of_attention import overlay
from padtone_engine.wording.commands import command, explicit_options
from padtone_engine.wording.descriptions import CLEAN_NAMES, stand_in, subtitle, title
from padtone_engine.wording.names import model_label
from padtone_engine.wording.row_sources import pooled_source
from padtone_engine.wording.settings import settings_summary
from padtone_gui.attention.link import AttentionLink
from padtone_gui.charts.maps import MapsView
from padtone_gui.common.widgets import Card, Choice, Line, button, label, spaced
from padtone_gui.images.picture import LinkedZoom
from padtone_gui.inspector.comparison import Comparison

_MODES = {
    "image": ("Image", "The image alone. The wheel zooms and dragging pans."),
    "attention": (
        "Attn",
        "Attention to the token under the pointer, or to the selection. Click a patch to shade the strip.",
    ),
    "wipe": ("Wipe", "Drag to move the line between the full run's image and this one."),
    "difference": ("Diff", "This image minus the full run's, in the colour channel that differs most."),
}
_FACTS = ("Condition", "Sites", "With", "Pooled", "Prompt", "Seed", "Settings", "Model", "Time")
_LEGEND_HEIGHT = 30


class Inspector(Card):
    def __init__(self, zoom: LinkedZoom, link: AttentionLink) -> None:
        super().__init__()
        self.result: Result | None = None
        self._full: Result | None = None
        self._link = link
        self.stale = False
        self.view, self.overlay = Comparison(zoom), MapsView("Attention over the image", on_card=True)
        self.overlay.canvas.cell_clicked.connect(
            lambda _, y, x: link.choose(patch=None if link.choice.patch == (y, x) else (y, x))
        )
        self._views = QStackedWidget()
        self._views.addWidget(self.view)
        self._views.addWidget(self.overlay)
        self.modes = Choice(_MODES)
        self.modes.show_value("image")
        self.modes.picked.connect(self._refresh)
        self.facts = {name: Line(wrap=name in ("Sites", "Settings")) for name in _FACTS}
        self.copy = button("Copy as command", "Copy the command that makes this image", self._copy_command)
        table = spaced(QGridLayout(), 4)
        table.setColumnStretch(1, 1)
        for row, (name, value) in enumerate(self.facts.items()):
            table.addWidget(label(name, "muted"), row, 0, Qt.AlignmentFlag.AlignTop)
            table.addWidget(value, row, 1)

        layout = QVBoxLayout(self)
        layout.addWidget(label("INSPECTOR", "heading"))
        layout.addWidget(self._views, 100)
        layout.addWidget(self.modes)
        layout.addLayout(table)
        layout.addWidget(self.copy)
        layout.addStretch(1)
        link.changed.connect(self._show_attention)
        link.pointed.connect(self._show_attention)
        self._refresh()

    def show_result(self, result: Result | None, full: Result | None, *, stale: bool, remark: str) -> None:
        self.view.remark = remark
        self.result, self._full, self.stale = result, full, stale
        self._refresh()

    def show_mode(self, mode: str) -> None:
        self.modes.show_value(mode)
        self.modes.picked.emit(mode)

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._views.setMaximumHeight(self.width() - 18 + _LEGEND_HEIGHT)

    def _refresh(self) -> None:
        self.view.show_result(self.result, self._full, self.modes.value, stale=self.stale)
        for mode in ("wipe", "difference"):
            self.modes.buttons[mode].setEnabled(self._full is not None)
        self.copy.setEnabled(self.result is not None)
        values = _facts(self.result) if self.result else [""] * len(_FACTS)
        for line, value in zip(self.facts.values(), values, strict=True):
            line.say(value)
        self._show_attention()

    def _show_attention(self) -> None:
        """Pointing at a token shows its map whatever the mode."""
        link, view = self._link, self._link.view
        is_shown = self.modes.value == "attention" or bool(view and view.rows_of(link.choice.pointed))
        if is_shown and view:
            rows = link.rows(view)
            self.overlay.show_chart(overlay(view, rows, link.choice.scale), caption=view.name_of(rows))
        else:
            self.overlay.show_chart(link.status)
        self._views.setCurrentIndex(is_shown)

    def _copy_command(self) -> None:
        if self.result:
            QApplication.clipboard().setText(command(explicit_options(self.result)))


def _facts(result: Result) -> list[str]:
    options, request, settings = result.options, result.request, result.request.settings
    weights, provenance = request.weights, result.provenance
    parts = request.patch.parts if request.patch else ()
    others = [
        f"clean pads, {CLEAN_NAMES[part.clean]}" if stand_in(part) == "clean pads" else stand_in(part) for part in parts
    ]
    return [
        title(options),
        "all rows clean" if title(options) == "Clean" else subtitle(options),
        " + ".join(others) or "nothing",
        f"from {pooled_source(request.patch, result.tokens, settings.steps)}" if result.tokens.pooled else "none",
        settings.prompt or "(empty)",
        str(settings.seed),
        ", ".join(settings_summary(result)),
        model_label(options.model),
        f"{provenance.seconds:.2f} s, {weights.device}, {weights.dtype}, {provenance.placement}",
    ]
