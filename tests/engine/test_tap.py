"""The tap takes one attention of one thread, and leaves torch as it was."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch.nn import functional

from padtone_engine.generation.tap import tapping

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
