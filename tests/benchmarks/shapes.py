"""Pipelines with random weights, from FLUX's proportions up to the published configurations."""

import tempfile
from pathlib import Path
from unittest.mock import patch

import diffusers
import torch
import transformers
from safetensors.torch import save_file

from padtone_engine.models import loading
from padtone_engine.models.checkpoints.checkpoint import Checkpoint
from padtone_engine.models.quiet import without_progress_bars
from tests.support import vocabularies
from tests.support.pipelines import BETAS, MINI_FLUX

FLUX = {"attention_head_dim": 128, "axes_dims_rope": (16, 56, 56)}
BLOCKS = {"down_block_types": ["DownEncoderBlock2D"] * 4, "up_block_types": ["UpDecoderBlock2D"] * 4}


def vae(channels, **config):
    shape = {"block_out_channels": (128, 256, 512, 512), "layers_per_block": 2, "sample_size": 1024}
    return diffusers.AutoencoderKL(latent_channels=channels, force_upcast=False, **BLOCKS, **shape, **config)


def clip(kind, width, layers):
    sizes = {"hidden_size": width, "intermediate_size": 4 * width, "projection_dim": width}
    return kind(transformers.CLIPTextConfig(num_hidden_layers=layers, num_attention_heads=width // 64, **sizes))


def t5():
    sizes = {"d_model": 4096, "d_ff": 10240, "num_layers": 24, "num_heads": 64, "feed_forward_proj": "gated-gelu"}
    return transformers.T5EncoderModel(transformers.T5Config(**sizes))


def mini():
    return diffusers.FluxPipeline.from_pretrained(MINI_FLUX, dtype=torch.get_default_dtype())


def wide():
    """Six blocks of width 1024, with mini-flux's encoders and autoencoder."""
    pipe = mini()
    pipe.transformer = diffusers.FluxTransformer2DModel.from_config(
        pipe.transformer.config, num_attention_heads=8, **FLUX
    )
    return pipe


def flux():
    encoder = clip(transformers.CLIPTextModel, 768, 12)
    scheduler, denoiser = diffusers.FlowMatchEulerDiscreteScheduler(), diffusers.FluxTransformer2DModel(**FLUX)
    return diffusers.FluxPipeline(
        scheduler, vae(16, shift_factor=0.1), encoder, vocabularies.clip(), t5(), vocabularies.t5(), denoiser
    )


def sd3():
    shape = {"num_layers": 24, "num_attention_heads": 24, "caption_projection_dim": 1536, "pos_embed_max_size": 192}
    clips = [clip(transformers.CLIPTextModelWithProjection, *size) for size in ((768, 12), (1280, 32))]
    return diffusers.StableDiffusion3Pipeline(
        diffusers.SD3Transformer2DModel(**shape),
        diffusers.FlowMatchEulerDiscreteScheduler(shift=3.0),
        vae(16, shift_factor=0.1),
        *(clips[0], vocabularies.clip(), clips[1], vocabularies.clip("!"), t5(), vocabularies.t5()),
    )


def sdxl():
    unet = diffusers.UNet2DConditionModel(
        sample_size=128,
        block_out_channels=(320, 640, 1280),
        down_block_types=("DownBlock2D", "CrossAttnDownBlock2D", "CrossAttnDownBlock2D"),
        up_block_types=("CrossAttnUpBlock2D", "CrossAttnUpBlock2D", "UpBlock2D"),
        transformer_layers_per_block=(1, 2, 10),
        attention_head_dim=(5, 10, 20),
        cross_attention_dim=2048,
        use_linear_projection=True,
        addition_embed_type="text_time",
        addition_time_embed_dim=256,
        projection_class_embeddings_input_dim=2816,
    )
    clips = clip(transformers.CLIPTextModel, 768, 12), clip(transformers.CLIPTextModelWithProjection, 1280, 32)
    with torch.device("cpu"):
        tokenizers, scheduler = (vocabularies.clip(), vocabularies.clip("!")), diffusers.EulerDiscreteScheduler(**BETAS)
    return diffusers.StableDiffusionXLPipeline(vae(4), *clips, *tokenizers, unet, scheduler, add_watermarker=False)


def mini_sd():
    return diffusers.StableDiffusionPipeline.from_pretrained(
        MINI_FLUX.with_name("mini-sd"), dtype=torch.get_default_dtype()
    )


# Each with its side in pixels, steps, length and guidance.
SHAPES = {
    "mini-flux": (mini, 64, 12, 32, None),
    "mini-sd": (mini_sd, 64, 8, 77, 1.0),
    "wide": (wide, 256, 4, 256, None),
    "flux": (flux, 512, 4, 256, None),
    "sd3": (sd3, 512, 4, 256, 7.0),
    "sdxl": (sdxl, 512, 4, 77, 5.0),
}


def build(shape, device, dtype, stack):
    """The pipeline, and a folder from which Padtone gets the same networks without tens of gigabytes on disk."""
    torch.manual_seed(0)
    stack.enter_context(without_progress_bars("diffusers", "transformers"))
    torch.set_default_dtype(dtype)
    with torch.device(device):
        pipe = SHAPES[shape][0]()
    torch.set_default_dtype(torch.float32)
    pipe.scheduler = type(pipe.scheduler).from_config(pipe.scheduler.config)
    pipe.to(device).set_progress_bar_config(disable=True)
    folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
    pipe.save_config(folder)
    for name, part in pipe.components.items():
        if isinstance(part, torch.nn.Module):
            is_diffusers = isinstance(part.eval(), diffusers.ModelMixin)
            (part.save_config if is_diffusers else part.config.save_pretrained)(folder / name)
            file = "diffusion_pytorch_model.safetensors" if is_diffusers else "model.safetensors"
            save_file({"none": torch.zeros(1)}, folder / name / file)
        elif part is not None:
            part.save_pretrained(folder / name)
    stack.enter_context(patch.object(loading, "from_folder", lambda part, _: pipe.components[part.name]))
    denoiser = getattr(pipe, "unet", None) or pipe.transformer
    stack.enter_context(patch.object(Checkpoint, "parameters", denoiser.num_parameters()))  # its files are empty
    return pipe, str(folder)
