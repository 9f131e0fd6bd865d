"""The self-test that chooses between torch's own matrix products and oneDNN's on a CPU. It needs no model."""

from functools import partial

import torch
from torch import Tensor
from torch.nn import functional

from padtone_engine.generation.verdicts import Verdict, Verdicts, timed
from padtone_engine.sites.onednn import fast_products

_ROWS, _WIDTH, _HEADS = 768, 1024, 8
_ROUNDS = 7
_MARGIN = 1.25
_TOLERANCE = {torch.float32: 1e-5, torch.bfloat16: 2e-2}  # of the output's norm


def onednn_verdict(dtype: torch.dtype) -> Verdict:
    """The first call on a machine takes a second or two."""
    if dtype not in _TOLERANCE or not torch.backends.mkldnn.is_available():
        return Verdict(is_equal=False, reason=f"this torch has no oneDNN for {dtype}")
    processor = {name: str(value) for name, value in torch.cpu.get_capabilities().items()}
    verdicts = Verdicts({"processor": processor, "torch": str(torch.__version__), "dtype": str(dtype)})
    if verdict := verdicts.get("onednn"):
        return verdict
    try:
        with verdicts.attempting("onednn"):
            verdict = _test(dtype)
    except Exception as error:
        verdict = Verdict(is_equal=False, reason=f"{type(error).__name__}: {error}")
    if earlier := verdicts.get("onednn"):  # of a process that started with this one
        return earlier
    verdicts.put("onednn", verdict)
    return verdict


@torch.no_grad()
def _test(dtype: torch.dtype) -> Verdict:
    generator = torch.Generator().manual_seed(0)
    rows, into, out = (torch.randn(count, _WIDTH, generator=generator) for count in (_ROWS, 3 * _WIDTH, _WIDTH))
    inputs = rows[None].to(dtype), (into * _WIDTH**-0.5).to(dtype), (out * _WIDTH**-0.5).to(dtype)
    usual, candidate = (partial(_block, *inputs, onednn=onednn) for onednn in (False, True))
    expected = usual().float()
    error = float((candidate().float() - expected).norm() / expected.norm())
    if not error <= _TOLERANCE[dtype]:
        return Verdict(is_equal=False, reason=f"its output is off by {error:.2g} of its norm")
    return timed(usual, candidate, _ROUNDS, _MARGIN)


def _block(rows: Tensor, into: Tensor, out: Tensor, *, onednn: bool) -> Tensor:
    """Products and attention, in about the proportion of a real block."""
    with fast_products(onednn):
        query, key, value = functional.linear(rows, into).unflatten(-1, (3, _HEADS, -1)).permute(2, 0, 3, 1, 4)
        attended = functional.scaled_dot_product_attention(query, key, value)
        return functional.linear(attended.transpose(1, 2).flatten(2), out)
