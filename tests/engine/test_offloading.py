"""Wherever the weights are, the images are the resident model's, and weights travel no more often than they must."""

import logging
from collections import Counter
from itertools import count
from types import SimpleNamespace

import diffusers
import pytest
import torch
import transformers
from safetensors.torch import save_file

from padtone_engine import Engine, Options, check
from padtone_engine.core.result import ignore
from padtone_engine.generation.image_jobs import ImageJob
from padtone_engine.models import modulations, placement, prefetch_trial, prefetching
from padtone_engine.models.families.flux import Flux
from padtone_engine.models.placement import Placement, plan_placement
from tests.support.images import gap
from tests.support.placing import HostileStream, force

CPU = torch.device("cpu")
RUN = {"prompt": "a red house", "steps": 3, "size": "32x16", "length": 12, "device": "cpu"}
AHEAD = Placement(True, modulates_ahead=True)
STREAMED = Placement(True, 3, modulates_ahead=True)
PREFETCHED = Placement(True, 3, modulates_ahead=True, prefetches=True)
LAYERS = 6  # two in each double block, and one in each single block
POOLED_ONCE = {"replace": "pooled", "level": "diffusion", "during": "1"}


class CancelledError(Exception):
    pass


@pytest.fixture(autouse=True)
def hostile_stream(monkeypatch):
    monkeypatch.setattr(prefetching, "CopyStream", HostileStream)
    monkeypatch.setattr(placement, "prefetching_helps", lambda *_: True)


@pytest.fixture(scope="module")
def lora(tmp_path_factory):
    """On modulation layers, on the embedder that feeds them, and in an offloaded block."""
    shapes = {
        "transformer_blocks.0.norm1_context.linear": (32, 192),
        "single_transformer_blocks.1.norm.linear": (32, 96),
        "time_text_embed.text_embedder.linear_2": (32, 32),
        "single_transformer_blocks.0.attn.to_v": (32, 32),
    }
    tensors, generator = {}, torch.Generator().manual_seed(0)
    for name, (inputs, outputs) in shapes.items():
        tensors[f"transformer.{name}.lora_A.weight"] = torch.randn(2, inputs, generator=generator) / 3
        tensors[f"transformer.{name}.lora_B.weight"] = torch.randn(outputs, 2, generator=generator) / 3
    save_file(tensors, path := tmp_path_factory.mktemp("lora") / "lora.safetensors")
    return path


@pytest.fixture
def crossings(monkeypatch):
    """How often each modulation layer's weights have gone to the device."""
    counts, lent = Counter(), modulations.lent

    def counted(weights, copies):
        counts[weights[0]] += 1
        return lent(weights, copies)

    monkeypatch.setattr(modulations, "lent", counted)
    return counts


def loaded(engine, options):
    return engine.models.get(ImageJob.of(options, ignore).spec, ignore)


def aligned(engine, options):
    """A processor's sums round by where a weight lies in memory, and a mapped file's may lie anywhere."""
    for weight in loaded(engine, options).model.denoiser.parameters():
        if not weight.is_meta and weight.data_ptr() % 64:
            weight.data = weight.data.clone()
    return engine


def exact(engine, options):
    """The image's pixels before they are rounded to 8 bits."""
    seen, vae = [], loaded(engine, options).model.vae
    with vae.decoder.register_forward_hook(lambda *call: seen.append(call[-1])):
        engine.generate(options)
    return seen[-1]


@pytest.mark.parametrize(
    ("name", "weights"), [("flux-dev", {}), ("flux-schnell", {"dtype": "bfloat16", "quantize": "float8"})]
)
def test_every_placement_gives_the_resident_models_bits(tiny, lora, tmp_path, monkeypatch, name, weights):
    cases = [
        (1, {}),
        (1, {"keep": "pads", "level": "diffusion", "blocks": "3:", "during": "1:"}),  # skips three blocks
        (1, POOLED_ONCE),
        (0.5, {}),
        (0.5, {"sampler": "dpm++2m", "guidance": 2.3}),
    ]
    each = [Options(model=str(tiny(name)), lora=[f"{lora}:{scale}"], **RUN, **weights, **how) for scale, how in cases]
    resident = aligned(Engine(tmp_path), each[0])
    expected = [exact(resident, options) for options in each]
    assert not any(expected[0].equal(other) for other in expected[1:])
    for number, wanted in enumerate((AHEAD, STREAMED, PREFETCHED)):
        force(monkeypatch, wanted)
        engine = aligned(Engine(tmp_path / str(number)), each[0])
        assert loaded(engine, each[0]).placement == wanted
        assert [exact(engine, options).equal(bits) for options, bits in zip(each, expected, strict=True)] == [True] * 5


@pytest.mark.parametrize("name", ["sd1", "klein"])
def test_other_families_can_be_prefetched(tiny, tmp_path, monkeypatch, name):
    options = Options(model=str(tiny(name)), **RUN | {"length": None, "steps": 2})
    expected = exact(aligned(Engine(tmp_path), options), options)
    force(monkeypatch, Placement(True, 3, prefetches=True))
    assert exact(aligned(Engine(tmp_path / "other"), options), options).equal(expected)


def test_modulation_weights_cross_once_for_each_pooled_vector_and_schedule(tiny, engine, monkeypatch, crossings):
    force(monkeypatch, AHEAD)

    def crossed(**changes):
        crossings.clear()
        engine.generate(Options(model=str(tiny("flux-dev")), **RUN | changes))
        return list(crossings.values())

    assert crossed() == [1] * LAYERS
    assert crossed(seed=1) == []
    assert crossed(**POOLED_ONCE) == [1] * LAYERS  # the clean run's vector
    assert crossed(keep="pads", level="diffusion", seed=2) == []
    assert crossed(steps=4) == crossed(guidance=2) == crossed(sampler="unipc") == [1] * LAYERS


def test_a_batch_mixes_pooled_vectors_and_outlives_a_full_cache(tiny, tmp_path, monkeypatch, crossings):
    each = [Options(model=str(tiny("flux-dev")), **RUN | {"prompt": text}) for text in ("a house", "a boat", "red")]
    alone = [result.image for result in map(Engine(tmp_path).generate, each)]
    force(monkeypatch, AHEAD)
    monkeypatch.setattr(modulations, "_MAX_KEPT_BYTES", 1)
    engine = Engine(tmp_path / "other")
    together = engine.generate_together(each)
    assert [result.provenance.batch for result in together] == [3] * 3
    assert max(gap(result.image, image) for result, image in zip(together, alone, strict=True)) <= 1
    assert min(gap(alone[0], image) for image in alone[1:]) >= 5
    assert list(crossings.values()) == [1] * LAYERS
    tables = loaded(engine, each[0]).model.modulations
    three = tables.nbytes
    engine.generate(each[0].model_copy(update={"prompt": "blue"}))
    assert tables.nbytes == three / 3


def test_the_check_compares_the_tables_with_a_stock_pipeline_that_reads_none(tiny, engine, monkeypatch):
    force(monkeypatch, PREFETCHED)

    def failures():
        verdicts = check(str(tiny("flux-dev")), models=engine.models, size="32x16", steps=2, device="cpu")
        return [verdict.law for verdict in verdicts if not verdict.passed]

    assert failures() == []
    for table in loaded(engine, Options(model=str(tiny("flux-dev")), **RUN)).model.modulations._tables.values():
        table *= 1.5
    assert "replace none = the stock pipeline" in failures()


def test_a_call_that_is_cancelled_inside_any_block_spoils_no_later_image(tiny, engine, monkeypatch):
    force(monkeypatch, PREFETCHED)
    options = Options(model=str(tiny("flux-schnell")), quantize="float8", **RUN | {"steps": 1})
    expected = engine.generate(options, store=False).image

    def cancel(*_):
        raise CancelledError

    for block in loaded(engine, options).model.blocks(1):
        with block.module.attn.register_forward_hook(cancel), pytest.raises(CancelledError):
            engine.generate(options.model_copy(update={"prompt": "a boat"}), store=False)
        assert gap(engine.generate(options, store=False).image, expected) == 0


def test_each_block_is_copied_once_a_call_and_before_it_is_needed(monkeypatch):
    blocks, events = [torch.nn.Linear(4, 4) for _ in range(5)], []
    monkeypatch.setattr(HostileStream, "start", lambda *_: events.append("copy"))
    monkeypatch.setattr(HostileStream, "wait", lambda *_: events.append("wait"))
    prefetching.Prefetcher(blocks, CPU)
    for block in blocks * 2:
        block(torch.zeros(4))
    assert events == ["copy"] + ["wait", "copy"] * 10


@pytest.mark.parametrize("fault", ["the trial", "too much"])
def test_without_prefetching_blocks_are_offloaded_plainly(tiny, engine, monkeypatch, caplog, fault):
    force(monkeypatch, PREFETCHED)
    monkeypatch.setattr(placement, "prefetching_helps", lambda *_: fault != "the trial")
    monkeypatch.setattr(prefetching, "_MAX_PINNED_SHARE", 0)
    monkeypatch.setattr(placement._log, "handlers", [caplog.handler])
    result = engine.generate(Options(model=str(tiny("flux-schnell")), **RUN))
    assert result.provenance.placement == "encoders and 3 blocks offloaded, modulations computed ahead"
    assert ("too much of the main memory" in caplog.text) == (fault == "too much")


@pytest.mark.parametrize("outcome", ["passed", "was slower", "differed", "failed"])
def test_the_trial_turns_prefetching_on_only_if_it_is_exact_and_no_slower(monkeypatch, caplog, outcome):
    ticks, delay = count(), outcome == "was slower"  # every fourth reading of the clock ends a prefetched run
    clock = SimpleNamespace(perf_counter=lambda: (tick := next(ticks)) + delay * (tick % 4 == 3))
    monkeypatch.setattr(prefetch_trial, "time", clock)
    monkeypatch.setattr(prefetch_trial, "_WIDTH", 16)
    monkeypatch.setattr(prefetch_trial, "_ROWS", (2, 8))
    monkeypatch.setattr(prefetch_trial._log, "handlers", [caplog.handler])
    if outcome in ("differed", "failed"):
        monkeypatch.setattr(HostileStream, "wait", (lambda _: None) if outcome == "differed" else None)
    with caplog.at_level(logging.INFO, prefetch_trial.__name__):
        assert prefetch_trial.prefetching_helps.__wrapped__(CPU, torch.bfloat16) == (outcome == "passed")
    assert outcome in caplog.text


@pytest.fixture(scope="module")
def flux_dev():
    """The published configuration, with no weights."""
    t5 = {"d_model": 4096, "d_ff": 10240, "num_layers": 24, "num_heads": 64, "feed_forward_proj": "gated-gelu"}
    clip = {"hidden_size": 768, "intermediate_size": 3072, "num_attention_heads": 12}
    levels = {"down_block_types": ["DownEncoderBlock2D"] * 4, "up_block_types": ["UpDecoderBlock2D"] * 4}
    with torch.device("meta"):
        networks = {
            "transformer": diffusers.FluxTransformer2DModel(guidance_embeds=True),
            "text_encoder": transformers.CLIPTextModel(transformers.CLIPTextConfig(**clip)),
            "text_encoder_2": transformers.T5EncoderModel(transformers.T5Config(**t5)),
            "vae": diffusers.AutoencoderKL(
                block_out_channels=(128, 256, 512, 512), layers_per_block=2, latent_channels=16, **levels
            ),
        }
    return Flux(None, {name: one.bfloat16() for name, one in networks.items()}, CPU, torch.bfloat16)


@pytest.mark.parametrize(
    ("free", "plain", "prefetched"),
    [
        (39, Placement(), None),
        (29, Placement(True), None),
        (24, AHEAD, None),
        (22.6, AHEAD, None),
        (16, Placement(True, 29, True), Placement(True, 31, True, True)),
        (12, Placement(True, 42, True), Placement(True, 44, True, True)),
        (8, Placement(True, 48, True), Placement(True, 50, True, True)),
    ],
)
def test_flux_streams_no_block_on_a_24_gb_card(flux_dev, free, plain, prefetched):
    assert sum(weight.numel() for weight in flux_dev.denoiser.parameters()) == 11_901_408_320
    profile = SimpleNamespace(side=1024)
    chosen = [plan_placement(flux_dev, int(free * 10**9), profile, may_prefetch=may) for may in (False, True)]
    assert chosen == [plain, prefetched or plain]
