import peft
import torch

from tests.support.subjects import Subject


def save_lora(subject, folder, seed=0):
    """A LoRA on the denoiser and on a CLIP that the pipeline has, saved by diffusers."""
    torch.manual_seed(seed)
    pipe = Subject(subject.model, folder).reference.pipe
    denoiser = "unet" if hasattr(pipe, "unet") else "transformer"
    layers = {}
    for name, targets in {denoiser: ["to_q", "to_v"], "text_encoder": ["q_proj", "v_proj"]}.items():
        if name == denoiser or "CLIP" in type(pipe.text_encoder).__name__:
            network = getattr(pipe, name)
            network.add_adapter(peft.LoraConfig(r=2, lora_alpha=2, target_modules=targets, init_lora_weights=False))
            layers[f"{name}_lora_layers"] = peft.get_peft_model_state_dict(network)
    pipe.save_lora_weights(folder, **layers)
    return folder / "pytorch_lora_weights.safetensors"
