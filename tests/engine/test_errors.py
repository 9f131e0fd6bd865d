"""A user's mistake gets its cause, and a bug is called a bug."""

import json
import shutil
import subprocess
import sys

import diffusers
import pytest
import torch
import transformers
from safetensors.torch import save_file

from padtone_engine import Options, PadtoneError
from padtone_engine.core.errors import OutOfMemoryError
from padtone_engine.core.log import without_secrets
from padtone_engine.core.scorers import ScorerChoice
from padtone_engine.measures.scorer import Scorer
from tests.support import pipelines
from tests.support.commands import padtone

_TOKEN = "hf_" + "aB3" * 12
_PLANT_IN_PROFILE = """
from padtone_engine.models.families import flux
def planted(config): return {{}}[{key!r}]
flux.vae_factor = planted
"""
_PLANT_IN_PREDICT = """
import torch
from padtone_engine.models.families.flux import Flux
def planted(*_): return torch.ones(2, 3) @ torch.ones(2, 3)
Flux.predict = planted
"""
_TO_Q = "unet.mid_block.attentions.0.transformer_blocks.0.attn1.to_q"


@pytest.fixture
def log(tmp_path, monkeypatch):
    """That of the processes that a test starts."""
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    return tmp_path / "state/padtone/log/padtone.log"


def generate(engine, model, **changes):
    return engine.generate(Options(model=str(model), prompt="a cat", steps=1, size="16x16", **changes))


def test_a_key_error_of_ours_is_a_bug_and_the_log_hides_the_token(log):
    plant = _PLANT_IN_PROFILE.format(key=f"lost {_TOKEN}")
    done = padtone("tokens", "--model", "mini-flux", "--prompt", "a", before=plant)
    (message,) = done.stderr.splitlines()
    assert done.returncode == 1
    assert "bug in Padtone (KeyError: 'lost [hidden]')" in message and str(log) in message
    assert "Traceback" in log.read_text() and "in planted" in log.read_text()
    assert _TOKEN not in log.read_text()


def test_a_shape_error_of_ours_is_a_bug(log, tmp_path):
    asked = "--model", "mini-flux", "--prompt", "a", "--out", tmp_path / "a.png", "--workspace", tmp_path / "workspace"
    done = padtone("generate", *asked, before=_PLANT_IN_PREDICT)
    assert done.returncode == 1
    assert "bug in Padtone (RuntimeError: mat1 and mat2 shapes" in done.stderr and "Traceback" not in done.stderr
    assert "in planted" in log.read_text()


def test_a_bug_says_so_when_there_can_be_no_log(log, tmp_path):
    (tmp_path / "state").write_text("a file")
    done = padtone("tokens", "--model", "mini-flux", "--prompt", "a", before=_PLANT_IN_PROFILE.format(key="lost"))
    (message,) = done.stderr.splitlines()
    assert "bug in Padtone" in message and "could not be written" in message


def test_the_api_lets_a_bug_through_and_writes_no_log(log):
    script = _PLANT_IN_PROFILE.format(key="lost") + "import padtone_engine; padtone_engine.tokenize('mini-flux', 'a')"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=300)
    assert done.stderr.splitlines()[-1] == "KeyError: 'lost'"
    assert not log.parent.exists()


def test_a_mistake_logs_a_traceback_only_if_a_library_raised(log, tmp_path):
    assert "Unknown model" in padtone("tokens", "--model", "nothing", "--prompt", "a").stderr
    assert log.read_text() == ""
    (tmp_path / "model_index.json").write_text("{")
    (message,) = padtone("tokens", "--model", tmp_path, "--prompt", "a").stderr.splitlines()
    assert "Cannot read" in message and "bug" not in message
    assert "JSONDecodeError" in log.read_text()


@pytest.mark.parametrize(
    ("text", "hidden"),
    [
        (f"token={_TOKEN} in hf_hub_download", "token=[hidden] in hf_hub_download"),
        ("{'authorization': 'Bearer abc.def'}", "{'authorization': 'Bearer [hidden]'}"),
        ("via http://me:p@ss@proxy.invalid/", "via http://[hidden]@proxy.invalid/"),
        ("GET https://cdn.invalid/a?Signature=abc failed", "GET https://cdn.invalid/a?[hidden] failed"),
        ("sent a-mirrors-token", "sent [hidden]"),
    ],
)
def test_secrets_are_hidden(monkeypatch, text, hidden):
    monkeypatch.setenv("HF_TOKEN", "a-mirrors-token")
    assert without_secrets(text) == hidden


@pytest.mark.parametrize("kind", [KeyError, ValueError, TypeError])
@pytest.mark.parametrize(
    "function",
    ["checkpoints.checkpoint.Tokenizers", "checkpoints.networks._finished", "loading.add_loras", "loading.pinned_to"],
)
def test_a_bug_in_loading_is_not_blamed_on_the_model(tiny, engine, tmp_path, monkeypatch, function, kind):
    def planted(*_):
        raise kind("planted")

    folder = shutil.copytree(tiny("sd1"), tmp_path / "model")
    monkeypatch.setattr(f"padtone_engine.models.{function}", planted)
    with pytest.raises(kind, match="planted"):
        generate(engine, folder)


def test_a_bug_in_loading_a_scorer_is_not_blamed_on_it(monkeypatch):
    monkeypatch.setattr("padtone_engine.measures.extractors.fingerprint", lambda _: {}["planted"])
    with pytest.raises(KeyError, match="planted"):
        Scorer(ScorerChoice("mini-clip", "none"), torch.device("cpu"))


def test_a_lack_of_memory_in_a_librarys_loader_is_not_blamed_on_the_file(tiny, engine, monkeypatch):
    def exhausted(*_, **__):
        raise RuntimeError("DefaultCPUAllocator: can't allocate memory")

    model = tiny("sd1")
    monkeypatch.setattr(diffusers.UNet2DConditionModel, "from_pretrained", exhausted)
    with pytest.raises(OutOfMemoryError):
        generate(engine, model)


@pytest.mark.parametrize(
    ("name", "file", "key", "value", "cause"),
    [
        ("sd1", "model_index.json", "_class_name", ..., "lacks '_class_name'"),
        ("sd1", "model_index.json", "vae", ..., "lacks its vae"),
        ("sd1", "model_index.json", "text_encoder", ..., "lacks its text_encoder"),
        ("sd1", "model_index.json", "unet", ["diffusers"], "a library and a class"),
        ("sd1", "model_index.json", "unet", ["diffusers", "Nothing"], "Cannot load .*Nothing"),
        ("sd1", "unet/config.json", "sample_size", None, "'sample_size' must be a whole number"),
        ("sd1", "unet/config.json", "layers_per_block", [1, 1, 1], "2 entries, one per level"),
        ("sd1", "unet/config.json", "cross_attention_dim", 8, "Cannot load"),
        ("sd1", "scheduler/scheduler_config.json", "beta_schedule", "other", "Cannot load .*other"),
        ("flux-schnell", "vae/config.json", "shift_factor", None, "has no shift_factor"),
        ("flux-schnell", "transformer/config.json", "num_layers", "2", "'num_layers' must be a whole number"),
        ("flux-schnell", "transformer/config.json", "axes_dims_rope", [4, 4, 4], "takes 16 .* gets 12"),
    ],
)
def test_a_damaged_configuration_is_named(tiny, engine, tmp_path, name, file, key, value, cause):
    folder = shutil.copytree(tiny(name), tmp_path / "model")
    config = json.loads((folder / file).read_text()) | {key: value}
    (folder / file).write_text(json.dumps({key: value for key, value in config.items() if value is not ...}))
    with pytest.raises(PadtoneError, match=cause):
        generate(engine, folder)


def _projected_clip():
    return pipelines.clip(8, transformers.CLIPTextModelWithProjection)


def _wide_vae():
    return diffusers.AutoencoderKL.from_config(pipelines.vae().config, latent_channels=8)


@pytest.mark.parametrize(
    ("name", "part", "network", "cause"),
    [
        ("sd1", "unet", lambda: pipelines.unet(16, in_channels=9), "takes 9 latent channels"),
        ("sdxl", "text_encoder_2", _projected_clip, "takes 40 features a row, and gets 24"),
        ("flux-schnell", "text_encoder", lambda: pipelines.clip(32), "takes 16 pooled features, and gets 32"),
        ("flux-schnell", "text_encoder_2", lambda: pipelines.t5(40), "takes 24 features a row, and gets 40"),
        ("flux-schnell", "vae", _wide_vae, "takes 16 latent channels, and gets 32"),
        ("sd3", "text_encoder", _projected_clip, "takes 40 pooled features, and gets 32"),
        ("sd3", "text_encoder_3", lambda: pipelines.t5(40), "takes 48 features a row, and gets 40"),
        ("pixart", "text_encoder", lambda: pipelines.t5(40), "takes 24 features a row, and gets 40"),
        ("ldm", "unet", lambda: pipelines.unet(24), "takes 24 features a row, and gets 16"),
    ],
)
def test_a_folder_mixed_from_two_models_is_refused(tiny, engine, tmp_path, name, part, network, cause):
    folder = shutil.copytree(tiny(name), tmp_path / "model")
    network().save_pretrained(folder / part)
    with pytest.raises(PadtoneError, match=f"do not fit each other.*{cause}"):
        generate(engine, folder)


@pytest.mark.parametrize(
    ("changes", "metadata", "cause"),
    [
        ({"alpha": torch.ones(2)}, "{}", "not one number"),
        ({"lora_A.weight": torch.ones(())}, "{}", "empty matrix"),
        ({"lora_B.bias": torch.ones(3)}, "{}", "no place of their shape"),
        ({}, "{", "metadata of lora.safetensors is damaged"),
        ({}, '{"unet.lora_alpha": "big"}', "not a number"),
        ({}, '{"unet.alpha_pattern": {"(": 1}}', "no regular expression"),
    ],
)
def test_a_damaged_lora_is_named(tiny, engine, tmp_path, changes, metadata, cause):
    tensors = {"lora_A.weight": torch.ones(2, 32), "lora_B.weight": torch.ones(32, 2)} | changes
    file = tmp_path / "lora.safetensors"
    save_file({f"{_TO_Q}.{key}": one for key, one in tensors.items()}, file, {"lora_adapter_metadata": metadata})
    with pytest.raises(PadtoneError, match=cause):
        generate(engine, tiny("sd1"), lora=[str(file)])
