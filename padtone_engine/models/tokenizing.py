"""Cuts prompts with the checkpoint's own tokenizer classes, as its pipeline does."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import groupby
from typing import Any

import numpy as np
from numpy.typing import NDArray

from padtone_engine.core.errors import PadtoneError
from padtone_engine.core.profile import Profile
from padtone_engine.core.settings import Length, check_prompt
from padtone_engine.core.tokens import Lane, Tokens
from padtone_engine.models.adapter import Adapter, LaneSpec
from padtone_engine.models.checkpoints.layout import Layout
from padtone_engine.models.checkpoints.parts import Part
from padtone_engine.models.library_errors import library_errors
from padtone_engine.models.preparing import NOWHERE, in_chat_template

BATCH = 1024  # prompts that are tokenized at once
_REMEMBERED_LANES = 256


class Tokenizers:
    def __init__(self, layout: Layout, profile: Profile) -> None:
        self._family, self._profile = layout.family, profile
        self.by_part = {
            part.name: _load(part, self._family) for part in layout.parts if part.name.startswith("tokenizer")
        }
        # A lane whose encoder is left out is rows of zeros, even if its tokenizer is there.
        self._lanes = [
            replace(spec, tokenizer="") if spec.is_optional and not layout.part(spec.encoder) else spec
            for spec in self._family.lanes
        ]
        # A study asks for each prompt once per seed and condition.
        self._lane = lru_cache(_REMEMBERED_LANES)(self._cut_lane)
        # A preview asks twice, and again after each edit of the study.
        self.spare_rows = lru_cache(maxsize=1)(self._count_spare_rows)
        if missing := {spec.tokenizer for spec in self._lanes} - {"", *self.by_part}:
            raise PadtoneError(f"{layout.name} lacks its {' and '.join(sorted(missing))}.")

    def cut(self, prompt: str, length: Length) -> Tokens:
        check_prompt(prompt)
        lengths: list[int] = []
        for _, group in groupby(self._lanes, key=lambda spec: spec.rows):
            specs = list(group)
            lengths += [max(self._length(spec, prompt, length) for spec in specs)] * len(specs)
        return self._tokens(prompt, lengths)

    def cut_like(self, prompt: str, tokens: Tokens) -> Tokens:
        """Another prompt, padded or truncated to the same rows."""
        lengths = {lane.name: len(lane.ids) for lane in (*tokens.lanes, *tokens.pooled)}
        return self._tokens(prompt, [lengths.get(spec.name, 0) for spec in self._lanes])

    def count_misfits(self, prompts: Sequence[str], length: Length) -> tuple[int, int]:
        """How many prompts some lane truncates, and how many leave some lane no pads."""
        spare = self.spare_rows(tuple(prompts), length).min(axis=1)
        return int((spare < 0).sum()), len(prompts) if length == "prompt" else int((spare <= 0).sum())

    def _count_spare_rows(self, prompts: tuple[str, ...], length: Length) -> NDArray[np.int64]:
        """For each prompt and lane, the rows that it leaves unused; negative if it is truncated.

        This is many times quicker than `cut`. Prompts with equal counts have the same kind of token in every row.
        """
        columns = []
        for spec in self._lanes:
            if spec.rows and (tokenizer := self.by_part.get(spec.tokenizer)):
                rows = self._length(spec, "", self._profile.max_length if length == "prompt" else length)
                # Once a template's last rows are cut off, it makes no difference how much more is.
                least = -1 - self._count_tokens(tokenizer, [""])[0]
                columns.append(np.maximum(rows - np.array(self._count_tokens(tokenizer, prompts), np.int64), least))
        return np.stack(columns, axis=1)

    def _count_tokens(self, tokenizer: Any, prompts: Sequence[str]) -> list[int]:
        counts = []
        for start in range(0, len(prompts), BATCH):
            pieces = (self._family.prepare(tokenizer, prompt) for prompt in prompts[start : start + BATCH])
            texts = ["".join([text for text, _ in own]) for own in pieces]
            counts += tokenizer(texts, return_length=True, return_attention_mask=False, verbose=False).length
        return counts

    def _tokens(self, prompt: str, lengths: list[int]) -> Tokens:
        rows: list[Lane] = []
        pooled, first_rows, count = [], dict[str | None, int](), 0
        for spec, length in zip(self._lanes, lengths, strict=True):
            if spec.rows and spec.rows not in first_rows:
                first_rows[spec.rows], count = count, count + length
            lane = self._lane(spec, prompt, length, first_rows.get(spec.rows, 0))
            if spec.rows and length:
                rows.append(lane)
            if spec.feeds_pooled:
                pooled.append(lane)
        return Tokens(prompt=prompt, lanes=tuple(rows), pooled=tuple(pooled))

    def _length(self, spec: LaneSpec, prompt: str, length: Length) -> int:
        tokenizer = self.by_part.get(spec.tokenizer)
        most = tokenizer.model_max_length if tokenizer and spec.fixed_length else self._profile.max_length
        if length == "prompt" and spec.rows:
            return min(len(self._encode(tokenizer, prompt)[0].input_ids), most) if tokenizer else 0
        if spec.fixed_length:
            return int(most)
        rows = length if isinstance(length, int) else self._profile.length
        least = max(1, tokenizer.num_special_tokens_to_add() if tokenizer else 0)
        if not least <= rows <= most:
            raise PadtoneError(f"This model cannot take the length {rows}: it must be from {least} to {most}.")
        return rows

    def _encode(self, tokenizer: Any, prompt: str, length: int | None = None) -> tuple[Any, list[tuple[int, int]]]:
        """The unpadded tokens, which are those that the attention mask marks, and what each covers of the prompt."""
        pieces = self._family.prepare(tokenizer, prompt)
        origins = [origin for text, origin in pieces for _ in text]
        encoded = tokenizer(
            "".join(text for text, _ in pieces),
            max_length=length,
            truncation=length is not None,
            return_offsets_mapping=True,
            return_special_tokens_mask=True,
            verbose=False,
        )
        covered = ([o for o in origins[start:stop] if o != NOWHERE] for start, stop in encoded.offset_mapping)
        return encoded, [(ranges[0][0], ranges[-1][1]) if ranges else NOWHERE for ranges in covered]

    def _cut_lane(self, spec: LaneSpec, prompt: str, length: int, first_row: int) -> Lane:
        if not spec.tokenizer:
            return Lane(name=spec.name, first_row=first_row, tokens=("0",) * length, ids=(0,) * length)
        tokenizer = self.by_part[spec.tokenizer]
        (encoded, characters), empty = self._encode(tokenizer, prompt, length), self._encode(tokenizer, "", length)[0]
        # LLaMA has no pad token, and LaVi-Bridge pads it with the unknown one.
        pad_id = tokenizer.unk_token_id if tokenizer.pad_token_id is None else tokenizer.pad_token_id
        ids, added = encoded.input_ids, encoded.special_tokens_mask
        bos, eos = _ends(tokenizer, ids, added)
        padded = ids + [pad_id] * (length - len(ids))
        return Lane(
            name=spec.name,
            first_row=first_row,
            tokens=tokenizer.convert_ids_to_tokens(padded),
            ids=padded,
            labels=_labels(tokenizer, ids, added),
            characters=tuple(characters),
            bos=bos,
            eos=eos,
            tokens_cut=len(self._encode(tokenizer, prompt)[0].input_ids) - len(ids),
            empty_ids=empty.input_ids,
            empty_labels=_labels(tokenizer, empty.input_ids, empty.special_tokens_mask),
            pad_id=pad_id,
            pads_masked=spec.pads_masked,
        )


def _ends(tokenizer: Any, ids: list[int], added: list[int]) -> tuple[int | None, int | None]:
    """The rows of the start and end tokens that the tokenizer added. A prompt may hold their ids too."""
    starts, ends = (tokenizer.bos_token_id, tokenizer.cls_token_id), (tokenizer.eos_token_id, tokenizer.sep_token_id)
    bos = 0 if ids and added[0] and ids[0] in starts else None
    return bos, len(ids) - 1 if ids and added[-1] and ids[-1] in ends and bos != len(ids) - 1 else None


def _labels(tokenizer: Any, ids: list[int], added: list[int]) -> tuple[str, ...]:
    names = dict(zip(_ends(tokenizer, ids, added), ("BOS", "EOS"), strict=True))
    texts = (tokenizer.decode([token]) for token in ids)
    return tuple(names.get(row) or text.replace("\n", "⏎").strip() or "␣" for row, text in enumerate(texts))


def _load(part: Part, family: type[Adapter]) -> Any:
    import transformers

    prefix = f"Cannot load the tokenizer in {part.path}: "
    with library_errors(prefix):  # the index names the class
        tokenizer_class = getattr(transformers, part.class_name.removesuffix("Fast"))
        vocabulary_files = ("tokenizer.json", *tokenizer_class.vocab_files_names.values())
    # Without its files, a tokenizer class makes up an empty vocabulary.
    if not any((part.path / name).exists() for name in vocabulary_files):
        raise PadtoneError(f"{prefix}it has no vocabulary file")
    with library_errors(prefix):
        tokenizer = tokenizer_class.from_pretrained(part.path, **family.tokenizer_options)
    if tokenizer.padding_side != "right" or tokenizer.truncation_side != "right":
        raise PadtoneError(
            f"The tokenizer in {part.path} pads or truncates on the left, which Padtone does not support."
        )
    if family.prepare is in_chat_template:
        _check_chat_template(tokenizer, part)
    return tokenizer


def _check_chat_template(tokenizer: Any, part: Part) -> None:
    if not tokenizer.chat_template:
        raise PadtoneError(
            f"The tokenizer lacks its chat_template.jinja, which this model wraps every prompt in. "
            f"Copy that file from the model's repository into {part.path}."
        )
    with library_errors(f"Cannot put a prompt in the chat_template.jinja of {part.path}: "):
        in_chat_template(tokenizer, "")
