"""The text encoders, each fitted before its denoiser to codes chosen in advance, so that what a row holds is known.

A word's row holds that word and what it describes. The pooled vector and the end tokens of CLIP and BERT hold only
the number of objects. A T5 pad holds only its rough distance from the end token, CLIP's pads are left out of the
loss, and BERT's pads start out holding the whole scene.
"""

from functools import cache
from pathlib import Path
from random import Random
from typing import Any

import torch
from diffusers.pipelines.latent_diffusion.pipeline_latent_diffusion import LDMBertConfig, LDMBertModel
from torch import Tensor
from torch.nn import functional
from transformers import (
    BertTokenizer,
    CLIPTextConfig,
    CLIPTextModel,
    CLIPTokenizer,
    T5Config,
    T5EncoderModel,
    T5Tokenizer,
)

from padtone_engine.miniatures.captions import Word, text_of, training_caption
from padtone_engine.miniatures.fitting import fit, is_embedding
from padtone_engine.miniatures.scenes import random_scene
from padtone_engine.miniatures.vocabularies import bert_tokenizer, clip_tokenizer, t5_tokenizer

LENGTH = 32
ROW_WIDTH = 64
POOLED_WIDTH = 32
_BATCH = 48


def train_t5(work: Path, steps: int) -> tuple[T5Tokenizer, T5EncoderModel]:
    tokenizer = t5_tokenizer(LENGTH)
    torch.manual_seed(0)
    encoder = T5EncoderModel(
        T5Config(
            vocab_size=len(tokenizer),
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
                _target_vector(features, ROW_WIDTH)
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


def train_pooled_clip(work: Path, steps: int) -> tuple[CLIPTokenizer, CLIPTextModel]:
    tokenizer = clip_tokenizer(pad="<|endoftext|>")
    encoder = _new_clip(tokenizer, POOLED_WIDTH, layers=2, heads=2)

    def loss_of_batch(rng: Random) -> Tensor:
        captions = [training_caption(random_scene(rng), rng) for _ in range(_BATCH)]
        ids = tokenizer(list(map(text_of, captions)), padding=True, truncation=True, return_tensors="pt").input_ids
        codes = torch.stack([_target_vector(_count_features(caption), POOLED_WIDTH) for caption in captions])
        return functional.mse_loss(encoder(ids).pooler_output, codes)

    fit(encoder, loss_of_batch, steps=steps, rate=5e-3, checkpoint=work / "clip.pt", use_adam=is_embedding)
    return tokenizer, encoder


def train_row_clip(work: Path, steps: int) -> tuple[CLIPTokenizer, CLIPTextModel]:
    """CLIP reads left to right, so the first object's rows can only guess at its place."""
    tokenizer = clip_tokenizer(pad="!")  # as Stable Diffusion 2 pads
    encoder = _new_clip(tokenizer, ROW_WIDTH, layers=3, heads=4)

    def loss_of_batch(rng: Random) -> Tensor:
        captions = [training_caption(random_scene(rng), rng) for _ in range(_BATCH)]
        batch = _tokenize_words(tokenizer, captions, padding=True)
        features = [row for index, caption in enumerate(captions) for row in _prompt_features(caption, batch, index)]
        rows = encoder(batch.input_ids).last_hidden_state[batch.attention_mask.bool()]
        return functional.mse_loss(rows, torch.stack([_target_vector(row, ROW_WIDTH) for row in features]))

    fit(encoder, loss_of_batch, steps=steps, rate=5e-3, checkpoint=work / "row-clip.pt", use_adam=is_embedding)
    return tokenizer, encoder


def train_bert(work: Path, steps: int) -> tuple[BertTokenizer, LDMBertModel]:
    tokenizer = bert_tokenizer()
    torch.manual_seed(0)
    shape = {"encoder_layers": 4, "encoder_ffn_dim": 2 * ROW_WIDTH, "encoder_attention_heads": 4, "head_dim": 16}
    encoder = LDMBertModel(LDMBertConfig(vocab_size=len(tokenizer), d_model=ROW_WIDTH, dropout=0.0, **shape))

    def loss_of_batch(rng: Random) -> Tensor:
        captions = [training_caption(random_scene(rng), rng) for _ in range(_BATCH // 2)]
        batch = _tokenize_words(tokenizer, captions, padding="max_length")
        rows, is_prompt = encoder(batch.input_ids)[0], batch.attention_mask.bool()
        features = [row for index, caption in enumerate(captions) for row in _prompt_features(caption, batch, index)]
        scenes = [
            ("pad", *sorted({f"{word.subject} {word.value}" for word in caption if word.value})) for caption in captions
        ]
        pad_errors = (rows - torch.stack([_target_vector(scene, ROW_WIDTH) for scene in scenes])[:, None])[~is_prompt]
        codes = torch.stack([_target_vector(row, ROW_WIDTH) for row in features])
        return functional.mse_loss(rows[is_prompt], codes).add(pad_errors.square().mean())

    fit(encoder, loss_of_batch, steps=steps, rate=5e-3, checkpoint=work / "bert.pt", use_adam=is_embedding)
    return tokenizer, encoder


def _tokenize_words(tokenizer: Any, captions: list[list[Word]], padding: bool | str) -> Any:
    words = [[word.text for word in caption] for caption in captions]
    return tokenizer(words, is_split_into_words=True, padding=padding, truncation=True, return_tensors="pt")


def _prompt_features(caption: list[Word], batch: Any, index: int) -> list[tuple[str, ...]]:
    """From the start token to the end token."""
    end = int(batch.attention_mask[index].sum()) - 1
    pieces = zip(batch.tokens(index)[:end], batch.word_ids(index), strict=False)
    rows = [
        _word_features(None if word is None or len(piece.removesuffix("</w>")) < 2 else caption[word], piece)
        for piece, word in pieces
    ]
    return [*rows, _count_features(caption)]


def _new_clip(tokenizer: CLIPTokenizer, width: int, layers: int, heads: int) -> CLIPTextModel:
    torch.manual_seed(0)
    return CLIPTextModel(
        CLIPTextConfig(
            vocab_size=len(tokenizer),
            hidden_size=width,
            intermediate_size=2 * width,
            num_hidden_layers=layers,
            num_attention_heads=heads,
            bos_token_id=tokenizer.bos_token_id,
            eos_token_id=tokenizer.eos_token_id,
            pad_token_id=tokenizer.pad_token_id,
        )
    )


def _count_features(caption: list[Word]) -> tuple[str, ...]:
    return (f"{len({word.subject for word in caption} - {'', 'ground', 'sky'})} objects",)


def _word_features(word: Word | None, piece: str) -> tuple[str, ...]:
    if word and word.value:
        return ("attribute", word.subject, word.value, *[f"{word.subject} {word.value}"] * 2)
    return ("filler", piece.lower() if len(piece) > 1 else "letter")


def _row_features(caption: list[Word], pieces: list[str], word_indexes: list[int | None]) -> list[tuple[str, ...]]:
    end = pieces.index("</s>")
    rows: list[tuple[str, ...]] = []
    for index, (piece, word_index) in enumerate(zip(pieces, word_indexes, strict=True)):
        if index > end:
            rows.append(("pad", "pad", f"pad {min((index - end).bit_length(), 4)}"))
        else:
            is_word = word_index is not None and piece.startswith("▁")
            rows.append(_word_features(caption[word_index or 0] if is_word else None, piece))
    return rows


@cache
def _target_vector(features: tuple[str, ...], width: int) -> Tensor:
    """The sum of one fixed random vector per feature, at unit scale."""
    vectors = [[rng.gauss() for _ in range(width)] for rng in map(Random, features)]
    return functional.rms_norm(torch.tensor(vectors).sum(0), [width])
