"""Requests, loading and bad input, through the Python API."""

import json
import shutil

import pytest
import torch
from safetensors.torch import load_file, save_file

from padtone_engine import Options, PadtoneError
from padtone_engine.core.errors import OutOfMemoryError
from padtone_engine.generation.runs import Run
from padtone_engine.models import devices
from padtone_engine.models.checkpoints.checkpoint import open_checkpoint
from padtone_engine.wording.notes import result_notes
from padtone_engine.wording.row_sources import pooled_source
from tests.support.images import gap

BASE = {"model": "mini-flux", "prompt": "a red house", "steps": 2, "size": "16x16", "device": "cpu"}
WEIGHTS = "transformer/diffusion_pytorch_model.safetensors"


@pytest.fixture
def copied(tiny, tmp_path):
    return shutil.copytree(tiny("flux-schnell"), tmp_path / "my model")


def edit_weights(folder, edit):
    weights = {name: tensor.clone() for name, tensor in load_file(folder / WEIGHTS).items()}
    edit(weights)
    save_file(weights, folder / "new", {"format": "pt"})
    (folder / "new").replace(folder / WEIGHTS)


def edit_json(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ({"replace": '"red house"'}, {"replace": "2,1"}),
        ({"keep": "pads"}, {"replace": "prompt"}),
        ({}, {"replace": "none", "level": "diffusion", "length": 32, "guidance": 5}),
        ({"keep": "pads", "level": "diffusion"}, {"keep": "4:", "level": "diffusion", "blocks": "0:6", "during": ":"}),
    ],
)
def test_spellings_of_one_experiment_are_computed_once(engine, first, second):
    made, again = engine.generate(Options(**BASE | first)), engine.generate(Options(**BASE | second))
    assert (made.reused, again.reused) == (False, True)
    assert again.options == Options(**BASE | second)


def test_the_key_follows_the_weights_and_not_the_path(engine, tiny, copied):
    options = Options(**BASE | {"model": str(copied)})
    first = engine.generate(Options(**BASE | {"model": str(tiny("flux-schnell"))}))
    assert engine.generate(options).reused
    edit_weights(copied, lambda weights: weights["proj_out.bias"].add_(1))
    changed = engine.generate(options)
    assert not changed.reused
    assert gap(changed.image, first.image) > 8


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"model": "mini-fluz"}, "Unknown model 'mini-fluz'.*Did you mean mini-flux"),
        ({"model": "~nobody9/x"}, "Unknown model"),
        ({"model": ""}, "Unknown model"),
        ({"model": "/no/such/folder"}, "Unknown model"),
        ({"size": "60x64"}, "multiple of 8"),
        ({"size": "0x0"}, "from 8 to 1024"),
        ({"size": "99999x99999"}, "from 8 to 1024"),
        ({"size": "big"}, "Invalid size"),
        ({"steps": 0}, "steps"),
        ({"steps": 10**6}, "steps.*200"),
        ({"seed": -1}, "seed"),
        ({"seed": 2**32}, "seed"),
        ({"guidance": float("nan")}, "guidance"),
        ({"length": 0}, "from 1 to 512"),
        ({"length": 513}, "from 1 to 512"),
        ({"prompt": "x" * 10_001}, "limit is 10,000"),
        ({"prompt": "caf\udce9"}, "Unicode"),
        ({"keep": "pads", "replace": "1"}, "not both"),
        ({"keep": "pads", "blocks": "0:2"}, "diffusion level"),
        ({"level": "diffusion", "during": "0:1"}, "need a span"),
        ({"keep": "pads", "level": "diffusion", "blocks": "0:7"}, "6 blocks"),
        ({"keep": "pads", "level": "diffusion", "during": "2"}, "2 steps"),
        ({"level": "unet"}, "level 'unet'.*'encoder'"),
        ({"device": "tpu"}, "no device 'tpu'"),
        ({"sampler": "ddim"}, "no sampler 'ddim'.*euler"),
        ({"alpha": 0.5}, "LaVi-Bridge"),
        ({"lora": ["missing.safetensors"]}, "Cannot read the LoRA"),
        ({"lora": ["x:1e9"]}, "LoRA scale"),
        ({"sead": 1}, "sead"),
    ],
)
def test_bad_options_name_the_cause(engine, change, cause):
    with pytest.raises(PadtoneError, match=cause):
        engine.generate(Options(**BASE | change))
    assert engine.workspace.history() == []


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda folder: (folder / "model_index.json").unlink(), "no model_index.json"),
        (lambda folder: (folder / "model_index.json").write_text("{"), "Cannot read"),
        (lambda folder: edit_json(folder / "model_index.json", _class_name="SanaPipeline"), "is a SanaPipeline"),
        (lambda folder: edit_json(folder / "model_index.json", vae=["my_code", "Vae"]), "runs no checkpoint's code"),
        (lambda folder: (folder / "tokenizer_2/tokenizer.json").unlink(), "no vocabulary"),
        (lambda folder: (folder / WEIGHTS).unlink(), "Cannot load"),
        (lambda folder: (folder / WEIGHTS).write_bytes(b"cut short"), "not a whole .safetensors file"),
        (lambda folder: edit_weights(folder, lambda weights: weights.pop("proj_out.bias")), "proj_out.bias"),
        (lambda folder: edit_weights(folder, lambda weights: weights["proj_out.bias"].fill_(torch.nan)), "NaN"),
    ],
)
def test_damaged_checkpoints_name_the_cause_and_store_nothing(engine, copied, damage, cause):
    damage(copied)
    with pytest.raises(PadtoneError, match=cause):
        engine.generate(Options(**BASE | {"model": str(copied)}))
    assert engine.workspace.history() == []
    assert not list(engine.workspace.folder.rglob("*.png"))


def test_running_out_of_memory_gives_advice(engine, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(Run, "image", lambda *_: torch.empty(2**60, dtype=torch.uint8))
        with pytest.raises(OutOfMemoryError, match="smaller size"):
            engine.generate(Options(**BASE))
    assert engine.generate(Options(**BASE)).image.size == (16, 16)


@pytest.mark.parametrize(("cuda", "mps", "best"), [(2, True, "cuda:0"), (0, True, "mps"), (0, False, "cpu")])
def test_the_best_device_is_chosen(monkeypatch, cuda, mps, best):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: cuda > 0)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: cuda)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: mps)
    assert str(devices.choose_device(None)) == best


@pytest.mark.parametrize(("dev", "defaults"), [(False, (4, None, 256)), (True, (28, 3.5, 512))])
def test_defaults_at_the_real_shapes(copied, dev, defaults):
    edit_json(copied / "transformer/config.json", num_layers=19, num_single_layers=38, guidance_embeds=dev)
    edit_json(copied / "vae/config.json", block_out_channels=[128, 256, 512, 512], latent_channels=16)
    edit_json(copied / "tokenizer_2/tokenizer_config.json", model_max_length=512)
    profile = open_checkpoint(str(copied)).profile
    assert (profile.blocks, profile.side, profile.size_unit) == (57, 1024, 16)
    assert (profile.steps, profile.guidance, profile.length) == defaults


@pytest.mark.parametrize(
    ("change", "note"),
    [
        ({"prompt": "red " * 40}, "is truncated"),
        ({"prompt": "red " * 90, "length": 100}, "pooled vector's encoder truncates"),
        ({"length": "prompt", "keep": "pads"}, "selects nothing"),
        ({"prompt": "a red Zebra"}, "never learned: zebra"),
        ({"guidance": 3}, "no guidance"),
        ({"negative": "blue"}, "negative prompt was not used"),
        ({"keep": "prompt", "level": "diffusion", "blocks": "0:2"}, "stays the base run's"),
        ({"replace": "pooled", "level": "diffusion", "blocks": "0:2"}, "stays the base run's"),
    ],
)
def test_surprises_are_noted(engine, change, note):
    assert note in " ".join(result_notes(engine.generate(Options(**BASE | change))))


@pytest.mark.parametrize(
    ("change", "source"),
    [
        ({}, "prompt"),
        ({"keep": "pads"}, "clean"),
        ({"keep": "pads,pooled", "level": "diffusion", "blocks": "0:6"}, "prompt"),
        ({"keep": "pads,pooled", "level": "diffusion", "blocks": "0:5"}, "clean"),
        ({"replace": "prompt", "level": "diffusion", "during": "1"}, "clean at steps 1, else prompt"),
    ],
)
def test_the_pooled_vectors_source_is_told(engine, change, source):
    result = engine.generate(Options(**BASE | change))
    assert pooled_source(result.request.patch, result.tokens, BASE["steps"]) == source
