"""What a model family must say about itself. The defaults are those of a plain latent pipeline.

An adapter's module imports torch and diffusers only inside methods, so that a model can be described and
its prompts tokenized without waiting for them.
"""

from __future__ import annotations

import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from padtone_engine.core.profile import Profile
from padtone_engine.core.request import Settings
from padtone_engine.core.settings import Dtype
from padtone_engine.models.blocks import Block
from padtone_engine.models.preparing import Pieces, as_typed
from padtone_engine.models.schedulers import set_timesteps

if TYPE_CHECKING:
    import torch
    from PIL.Image import Image
    from torch import Generator, Tensor, nn

# Gives a component's configuration by its name.
ReadConfig = Callable[[str], dict[str, Any]]
MAX_SIDE = 2048


@dataclass(frozen=True)
class LaneSpec:
    name: str
    tokenizer: str
    encoder: str = "text_encoder"
    rows: str | None = "text"  # lanes with the same word here share rows; None: it feeds only the pooled vector
    feeds_pooled: bool = False
    fixed_length: bool = False  # its tokenizer's, whatever number of rows the user asks for
    pads_masked: bool = False
    is_optional: bool = False  # without its encoder, its rows are zeros


class Ids(NamedTuple):
    """An encoder's input, as a batch of one."""

    ids: Tensor
    mask: Tensor


class Text(NamedTuple):
    """What the denoiser gets from the text encoders."""

    rows: Tensor  # (batch, rows, features)
    pooled: Tensor | None = None


class Adapter(ABC):
    pipeline_class: ClassVar[str]
    lanes: ClassVar[tuple[LaneSpec, ...]]
    denoiser_name: ClassVar[str] = "transformer"
    vae_name: ClassVar[str] = "vae"
    half_dtype: ClassVar[Dtype] = "bfloat16"
    loads_single_files: ClassVar[bool] = True
    batches_guidance: ClassVar[bool] = True  # as the stock pipeline does, negative first
    text_comes_first: ClassVar[bool] = True  # among the keys of joint attention
    prepare: ClassVar[Callable[[Any, str], Pieces]] = as_typed
    tokenizer_options: ClassVar[Mapping[str, Any]] = {}
    pipeline_options: ClassVar[Mapping[str, Any]] = {}
    stock_options: ClassVar[Mapping[str, Any]] = {}

    def __init__(self, pipeline: Any, networks: dict[str, Any], device: torch.device, dtype: torch.dtype) -> None:
        self.pipeline, self.networks, self.device, self.dtype = pipeline, networks, device, dtype
        self.denoiser, self.vae = networks[self.denoiser_name], networks[self.vae_name]

    @staticmethod
    @abstractmethod
    def profile(config: ReadConfig) -> Profile: ...

    @abstractmethod
    def blocks(self, rows: int) -> list[Block]:
        """In the order they run."""

    @abstractmethod
    def encode(self, lanes: Mapping[str, Ids]) -> Text: ...

    @abstractmethod
    def predict(self, settings: Settings, latents: Tensor, timestep: Tensor, text: Text) -> Tensor: ...

    def finish_loading(self, folders: Mapping[str, Path]) -> None:  # noqa: B027
        """Change the networks while they are still on the CPU. `folders` has each component's."""

    @staticmethod
    def vae_dtype(dtype: Dtype, config: Mapping[str, Any]) -> Dtype:
        """What the autoencoder runs in, given its configuration."""
        return dtype

    def modulation_layers(self) -> list[nn.Module]:
        """The blocks' layers that read neither the text's rows nor the image, if `modulate_ahead` can offload them."""
        return []

    def modulate_ahead(self) -> None:  # noqa: B027
        """From now on, leave those layers in main memory, and compute their outputs for a whole run at once."""

    @property
    def text_features(self) -> int:
        """How many a row has as it enters a block."""
        config = self.denoiser.config
        return int(config.get("cross_attention_dim") or config.num_attention_heads * config.attention_head_dim)

    def first_lane_features(self) -> int:
        """Where two lanes share rows, how many of a row's features are the first one's."""
        return int(self.networks["text_encoder"].config.hidden_size)

    def start(self, settings: Settings, scheduler: Any, generator: Generator) -> Tensor:
        """Set the scheduler's timesteps and draw the starting latents."""
        set_timesteps(scheduler, settings.steps, device=self.device)
        latents: Tensor = self.noise(settings, generator) * scheduler.init_noise_sigma
        return latents

    def noise(self, settings: Settings, generator: Generator) -> Tensor:
        from diffusers.utils.torch_utils import randn_tensor

        factor = self.pipeline.vae_scale_factor
        shape = (1, self.denoiser.config.in_channels, settings.height // factor, settings.width // factor)
        noise: Tensor = randn_tensor(shape, generator=generator, device=self.device, dtype=self.dtype)
        return noise

    def decode(self, settings: Settings, latents: Tensor) -> Tensor:
        """The image, in the range -1 to 1."""
        return self.run_vae(latents / self.vae.config.scaling_factor)

    def run_vae(self, latents: Tensor) -> Tensor:
        image: Tensor = self.vae.decode(latents.to(self.vae.dtype)).sample
        return image

    def is_flagged(self, pixels: Tensor) -> bool:
        """Whether the checkpoint's safety checker would blank the image."""
        return False

    def stock_image(self, settings: Settings, generator: Generator, **changes: Any) -> Image:
        """What diffusers' own pipeline makes, for `padtone check`."""
        arguments = {
            "prompt": settings.prompt,
            "negative_prompt": settings.negative,
            "width": settings.width,
            "height": settings.height,
            "num_inference_steps": settings.steps,
            "guidance_scale": 1.0 if settings.guidance is None else settings.guidance,
            "max_sequence_length": settings.lengths[-1],
            "generator": generator,
            **self.stock_options,
            **changes,
        }
        takes = inspect.signature(self.pipeline).parameters
        image: Image = self.pipeline(**{name: value for name, value in arguments.items() if name in takes}).images[0]
        return image


def vae_factor(config: Mapping[str, Any]) -> int:
    """Pixels to a latent, along one side."""
    return int(2 ** (len(config["block_out_channels"]) - 1))


def max_side(factor: int) -> int:
    return min(MAX_SIDE, 256 * factor)
