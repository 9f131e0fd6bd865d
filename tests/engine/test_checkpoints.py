"""The forms that checkpoints come in."""

import shutil
from pathlib import Path

import diffusers
import numpy as np
import pytest
import safetensors.numpy
import torch
from PIL import Image
from safetensors.torch import save_file

from padtone_engine import PadtoneError, list_models, tokenize
from padtone_engine.models.checkpoints.checkpoint import open_checkpoint
from padtone_engine.models.checkpoints.single_file import usual_base
from padtone_engine.models.families.unet import _cross_attention_layers
from tests.support import original_formats as original
from tests.support.commands import padtone
from tests.support.hub import serving
from tests.support.images import gap
from tests.support.pipelines import clip
from tests.support.subjects import PROMPT, Subject

_TO_K = "model.diffusion_model.middle_block.1.transformer_blocks.0.attn2.to_k.weight"
_FIRST = {"model.diffusion_model.input_blocks.0.0.weight": [320, 4, 3, 3]}


def fine_tuned(subject, *names):
    for name in names:
        for weight in getattr(subject.reference.pipe, name).parameters():
            weight.data *= 1.1
    return subject.reference.pipe


@pytest.mark.parametrize("name", ["sd1", "sdxl"])
def test_a_whole_single_file_uses_its_own_weights(tiny, tmp_path, name):
    subject, file = Subject(tiny(name), tmp_path), tmp_path / "me@lab.safetensors"
    pipe = fine_tuned(subject, "unet", "vae", "text_encoder", *["text_encoder_2"] * (name == "sdxl"))
    original.save(original.publisher_tensors(pipe), file)
    image = subject.image(model=f"{file}@{subject.model}", keep="all", level="diffusion")
    assert gap(image, subject.reference.stock(PROMPT)) == 0 < gap(image, subject.image())


@pytest.mark.parametrize("name", ["flux-dev", "sd3", "klein"])
def test_a_file_with_only_a_denoiser_borrows_the_rest(tiny, tmp_path, name):
    subject, file = Subject(tiny(name), tmp_path), tmp_path / "denoiser.safetensors"
    save_file(fine_tuned(subject, "transformer").transformer.state_dict(), file)
    assert gap(subject.image(model=f"{file}@{subject.model}"), subject.reference.stock(PROMPT)) == 0


def test_a_v_prediction_mark_is_obeyed_and_missing_weights_are_refused(tiny, tmp_path):
    subject, file = Subject(tiny("sdxl"), tmp_path), tmp_path / "v.safetensors"
    tensors = original.publisher_tensors(subject.reference.pipe) | {"v_pred": torch.zeros(0)}
    original.save(tensors, file)
    subject.reference.pipe.scheduler.register_to_config(prediction_type="v_prediction")
    assert gap(subject.image(model=f"{file}@{subject.model}"), subject.reference.stock(PROMPT)) == 0
    original.save(original.without(_TO_K, tensors), file)
    with pytest.raises(PadtoneError, match="Cannot load"):
        subject.image(model=f"{file}@{subject.model}")


@pytest.mark.parametrize(
    ("shapes", "base"),
    [
        (_FIRST | {_TO_K: [1280, 768]}, "sd-1.5"),
        (_FIRST | {_TO_K: [1280, 2048]}, "sdxl"),
        ({"double_blocks.0.x": [], "vector_in.x": []}, "flux-schnell"),
        ({"model.diffusion_model.double_blocks.0.x": [], "vector_in.x": [], "guidance_in.x": []}, "flux-dev"),
        ({"model.diffusion_model.joint_blocks.23.x": []}, "sd3-medium"),
        ({"joint_blocks.0.x_block.attn2.qkv.weight": []}, "sd3.5-medium"),
        ({"joint_blocks.37.x": []}, "sd3.5-large"),
    ],
)
def test_single_files_are_recognised(tmp_path, shapes, base):
    assert usual_base(tmp_path, shapes) == base
    assert base in [entry.name for entry in list_models()]


@pytest.mark.parametrize(
    ("names", "base", "cause"),
    [
        ({_TO_K: (1, 1024)}, None, "@sd-2.1-base"),
        ({"lora_unet_x.lora_up.weight": (1, 1)}, None, "is a LoRA"),
        ({"encoder.weight": (1,)}, None, "does not recognise"),
        ({"double_blocks.0.img_attn.qkv.scale_weight": (1,)}, "flux-dev", "quantised"),
    ],
)
def test_ambiguous_and_foreign_files_are_refused(tiny, tmp_path, names, base, cause):
    safetensors.numpy.save_file({name: np.zeros(shape) for name, shape in names.items()}, tmp_path / "x.safetensors")
    with pytest.raises(PadtoneError, match=cause):
        tokenize(f"{tmp_path}/x.safetensors" + (f"@{tiny(base)}" if base else ""), "a")


def test_half_precision_variants_pickles_and_old_tokenizer_files_load(tiny, tmp_path):
    subject = Subject(tiny("sd2"), tmp_path)
    pipe, folder = subject.reference.pipe, tmp_path / "old"
    pipe.save_pretrained(folder, variant="fp16")
    shutil.rmtree(folder / "unet")
    pipe.unet.save_pretrained(folder / "unet", safe_serialization=False)
    pipe.tokenizer.backend_tokenizer.model.save(str(folder / "tokenizer"))
    (folder / "tokenizer/tokenizer.json").unlink()
    assert gap(subject.image(model=str(folder), prompt="a cat!"), subject.reference.stock("a cat!")) == 0


@pytest.mark.parametrize(
    ("down", "up", "depths", "count"),
    [([1, 1, 1, 0], [0, 1, 1, 1], 1, 16), ([0, 1, 1], [1, 1, 0], [1, 2, 10], 70)],
    ids=["sd", "sdxl"],
)
def test_block_counts_at_the_real_shapes(down, up, depths, count):
    down, up = (["CrossAttn" * has for has in side] for side in (down, up))
    config = {"down_block_types": down, "up_block_types": up, "transformer_layers_per_block": depths}
    assert _cross_attention_layers(config) == count


@pytest.mark.parametrize(
    ("name", "steps", "guidance"),
    [
        ("sd1", 50, 7.5),
        ("sd-turbo", 4, 0),
        ("sdxl", 50, 5),
        ("sdxl-turbo", 4, 0),
        ("klein", 4, None),
        ("klein-base", 50, 4),
    ],
)
def test_defaults_come_from_the_folder(tiny, name, steps, guidance):
    profile = open_checkpoint(str(tiny(name))).profile
    assert (profile.steps, profile.guidance) == (steps, guidance)


def test_a_bridge_that_does_not_fit_is_refused(tiny, tmp_path):
    bridge, text, image = tiny("lavi-llama").split("@")
    with pytest.raises(PadtoneError, match="Name the two models"):
        tokenize(bridge, "a")
    with pytest.raises(PadtoneError, match="does not join"):
        tokenize(f"{bridge}@{text}@{tiny('sdxl')}", "a")
    shutil.copytree(bridge, tmp_path / "cut")
    torch.save(torch.load(f"{bridge}/lora_text.pt")[:-2], tmp_path / "cut/lora_text.pt")
    with pytest.raises(PadtoneError, match="14 tensors, and this model takes 16"):
        Subject(tiny("sd1"), tmp_path).image(model=f"{tmp_path}/cut@{text}@{image}")


def test_hub_models_fetch_only_the_files_that_they_run(tiny, tmp_path, monkeypatch):
    bridge, text, _ = tiny("lavi-t5").split("@")
    shutil.copytree(bridge, tmp_path / "bridges/t5_unet")
    shutil.copytree(bridge, tmp_path / "bridges/llama2_unet")
    image = shutil.copytree(tiny("sd1"), tmp_path / "image")
    for spare in ("unet/diffusion_pytorch_model.bin", "unet/diffusion_pytorch_model.fp16.safetensors", "all.ckpt"):
        (image / spare).write_text("spare")
    folders = {"lab/bridges": tmp_path / "bridges", "lab/text": Path(text), "CompVis/stable-diffusion-v1-4": image}
    folders["stabilityai/stable-diffusion-3-medium-diffusers"] = tiny("sd3")
    with serving(folders, tmp_path / "hub", monkeypatch) as hub:
        for model, local in (("lab/bridges/t5_unet@lab/text@sd-1.4", tiny("lavi-t5")), ("sd3-medium-no-t5", None)):
            asked = ("--model", model, "--prompt", PROMPT, "--seed", 7, "--steps", 3, "--size", "32x16")
            done = padtone("generate", *asked, "--guidance", 2.3, "--out", tmp_path / "a.png", "--force")
            assert done.returncode == 0, done.stderr
            if local:
                assert gap(Image.open(tmp_path / "a.png"), Subject(local, tmp_path).reference.stock(PROMPT)) == 0
    assert "rows of zeros" in done.stderr
    fetched = {path for _, path in hub.requests if path.endswith((".safetensors", ".bin", ".pt", ".ckpt"))}
    assert len(fetched) == 6 + 4
    assert not [path for path in fetched if any(word in path for word in ("llama2", "fp16", ".bin", "encoder_3"))]


def test_a_zero_snr_file_starts_from_pure_noise(tiny, tmp_path):
    subject, file = Subject(tiny("sd1"), tmp_path), tmp_path / "z.safetensors"
    pipe, model = subject.reference.pipe, f"{file}@{subject.model}"
    original.save(original.publisher_tensors(pipe) | {"v_pred": torch.zeros(0), "ztsnr": torch.zeros(0)}, file)
    changes = {"prediction_type": "v_prediction", "rescale_betas_zero_snr": True, "timestep_spacing": "trailing"}
    pipe.scheduler = diffusers.EulerDiscreteScheduler.from_config(pipe.scheduler.config, **changes)
    assert gap(subject.image(model=model), subject.reference.stock(PROMPT)) == 0
    with pytest.raises(PadtoneError, match="zero terminal SNR"):
        subject.image(model=model, sampler="pndm")


def test_components_that_do_not_fit_give_a_message(tiny, tmp_path):
    folder = shutil.copytree(tiny("sd1"), tmp_path / "mixed")
    clip(24).save_pretrained(folder / "text_encoder")
    with pytest.raises(PadtoneError, match="do not fit"):
        Subject(tiny("sd1"), tmp_path).image(model=str(folder))
