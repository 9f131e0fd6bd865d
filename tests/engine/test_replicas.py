"""Each catalogue family at its published configuration, in each layout that people hold."""

from functools import cache

import diffusers
import pytest
import torch
from diffusers.loaders import single_file_utils as converters
from safetensors.torch import load_file

from padtone_engine import Engine, Options, PadtoneError, Workspace, run_study
from padtone_engine.core.scorers import SIGLIP
from padtone_engine.generation import model_cache
from padtone_engine.models.checkpoints.checkpoint import open_checkpoint
from padtone_engine.models.loading import load_model
from tests.support import lora_formats
from tests.support import original_formats as original
from tests.support.images import gap
from tests.support.replicas import REPLICAS, networks_of, replica_image, stock_image, stock_pipeline
from tests.support.studies import PROMPTS, query, small_study

IN_SINGLE_FILES = [name for name in REPLICAS if name not in ("ldm", "pixart-sigma")]
LAYOUTS = {"publisher": original.publisher_tensors, "comfy": original.comfy_tensors}


@pytest.fixture
def aligned(monkeypatch):
    """A processor's sums round by where a weight starts in memory, which is where it happens to lie in its file."""

    def load_copies(*arguments):
        model = load_model(*arguments)
        for weight in (weight for network in model.networks.values() for weight in network.parameters()):
            weight.data = weight.data.clone()
        return model

    monkeypatch.setattr(model_cache, "load_model", load_copies)


@pytest.fixture(scope="module")
def folders_image(replica, tmp_path_factory):
    engine = Engine(tmp_path_factory.mktemp("workspace"))
    return cache(lambda name: replica_image(engine, replica(name)))


@pytest.mark.parametrize("name", REPLICAS)
def test_a_sharded_folder_gives_the_stock_pipelines_image(replica, engine, name):
    assert list(replica(name).glob("*/*.index.json"))
    assert gap(replica_image(engine, replica(name)), stock_image(stock_pipeline(replica(name)))) == 0


@pytest.mark.usefixtures("aligned")
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("name", IN_SINGLE_FILES)
def test_a_single_file_gives_its_folders_weights_and_image(replica, folders_image, engine, tmp_path, name, layout):
    pipe = stock_pipeline(replica(name))
    model = f"{original.save(LAYOUTS[layout](pipe), tmp_path / 'model.safetensors')}@{replica(name)}"
    held = {part.name for part in open_checkpoint(model).layout.parts if part.tensors_in_file}
    assert held == ({"transformer"} if layout == "publisher" and "flux" in name else set(networks_of(pipe)))
    assert gap(replica_image(engine, model), folders_image(name)) == 0
    for part, network in engine.models._loaded.model.networks.items():
        assert not any(layer.training for layer in network.modules())
        weights = getattr(pipe, part).state_dict()
        assert all(torch.equal(tensor, weights[key]) for key, tensor in network.state_dict().items())


@pytest.mark.parametrize("name", ["sd-1.5", "sd-2.1", "sdxl", "sd3-medium", "sd3.5-medium", "flux-dev", "flux2-klein"])
def test_the_tests_original_names_are_those_that_diffusers_reads(replica, monkeypatch, name):
    pipe, split = stock_pipeline(replica(name)), torch.split
    denoiser = pipe.unet if hasattr(pipe, "unet") else pipe.transformer
    tensors = original.under("model.diffusion_model.", original.denoiser_tensors(denoiser))
    if hasattr(pipe, "unet"):
        converted = converters.convert_ldm_unet_checkpoint(tensors, denoiser.config)
    elif name == "flux-dev":  # this converter has the published width written into it
        monkeypatch.setattr(torch, "split", lambda rows, sizes, dim: split(rows, [n // 96 for n in sizes], dim))
        converted = converters.convert_flux_transformer_checkpoint_to_diffusers(tensors)
    elif name == "flux2-klein":
        converted = converters.convert_flux2_transformer_checkpoint_to_diffusers(original.denoiser_tensors(denoiser))
    else:
        converted = converters.convert_sd3_transformer_checkpoint_to_diffusers(tensors)
    torch.testing.assert_close(converted, dict(denoiser.state_dict()), rtol=0, atol=0)
    if isinstance(pipe.vae, diffusers.AutoencoderKL):
        tensors = original.under("first_stage_model.", original.vae_tensors(pipe.vae))
        converted = converters.convert_ldm_vae_checkpoint(tensors, pipe.vae.config)
        torch.testing.assert_close(converted, dict(pipe.vae.state_dict()), rtol=0, atol=0)


def test_an_sd3_file_without_clip_ls_projection_gets_the_identity(replica, engine, tmp_path):
    pipe = stock_pipeline(replica("sd3-medium"))
    tensors = original.without("text_encoders.clip_l.transformer.text_projection.weight", LAYOUTS["publisher"](pipe))
    file = original.save(tensors, tmp_path / "model.safetensors")
    pipe.text_encoder.text_projection.weight.data = torch.eye(16)
    assert gap(replica_image(engine, f"{file}@{replica('sd3-medium')}"), stock_image(pipe)) <= 1


@pytest.mark.parametrize(
    ("lost", "cause"),
    [
        ("text_encoders.t5xxl.transformer.encoder.final_layer_norm.weight", "text_encoder_2 lacks 1 of its weights"),
        ("text_encoders.t5xxl.transformer.shared.weight", "text_encoder_2 lacks . of its weights"),
        ("text_encoders.clip_l.transformer.text_model.final_layer_norm.bias", "text_encoder lacks 1 of its weights"),
        ("model.diffusion_model.single_blocks.1.linear1.bias", "transformer lacks 4 of its weights"),
        ("vae.decoder.conv_in.weight", "vae lacks 1 of its weights"),
    ],
)
def test_a_missing_weight_is_neither_random_nor_the_bases(replica, engine, tmp_path, lost, cause):
    tensors = original.comfy_tensors(stock_pipeline(replica("flux-dev")))
    del tensors[lost]
    with pytest.raises(PadtoneError, match=cause):
        replica_image(engine, f"{original.save(tensors, tmp_path / 'model.safetensors')}@{replica('flux-dev')}")


@pytest.mark.parametrize(("name", "base"), [("flux-dev", "flux-schnell"), ("sd3.5-medium", "sd3-medium")])
def test_a_base_that_would_leave_some_of_the_file_out_is_refused(replica, engine, tmp_path, name, base):
    file = original.save(original.publisher_tensors(stock_pipeline(replica(name))), tmp_path / "model.safetensors")
    with pytest.raises(PadtoneError, match="Cannot load"):
        replica_image(engine, f"{file}@{replica(base)}")


def test_a_folder_that_lacks_a_weight_is_refused(replica, engine, tmp_path):
    pipe = stock_pipeline(replica("flux-schnell"))
    pipe.save_pretrained(tmp_path / "model")
    file = tmp_path / "model/text_encoder_2/model.safetensors"
    original.save(original.without("encoder.final_layer_norm.weight", load_file(file)), file)
    with pytest.raises(PadtoneError, match="text_encoder_2 lacks 1 of its weights"):
        replica_image(engine, tmp_path / "model")


def test_an_encoder_that_answers_at_random_gives_no_image(replica, engine, monkeypatch):
    def load_with_dropout(*arguments):
        model = load_model(*arguments)
        model.networks["text_encoder_2"].train()
        return model

    monkeypatch.setattr(model_cache, "load_model", load_with_dropout)
    with pytest.raises(PadtoneError, match="encodes one prompt differently each time"):
        engine.generate(Options(model=str(replica("flux-schnell")), prompt="a cat", steps=1, size="32"))
    assert not engine.workspace.history()


def test_a_study_of_a_comfy_file_with_a_kohya_lora_and_real_scorers_is_its_folders(replica, tmp_path):
    pipe = stock_pipeline(replica("flux-dev"))
    file = original.save(original.comfy_tensors(pipe), tmp_path / "flux1-dev-fp8.safetensors")
    lora_formats.kohya(lora := lora_formats.Lora(pipe))
    shared = {
        "lora": str(lora_formats.save(lora, tmp_path / "ink.safetensors")),
        "size": "64",
        "length": 32,
        "seeds": 1,
    }
    shared |= {"prompts": PROMPTS[:3], "conditions": [{"keep": "pads"}], "scorer": SIGLIP, "kid_features": "dinov2"}
    report = run_study(
        small_study(model=[f"{file}@{replica('flux-dev')}", str(replica("flux-dev"))], **shared), tmp_path
    )
    _, from_file, _, from_folder = report.rows
    assert (from_file.n, from_file.scorer, from_file.kid_features) == (3, "siglip-base-patch16-224", "DINOv2-small")
    assert from_file.clip_image.value < 0.999 and from_file.kid.value != 0
    assert from_file.clip_text.value == pytest.approx(from_folder.clip_text.value, abs=2e-3)
    keys = query(tmp_path, "SELECT key FROM items ORDER BY arm, prompt")
    images = [Workspace(tmp_path).image(key) for (key,) in keys]
    assert max(gap(one, other) for one, other in zip(images[:6], images[6:], strict=True)) <= 1
