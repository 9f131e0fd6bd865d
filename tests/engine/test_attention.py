"""Captured attention against a whole softmax on the stock pipeline."""

import numpy as np
import pytest
import torch

from padtone_engine import Engine, Focus, Options, PadtoneError
from padtone_engine.export import of_attention
from padtone_engine.sites import capture
from padtone_engine.statistics.attention import AttentionView
from tests.support.attention import attention_of
from tests.support.images import gap
from tests.support.subjects import ONE_OF_EACH, PROMPT, STEPS, is_pad, subject_named

CLOSE = {"rtol": 2e-4, "atol": 2e-6}


@pytest.fixture(
    scope="module", params=[*ONE_OF_EACH, "flux-schnell", "klein", "sd2", "sd3-no-t5", "lavi-t5", "mini-flux"]
)
def subject(request, tiny, tmp_path_factory):
    subject = subject_named(request.param, tiny, tmp_path_factory.mktemp("attention"))
    reference = subject.reference
    subject.aspect = reference.arguments["height"] / reference.arguments["width"]
    full = reference.inputs(PROMPT)
    subject.untouched = lambda: reference.run(lambda step: full)
    return subject


def mean_maps(sites):
    return np.mean([maps.mean(0) for maps in sites.values()], 0)


def test_an_untouched_run_matches_and_its_image_is_unchanged(subject):
    expected = attention_of(subject.reference, subject.untouched, subject.aspect)
    result = subject.engine.generate(subject.options(), attention=Focus())
    assert not result.reused
    assert gap(result.image, subject.reference.stock(PROMPT)) == 0
    np.testing.assert_allclose(result.attention.maps, mean_maps(expected), **CLOSE)
    assert result.attention.maps.shape[1] != result.attention.maps.shape[2]
    assert result.attention.shares.shape[:2] == (len(subject.reference.blocks), STEPS)
    for (step, block), maps in expected.items():
        np.testing.assert_allclose(result.attention.shares[block, step], maps.mean((0, 2, 3)), **CLOSE)


def test_a_patched_run_matches_and_is_not_its_donor(subject, monkeypatch):
    monkeypatch.setattr(capture, "_PIECE", {"cpu": 700})  # several pieces, the last one short
    made = []

    def patched():
        made.append(
            subject.reference.image(PROMPT, "keep", is_pad, False, level="diffusion", clean="empty", during=[1, 2])
        )

    expected = mean_maps(attention_of(subject.reference, patched, subject.aspect))
    result = subject.engine.generate(subject.options(keep="pads", level="diffusion", during="1:"), attention=Focus())
    assert gap(result.image, made[0]) == 0
    np.testing.assert_allclose(result.attention.maps, expected, **CLOSE)
    assert not np.allclose(
        subject.engine.generate(subject.options(), attention=Focus()).attention.maps, expected, atol=1e-3
    )


def test_one_block_head_and_step_in_either_flow(subject):
    for flow in ("image-to-text", "text-to-image")[: 2 - subject.reference.cross_attention]:
        expected = attention_of(subject.reference, subject.untouched, subject.aspect, reverse=flow == "text-to-image")
        last = len(subject.reference.blocks) - 1
        found = subject.engine.generate(
            subject.options(), attention=Focus(flow=flow, block=last, head=1, steps=(1, 3))
        ).attention
        np.testing.assert_allclose(found.by_step, [expected[step, last][1] for step in (1, 2)], **CLOSE)
        assert np.isnan(found.shares).sum() == found.shares.size - 2 * len(found.maps)


def test_several_seeds_at_once_each_get_their_own_maps(subject, tmp_path):
    asked = [subject.options(seed=seed, replace="pads", level="diffusion") for seed in (1, 2, 3)]
    together = Engine(tmp_path, subject.engine.models).generate_together(asked, attention=Focus())
    assert together[0].provenance.batch > 1
    alone = [subject.engine.generate(options, attention=Focus()).attention.maps for options in asked]
    errors = [np.abs(result.attention.maps - maps).mean() for result, maps in zip(together, alone, strict=True)]
    assert max(errors) < 0.01 * np.abs(alone[0] - alone[1]).mean()


def test_a_unet_of_odd_size_puts_coarse_patches_over_their_own_fine_ones():
    recorder = capture.Recorder(Focus(), 2, [0], (3, 5))
    for block, patches in enumerate((15, 6)):
        logits = torch.zeros(1, patches, 1)
        logits[0, -1] = 50.0 * block
        keys = torch.tensor([[[1.0], [0.0]]])
        attended = capture.Attended(logits, keys, None, None, 1.0, slice(2), slice(None))
        recorder.add(block, 0, len(logits), capture.summed(attended, capture.View("image-to-text", None)))
    expected = np.full((3, 5), 0.5)
    expected[2, 4] = 0.75
    np.testing.assert_allclose(recorder.finish().maps[0], expected)


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
def test_capture_leaves_a_sixteen_bit_image_alone(tmp_path, dtype):
    options = Options(model="mini-flux", prompt=PROMPT, steps=3, dtype=dtype)
    plain, seen = Engine(tmp_path / "a").generate(options), Engine(tmp_path / "b").generate(options, attention=Focus())
    assert gap(plain.image, seen.image) == 0
    assert 0 < seen.attention.maps.sum(0).min() <= seen.attention.maps.sum(0).max() < 1.001


def test_the_workspace_keeps_the_mean_maps_and_makes_lost_ones_again(engine):
    options = Options(model="mini-flux", prompt=PROMPT, steps=2)
    engine.generate(options)
    first = engine.generate(options, attention=Focus())
    stored = engine.workspace.attention(first.request.key)
    assert np.array_equal(stored.maps, first.attention.maps) and np.array_equal(stored.shares, first.attention.shares)
    engine.generate(options, attention=Focus(block=1))
    assert np.array_equal(engine.workspace.attention(first.request.key).maps, stored.maps)
    engine.workspace.attention_path(first.request.key).write_bytes(b"PK\x03\x04 cut short")
    assert np.array_equal(engine.generate(options, attention=Focus()).attention.maps, stored.maps)


@pytest.mark.parametrize(
    ("model", "focus", "message"),
    [
        ("mini-sd", Focus(flow="text-to-image"), "never attends"),
        ("mini-flux", Focus(block=6), "no block 6"),
        ("mini-flux", Focus(head=4), "no head 4: there are 4"),
        ("mini-flux", Focus(steps=(2, 3)), "no step 2"),
    ],
)
def test_a_focus_that_the_model_lacks_is_refused(engine, model, focus, message):
    with pytest.raises(PadtoneError, match=message):
        engine.generate(Options(model=model, prompt="a", steps=2), attention=focus)


def test_views_leave_sinks_out_of_the_scale_and_name_patched_rows(engine):
    result = engine.generate(Options(model="mini-flux", prompt="a red boat", steps=2, replace="0:2"), attention=Focus())
    result.attention.maps[[0, 3]] = 5  # the clean end token, and the prompt's
    view = AttentionView(result, result.attention)
    assert view.labels[:5] == ["a → EOS", "red → pad", "boat", "EOS", "pad"]
    assert view.top("words", [2]) == np.delete(view.maps, [0, 3], 0).max() < 1 < view.top("all", [2])
    sheet = of_attention.sheet(view, "words")
    assert "clipped" in sheet.note
    assert [panel.name for panel in sheet.panels][3:6] == ["3 EOS", "pads 4:9", "pads 9:15"]
    np.testing.assert_allclose(sheet.panels[4].values, view.maps[4:9].mean(0), rtol=1e-5)
    parts = of_attention.site_shares(view).panels
    np.testing.assert_allclose(sum(panel.values for panel in parts), result.attention.shares.sum(-1), rtol=1e-5)


@pytest.mark.parametrize(
    ("condition", "block", "label"),
    [
        ({"replace": "1", "swap": "a blue boat", "blocks": "4:5"}, 0, "red"),
        ({"replace": "1", "swap": "a blue boat", "blocks": "4:5"}, 4, "red → blue"),
        ({"replace": "1", "swap": "a blue boat", "blocks": "4:5"}, None, "red → blue, in part"),
        ({"keep": "1", "blocks": "4:5"}, 0, "red → pad"),
        ({"keep": "1", "blocks": "4:5"}, 4, "red"),
        ({"replace": "1", "fill": "zeros", "also": [{"replace": "1", "swap": "a blue boat"}]}, None, "red → zeros"),
    ],
)
def test_a_row_is_named_by_what_it_holds_where_it_is_looked_at(engine, condition, block, label):
    options = Options(model="mini-flux", prompt="a red boat", steps=1, level="diffusion", **condition)
    result = engine.generate(options, attention=Focus(block=block))
    assert AttentionView(result, result.attention).labels[1] == label
