"""The tap takes one attention of one thread, and leaves torch as it was."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional

from padtone_engine import PadtoneError
from padtone_engine.core.attention import Focus
from padtone_engine.sites import onednn
from padtone_engine.sites.attention_call import attend, tapping
from padtone_engine.sites.capture import Attended, Recorder, View, summed

QUERY = torch.ones(1, 2, 3, 8)


def attention():
    return functional.scaled_dot_product_attention(QUERY, QUERY, value=QUERY).mean().item()


def test_only_this_threads_first_attention_is_taken():
    with tapping(lambda query, *_: query * 5), ThreadPoolExecutor(1) as scorer:
        seen = [scorer.submit(attention).result(), attention(), attention()]
    assert seen == pytest.approx([1, 5, 1])


def test_torch_is_as_it_was_after_a_failure_and_after_a_block_without_attention():
    usual = functional.scaled_dot_product_attention
    with pytest.raises(ZeroDivisionError), tapping(lambda *_: 1 / 0):
        attention()
    with pytest.raises(RuntimeError, match="torch's own attention"), tapping(None):
        pass
    assert functional.scaled_dot_product_attention is usual


@given(
    st.sampled_from([None, (7, 7), (2, 1, 1, 7), (1, 4, 7, 7), (2, 4, 7, 7)]),
    st.sampled_from(["boolean", "added", "causal"]),
    st.sampled_from([1, 2, 4]),
    st.sampled_from([None, 0.2]),
)
def test_masks_and_grouped_heads_reach_both_the_output_and_the_maps(shape, kind, key_heads, scale):
    """Three rows of text, then four patches. With one-hot values, torch's output is its probabilities."""
    torch.manual_seed(0)
    query, key = torch.randn(2, 4, 7, 8), torch.randn(2, key_heads, 7, 8)
    value, mask = torch.eye(7).expand(2, key_heads, 7, 7), None
    if shape and kind != "causal":
        mask = (
            (torch.rand(shape) < 0.5).index_fill(-1, torch.tensor(6), True) if kind == "boolean" else torch.randn(shape)
        )
    call = {"attn_mask": mask, "is_causal": kind == "causal", "enable_gqa": key_heads < 4, "scale": scale}
    expected = functional.scaled_dot_product_attention(query, key, value, **call)
    recorder = Recorder(Focus(), 1, [0], (2, 2))

    def record(query, key, value, mask, scale):
        own_mask = None if mask is None else mask[1]
        attended = Attended(query[1], key[1], None, own_mask, scale, slice(3), slice(3, 7))
        recorder.add(0, 0, query.shape[1], summed(attended, View("image-to-text", None)))
        return attend(query, key, value, mask, scale)

    with tapping(record):
        torch.testing.assert_close(functional.scaled_dot_product_attention(query, key, value, **call), expected)
    maps = torch.from_numpy(recorder.finish().maps).flatten(1)
    torch.testing.assert_close(maps, expected[1, :, 3:, :3].mean(0).T)


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="needs oneDNN")
@pytest.mark.parametrize("is_causal", [False, True])
def test_the_fast_products_obey_the_same_arguments(is_causal):
    torch.manual_seed(0)
    inputs = torch.randn(1, 4, 512, 8), torch.randn(1, 2, 512, 8), torch.randn(1, 2, 512, 8)
    expected = functional.scaled_dot_product_attention(*inputs, is_causal=is_causal, enable_gqa=True)
    with onednn.fast_products(True):
        found = functional.scaled_dot_product_attention(*inputs, is_causal=is_causal, enable_gqa=True)
    torch.testing.assert_close(found, expected)


@pytest.mark.parametrize("argument", ["dropout_p", "window_size"])
def test_an_argument_that_cannot_be_followed_is_refused(argument):
    with pytest.raises(PadtoneError, match=argument), tapping(attend):
        functional.scaled_dot_product_attention(QUERY, QUERY, QUERY, **{argument: 0.5})
