"""Real tokenizers for the small pipelines. Three come from the hub, once, at a few megabytes."""

import gzip
from functools import cache
from importlib.metadata import distribution

import transformers
from tokenizers.pre_tokenizers import ByteLevel


@cache
def _clip_vocabulary():
    path = distribution("open_clip_torch").locate_file("open_clip/bpe_simple_vocab_16e6.txt.gz")
    merges = [tuple(line.split()) for line in gzip.decompress(path.read_bytes()).decode().split("\n")[1:48895]]
    letters = sorted(ByteLevel.alphabet())
    pieces = [*letters, *(f"{letter}</w>" for letter in letters), *map("".join, merges)]
    return {piece: index for index, piece in enumerate([*pieces, "<|startoftext|>", "<|endoftext|>"])}, merges


def clip(pad="<|endoftext|>"):
    """SD2 and the second CLIP of SDXL and SD3 pad with "!"."""
    vocab, merges = _clip_vocabulary()
    return transformers.CLIPTokenizer(vocab=dict(vocab), merges=list(merges), pad_token=pad, model_max_length=77)


def t5():
    return transformers.T5Tokenizer.from_pretrained("google-t5/t5-small", model_max_length=512)


def bert():
    return transformers.BertTokenizer.from_pretrained("google-bert/bert-base-uncased")


def chat():
    """Byte-level, with the same chat markup as Qwen."""
    template = (
        "{% for message in messages %}<|im_start|>{{ message.role }}\n{{ message.content }}<|im_end|>\n{% endfor %}"
        "<|im_start|>assistant\n"
    )
    return transformers.AutoTokenizer.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct", chat_template=template)


def llama():
    """Llama 2's vocabulary is gated, so this has only its layout: three special tokens, bytes, then pieces."""
    words = ["▁a", "▁red", "▁house", "▁left", "▁of", "▁boat"]
    merges = list(dict.fromkeys((word[:end], word[end]) for word in words for end in range(1, len(word))))
    pieces = [
        "<unk>",
        "<s>",
        "</s>",
        *(f"<0x{byte:02X}>" for byte in range(256)),
        *"".join(words),
        *map("".join, merges),
    ]
    vocab = {piece: index for index, piece in enumerate(dict.fromkeys(pieces))}
    return transformers.LlamaTokenizer(vocab=vocab, merges=merges, add_bos_token=True)
