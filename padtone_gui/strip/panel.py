"""The token strip, the span as text, and the sentence that spells out what will run."""

from functools import partial

from PySide6.QtWidgets import QHBoxLayout, QPushButton, QVBoxLayout

from padtone_engine.core.errors import PadtoneError
from padtone_engine.core.positions import cleaned_positions
from padtone_engine.core.spans import readable_span, select
from padtone_engine.core.tokens import Selection
from padtone_engine.planning.plan import plan_patch
from padtone_engine.wording.descriptions import sentence, stand_in
from padtone_engine.wording.notes import prompt_notes, span_notes
from padtone_engine.wording.row_ranges import covers_in, range_note
from padtone_engine.wording.row_sources import pooled_source, row_stand_ins
from padtone_gui.common.widgets import Card, Field, Line, button, spaced
from padtone_gui.experiment.controller import Controller
from padtone_gui.experiment.rivals_menu import comparisons_menu
from padtone_gui.experiment.state import Experiment
from padtone_gui.strip.painting import Marks, StripOverlay
from padtone_gui.strip.widget import TokenStrip

SPAN_HELP = (
    'prompt, pads, all, eos, pooled, 7, 3:9, "red car", "a"[1] for the second "a", pads[0:5] or pads[0:20%], '
    "joined by commas"
)


class SelectionPanel(Card):
    def __init__(self, controller: Controller) -> None:
        super().__init__()
        self._controller = controller
        self._preview: Selection | None = None
        self.strip = TokenStrip()
        self.strip.previewed.connect(self._show_preview)
        self.strip.chosen.connect(self._choose)
        self.strip.escaped.connect(controller.cancel_by_user)
        self.sentence, self.notes, self.legend = Line(), Line("note"), Line("muted")
        self.span = Field("Span", SPAN_HELP)
        self.span.setPlaceholderText("or type a span")
        self.span.setFixedWidth(130)
        self.span.entered.connect(lambda span: controller.change(span=span))
        self.pin = button("Pin", "Keep this condition in the grid (Ctrl+P)", controller.pin)

        self.control = button(
            "Control",
            "Add a column with a random span of the same size",
            partial(controller.apply, Experiment.with_control),
        )
        self.more = QPushButton("Compare ▾")
        self.more.setToolTip("Add columns that take the span out in other ways, or combine interventions")
        self.more.setMenu(comparisons_menu(controller, self))
        self.link = button("All lanes", "Select the same words and pads in every lane", self._link_lanes)
        self.link.setCheckable(True)
        self.link.setChecked(True)

        texts = spaced(QVBoxLayout(), 0)
        texts.addWidget(self.sentence)
        texts.addWidget(self.notes)
        row = QHBoxLayout()
        row.addLayout(texts, 1)
        row.addWidget(self.link)
        row.addWidget(self.span)
        row.addWidget(button("Prompt", "Select the prompt's rows", lambda: controller.change(span="prompt")))
        row.addWidget(button("Pads", "Select the pads", lambda: controller.change(span="pads")))
        row.addWidget(button("Invert", "Select everything else (Ctrl+I)", self.invert))
        for part in (self.pin, self.control, self.more):
            row.addWidget(part)
        row.addStrut(2 * self.fontMetrics().height())
        layout = spaced(QVBoxLayout(self), 0)
        layout.setContentsMargins(10, 6, 10, 6)
        layout.addWidget(self.strip)
        layout.addWidget(self.legend)  # even when it is empty, so that the grid does not jump as bars come and go
        layout.addLayout(row)
        controller.changed.connect(self._refresh)

    def show_overlay(self, overlay: StripOverlay, legend: str) -> None:
        self.strip.show_overlay(overlay)
        self.legend.say(legend)

    def invert(self) -> None:
        if self.strip.tokens:
            self._choose(self.strip.tokens.positions - self.strip.marks.selected)

    def _link_lanes(self) -> None:
        self.strip.links_lanes = self.link.isChecked()

    def _span_of(self, selection: Selection) -> str:
        tokens = self.strip.tokens
        return readable_span(selection & tokens.positions, tokens) if selection and tokens else ""

    def _show_preview(self, selection: Selection | None) -> None:
        if selection != self._preview:
            self._preview = selection
            self._refresh()

    def _choose(self, selection: Selection) -> None:
        self._preview = None
        experiment, tokens = self._controller.experiment, self.strip.tokens
        if tokens and tokens.prompt == experiment.prompt:
            # Clearing an empty selection gives up a combination.
            self._controller.change(
                span=self._span_of(selection), earlier=experiment.earlier if selection or experiment.span else ()
            )
        else:
            self._refresh()

    def _refresh(self) -> None:
        experiment, described = self._controller.experiment, self._controller.described
        span = experiment.span if self._preview is None else self._span_of(self._preview)
        self.span.show_value(span)
        marks, notes, said = Marks(clean=experiment.clean), [], ""
        if described:
            tokens, steps = described.tokens, experiment.steps or described.profile.steps
            notes = prompt_notes(experiment.model, tokens) + self._controller.board.notes
            if covers := covers_in(experiment.changed(span=span).conditions, tokens):
                notes.insert(0, range_note(covers))
            try:
                other = stand_in(experiment.intervention_for("none"))
                verb = f"replace them with {other}" if experiment.direction == "replace" else "keep only those"
                said = f"Drag over tokens to {verb}"
                if span or experiment.earlier or experiment.edit:
                    said = "This selection cannot run"
                    marks = Marks(select(span or "none", tokens), clean=experiment.clean)
                    condition = experiment.condition_for(span)
                    patch = plan_patch(condition, described.profile, tokens, steps)
                    cleaned, source = cleaned_positions(patch, tokens), pooled_source(patch, tokens, steps)
                    marks = Marks(marks.selected, cleaned, experiment.clean, source, row_stand_ins(patch, tokens))
                    notes = span_notes(condition, patch, tokens) + notes
                    said = sentence(condition, tokens)
                    if experiment.earlier and not span:
                        said += "; then … (select more, or Esc)"
            except PadtoneError as error:
                notes.insert(0, str(error))
        notice = self._controller.notice
        placeholder = notice.message if notice else "Reading the tokenizer…"
        self.strip.show_tokens(described.tokens if described else None, marks, placeholder)
        self.link.setVisible(len(self.strip.lanes) > 1)
        self.sentence.say(said)
        self.notes.say(" ".join(notes))
        self.notes.setVisible(bool(notes))
        self.pin.setEnabled(bool(marks.selected or experiment.earlier or experiment.edit))
        self.control.setEnabled(bool(marks.selected))
