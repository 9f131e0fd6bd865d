"""Whether a model's components fit each other, as those of a folder mixed from several models may not.

Only their configurations are compared, so a shape error while the model runs is a bug.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

from padtone_engine.core.errors import PadtoneError
from padtone_engine.models.adapter import Adapter
from padtone_engine.models.families.flux import Flux
from padtone_engine.models.families.flux2_klein import Flux2Klein
from padtone_engine.models.families.ldm import Ldm
from padtone_engine.models.families.pixart import PixArtSigma
from padtone_engine.models.families.sd3 import Sd3
from padtone_engine.models.families.sdxl import Sdxl
from padtone_engine.models.families.stable_diffusion import StableDiffusion

_LATENTS_IN_A_FLUX_PATCH = 4
_KLEIN_ENCODER_LAYERS = 3
_SDXL_SIZE_NUMBERS = 6  # embedded, and joined to the pooled vector


class _Join(NamedTuple):
    """A number on which the denoiser and what feeds it must agree."""

    source: str
    unit: str
    given: int
    taken: Any  # it is not compared unless the configuration has it as one number


def check_components_fit(model: Adapter, name: str) -> None:
    for join in (*_text_joins(model, name), *_latent_joins(model)):
        if isinstance(join.taken, int) and join.given != join.taken:
            raise PadtoneError(
                f"The components of {name} do not fit each other: its {model.denoiser_name} takes {join.taken} "
                f"{join.unit}, and gets {join.given} from its {join.source}."
            )
    for key in _decoding_factors(model):
        if not isinstance(model.vae.config.get(key), int | float):
            raise PadtoneError(f"The {model.vae_name} of {name} has no {key}. Is it another model's?")


def _decoding_factors(model: Adapter) -> tuple[str, ...]:
    if isinstance(model, Flux2Klein):  # its autoencoder has a batch norm in their place
        return ()
    return ("scaling_factor", "shift_factor") if isinstance(model, Flux | Sd3) else ("scaling_factor",)


def _text_joins(model: Adapter, name: str) -> Iterator[_Join]:
    """LaVi-Bridge has none here, since its widths are compared when its parts are found."""
    config = model.denoiser.config
    widths = ("joint_attention_dim", "caption_channels", "encoder_hid_dim", "cross_attention_dim")
    row_width = next(filter(None, map(config.get, widths)), None)

    def features(key: str, encoders: tuple[str, ...]) -> int:
        for encoder in encoders:
            if encoder not in model.networks:
                raise PadtoneError(f"{name} lacks its {encoder}.")
            if not hasattr(model.networks[encoder].config, key):
                raise PadtoneError(f"The {encoder} of {name} is not the kind of network that this model takes.")
        return sum(getattr(model.networks[encoder].config, key) for encoder in encoders)

    def rows(*encoders: str, layers: int = 1) -> _Join:
        return _Join(" and ".join(encoders), "features a row", layers * features("hidden_size", encoders), row_width)

    def pooled(*encoders: str, key: str, taken: int | None) -> _Join:
        return _Join(" and ".join(encoders), "pooled features", features(key, encoders), taken)

    match model:
        case StableDiffusion() | PixArtSigma():
            yield rows("text_encoder")
        case Ldm():
            yield rows("bert")
        case Flux2Klein():
            yield rows("text_encoder", layers=_KLEIN_ENCODER_LAYERS)
        case Flux():
            yield rows("text_encoder_2")
            yield pooled("text_encoder", key="hidden_size", taken=config.get("pooled_projection_dim"))
        case Sd3():  # the CLIPs' rows are padded to the width
            if "text_encoder_3" in model.networks:
                yield rows("text_encoder_3")
            taken = config.get("pooled_projection_dim")
            yield pooled("text_encoder", "text_encoder_2", key="projection_dim", taken=taken)
        case Sdxl():
            yield rows("text_encoder", "text_encoder_2")
            if config.get("addition_embed_type") == "text_time":
                sizes = _SDXL_SIZE_NUMBERS * config.addition_time_embed_dim
                taken = config.projection_class_embeddings_input_dim - sizes
                yield pooled("text_encoder_2", key="projection_dim", taken=taken)


def _latent_joins(model: Adapter) -> Iterator[_Join]:
    config, vae = model.denoiser.config, model.vae.config
    taken = config.get("in_channels")
    if channels := vae.get("vq_embed_dim") or vae.get("latent_channels"):
        packed = _LATENTS_IN_A_FLUX_PATCH if isinstance(model, Flux | Flux2Klein) else 1
        yield _Join(model.vae_name, "latent channels", packed * channels, taken)
    # An inpainting or editing denoiser takes more than it predicts. PixArt also predicts a variance.
    if config.get("out_channels") and not isinstance(model, PixArtSigma):
        yield _Join("own prediction", "latent channels", config.out_channels, taken)
    if isinstance(model, Sdxl) and vae.get("latents_mean") and vae.get("latents_std"):
        for key in ("latents_mean", "latents_std"):
            if len(vae[key]) > 1:  # one number serves every channel
                yield _Join(f"vae's {key}", "latent channels", len(vae[key]), taken)
    axes = config.get("axes_dims_rope")
    if isinstance(axes, list | tuple) and all(isinstance(size, int) for size in axes):
        yield _Join("axes_dims_rope", "features a head", sum(axes), config.get("attention_head_dim"))
