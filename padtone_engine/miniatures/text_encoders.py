"""The tokenizers and text encoders of mini-flux, trained before the denoiser and then frozen.

Each encoder is fitted to codes chosen in advance, so what a row holds is known. A T5 row holds its own
word and what that word describes. A pad holds only its rough distance from the end token. The pooled
vector holds only the number of objects.
"""

import itertools
import string
from functools import cache
from pathlib import Path
from random import Random

import torch
from tokenizers import pre_tokenizers
from torch import Tensor
from torch.nn import functional
from transformers import CLIPTextConfig, CLIPTextModel, CLIPTokenizer, T5Config, T5EncoderModel, T5Tokenizer

from padtone_engine.miniatures.captions import Word, as_typed, describe, text_of, vocabulary
from padtone_engine.miniatures.fitting import fit
from padtone_engine.miniatures.scenes import Scene, random_scene

LENGTH = 32
ROW_WIDTH = 64
POOLED_WIDTH = 32
_BATCH = 48


def training_caption(scene: Scene, rng: Random) -> list[Word]:
    return as_typed([] if rng.random() < 0.04 else describe(scene, rng, omit=0.25), rng)


def train_t5(work: Path, steps: int) -> tuple[T5Tokenizer, T5EncoderModel]:
    words = {f"▁{case(word)}" for word in vocabulary() for case in (str.lower, str.capitalize, str.upper)}
    pieces = ["<pad>", "</s>", "<unk>", "▁", *string.ascii_letters, *string.digits, *string.punctuation, *sorted(words)]
    tokenizer = T5Tokenizer(vocab=[(piece, -1.0) for piece in pieces], extra_ids=0, model_max_length=LENGTH)
    torch.manual_seed(0)
    encoder = T5EncoderModel(
        T5Config(
            vocab_size=len(pieces),
            d_model=ROW_WIDTH,
            d_kv=16,
            d_ff=128,
            num_layers=3,
            num_heads=4,
            relative_attention_max_distance=LENGTH,
            dropout_rate=0.0,
            feed_forward_proj="gated-gelu",
        )
    )

    def loss_of_batch(rng: Random) -> Tensor:
        length = rng.choices((20, LENGTH, 64, 192), weights=(2, 12, 2, 1))[0]
        captions = [training_caption(random_scene(rng), rng) for _ in range(_BATCH * LENGTH // length)]
        batch = tokenizer(list(map(text_of, captions)), padding="max_length", max_length=length, truncation=True)
        codes = torch.stack(
            [
                _code(features, ROW_WIDTH)
                for index, caption in enumerate(captions)
                for features in _row_features(caption, batch.tokens(index), batch.word_ids(index))
            ]
        )
        # FLUX passes no attention mask to T5, so none is passed here.
        rows = encoder(torch.tensor(batch.input_ids)).last_hidden_state
        return functional.mse_loss(rows.flatten(0, 1), codes)

    fit(
        encoder,
        loss_of_batch,
        steps=steps,
        rate=1e-2,
        checkpoint=work / "t5.pt",
        use_adam=lambda name: "shared" in name,
    )
    return tokenizer, encoder


def train_clip(work: Path, steps: int) -> tuple[CLIPTokenizer, CLIPTextModel]:
    tokenizer = _clip_tokenizer()
    torch.manual_seed(0)
    encoder = CLIPTextModel(
        CLIPTextConfig(
            vocab_size=len(tokenizer),
            hidden_size=POOLED_WIDTH,
            intermediate_size=64,
            num_hidden_layers=2,
            num_attention_heads=2,
            bos_token_id=tokenizer.bos_token_id,
            eos_token_id=tokenizer.eos_token_id,
            pad_token_id=tokenizer.pad_token_id,
        )
    )

    def loss_of_batch(rng: Random) -> Tensor:
        captions = [training_caption(random_scene(rng), rng) for _ in range(_BATCH)]
        counts = [len({word.subject for word in caption} - {"", "ground", "sky"}) for caption in captions]
        ids = tokenizer(list(map(text_of, captions)), padding=True, truncation=True, return_tensors="pt").input_ids
        codes = torch.stack([_code((f"{count} objects",), POOLED_WIDTH) for count in counts])
        return functional.mse_loss(encoder(ids).pooler_output, codes)

    fit(
        encoder,
        loss_of_batch,
        steps=steps,
        rate=5e-3,
        checkpoint=work / "clip.pt",
        use_adam=lambda name: "embed" in name,
    )
    return tokenizer, encoder


def _clip_tokenizer() -> CLIPTokenizer:
    """Every byte, and merges that make each known word one token. The library's trainer is not repeatable."""
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    merges: list[tuple[str, str]] = []

    def build() -> CLIPTokenizer:
        pieces = [*alphabet, *(f"{byte}</w>" for byte in alphabet), *map("".join, merges)]
        vocab = dict(zip(dict.fromkeys([*pieces, "<|startoftext|>", "<|endoftext|>"]), itertools.count()))
        return CLIPTokenizer(vocab=vocab, merges=list(merges), model_max_length=77)

    for word in vocabulary():
        pieces = build().tokenize(word)
        merges += zip(itertools.accumulate(pieces), pieces[1:], strict=False)
    return build()


def _row_features(caption: list[Word], pieces: list[str], word_indexes: list[int | None]) -> list[tuple[str, ...]]:
    end = pieces.index("</s>")
    rows: list[tuple[str, ...]] = []
    for index, (piece, word_index) in enumerate(zip(pieces, word_indexes, strict=True)):
        if index > end:
            rows.append(("pad", "pad", f"pad {min((index - end).bit_length(), 4)}"))
        elif word_index is not None and (word := caption[word_index]).value and piece.startswith("▁"):
            rows.append(("attribute", word.subject, word.value, *[f"{word.subject} {word.value}"] * 2))
        else:
            rows.append(("filler", piece.lower() if len(piece) > 1 else "letter"))
    return rows


@cache
def _code(features: tuple[str, ...], width: int) -> Tensor:
    """The sum of one fixed random vector per feature, at unit scale."""
    vectors = [[rng.gauss() for _ in range(width)] for rng in map(Random, features)]
    return functional.rms_norm(torch.tensor(vectors).sum(0), [width])
