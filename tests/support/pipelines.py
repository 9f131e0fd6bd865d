"""Small pipelines with random weights, saved in the real formats."""

import re
from functools import partial

import diffusers
import torch
import transformers
from diffusers.pipelines.latent_diffusion.pipeline_latent_diffusion import LDMBertConfig, LDMBertModel
from diffusers.pipelines.stable_diffusion import StableDiffusionSafetyChecker

from padtone_engine.core.resources import RESOURCES
from tests.support import lavi, vocabularies

MINI_FLUX = RESOURCES / "models" / "mini-flux"
BETAS = {"beta_start": 0.00085, "beta_end": 0.012, "beta_schedule": "scaled_linear", "steps_offset": 1}


def responsive(network):
    """At their usual scale random weights barely react to text, and wrong code would pass."""
    with torch.no_grad():
        for name, weight in network.named_parameters():
            if weight.ndim == 2:
                weight *= 2.5
            elif "norm" in name and name.endswith("linear.bias"):  # opens the gates of MM-DiT blocks
                weight.normal_()
            elif name.endswith(("norm_q.weight", "norm_added_q.weight")):  # sharpens their attention
                weight *= 3
            if re.search(r"attn2\.to_[qv]\.weight|modulation.*weight|\.add_v_proj\.weight", name):
                weight *= 2
    return network


def vae(levels=2, kind=diffusers.AutoencoderKL, **config):
    return kind(
        down_block_types=("DownEncoderBlock2D",) * levels,
        up_block_types=("UpDecoderBlock2D",) * levels,
        block_out_channels=(8,) * levels,
        norm_num_groups=2,
        latent_channels=4,
        sample_size=16,
        **config,
    )


def unet(width, **config):
    return responsive(
        diffusers.UNet2DConditionModel(
            sample_size=8,
            down_block_types=("CrossAttnDownBlock2D", "DownBlock2D"),
            up_block_types=("UpBlock2D", "CrossAttnUpBlock2D"),
            block_out_channels=(16, 32),
            layers_per_block=1,
            norm_num_groups=4,
            attention_head_dim=2,
            cross_attention_dim=width,
            **config,
        )
    )


def clip(width, kind=transformers.CLIPTextModel):
    # As in the real configs, the end token's id is given as 2, which makes CLIP pool at the highest id.
    shape = {"intermediate_size": 32, "num_hidden_layers": 3, "num_attention_heads": 2, "eos_token_id": 2}
    return responsive(kind(transformers.CLIPTextConfig(hidden_size=width, projection_dim=width, **shape)))


def t5(width):
    config = transformers.T5Config(d_model=width, d_kv=8, d_ff=32, num_layers=2, num_heads=2)
    return responsive(transformers.T5EncoderModel(config))


def flux(*, dev=False, stochastic=False):
    transformer = diffusers.FluxTransformer2DModel(
        in_channels=16,
        num_layers=2,
        num_single_layers=2,
        attention_head_dim=16,
        num_attention_heads=2,
        joint_attention_dim=24,
        pooled_projection_dim=16,
        axes_dims_rope=(4, 6, 6),
        guidance_embeds=dev,
    )
    scheduler = diffusers.FlowMatchEulerDiscreteScheduler(use_dynamic_shifting=dev, stochastic_sampling=stochastic)
    texts = clip(16), vocabularies.clip(), t5(24), vocabularies.t5()
    return diffusers.FluxPipeline(scheduler, vae(shift_factor=0.1, scaling_factor=1.5), *texts, responsive(transformer))


def klein(*, distilled):
    tokenizer = vocabularies.chat()
    shape = {"intermediate_size": 8, "num_attention_heads": 1, "num_key_value_heads": 1, "head_dim": 8}
    config = transformers.Qwen3Config(
        vocab_size=len(tokenizer), hidden_size=8, num_hidden_layers=28, initializer_range=0.12, **shape
    )
    transformer = diffusers.Flux2Transformer2DModel(
        in_channels=16,
        num_layers=2,
        num_single_layers=2,
        attention_head_dim=16,
        num_attention_heads=2,
        joint_attention_dim=24,
        axes_dims_rope=(4, 4, 4, 4),
        guidance_embeds=False,
    )
    for block in transformer.transformer_blocks:  # so that pads take in much from the other rows
        block.attn.to_add_out.weight.data *= 3
        block.attn.norm_added_k.weight.data *= 3
    autoencoder = vae(kind=diffusers.AutoencoderKLFlux2)
    autoencoder.bn.running_mean.normal_()
    autoencoder.bn.running_var.uniform_(0.5, 2)
    scheduler = diffusers.FlowMatchEulerDiscreteScheduler(use_dynamic_shifting=True)
    encoder = transformers.Qwen3ForCausalLM(config)
    encoder.model.embed_tokens.weight.data.normal_()
    return diffusers.Flux2KleinPipeline(scheduler, autoencoder, encoder, tokenizer, responsive(transformer), distilled)


def sd(scheduler=None, pad="<|endoftext|>", checker=(None, None), **unet_config):
    scheduler = scheduler or diffusers.PNDMScheduler(skip_prk_steps=True, **BETAS)
    parts = vae(), clip(16), vocabularies.clip(pad), unet(16, **unet_config), scheduler
    return diffusers.StableDiffusionPipeline(*parts, *checker, requires_safety_checker=False)


def sd_with_checker(*, flags):
    shape = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = transformers.CLIPConfig(vision_config=shape | {"image_size": 16, "patch_size": 8}, projection_dim=8)
    checker = StableDiffusionSafetyChecker(config)
    checker.concept_embeds_weights.data.fill_(-2 if flags else 2)
    return sd(checker=(checker, transformers.CLIPImageProcessorPil(size=16, crop_size=16)))


def sd_with_inversion():
    pipeline = sd()
    pipeline.load_textual_inversion({"<toy>": torch.randn(3, 16)})
    return pipeline


def sd2():
    scheduler = diffusers.DDIMScheduler(prediction_type="v_prediction", clip_sample=False, **BETAS)
    return sd(scheduler, "!", use_linear_projection=True, upcast_attention=True)


def sdxl(*, turbo=False):
    added = {"addition_embed_type": "text_time", "addition_time_embed_dim": 4}
    denoiser = unet(40, transformer_layers_per_block=(1, 2), projection_class_embeddings_input_dim=48, **added)
    kind = diffusers.EulerAncestralDiscreteScheduler if turbo else diffusers.EulerDiscreteScheduler
    scheduler = kind(timestep_spacing="trailing" if turbo else "leading", **BETAS)
    encoders = clip(16), clip(24, transformers.CLIPTextModelWithProjection)
    return diffusers.StableDiffusionXLPipeline(
        vae(), *encoders, vocabularies.clip(), vocabularies.clip("!"), denoiser, scheduler
    )


def sd3(*, with_t5=True, **config):
    transformer = diffusers.SD3Transformer2DModel(
        sample_size=8,
        in_channels=4,
        out_channels=4,
        num_layers=3,
        attention_head_dim=16,
        num_attention_heads=2,
        joint_attention_dim=48,
        caption_projection_dim=32,
        pooled_projection_dim=40,
        pos_embed_max_size=16,
        **config,
    )
    first, second = (clip(width, transformers.CLIPTextModelWithProjection) for width in (16, 24))
    return diffusers.StableDiffusion3Pipeline(
        responsive(transformer),
        diffusers.FlowMatchEulerDiscreteScheduler(shift=3.0),
        vae(shift_factor=0.1, scaling_factor=1.5),
        *(first, vocabularies.clip(), second, vocabularies.clip("!")),
        *((t5(48), vocabularies.t5()) if with_t5 else (None, None)),
    )


def ldm():
    config = LDMBertConfig(encoder_layers=2, encoder_ffn_dim=32, encoder_attention_heads=2, head_dim=8, d_model=16)
    scheduler = diffusers.DDIMScheduler(clip_sample=False, **BETAS)
    return diffusers.LDMTextToImagePipeline(
        vae(4), responsive(LDMBertModel(config)), vocabularies.bert(), unet(16), scheduler
    )


def pixart():
    transformer = diffusers.PixArtTransformer2DModel(
        sample_size=8,
        num_layers=3,
        attention_head_dim=8,
        num_attention_heads=2,
        caption_channels=24,
        cross_attention_dim=16,
        in_channels=4,
        out_channels=8,
    )
    scheduler = diffusers.DPMSolverMultistepScheduler()
    return diffusers.PixArtSigmaPipeline(vocabularies.t5(), t5(24), vae(), responsive(transformer), scheduler)


_PIPELINES = {
    "flux-schnell": flux,
    "flux-dev": partial(flux, dev=True),
    "flux-stochastic": partial(flux, stochastic=True),
    "klein": partial(klein, distilled=True),
    "klein-base": partial(klein, distilled=False),
    "sd1": sd,
    "sd1-checked": partial(sd_with_checker, flags=False),
    "sd1-flagged": partial(sd_with_checker, flags=True),
    "sd1-inversion": sd_with_inversion,
    "sd2": sd2,
    "sd-turbo": lambda: sd(diffusers.EulerDiscreteScheduler(timestep_spacing="trailing", **BETAS), "!"),
    "sdxl": sdxl,
    "sdxl-turbo": partial(sdxl, turbo=True),
    "sd3": sd3,
    "sd3-no-t5": partial(sd3, with_t5=False),
    "sd3.5": partial(sd3, qk_norm="rms_norm", dual_attention_layers=(0,)),
    "ldm": ldm,
    "pixart": pixart,
}


def build(name, folder, model_named):
    """Saves the model, and gives what Padtone's `model` option takes for it."""
    if name.startswith("lavi-"):
        image_model = model_named("sd1")
        torch.manual_seed(0)
        return lavi.save(folder, name.removeprefix("lavi-"), image_model)
    torch.manual_seed(0)
    _PIPELINES[name]().save_pretrained(folder, max_shard_size="100KB" if name == "flux-dev" else "10GB")
    return folder
