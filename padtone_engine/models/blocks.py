"""The places where a block takes its text, and how to read and replace the text there."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from torch import Tensor, nn

Arguments = dict[str, Any]


@dataclass(frozen=True)
class Block:
    """A module that takes the text as the keyword `encoder_hidden_states`."""

    module: nn.Module

    def read(self, arguments: Arguments) -> Tensor:
        text: Tensor = arguments["encoder_hidden_states"]
        return text

    def replaced(self, arguments: Arguments, text: Tensor) -> Arguments:
        return arguments | {"encoder_hidden_states": text}

    def widened(self, around: nn.Module) -> Block:
        """The same text, as it enters the transformer block that hands it to this cross-attention layer."""
        return Block(around)


class FluxBlock(Block):
    """A FLUX.1 block, which can run on some of the text's rows if it is given the others' keys and values."""

    def keys_and_values(self, arguments: Arguments, rows: Tensor) -> tuple[Tensor, Tensor]:
        """As (batch, heads, rows, features). Text rows all have position 0, so the rotation leaves keys alone."""
        block: Any = self.module
        attention, is_double = block.attn, hasattr(block, "norm1_context")
        normed = (block.norm1_context if is_double else block.norm)(
            self.read(arguments)[:, rows], emb=arguments["temb"]
        )
        layers = (attention.add_k_proj, attention.add_v_proj) if is_double else (attention.to_k, attention.to_v)
        keys, values = (layer(normed[0]).unflatten(-1, (-1, attention.head_dim)) for layer in layers)
        return (attention.norm_added_k if is_double else attention.norm_k)(keys).transpose(1, 2), values.transpose(1, 2)

    def narrowed(self, arguments: Arguments, rows: Tensor) -> Arguments:
        text = self.read(arguments)
        rotations = tuple(table[text.shape[1] - len(rows) :] for table in arguments["image_rotary_emb"])
        return self.replaced(arguments, text[:, rows]) | {"image_rotary_emb": rotations}


@dataclass(frozen=True)
class MaskedBlock(Block):
    """A cross-attention layer with a bias per row. The bias is read as a last feature, and so travels with its row."""

    bias_name: str = "attention_mask"

    def read(self, arguments: Arguments) -> Tensor:
        import torch

        return torch.cat([super().read(arguments), arguments[self.bias_name].transpose(1, 2)], dim=-1)

    def replaced(self, arguments: Arguments, text: Tensor) -> Arguments:
        bias = text[..., -1:].transpose(1, 2).contiguous()
        return super().replaced(arguments, text[..., :-1].contiguous()) | {self.bias_name: bias}

    def widened(self, around: nn.Module) -> Block:
        return MaskedBlock(around, "encoder_attention_mask")


@dataclass(frozen=True)
class JoinedBlock(Block):
    """A block whose `hidden_states` are the text's rows followed by the image's."""

    rows: int

    def read(self, arguments: Arguments) -> Tensor:
        text: Tensor = arguments["hidden_states"][:, : self.rows]
        return text

    def replaced(self, arguments: Arguments, text: Tensor) -> Arguments:
        return arguments | {"hidden_states": arguments["hidden_states"].slice_scatter(text, dim=1, end=self.rows)}
