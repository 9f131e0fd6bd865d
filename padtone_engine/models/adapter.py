"""What a model family must say about itself.

An adapter's module imports torch and diffusers only inside methods, so that a model can be described and
its prompts tokenized without waiting for them.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

from padtone_engine.spec.profile import Profile
from padtone_engine.spec.request import Settings

if TYPE_CHECKING:
    from torch import Generator, Tensor, nn

ReadConfig = Callable[[str], dict[str, Any]]


@dataclass(frozen=True)
class Text:
    """What the denoiser gets from the text encoders."""

    rows: Tensor  # (1, rows, features), the lanes one after another
    pooled: Tensor  # (1, features)


class Adapter(ABC):
    pipeline_class: ClassVar[str]
    # Lane name, and the pipeline's tokenizer that cuts it.
    lanes: ClassVar[Mapping[str, str]]
    pooled_lane: ClassVar[tuple[str, str]]
    # The components that have weights.
    networks: ClassVar[tuple[str, ...]]

    def __init__(self, pipeline: Any) -> None:
        self.pipeline = pipeline

    @staticmethod
    @abstractmethod
    def profile(config: ReadConfig) -> Profile:
        """Read the model's shape and defaults. `config` takes a file's path inside the checkpoint."""

    @abstractmethod
    def blocks(self) -> list[nn.Module]:
        """The patch sites in the order they run. Each takes the text as the keyword `encoder_hidden_states`."""

    @abstractmethod
    def encode(self, lane_ids: list[Tensor], pooled_ids: Tensor) -> Text: ...

    @abstractmethod
    def start(self, settings: Settings, scheduler: Any, generator: Generator) -> Tensor:
        """Set the scheduler's timesteps and draw the starting latents."""

    @abstractmethod
    def predict(self, settings: Settings, latents: Tensor, timestep: Tensor, text: Text) -> Tensor: ...

    @abstractmethod
    def decode(self, settings: Settings, latents: Tensor) -> Tensor:
        """The image, in the range -1 to 1."""
