"""An edit that changes only the rounding. How far it moves an image is the floor under a causal map's effects."""

from typing import Any

from padtone_engine.sites.site import Site

VERSION = "1"  # raise it when the edit changes


def nudge(state: Any, site: Site) -> Any:
    """Moves each number up or down by about its last bit."""
    import torch

    signs = torch.randint(2, state.shape, device=state.device) * 2 - 1
    return state + state * signs * torch.finfo(state.dtype).eps
