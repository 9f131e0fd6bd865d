import shutil

import pytest
import torch
from safetensors.torch import save_file

from padtone_engine import PadtoneError
from padtone_engine.generation import model_cache
from tests.support.images import gap
from tests.support.loras import save_lora
from tests.support.subjects import PROMPT, Subject, is_pad


@pytest.mark.parametrize("name", ["flux-schnell", "flux-dev", "klein", "sd1", "sd2", "sdxl", "sd3", "sd3.5"])
def test_scale_1_0_1_gives_the_first_image_again_clean_pads_included(tiny, tmp_path, monkeypatch, name):
    subject = Subject(tiny(name), tmp_path / "workspace")
    lora, how = save_lora(subject, tmp_path / "lora: 1"), {"keep": "pads", "level": "diffusion"}
    plain, first = subject.image(**how), subject.image(lora=[str(lora)], **how)
    monkeypatch.delattr(model_cache, "load_model")  # a new scale needs no new load
    monkeypatch.setattr(subject.engine.workspace, "find", lambda *_, **__: None)
    off, half, again = (subject.image(lora=[f"{lora}:{scale}"], **how) for scale in (0, 0.5, 1))
    assert (gap(off, plain), gap(again, first)) == (0, 0)
    assert gap(first, plain) >= 5

    subject.reference.pipe.load_lora_weights(lora, adapter_name="one")
    for scale, image in ((1.0, first), (0.5, half)):
        subject.reference.pipe.set_adapters("one", scale)
        expected = subject.reference.image(PROMPT, "keep", is_pad, False, level="diffusion", clean="empty")
        assert gap(image, expected) == 0


def test_two_loras_add_up_and_a_rewritten_file_is_noticed(tiny, tmp_path):
    subject = Subject(tiny("sd1"), tmp_path / "workspace")
    files = [save_lora(subject, tmp_path / str(seed), seed) for seed in (1, 2)]
    loras = [f"{files[0]}:0.7", f"{files[1].parent}:-1"]
    for name, file in zip("ab", files, strict=True):
        subject.reference.pipe.load_lora_weights(file, adapter_name=name)
    subject.reference.pipe.set_adapters(["a", "b"], [0.7, -1.0])
    before = subject.image(lora=loras)
    assert gap(before, subject.reference.stock(PROMPT)) == 0
    files[0].unlink()
    save_lora(subject, files[0].parent, seed=3)
    assert gap(subject.image(lora=loras), before) >= 5


@pytest.mark.parametrize(("made_for", "used_on"), [("flux-schnell", "sd1"), ("sdxl", "sd1"), ("sd1", "flux-schnell")])
def test_another_models_lora_is_refused_and_the_next_image_is_plain(tiny, tmp_path, made_for, used_on):
    lora, subject = save_lora(Subject(tiny(made_for), tmp_path), tmp_path / "lora"), Subject(tiny(used_on), tmp_path)
    with pytest.raises(PadtoneError, match="with its LoRA"):
        subject.image(lora=[str(lora)])
    assert gap(subject.image(), subject.reference.stock(PROMPT)) == 0


@pytest.mark.parametrize("name", ["ldm", "pixart", "lavi-llama", "lavi-t5"])
def test_a_denoiser_lora_on_a_family_with_no_loader(tiny, tmp_path, monkeypatch, name):
    subject, file, tensors = Subject(tiny(name), tmp_path), tmp_path / "lora.safetensors", {}
    torch.manual_seed(0)
    for path, layer in subject.reference.denoiser.named_modules():
        if path.endswith("attn2.to_out.0"):
            key = f"{'transformer' if name == 'pixart' else 'unet'}.{path}"
            down, up = torch.randn(2, layer.in_features) / 4, torch.randn(layer.out_features, 2) / 4
            tensors |= {f"{key}.lora_A.weight": down, f"{key}.lora_B.weight": up}
            layer.register_forward_hook(lambda _, inputs, out, down=down, up=up: out + inputs[0] @ down.T @ up.T)
    save_file(tensors, file)
    plain = subject.image(keep="prompt")
    monkeypatch.setattr(subject.engine.workspace, "find", lambda *_, **__: None)
    first, off, again = (subject.image(lora=[f"{file}:{scale}"], keep="prompt") for scale in (1, 0, 1))
    assert (gap(off, plain), gap(again, first)) == (0, 0)
    expected = subject.reference.image(PROMPT, "replace", is_pad, False, level="encoder", clean="empty")
    assert gap(first, expected) <= 1 < 5 <= gap(first, plain)


@pytest.mark.parametrize("name", ["lavi-llama", "lavi-t5"])
def test_alpha_scales_the_bridges_text_lora(tiny, tmp_path, monkeypatch, name):
    subject, images = Subject(tiny(name), tmp_path), []
    monkeypatch.setattr(subject.engine.workspace, "find", lambda *_, **__: None)
    for subject.reference.pipe.alpha in (1.0, 0.0, 0.25, 1.0):
        images.append(subject.image(alpha=subject.reference.pipe.alpha, keep="pads"))
        expected = subject.reference.image(PROMPT, "keep", is_pad, False, level="encoder", clean="empty")
        assert gap(images[-1], expected) == 0
    assert gap(images[0], images[3]) == 0 < gap(images[0], images[1])


class _WritesOnLoad:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


@pytest.mark.parametrize("file", ["lora.bin", "bridge/lora_text.pt"])
def test_code_in_a_pickle_never_runs(tiny, tmp_path, file):
    bridge, *bases = tiny("lavi-t5").split("@")
    shutil.copytree(bridge, tmp_path / "bridge")
    torch.save(_WritesOnLoad(tmp_path / "ran"), tmp_path / file)
    changes = (
        {"lora": [str(tmp_path / file)]} if file == "lora.bin" else {"model": "@".join([f"{tmp_path}/bridge", *bases])}
    )
    with pytest.raises(PadtoneError, match="Cannot load"):
        Subject(tiny("sd1"), tmp_path).image(**changes)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("how", ["quantised", "offloaded"])
def test_a_scale_can_change_on_weights_that_move_during_a_run(tiny, tmp_path, monkeypatch, how):
    subject = Subject(tiny("flux-schnell"), tmp_path / "workspace")
    lora, quantize = save_lora(subject, tmp_path / "lora"), "float8" if how == "quantised" else None
    monkeypatch.setattr(model_cache, "gpu_room", lambda _: 1 if how == "offloaded" else None)
    monkeypatch.setattr(subject.engine.workspace, "find", lambda *_, **__: None)
    first, off, again = (subject.image(lora=[f"{lora}:{scale}"], quantize=quantize) for scale in (1, 0, 1))
    assert gap(again, first) == 0 and gap(off, first) >= 5
