"""The catalogue's models with their published configurations, shrunk only in width and depth, with random weights.

A value that is not given here is the library's default, as it is in the published file.
"""

import inspect
import json
from functools import partial

import diffusers
import torch
import transformers
from diffusers.pipelines.latent_diffusion.pipeline_latent_diffusion import LDMBertConfig, LDMBertModel

from padtone_engine import Options, tokenize
from tests.support import vocabularies
from tests.support.pipelines import BETAS, responsive

_PROMPT, _SIDE, _LENGTH = "a red house left of a red boat", 64, 32
_WHERE_TAKEN = {"max_sequence_length": _LENGTH, "use_resolution_binning": False, "clean_caption": False}
_WIDTHS = (32, 32, 64, 64)
_SD_SCHEDULE = BETAS | {"set_alpha_to_one": False}
_MODERN_VAE = {"latent_channels": 16, "sample_size": 1024, "use_quant_conv": False, "use_post_quant_conv": False}


def _vae(kind=diffusers.AutoencoderKL, **config):
    blocks = {"down_block_types": ("DownEncoderBlock2D",) * 4, "up_block_types": ("UpDecoderBlock2D",) * 4}
    return kind(block_out_channels=_WIDTHS, layers_per_block=2, **blocks, **config)


def _clip(width, activation, kind=transformers.CLIPTextModel):
    shape = {"intermediate_size": 2 * width, "num_hidden_layers": 3, "num_attention_heads": 2}
    ids = {"bos_token_id": 0, "pad_token_id": 1, "eos_token_id": 2}
    return kind(
        transformers.CLIPTextConfig(hidden_size=width, projection_dim=width, hidden_act=activation, **shape, **ids)
    )


def _t5(width):
    shape = {"d_model": width, "d_kv": 8, "d_ff": 48, "num_layers": 2, "num_heads": 2}
    published = {"feed_forward_proj": "gated-gelu", "dropout_rate": 0.1, "tie_word_embeddings": False}
    return transformers.T5EncoderModel(transformers.T5Config(**shape, **published))


def _unet(**config):
    return diffusers.UNet2DConditionModel(**{"block_out_channels": _WIDTHS} | config)


def sd1():
    scheduler = diffusers.PNDMScheduler(skip_prk_steps=True, **_SD_SCHEDULE)
    unet = _unet(sample_size=64, cross_attention_dim=16)
    parts = _vae(sample_size=512), _clip(16, "quick_gelu"), vocabularies.clip(), unet, scheduler
    return diffusers.StableDiffusionPipeline(*parts, None, None, requires_safety_checker=False)


def sd2():
    scheduler = diffusers.DDIMScheduler(prediction_type="v_prediction", clip_sample=False, **_SD_SCHEDULE)
    attention = {"attention_head_dim": (1, 2, 4, 4), "use_linear_projection": True, "upcast_attention": True}
    unet = _unet(sample_size=96, cross_attention_dim=24, **attention)
    parts = _vae(sample_size=768), _clip(24, "gelu"), vocabularies.clip("!"), unet, scheduler
    return diffusers.StableDiffusionPipeline(*parts, None, None, requires_safety_checker=False)


def sdxl():
    unet = _unet(
        sample_size=128,
        block_out_channels=(32, 32, 64),
        down_block_types=("DownBlock2D", "CrossAttnDownBlock2D", "CrossAttnDownBlock2D"),
        up_block_types=("CrossAttnUpBlock2D", "CrossAttnUpBlock2D", "UpBlock2D"),
        transformer_layers_per_block=(1, 1, 2),
        attention_head_dim=(1, 2, 4),
        cross_attention_dim=40,
        use_linear_projection=True,
        addition_embed_type="text_time",
        addition_time_embed_dim=4,
        projection_class_embeddings_input_dim=48,
    )
    return diffusers.StableDiffusionXLPipeline(
        _vae(sample_size=1024, scaling_factor=0.13025),
        *(_clip(16, "quick_gelu"), _clip(24, "gelu", transformers.CLIPTextModelWithProjection)),
        *(vocabularies.clip(), vocabularies.clip("!")),
        unet,
        diffusers.EulerDiscreteScheduler(timestep_spacing="leading", **BETAS),
    )


def sd3(**config):
    transformer = diffusers.SD3Transformer2DModel(
        num_layers=3,
        attention_head_dim=16,
        num_attention_heads=2,
        joint_attention_dim=48,
        caption_projection_dim=32,
        pooled_projection_dim=40,
        pos_embed_max_size=192,
        **config,
    )
    return diffusers.StableDiffusion3Pipeline(
        transformer,
        diffusers.FlowMatchEulerDiscreteScheduler(shift=3.0),
        _vae(scaling_factor=1.5305, shift_factor=0.0609, **_MODERN_VAE),
        *(_clip(16, "quick_gelu", transformers.CLIPTextModelWithProjection), vocabularies.clip()),
        *(_clip(24, "gelu", transformers.CLIPTextModelWithProjection), vocabularies.clip("!")),
        *(_t5(48), vocabularies.t5()),
    )


def flux(*, dev):
    transformer = diffusers.FluxTransformer2DModel(
        num_layers=2,
        num_single_layers=2,
        attention_head_dim=16,
        num_attention_heads=2,
        joint_attention_dim=24,
        pooled_projection_dim=16,
        axes_dims_rope=(4, 6, 6),
        guidance_embeds=dev,
    )
    return diffusers.FluxPipeline(
        diffusers.FlowMatchEulerDiscreteScheduler(shift=3.0 if dev else 1.0, use_dynamic_shifting=dev),
        _vae(scaling_factor=0.3611, shift_factor=0.1159, **_MODERN_VAE),
        *(_clip(16, "quick_gelu"), vocabularies.clip(), _t5(24), vocabularies.t5()),
        transformer,
    )


def klein():
    """The pipeline reads the encoder's layer 27, so that keeps most of its depth."""
    tokenizer = vocabularies.chat()
    shape = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 4, "num_key_value_heads": 1}
    shape |= {"head_dim": 8, "num_hidden_layers": 28, "vocab_size": len(tokenizer), "initializer_range": 0.06}
    encoder = transformers.Qwen3ForCausalLM(
        transformers.Qwen3Config(tie_word_embeddings=True, rope_theta=1000000, **shape)
    )
    encoder.model.embed_tokens.weight.data.normal_()
    transformer = diffusers.Flux2Transformer2DModel(
        num_layers=2,
        num_single_layers=2,
        attention_head_dim=16,
        num_attention_heads=2,
        joint_attention_dim=24,
        axes_dims_rope=(4, 4, 4, 4),
        guidance_embeds=False,
    )
    vae = _vae(diffusers.AutoencoderKLFlux2, latent_channels=32, sample_size=1024)
    vae.bn.running_mean.normal_()
    vae.bn.running_var.uniform_(0.5, 2)
    scheduler = diffusers.FlowMatchEulerDiscreteScheduler(use_dynamic_shifting=True)
    return diffusers.Flux2KleinPipeline(scheduler, vae, encoder, tokenizer, transformer, is_distilled=True)


def ldm():
    """This and PixArt have the libraries' defaults, since no copy of their published files was at hand."""
    bert = LDMBertModel(
        LDMBertConfig(encoder_layers=2, encoder_ffn_dim=32, encoder_attention_heads=2, head_dim=8, d_model=16)
    )
    scheduler = diffusers.DDIMScheduler(clip_sample=False, **BETAS)
    unet = _unet(sample_size=32, cross_attention_dim=16)
    return diffusers.LDMTextToImagePipeline(_vae(sample_size=256), bert, vocabularies.bert(), unet, scheduler)


def pixart():
    transformer = diffusers.PixArtTransformer2DModel(
        num_layers=3,
        attention_head_dim=8,
        num_attention_heads=2,
        caption_channels=24,
        cross_attention_dim=16,
        use_additional_conditions=False,
    )
    parts = vocabularies.t5(), _t5(24), _vae(sample_size=512, scaling_factor=0.13025), transformer
    return diffusers.PixArtSigmaPipeline(*parts, diffusers.DPMSolverMultistepScheduler())


REPLICAS = {
    "sd-1.5": sd1,
    "sd-2.1": sd2,
    "sdxl": sdxl,
    "sd3-medium": sd3,
    "sd3.5-medium": partial(sd3, qk_norm="rms_norm", dual_attention_layers=(0, 1)),
    "flux-schnell": partial(flux, dev=False),
    "flux-dev": partial(flux, dev=True),
    "flux2-klein": klein,
    "ldm": ldm,
    "pixart-sigma": pixart,
}


def networks_of(pipeline):
    return {name: part for name, part in pipeline.components.items() if isinstance(part, torch.nn.Module)}


def save_replica(name, folder):
    """A sharded folder. Its weights are float8 numbers, so that a file of any precision holds the same ones."""
    torch.manual_seed(0)
    pipeline = REPLICAS[name]()
    for part, network in networks_of(pipeline).items():
        for weight in network.parameters():
            if weight.ndim == 1:  # norms and biases start alike, which would hide a mix-up between two
                weight.data += 0.1 * torch.randn_like(weight)
        if part not in ("vae", "vqvae"):
            responsive(network)
        for tensor in network.state_dict().values():
            if tensor.is_floating_point():
                tensor.copy_(tensor.to(torch.float8_e4m3fn))
    pipeline.save_pretrained(folder, max_shard_size="200KB")
    # The published indexes name tokenizer classes that transformers has since merged into others.
    index = json.loads((folder / "model_index.json").read_text())
    for source in index.values():
        if source == ["transformers", "T5Tokenizer"]:
            source[1] = "T5TokenizerFast"
    (folder / "model_index.json").write_text(json.dumps(index))
    return folder


def stock_pipeline(folder):
    pipeline = diffusers.DiffusionPipeline.from_pretrained(folder, dtype=torch.float32)
    pipeline.set_progress_bar_config(disable=True)
    return pipeline


def stock_image(pipeline):
    options = {"num_inference_steps": 2, "width": _SIDE, "height": _SIDE, "guidance_scale": 2.5}
    takes = inspect.signature(pipeline.__call__).parameters
    options |= {name: value for name, value in _WHERE_TAKEN.items() if name in takes}
    return pipeline(prompt=_PROMPT, generator=torch.Generator().manual_seed(7), **options).images[0]


def replica_image(engine, model, **changes):
    takes_length = len(tokenize(str(model), "").lanes[-1].ids) > 77
    options = {"prompt": _PROMPT, "seed": 7, "steps": 2, "size": f"{_SIDE}x{_SIDE}", "guidance": 2.5, "device": "cpu"}
    return engine.generate(
        Options(model=str(model), length=_LENGTH if takes_length else None, **options | changes)
    ).image
