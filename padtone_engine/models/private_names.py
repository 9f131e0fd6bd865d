"""Every private name of torch and diffusers that Padtone uses, so that a change in either breaks only this file.

Describing a model imports this, so it imports them only inside functions.
"""

from __future__ import annotations

import os
from collections.abc import Iterable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import torch
    from torch import Tensor, nn


def pinned_to(pipeline_class: Any, device: torch.device) -> Any:
    """diffusers would guess the device from the first network, which may be offloaded."""
    return type(pipeline_class.__name__, (pipeline_class,), {"_execution_device": device})


def latent_image_ids(height: int, width: int, device: torch.device | str, dtype: torch.dtype) -> Tensor:
    """The position of each of FLUX.1's patches."""
    from diffusers import FluxPipeline

    ids: Tensor = FluxPipeline._prepare_latent_image_ids(1, height, width, device, dtype)
    return ids


def pack_latents(latents: Tensor) -> Tensor:
    """FLUX.1's latents as a row for each patch."""
    from diffusers import FluxPipeline

    packed: Tensor = FluxPipeline._pack_latents(latents, *latents.shape)
    return packed


def unpack_latents(latents: Tensor, height: int, width: int, vae_factor: int) -> Tensor:
    """The height and width are in pixels."""
    from diffusers import FluxPipeline

    unpacked: Tensor = FluxPipeline._unpack_latents(latents, height, width, vae_factor)
    return unpacked


def klein_ids(text: Tensor, latents: Tensor) -> tuple[Tensor, Tensor]:
    """The positions of FLUX.2's text rows, and of the patches of its latents, which are given as a grid."""
    from diffusers import Flux2KleinPipeline

    return Flux2KleinPipeline._prepare_text_ids(text), Flux2KleinPipeline._prepare_latent_ids(latents)


def klein_unpatchify(latents: Tensor) -> Tensor:
    from diffusers import Flux2KleinPipeline

    unpatched: Tensor = Flux2KleinPipeline._unpatchify_latents(latents)
    return unpatched


def move_own_tensors(module: nn.Module, device: torch.device) -> None:
    """Its children stay where they are."""
    module._apply(lambda tensor: tensor.to(device), recurse=False)


def release_pinned_memory() -> None:
    """torch keeps freed pinned memory for later use. Only its CUDA builds have this."""
    import torch

    if hasattr(torch._C, "_host_emptyCache"):
        torch._C._host_emptyCache()


def has_hooks(module: nn.Module) -> bool:
    return bool(module._forward_hooks or module._forward_pre_hooks)


def recompile_limit(versions: int) -> AbstractContextManager[Any]:
    """How many versions of one function torch.compile may hold."""
    from torch._dynamo import config

    scope: AbstractContextManager[Any] = config.patch(recompile_limit=versions)
    return scope


def let_vary(tensor: Tensor, dimensions: Iterable[int]) -> None:
    """torch.compile makes code for any size of these, unless the function itself fixes one."""
    from torch._dynamo import maybe_mark_dynamic

    for dimension in dimensions:
        maybe_mark_dynamic(tensor, dimension)


def compile_graph(backend: str, graph: Any, inputs: list[Any], folder: Path) -> Any:
    """Inductor keeps its code in `folder`, unless the user has named another. Its own is lost at a restart."""
    from torch._dynamo import lookup_backend
    from torch._inductor import config
    from torch._inductor.runtime.cache_dir_utils import default_cache_dir

    if backend != "inductor":
        return lookup_backend(backend)(graph, inputs)
    if os.environ.get("TORCHINDUCTOR_CACHE_DIR") in (None, default_cache_dir()):  # importing torch._dynamo sets it
        os.environ["TORCHINDUCTOR_CACHE_DIR"] = str(folder)
    # Round between fused operations as the blocks do, choose no order of sums by timing, and start no processes.
    wanted = {"emulate_precision_casts": True, "deterministic": True, "compile_threads": 1}
    known = {name: value for name, value in wanted.items() if hasattr(config, name)}
    compiler: Any = lookup_backend(backend)
    return compiler(graph, inputs, config_patches=known)


def onednn_linear(rows: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    import torch

    product: Tensor = torch.ops.mkldnn._linear_pointwise(rows, weight, bias, "none", [], "")
    return product


def fused_attention(query: Tensor, key: Tensor, value: Tensor, scale: float | None) -> tuple[Tensor, Tensor] | None:
    """The output of the kernel that torch would choose, and the log of each softmax's denominator.

    None if that kernel does not give them.
    """
    import torch
    from torch.nn.attention import SDPBackend

    aten, inputs = torch.ops.aten, (query, key, value)
    match SDPBackend(torch._fused_sdp_choice(*inputs, scale=scale)):
        case SDPBackend.FLASH_ATTENTION if query.is_cpu:
            outputs = aten._scaled_dot_product_flash_attention_for_cpu(*inputs, scale=scale)
        case SDPBackend.FLASH_ATTENTION:
            outputs = aten._scaled_dot_product_flash_attention(*inputs, scale=scale)
        case SDPBackend.CUDNN_ATTENTION:
            outputs = aten._scaled_dot_product_cudnn_attention(*inputs, None, True, scale=scale)
        case SDPBackend.EFFICIENT_ATTENTION:
            outputs = aten._scaled_dot_product_efficient_attention(*inputs, None, True, scale=scale)
        case _:
            return None
    return outputs[0], outputs[1].flatten(2)[..., : query.shape[2]]
