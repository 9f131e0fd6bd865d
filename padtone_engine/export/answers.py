"""A judge's answers as they stand under the images of a grid."""

from collections.abc import Mapping
from dataclasses import dataclass

from padtone_engine.core.measures import Region
from padtone_engine.export.labels import quoted
from padtone_engine.wording.measures import describe_region
from padtone_engine.wording.phrases import one_line
from padtone_engine.workspace.measurements import Measurement


@dataclass(frozen=True)
class Answers:
    judge: str  # its label
    question: str
    region: Region | None
    replies: Mapping[str, Measurement]  # by the images' keys

    @property
    def caption(self) -> str:
        where = f"{describe_region(self.region)} (outlined)" if self.region else "the whole image"
        return f"Answers of {self.judge}, with their probabilities, to {quoted(self.question)} about {where}."

    def texts(self, key: str) -> tuple[str, str]:
        """The answer and its probability, apart so that only the answer is ever cut short."""
        probability, text = self.replies[key]
        return one_line(text or "(no answer)"), f"{probability:.2f}"
