"""Small pipelines with random weights, saved in the real formats."""

from functools import partial

import diffusers
import torch
import transformers

from padtone_engine.spec.resources import RESOURCES

MINI_FLUX = RESOURCES / "models" / "mini-flux"


def vae(channels=4):
    return diffusers.AutoencoderKL(
        down_block_types=("DownEncoderBlock2D",) * 2,
        up_block_types=("UpDecoderBlock2D",) * 2,
        block_out_channels=(8, 8),
        norm_num_groups=2,
        latent_channels=channels,
        sample_size=16,
        shift_factor=0.1,
        scaling_factor=1.5,
    )


def responsive(network, gain=2.5):
    """At their usual scale random weights barely react to text, and wrong code would pass."""
    with torch.no_grad():
        for name, weight in network.named_parameters():
            if weight.ndim == 2:
                weight *= gain
            elif "norm" in name and name.endswith("linear.bias"):  # opens the gates of MM-DiT blocks
                weight.normal_()
    return network


def flux(folder, *, dev=False, stochastic=False):
    torch.manual_seed(0)
    clip = transformers.CLIPTokenizer.from_pretrained(MINI_FLUX / "tokenizer")
    t5 = transformers.T5Tokenizer.from_pretrained(MINI_FLUX / "tokenizer_2", model_max_length=24)
    clip_config = transformers.CLIPTextConfig(
        vocab_size=len(clip),
        hidden_size=16,
        intermediate_size=32,
        num_hidden_layers=2,
        num_attention_heads=2,
        eos_token_id=2,  # as in the real configs, which makes CLIP pool at the highest id
    )
    t5_config = transformers.T5Config(vocab_size=len(t5), d_model=24, d_kv=8, d_ff=32, num_layers=2, num_heads=2)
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
    diffusers.FluxPipeline(
        diffusers.FlowMatchEulerDiscreteScheduler(use_dynamic_shifting=dev, stochastic_sampling=stochastic),
        vae(),
        transformers.CLIPTextModel(clip_config),
        clip,
        transformers.T5EncoderModel(t5_config),
        t5,
        responsive(transformer),
    ).save_pretrained(folder, max_shard_size="100KB" if dev else "10GB")


BUILDERS = {
    "flux-schnell": flux,
    "flux-dev": partial(flux, dev=True),
    "flux-stochastic": partial(flux, stochastic=True),
}
