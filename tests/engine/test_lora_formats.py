"""Each trainer's LoRA files against the same change merged into the weights by hand."""

from functools import partial

import peft
import pytest
import torch
from safetensors.torch import save_file

from padtone_engine import PadtoneError
from tests.support import lora_formats as formats
from tests.support.images import gap
from tests.support.replicas import replica_image, stock_image, stock_pipeline

WRITERS = {
    "kohya": (formats.kohya, ["sd-1.5", "sdxl", "sd3.5-medium", "flux-dev", "flux2-klein"]),
    "onetrainer": (formats.onetrainer, ["sdxl", "sd3-medium", "flux-dev", "pixart-sigma"]),
    "ai-toolkit": (formats.ai_toolkit, ["flux-dev", "flux2-klein"]),
    "comfy": (formats.comfy, ["flux-schnell", "sd3-medium"]),
    "diffusers": (formats.diffusers_format, ["sd-2.1", "flux-schnell"]),
    "diffusers, denoiser only": (partial(formats.diffusers_format, text=False), ["ldm"]),
    "early diffusers": (formats.old_diffusers, ["sd-1.5"]),
    "xlabs": (formats.xlabs, ["flux-dev"]),
}


def assert_gives_image(engine, model, file, expected):
    """Adding to a weight rounds otherwise than adding to its output, and random networks magnify that."""
    assert gap(replica_image(engine, model, lora=[f"{file}:0"]), expected) >= 20
    assert gap(replica_image(engine, model, lora=[str(file)]), expected) <= 6


def assert_is_merged(engine, model, file, merged):
    assert_gives_image(engine, model, file, stock_image(merged))
    for part, network in engine.models._loaded.model.networks.items():
        for name, layer in getattr(merged, part).named_modules():
            if isinstance(layer, torch.nn.Linear | torch.nn.Conv2d):
                own = network.get_submodule(name)
                change = own.get_delta_weight("user0") if hasattr(own, "lora_A") else 0
                torch.testing.assert_close(own.weight + change, layer.weight)


@pytest.mark.parametrize(("writer", "name"), [(key, name) for key, (_, names) in WRITERS.items() for name in names])
def test_a_lora_gives_the_image_of_its_merged_weights(replica, engine, tmp_path, writer, name):
    lora = formats.Lora(stock_pipeline(replica(name)))
    WRITERS[writer][0](lora)
    assert_is_merged(engine, replica(name), formats.save(lora, tmp_path / "lora.safetensors"), lora.pipe)


@pytest.mark.parametrize("name", ["pixart-sigma", "flux2-klein"])
def test_a_peft_folder_has_its_alphas_beside_the_weights(replica, engine, tmp_path, name):
    pipe = stock_pipeline(replica(name))
    folder = formats.save_peft_folder(pipe, tmp_path / "lora")
    assert_is_merged(engine, replica(name), folder, pipe)
    before, config = replica_image(engine, replica(name), lora=[str(folder)]), folder / "adapter_config.json"
    config.write_text(config.read_text().replace('"lora_alpha": 2', '"lora_alpha": 9'))
    assert gap(replica_image(engine, replica(name), lora=[str(folder)]), before) >= 5


@pytest.mark.parametrize("kind", [{"use_dora": True}, {"lora_bias": True}, {"use_rslora": True}], ids=str)
def test_pefts_variants_as_diffusers_saves_them(replica, engine, tmp_path, kind):
    pipe = stock_pipeline(replica("flux-schnell"))
    config = peft.LoraConfig(r=4, lora_alpha=7, target_modules=["to_q", "to_v"], init_lora_weights=False, **kind)
    torch.manual_seed(0)
    pipe.transformer.add_adapter(config)
    for name, weight in pipe.transformer.named_parameters():
        if "magnitude" in name:
            weight.data *= 1.5
    layers = peft.get_peft_model_state_dict(pipe.transformer)
    pipe.save_lora_weights(tmp_path / "lora", layers, transformer_lora_adapter_metadata=config.to_dict())
    assert_gives_image(engine, replica("flux-schnell"), tmp_path / "lora", stock_image(pipe))


@pytest.mark.parametrize(
    ("tensors", "cause"),
    [
        (["lora_unet_img_in.hada_w1_a"], "LoHa"),
        (["lora_unet_img_in.lokr_w1"], "LoKr"),
        (["lora_unet_img_in.dora_scale"], "DoRA in kohya's format"),
        (["diffusion_model.img_in.diff_b"], "whole weights"),
        (["lora_te3_encoder_block_0_q.lora_up.weight"], "lacks one of its two matrices"),
        (["lora_unet_x.lora_up.weight", "lora_unet_x.lora_down.weight"], "1 of the 1 layers .* such as lora_unet_x"),
        (["lora_unet_img_in.lora_up.weight", "lora_unet_img_in.lora_down.weight"], "img_in"),
        (["something.else"], "not a LoRA that Padtone knows"),
    ],
)
def test_a_lora_that_would_load_only_in_part_is_refused_by_name(replica, engine, tmp_path, tensors, cause):
    save_file({key: torch.ones(2, 2) for key in tensors}, tmp_path / "part.safetensors")
    with pytest.raises(PadtoneError, match=cause):
        replica_image(engine, replica("flux-schnell"), lora=[str(tmp_path / "part.safetensors")])
