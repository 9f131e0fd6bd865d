"""What is asked of each image: a question, a caption, a distance or a plug-in's function."""

from collections.abc import Iterable
from typing import Annotated, Any, Literal, Self

# Not `from pydantic import Field`: as pydantic's first use, that fails under PySide6's import hook.
import pydantic

from padtone_engine.core.errors import PadtoneError
from padtone_engine.core.fields import EmptyFieldError, Values, fill, names_in
from padtone_engine.core.settings import Text
from padtone_engine.core.typed import Typed

MAX_MEASURES = 32
MAX_ANSWERS = 32
Kind = Literal["question", "text", "distance", "function"]
KINDS: tuple[Kind, ...] = ("question", "text", "distance", "function")
Distance = Literal["pixels", "lpips", "dinov2"]
Region = tuple[float, float, float, float]  # left, top, right and bottom, as shares of the image
# What every study has, and so no measure can be called.
SCORES = ("clip_text", "clip_image", "pixels")
IMAGE_COLUMNS = ("study", "model", "condition", "prompt", "category", "seed", "image")


class Measure(Typed):
    """It has one of `question`, `text`, `distance` and `function`. In a study its texts may hold fields."""

    name: Annotated[Text, pydantic.Field(min_length=1, max_length=100)]
    question: Text | None = None
    answer: Text | None = None  # None: "Yes"
    text: Text | None = None
    against: Annotated[tuple[Text, ...], pydantic.Field(max_length=MAX_ANSWERS)] = ()
    judge: str | None = None  # None: the model's usual one
    distance: Distance | None = None
    function: Annotated[str | None, pydantic.Field(pattern=r"^\w{1,100}$")] = None
    region: Region | None = None

    @property
    def kind(self) -> Kind:
        return next(kind for kind in KINDS if getattr(self, kind) is not None)

    @property
    def wanted_answer(self) -> str:
        return self.answer or "Yes"

    @property
    def field_names(self) -> list[str]:
        return list(dict.fromkeys(name for template in self._texts for name in names_in(template)))

    def filled(self, values: Values) -> "Measure | None":
        """For one prompt, or None if that has an empty field or leaves the answer no rival.

        `against` may list every possible answer, so the prompt's own is taken out of it.
        """
        try:
            texts = {key: fill(text, values) for key in ("question", "answer", "text") if (text := getattr(self, key))}
            against = {_folded(other): other for other in (fill(template, values) for template in self.against)}
        except EmptyFieldError:
            return None
        if self.question and against.pop(_folded(texts.get("answer", "Yes")), None) and not against:
            return None
        return self.model_copy(update=texts | {"against": tuple(against.values())})

    @property
    def _texts(self) -> list[str]:
        return [text for text in (self.question, self.answer, self.text, *self.against) if text is not None]

    @pydantic.field_validator("against", mode="before")
    @classmethod
    def _list_a_single_one(cls, value: Any) -> Any:
        return (value,) if isinstance(value, str) else value

    @pydantic.model_validator(mode="after")
    def _refuse_conflicts(self) -> Self:
        who = f"The measure {self.name!r:.80}"
        if self.name in (*SCORES, *IMAGE_COLUMNS):
            raise PadtoneError(f"Every study has a column called {self.name!r}. Give the measure another name.")
        if sum(getattr(self, kind) is not None for kind in KINDS) != 1:
            raise PadtoneError(f"{who} needs exactly one of question, text, distance and function.")
        if not all(text.strip() for text in self._texts):
            raise PadtoneError(f"{who} has an empty question, answer or caption.")
        if self.kind != "question" and (self.answer or self.judge):
            raise PadtoneError(f"{who} has no question, so it takes no answer or judge.")
        if self.against and self.kind not in ("question", "text"):
            raise PadtoneError(f"{who} takes no against, which is for a question or a text.")
        if self.kind == "text" and len(self.against) > 1:
            raise PadtoneError(f"{who} sets its caption against {len(self.against)} others. Give one.")
        if self.region:
            left, top, right, bottom = self.region
            if not (0 <= left < right <= 1 and 0 <= top < bottom <= 1):
                raise PadtoneError(
                    f"{who} has the region {list(self.region)}. "
                    "Give left, top, right and bottom from 0 to 1, as in [0, 0, 0.5, 1] for the left half."
                )
        return self


def require_distinct(measures: Iterable[Measure]) -> None:
    names = [measure.name for measure in measures]
    for name in names:
        if names.count(name) > 1:
            raise PadtoneError(f"{names.count(name)} measures are called {name!r:.80}. Each needs a name of its own.")


def on_one_scale(measures: Iterable[Measure]) -> list[list[str]]:
    """Their names, in groups that can share a plot."""
    groups: dict[object, list[str]] = {}
    for one in measures:
        groups.setdefault((one.kind, one.distance, one.function), []).append(one.name)
    return list(groups.values())


def pixel_box(region: Region, size: tuple[int, int]) -> tuple[int, int, int, int]:
    """Its edges go to the nearest pixel, and it holds at least one."""
    left, top, right, bottom = (round(share * side) for share, side in zip(region, size * 2, strict=True))
    left, top = min(left, size[0] - 1), min(top, size[1] - 1)
    return left, top, max(right, left + 1), max(bottom, top + 1)


def _folded(answer: str) -> str:
    return answer.strip().casefold()
