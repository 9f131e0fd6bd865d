"""Cuts prompts with the checkpoint's own tokenizer classes, as its pipeline does."""

from pathlib import Path
from typing import Any

from padtone_engine.spec.errors import PadtoneError
from padtone_engine.spec.tokens import Lane


def load_tokenizer(folder: Path, class_name: str) -> Any:
    import transformers

    try:
        # Without its files, a tokenizer class makes up an empty vocabulary.
        tokenizer_class = getattr(transformers, class_name.removesuffix("Fast"))
        if not any((folder / name).exists() for name in tokenizer_class.vocab_files_names.values()):
            raise FileNotFoundError("it has no vocabulary file")
        tokenizer = tokenizer_class.from_pretrained(folder)
    except Exception as error:  # tokenizers raises plain Exception for a damaged file
        raise PadtoneError(f"Cannot load the tokenizer in {folder}: {error}") from error
    if tokenizer.padding_side != "right" or tokenizer.truncation_side != "right":
        raise PadtoneError(f"The tokenizer in {folder} pads or truncates on the left, which Padtone does not support.")
    return tokenizer


def natural_length(tokenizer: Any, prompt: str) -> int:
    return len(tokenizer(prompt, verbose=False).input_ids)


def cut_lane(name: str, tokenizer: Any, prompt: str, length: int) -> Lane:
    encoded = tokenizer(
        prompt,
        padding="max_length",
        max_length=length,
        truncation=True,
        return_attention_mask=True,
        return_offsets_mapping=True,
        return_special_tokens_mask=True,
    )
    # Pads are found by the mask, never by id: a prompt may itself hold the pad's id.
    prompt_length = sum(encoded.attention_mask)

    def if_added(row: int, token_id: int | None) -> int | None:
        return row if encoded.special_tokens_mask[row] and encoded.input_ids[row] == token_id else None

    return Lane(
        name=name,
        tokens=tokenizer.convert_ids_to_tokens(encoded.input_ids),
        ids=encoded.input_ids,
        characters=encoded.offset_mapping[:prompt_length],
        bos=if_added(0, tokenizer.bos_token_id),
        eos=if_added(prompt_length - 1, tokenizer.eos_token_id),
        tokens_cut=natural_length(tokenizer, prompt) - prompt_length,
        empty_ids=tokenizer("").input_ids,
        pad_id=tokenizer.pad_token_id,
    )
