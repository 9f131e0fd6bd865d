"""The inputs of one measure. Only those of its kind are on show."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from PIL.Image import Image
from PySide6.QtCore import QStringListModel, Signal
from PySide6.QtWidgets import QFileDialog, QFormLayout, QLineEdit, QWidget

from padtone_engine.core.errors import PadtoneError
from padtone_engine.core.measures import Distance, Kind, Measure, Region
from padtone_engine.wording.measures import describe_region
from padtone_gui.common.region import ask_region
from padtone_gui.common.widgets import Picker, button, entry, in_a_row, label
from padtone_gui.experiment.plugins import Plugins
from padtone_gui.studies.comma_lists import LIST_HELP, join_list, split_list
from padtone_gui.studies.field_entry import FieldEntry

_KINDS = {"question": "question", "text": "caption", "distance": "distance", "function": "plug-in function"}
_DISTANCES = {"pixels": "pixels", "lpips": "LPIPS", "dinov2": "DINOv2"}
_HALVES: tuple[Region, ...] = ((0, 0, 0.5, 1), (0.5, 0, 1, 1), (0, 0, 1, 0.5), (0, 0.5, 1, 1))
_DRAG = "?drag"


@dataclass(frozen=True)
class Draft:
    """A measure as it is being typed. It has the inputs of every kind, so that trying another kind loses nothing."""

    name: str
    kind: Kind
    question: str = 'Does the image show "{prompt}"? Answer Yes or No.'
    answer: str | None = None
    against: tuple[str, ...] = ()
    judge: str | None = None
    text: str = "{prompt}"
    other_text: str | None = None
    distance: Distance = "pixels"
    function: str | None = None
    region: Region | None = None

    @classmethod
    def of(cls, measure: Measure) -> "Draft":
        given = {key: value for key, value in measure if value is not None}
        if measure.kind == "text":
            given["other_text"] = next(iter(given.pop("against")), None)
        return cls(kind=measure.kind, **given)

    def measure(self) -> Measure:
        if not self.name:
            raise PadtoneError("Each measure needs a name.")
        if self.kind == "function" and not self.function:
            raise PadtoneError(
                f"The measure {self.name!r:.80} needs a function. Choose one, after File > Load plug-in."
            )
        own: dict[str, dict[str, Any]] = {
            "question": {key: getattr(self, key) for key in ("question", "answer", "against", "judge")},
            "text": {"text": self.text, "against": self.other_text or ()},
            "distance": {"distance": self.distance},
            "function": {"function": self.function},
        }
        return Measure(name=self.name, region=self.region, **own[self.kind])


class MeasureForm(QWidget):
    edited = Signal(object)

    def __init__(self, field_names: QStringListModel, plugins: Plugins, image: Callable[[], Image | None]) -> None:
        """`image` gives the one that a region is dragged on."""
        super().__init__()
        self._plugins, self._image, self._draft = plugins, image, Draft("", "question")
        self.name, self.judge = entry("Measure's name"), entry("Judge")
        self.question, self.text = FieldEntry("Question", field_names), FieldEntry("Caption", field_names)
        self.answer = FieldEntry("Answer", field_names, "Yes")
        self.against = FieldEntry("Other answers", field_names, "other answers, with commas")
        self.other_text = FieldEntry("Other caption", field_names, "another caption, whose score is subtracted")
        self.against.setToolTip(f"The value is the answer's share of the probability of all these. {LIST_HELP}")
        self.judge.setToolTip("An image-text-to-text model, by its name on the hub or its folder")
        self.kind, self.distance = Picker("Kind", options=_KINDS, letters=11), Picker("Distance", options=_DISTANCES)
        self.function, self.region = Picker("Function"), Picker("Region", letters=15)
        self.problem = label(style="note", wrap=True)
        folder = button("Folder…", "Choose a judge on this machine", self._choose_judge)

        self._form = form = QFormLayout(self)
        form.setContentsMargins(0, 0, 0, 0)
        form.setVerticalSpacing(4)
        form.addRow("Name", in_a_row(self.name, label("Kind"), self.kind, label("Region"), self.region))
        self._kinds_of_rows: dict[int, str] = {}
        for kind, text, row in (
            ("question", "Question", in_a_row(self.question)),
            ("question", "Answer", in_a_row(self.answer, label("Against"), self.against)),
            ("question", "Judge", in_a_row(self.judge, folder)),
            ("text", "Caption", in_a_row(self.text)),
            ("text", "Against", in_a_row(self.other_text)),
            ("distance", "Distance", in_a_row(self.distance, label("from the full run's image", "muted"), None)),
            ("function", "Function", in_a_row(self.function)),
        ):
            self._kinds_of_rows[form.rowCount()] = kind
            form.addRow(text, row)
        form.addRow(self.problem)

        self._texts: dict[str, tuple[QLineEdit, Callable[[str], object]]] = {
            "name": (self.name, str.strip),
            "question": (self.question, str.strip),
            "answer": (self.answer, _optional),
            "against": (self.against, split_list),
            "judge": (self.judge, _optional),
            "text": (self.text, str.strip),
            "other_text": (self.other_text, _optional),
        }
        for key, (field, _) in self._texts.items():
            field.textEdited.connect(partial(self._use_text, key))
        self.kind.picked.connect(self._use_kind)
        self.distance.picked.connect(lambda distance: self._change(distance=distance))
        self.function.picked.connect(lambda function: self._change(function=function))
        self.region.picked.connect(self._use_region)
        plugins.changed.connect(self._show_choices)
        self._show_choices()

    def show_draft(self, draft: Draft) -> None:
        self._draft = draft
        for key, (field, _) in self._texts.items():
            field.setText(join_list(draft.against) if key == "against" else getattr(draft, key) or "")
            field.setCursorPosition(0)
        self._show_choices()

    def _show_choices(self) -> None:
        draft, loaded = self._draft, self._plugins.measures
        functions: dict[str | None, str] = {name: name for name in loaded}
        if draft.function is None:
            functions = {None: "Choose…" if loaded else "No loaded plug-in has a measure"} | functions
        functions.setdefault(draft.function, f"{draft.function} (its plug-in is not loaded)")
        self.function.offer(functions)
        regions = {one: describe_region(one).removeprefix("the ") for one in (*_HALVES, draft.region) if one}
        self.region.offer({None: "whole image"} | regions | {_DRAG: "Drag…"})
        for key in ("kind", "distance", "function", "region"):
            getattr(self, key).show_value(getattr(draft, key))
        for row, kind in self._kinds_of_rows.items():
            self._form.setRowVisible(row, kind == draft.kind)
        self.problem.hide()

    def _change(self, **changes: Any) -> None:
        """Only what was edited is read from its input, so the rest stays exactly as a file had it."""
        self._draft = replace(self._draft, **changes)
        self._show_choices()
        self.edited.emit(self._draft)

    def _use_text(self, key: str, text: str) -> None:
        self._change(**{key: self._texts[key][1](text)})

    def _use_kind(self, kind: Kind) -> None:
        self._change(kind=kind, function=self._draft.function or next(iter(self._plugins.measures), None))

    def _use_region(self, region: Region | str | None) -> None:
        if region != _DRAG:
            self._change(region=region)
        elif image := self._image():
            self._change(region=ask_region(self, image, self._draft.region) or self._draft.region)
        else:
            self._show_choices()
            self.problem.setText("There is no image to drag on. Generate one in the Images tab first.")
            self.problem.show()

    def _choose_judge(self) -> None:
        if folder := QFileDialog.getExistingDirectory(self, "Choose a judge's folder"):
            self.judge.setText(folder)
            self._change(judge=folder)


def _optional(text: str) -> str | None:
    return text.strip() or None
