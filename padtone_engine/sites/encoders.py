"""The sites inside the text encoders."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

from padtone_engine.core.tokens import Tokens
from padtone_engine.models.adapter import Adapter
from padtone_engine.sites.site import Hook, Place, Site, apply_hooks


@contextmanager
def hooked_encoders(model: Adapter, hooks: Sequence[Hook], run: str, tokens: Tokens) -> Iterator[None]:
    """Layers count as transformers' `hidden_states` do, from the embeddings."""

    def ask_for_layers(_encoder: object, args: Any, kwargs: dict[str, Any]) -> Any:
        return args, kwargs | {"output_hidden_states": True, "return_dict": True}

    def read_layers(lane: str, _encoder: object, _args: Any, output: Any) -> None:
        for layer, state in enumerate(output.hidden_states):
            apply_hooks(hooks, state, Site(Place.ENCODER_LAYER, run, tokens, lane=lane, layer=layer))

    with ExitStack() as handles:
        for lane in model.lanes:
            if lane.rows and lane.encoder in model.networks:
                encoder = model.networks[lane.encoder]
                handles.enter_context(encoder.register_forward_pre_hook(ask_for_layers, with_kwargs=True))
                handles.enter_context(encoder.register_forward_hook(partial(read_layers, lane.name)))
        yield
