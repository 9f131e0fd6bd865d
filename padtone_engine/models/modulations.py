"""FLUX.1's modulations, computed ahead for a whole schedule, so that their weights need not stay on the GPU.

They are over a quarter of the denoiser, and their only inputs are the timestep, the guidance and the pooled vector.
"""

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from padtone_engine.models.lending import lent

# In main memory. A table of FLUX-dev's 28 steps takes 59 MB.
_MAX_KEPT_BYTES = 2 * 10**9


class Modulations:
    """Takes over linear layers whose input is the SiLU of `embedder`'s output. Their weights stay in main memory.

    Outside `looked_up`, each call of a layer brings its weights to the device. So the stock pipeline reads no table,
    and `padtone check` compares the tables with it.
    """

    def __init__(self, embedder: nn.Module, layers: Sequence[Any], device: torch.device) -> None:
        self._embedder, self._layers, self._device = embedder, layers, device
        self._forwards: list[Callable[[Tensor], Tensor]] = [layer.forward for layer in layers]
        self._widths: list[int] = [layer.out_features for layer in layers]
        self._loras = [layer for layer in (*embedder.modules(), *layers) if hasattr(layer, "lora_B")]
        self._tables: dict[Hashable, Tensor] = {}  # (timesteps, all layers' outputs), least recently used first
        self._outputs: Sequence[Tensor] = ()  # each layer's, in the call under way
        for index, layer in enumerate(layers):
            layer.forward = partial(self._forward, index)

    @property
    def nbytes(self) -> int:
        return sum(table.nbytes for table in self._tables.values())

    @contextmanager
    def looked_up(self, schedule: tuple[float, ...]) -> Iterator[None]:
        """Goes around one call of the denoiser. `schedule` has the run's timesteps, as the embedder gets them."""
        try:
            with self._embedder.register_forward_pre_hook(lambda _, inputs: self._look_up(schedule, *inputs)):
                yield
        finally:
            self._outputs = ()

    def _forward(self, index: int, embedding: Tensor) -> Tensor:
        if self._outputs:
            return self._outputs[index]
        with self._on_device(index):
            return self._forwards[index](embedding)

    def _look_up(self, schedule: tuple[float, ...], timesteps: Tensor, *conditions: Tensor) -> None:
        """The keys are the embedder's own inputs, so a patched pooled vector gets a table of its own."""
        rows = torch.column_stack([timesteps, *conditions]).cpu().double().numpy()  # the call's only read-back
        if not all(row[0] in schedule for row in rows):
            return
        scales = tuple(tuple(vars(layer)["scaling"].items()) for layer in self._loras)
        keys = [(schedule, scales, row[1:].tobytes()) for row in rows]
        if new := {key: entry for entry, key in enumerate(keys) if key not in self._tables}:
            inputs = [[condition[entry : entry + 1].clone() for condition in conditions] for entry in new.values()]
            self._tables.update(zip(new, self._computed(timesteps.new_tensor(schedule), inputs), strict=True))
        for key in keys:
            self._tables[key] = self._tables.pop(key)
        values = torch.stack([self._tables[key][schedule.index(row[0])] for key, row in zip(keys, rows, strict=True)])
        self._outputs = values.to(self._device).split(self._widths, dim=1)
        while new and self.nbytes > _MAX_KEPT_BYTES and len(self._tables) > len(set(keys)):
            del self._tables[next(iter(self._tables))]

    @torch.no_grad()
    def _computed(self, timesteps: Tensor, inputs: Sequence[Sequence[Tensor]]) -> list[Tensor]:
        """One row at a time, as for a single image, since a product of many rows rounds differently."""
        embeddings = [
            nn.functional.silu(self._embedder.forward(timestep.clone(), *conditions))
            for conditions in inputs
            for timestep in timesteps.split(1)
        ]
        outputs = []
        for index, forward in enumerate(self._forwards):
            with self._on_device(index):
                outputs.append(torch.cat([forward(embedding) for embedding in embeddings]).cpu())
        return [torch.cat(parts, dim=1) for parts in zip(*(one.split(len(timesteps)) for one in outputs), strict=True)]

    @contextmanager
    def _on_device(self, index: int) -> Iterator[None]:
        weights = list(self._layers[index].parameters())
        with lent(weights, [weight.data.to(self._device) for weight in weights]):
            yield
