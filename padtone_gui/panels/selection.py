"""The token strip, the span as text, and the sentence that spells out what will run."""

from PySide6.QtWidgets import QHBoxLayout, QVBoxLayout

from padtone_engine.spec.errors import PadtoneError
from padtone_engine.spec.plan import cleaned_positions, plan_patch
from padtone_engine.spec.spans import readable_span, select
from padtone_engine.spec.tokens import Selection
from padtone_engine.spec.wording import pooled_source, prompt_notes, sentence, span_notes
from padtone_gui.controller import Controller
from padtone_gui.strip.painting import Marks
from padtone_gui.strip.widget import TokenStrip
from padtone_gui.widgets import Card, Field, Line, button, spaced

SPAN_HELP = 'prompt, pads, all, eos, pooled, 7, 3:9, "red car", pads[0:5] or pads[0:20%], joined by commas'


class SelectionPanel(Card):
    def __init__(self, controller: Controller) -> None:
        super().__init__()
        self._controller = controller
        self._preview: Selection | None = None
        self.strip = TokenStrip()
        self.strip.previewed.connect(self._show_preview)
        self.strip.chosen.connect(self._choose)
        self.strip.escaped.connect(controller.cancel)
        self.sentence, self.notes = Line(), Line("note")
        self.span = Field("Span", SPAN_HELP)
        self.span.setPlaceholderText("or type a span")
        self.span.setFixedWidth(160)
        self.span.entered.connect(lambda span: controller.change(span=span))
        self.pin = button("Pin as column", "Keep this condition in the grid (Ctrl+P)", controller.pin)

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
        row.addWidget(self.pin)
        row.addStrut(2 * self.fontMetrics().height())
        layout = spaced(QVBoxLayout(self), 0)
        layout.setContentsMargins(10, 6, 10, 6)
        layout.addWidget(self.strip)
        layout.addLayout(row)
        controller.changed.connect(self._refresh)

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
        if self._controller.is_described:
            self._controller.change(span=self._span_of(selection))
        else:
            self._refresh()

    def _refresh(self) -> None:
        experiment, described = self._controller.experiment, self._controller.described
        span = experiment.span if self._preview is None else self._span_of(self._preview)
        self.span.show_value(span)
        marks, notes, said = Marks(clean=experiment.clean), [], ""
        if described:
            tokens, steps = described.tokens, experiment.steps or described.profile.steps
            notes = prompt_notes(experiment.model, tokens)
            verb = "replace them with clean pads" if experiment.direction == "replace" else "keep only those"
            said = f"Drag over tokens to {verb}"
            try:
                if span:
                    said = "This selection cannot run"
                    condition, marks = (
                        experiment.condition_for(span),
                        Marks(select(span, tokens), clean=experiment.clean),
                    )
                    patch = plan_patch(condition, described.profile, tokens, steps)
                    cleaned, source = cleaned_positions(patch, tokens), pooled_source(patch, tokens, steps)
                    marks = Marks(marks.selected, cleaned, experiment.clean, source)
                    notes = span_notes(condition, patch, tokens) + notes
                    said = sentence(condition, tokens)
            except PadtoneError as error:
                notes.insert(0, str(error))
        placeholder = "No tokens to show" if self._controller.notice else "Reading the tokenizer…"
        self.strip.show_tokens(described.tokens if described else None, marks, placeholder)
        self.link.setVisible(len(self.strip.lanes) > 1)
        self.sentence.say(said)
        self.notes.say(" ".join(notes))
        self.notes.setVisible(bool(notes))
        self.pin.setEnabled(bool(marks.selected))
