"""Tokenizers in which each word of the captions is one token, and any other text still tokenizes."""

import itertools
import string

from tokenizers import pre_tokenizers
from transformers import BertTokenizer, CLIPTokenizer, T5Tokenizer

from padtone_engine.miniatures.captions import vocabulary

CLIP_LENGTH = 77


def t5_tokenizer(length: int) -> T5Tokenizer:
    words = {f"▁{case(word)}" for word in vocabulary() for case in (str.lower, str.capitalize, str.upper)}
    pieces = ["<pad>", "</s>", "<unk>", "▁", *string.ascii_letters, *string.digits, *string.punctuation, *sorted(words)]
    return T5Tokenizer(vocab=[(piece, -1.0) for piece in pieces], extra_ids=0, model_max_length=length)


def bert_tokenizer() -> BertTokenizer:
    letters = string.ascii_lowercase + string.digits
    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *letters, *string.punctuation, *vocabulary()]
    pieces += [f"##{letter}" for letter in letters]
    return BertTokenizer(vocab=_numbered(pieces), model_max_length=CLIP_LENGTH)


def clip_tokenizer(pad: str) -> CLIPTokenizer:
    """Every byte, and merges that spell each known word. The library's trainer is not repeatable."""
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    merges: list[tuple[str, str]] = []

    def build() -> CLIPTokenizer:
        pieces = [*alphabet, *(f"{byte}</w>" for byte in alphabet), *map("".join, merges)]
        vocab = _numbered([*pieces, "<|startoftext|>", "<|endoftext|>"])
        return CLIPTokenizer(vocab=vocab, merges=list(merges), pad_token=pad, model_max_length=CLIP_LENGTH)

    for word in vocabulary():
        pieces = build().tokenize(word)
        merges += zip(itertools.accumulate(pieces), pieces[1:], strict=False)
    return build()


def _numbered(pieces: list[str]) -> dict[str, int]:
    return dict(zip(dict.fromkeys(pieces), itertools.count()))
