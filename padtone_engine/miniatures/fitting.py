"""The one training loop: Muon on hidden matrices, AdamW on the rest, resumable."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from random import Random

import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

_log = logging.getLogger(__name__)
_SAVE_EVERY = 250
_WARM_UP = 50
_MUON_MIN_WIDTH = 16


@dataclass(frozen=True)
class Training:
    work: Path  # holds the checkpoints
    effort: float
    device: torch.device  # for the UNets and the scorer; the other stages run on the CPU
    compiled: bool

    def scaled(self, count: int) -> int:
        return max(1, round(count * self.effort))

    @contextmanager
    def mixed_precision(self) -> Iterator[None]:
        # On a CPU the fused attention kernel's backward pass takes as long as the whole rest of the step.
        torch.backends.cuda.allow_fp16_bf16_reduction_math_sdp(True)
        with torch.autocast(self.device.type, torch.bfloat16), sdpa_kernel(SDPBackend.MATH):
            yield


def fit(
    model: nn.Module,
    loss_of_batch: Callable[[Random], Tensor],
    *,
    steps: int,
    rate: float,
    checkpoint: Path,
    use_adam: Callable[[str], bool] = lambda name: False,
) -> None:
    """Train `model` in place, or go on from `checkpoint`. Each step's batch depends only on its number."""
    matrices: dict[nn.Parameter, Tensor] = {}
    others = []
    for name, weight in model.named_parameters():
        if weight.ndim > 1 and min(weight.shape[:2]) >= _MUON_MIN_WIDTH and not use_adam(name):
            matrices[weight] = _as_matrix(weight.detach())
        else:
            others.append(weight)
    optimisers = [
        torch.optim.Muon(matrices.values(), lr=rate, weight_decay=0.02, adjust_lr_fn="match_rms_adamw"),
        torch.optim.AdamW(others, lr=rate, betas=(0.9, 0.98), weight_decay=0.0, fused=True),
    ]
    done = 0
    if checkpoint.exists():
        saved = torch.load(checkpoint, map_location="cpu", weights_only=True)
        done = saved["done"]
        model.load_state_dict(saved["model"])
        for optimiser, state in zip(optimisers, saved["optimisers"], strict=True):
            optimiser.load_state_dict(state)

    model.train()
    losses, started = [], time.monotonic()
    for step in range(done, steps):
        torch.manual_seed(step)
        model.zero_grad()
        loss = loss_of_batch(Random(f"{checkpoint.stem} {step}"))
        torch.autograd.backward(loss)
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        for weight, matrix in matrices.items():
            matrix.grad = None if weight.grad is None else _as_matrix(weight.grad)
        for optimiser in optimisers:
            optimiser.param_groups[0]["lr"] = rate * min((step + 1) / _WARM_UP, 1.0, 1.6 * (1 - step / steps))
            optimiser.step()
        losses.append(loss.detach())
        if (step + 1) % _SAVE_EVERY == 0 or step + 1 == steps:
            states = [optimiser.state_dict() for optimiser in optimisers]
            partial = checkpoint.with_suffix(".partial")
            torch.save({"done": step + 1, "model": model.state_dict(), "optimisers": states}, partial)
            partial.replace(checkpoint)
            mean_loss, seconds = float(torch.stack(losses).mean()), (time.monotonic() - started) / len(losses)
            _log.info(
                "%s: step %d of %d, loss %.5f, %.3f s a step", checkpoint.stem, step + 1, steps, mean_loss, seconds
            )
            losses, started = [], time.monotonic()
    model.eval()


def is_embedding(name: str) -> bool:
    return "embed" in name


def _as_matrix(weight: Tensor) -> Tensor:
    """A 2-D view, which is all that Muon takes. Kernels must be channels-last."""
    return weight.permute(0, 2, 3, 1).view(len(weight), -1) if weight.ndim == 4 else weight
