"""Each extractor against its library, used the way that its own manual shows."""

import shutil
import socket
from random import Random

import numpy as np
import open_clip
import pytest
import torch
import transformers
from huggingface_hub import constants

from padtone_engine.core.resources import RESOURCES
from padtone_engine.core.scorers import SIGLIP, ScorerChoice, choose_scorers
from padtone_engine.measures.scorer import Scorer
from padtone_engine.miniatures.drawing import draw_scene
from padtone_engine.miniatures.scenes import random_scene
from padtone_engine.statistics.scores import cosine
from padtone_engine.workspace.store import text_key
from tests.support import vocabularies

CPU, MINI_CLIP = torch.device("cpu"), RESOURCES / "models" / "mini-clip"
IMAGES = {str(seed): draw_scene(random_scene(Random(seed)), Random(0)) for seed in range(3)}


def features(scorer, source, texts=()):
    assert not source.problem
    return scorer.extract(IMAGES, texts)[source.id]


@torch.no_grad()
def test_clip_scores_are_open_clips_raw_cosines():
    scorer, text = Scorer(ScorerChoice("mini-clip", "none"), CPU), "a red boat at night " * 30
    model, prepare = open_clip.create_model_from_pretrained(f"local-dir:{MINI_CLIP}")
    tokens = open_clip.get_tokenizer(f"local-dir:{MINI_CLIP}")([text])
    expected = torch.cosine_similarity(
        model.eval().encode_image(torch.stack(list(map(prepare, IMAGES.values())))), model.encode_text(tokens)
    )
    found = features(scorer, scorer.sources.clip, [text])
    assert [cosine(found[key], found[text_key(text)]) for key in IMAGES] == pytest.approx(expected.tolist(), abs=1e-5)


@torch.no_grad()
def test_dinov2_on_its_real_weights():
    scorer = Scorer(ScorerChoice("none", "dinov2"), CPU)
    prepare, model = (
        kind.from_pretrained("facebook/dinov2-small")
        for kind in (transformers.AutoImageProcessor, transformers.AutoModel)
    )
    expected = model(**prepare(list(IMAGES.values()), return_tensors="pt")).last_hidden_state[:, 0].numpy()
    found = np.stack(list(features(scorer, scorer.sources.kid).values()))
    assert found.shape == (3, 384) and np.linalg.norm(found - expected) < 0.02 * np.linalg.norm(expected)


def own_cosines(name, texts):
    """As transformers' manual shows. Its logits are the cosines, scaled and shifted."""
    processor, model = (kind.from_pretrained(name) for kind in (transformers.AutoProcessor, transformers.AutoModel))
    padding = "max_length" if hasattr(model, "logit_bias") else True
    inputs = processor(text=texts, images=list(IMAGES.values()), padding=padding, truncation=True, return_tensors="pt")
    with torch.no_grad():
        return ((model(**inputs).logits_per_image - getattr(model, "logit_bias", 0)) / model.logit_scale.exp()).numpy()


def cosines(name, texts):
    scorer = Scorer(ScorerChoice(name, "none"), CPU)
    found = features(scorer, scorer.sources.clip, texts)
    return [[cosine(found[key], found[text_key(text)]) for text in texts] for key in IMAGES]


def test_siglip_on_its_real_weights_gives_transformers_own_score():
    texts = ["A red boat, at night.", "a", "a yellow house on sand " * 30]
    np.testing.assert_allclose(cosines(SIGLIP, texts), own_cosines(SIGLIP, texts), atol=1e-5)


@pytest.fixture
def clip_folder(tmp_path):
    torch.manual_seed(0)
    tokenizer = vocabularies.clip()
    shape = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
    text = shape | {"vocab_size": len(tokenizer), "eos_token_id": tokenizer.eos_token_id}
    transformers.CLIPModel(transformers.CLIPConfig(text_config=text, vision_config=shape)).save_pretrained(tmp_path)
    transformers.CLIPProcessor(transformers.CLIPImageProcessor(), tokenizer).save_pretrained(tmp_path)
    return tmp_path


def test_a_clip_folder_in_transformers_format_gives_its_own_score(clip_folder):
    texts = ["a red boat", "a house left of a red boat"]
    np.testing.assert_allclose(cosines(str(clip_folder), texts), own_cosines(clip_folder, texts), atol=1e-5)


@pytest.mark.parametrize(
    ("lost", "cause"), [("tokenizer*", "tokenizer"), ("*.safetensors", "no complete set"), ("config.json", "neither")]
)
def test_a_transformers_folder_that_is_not_whole_is_refused(clip_folder, lost, cause):
    for file in clip_folder.glob(lost):
        file.unlink()
    assert cause in Scorer(ScorerChoice(str(clip_folder), "none"), CPU).sources.clip.problem


def test_a_model_that_is_no_clip_is_named():
    assert "is a dinov2 model" in Scorer(ScorerChoice("facebook/dinov2-small", "none"), CPU).sources.clip.problem


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("inception", "weights-inception-2015-12-05-6726825d.pth in {home}/torch/hub/checkpoints"),
        ("ViT-L-14/openai", "Cannot load the scorer"),
        ("hf-hub:lab/clip", "Cannot load the scorer"),
        ("lab/clip", "offline mode is on"),
        ("dinov2", "offline mode is on"),
    ],
)
def test_offline_mode_makes_no_connection(monkeypatch, tmp_path, name, message):
    attempts = []
    for function in ("getaddrinfo", "create_connection"):
        monkeypatch.setattr(socket, function, lambda *address, **_: attempts.append(address) or 1 / 0)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setenv("TORCH_HOME", str(tmp_path / "torch"))
    assert message.format(home=tmp_path) in Scorer(ScorerChoice("none", name), CPU).sources.kid.problem
    assert attempts == []


def test_inception_features_are_those_of_torchmetrics_kid(monkeypatch):
    """The published weights are on GitHub, so both get the same random ones."""
    from torch_fidelity import feature_extractor_inceptionv3 as inception
    from torchmetrics.image.kid import KernelInceptionDistance

    def randomise(network, _weights):
        torch.manual_seed(0)
        for layer in network.modules():
            if isinstance(layer, torch.nn.Conv2d):
                torch.nn.init.kaiming_normal_(layer.weight)

    monkeypatch.setattr(inception, "load_state_dict_from_url", lambda *_, **__: None)
    monkeypatch.setattr(inception.FeatureExtractorInceptionV3, "load_state_dict", randomise)
    scorer, metric = Scorer(ScorerChoice("none", "inception"), CPU), KernelInceptionDistance()
    metric.update(torch.from_numpy(np.stack(list(IMAGES.values()))).permute(0, 3, 1, 2), real=True)
    found = np.stack(list(features(scorer, scorer.sources.kid).values()))
    np.testing.assert_allclose(found, metric.real_features[0].numpy(), rtol=1e-3, atol=1e-4)
    assert np.abs(found[0] - found[1]).max() > 0.01


def test_openai_weights_always_get_quick_gelu(monkeypatch):
    asked = []
    monkeypatch.setattr(open_clip, "create_model_from_pretrained", lambda *names, **_: asked.append(names))
    for name in ("ViT-B-32/openai", choose_scorers("flux-dev", None, None).clip):
        Scorer(ScorerChoice(name, "none"), CPU)
    assert asked == [("ViT-B-32-quickgelu", "openai"), ("ViT-L-14-quickgelu", "openai")]


def test_mini_clip_is_the_default_for_the_built_in_models_alone():
    assert {choose_scorers(model, None, None) for model in ("mini-flux", "mini-sd", "mini-ldm")} == {
        ("mini-clip", "mini-clip")
    }
    assert {choose_scorers(model, None, None) for model in ("sdxl", "/models/mine")} == {
        ("ViT-L-14-quickgelu/openai", "inception")
    }


def test_a_scorer_without_weights_is_never_a_random_one(tmp_path):
    shutil.copy(MINI_CLIP / "open_clip_config.json", tmp_path)
    for name in (str(tmp_path), "ViT-B-32", "ViT-B-32/nothing"):
        scorer = Scorer(ScorerChoice(name, "mini-clip"), CPU)
        assert "Cannot load the scorer" in scorer.sources.clip.problem
        assert (scorer.sources.clip.id, list(scorer.extract(IMAGES, ["a"]))) == ("", [scorer.sources.kid.id])
