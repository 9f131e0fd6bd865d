"""A vision-language model that is asked about images, and whose probabilities for answers are the measure."""

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import torch
from PIL.Image import Image
from torch import Tensor

from padtone_engine.core.errors import PadtoneError
from padtone_engine.core.result import OnProgress
from padtone_engine.core.scorers import Source
from padtone_engine.generation.roundings import onednn_helps
from padtone_engine.measures.judge_answers import Choices, Speller, Tokens
from padtone_engine.measures.judge_files import JudgeFiles
from padtone_engine.measures.judge_reading import (
    PROBE_QUESTIONS,
    PlainReading,
    Prompter,
    Row,
    SharedReading,
    sharing_holds,
    unround_logits,
)
from padtone_engine.models.checkpoints.fingerprint import changed_file, fingerprint
from padtone_engine.sites.onednn import fast_products

_METHOD_VERSION = 1  # raise it with any change to the values, so that stored ones are not used
_REPLY_TOKENS = 8


class Question(NamedTuple):
    text: str
    answer: str
    against: tuple[str, ...]


class Reply(NamedTuple):
    text: str
    probability: float


class Judge:
    """Opening one needs no weights. Call `fetch` and `load` before asking it about images."""

    def __init__(self, name: str) -> None:
        self.name, self._files = name, JudgeFiles(name)
        self.weight_bytes = 0  # of its files, after `fetch`
        self.batch = 1
        self.shares_images = False  # between questions, after `load`
        self._label = self._files.label
        self._model: Any = None
        self._prompter = Prompter(self._label, self._files.processor)
        self._speller = Speller(self._label, self._files.processor, self._prompter.text(PROBE_QUESTIONS[0]))

    def require_answers(self, questions: Iterable[Question]) -> None:
        for question in questions:
            self._choices(question)

    def fetch(self, on_progress: OnProgress) -> Source:
        self.weight_bytes = self._files.fetch(on_progress)
        content = fingerprint((file.path.name, file) for file in self._files.stamps)
        return Source(label=self._label, id=f"judge {_METHOD_VERSION} {content}")

    def load(self, device: torch.device) -> None:
        self._model = self._files.load(_dtype(device)).to(device)
        self.batch = 8 if device.type == "cuda" else 1
        self._prompter.most_tokens = getattr(self._model.config.get_text_config(), "max_position_embeddings", None)
        unround_logits(self._model)
        with self._running():
            self.shares_images = sharing_holds(self._model, self._prompter)

    def changed_file(self) -> Path | None:
        """Weights may be mapped from their files, so after a change this is no longer the judge that it names."""
        return changed_file(self._files.stamps)

    def probabilities(self, images: Sequence[Image], questions: Sequence[Sequence[Question]]) -> list[list[float]]:
        """For each image and each of its questions, the answer's share among its rivals, or its own probability."""
        values = []
        with self._running():
            for image, own in zip(images, questions, strict=True):
                asked = [(question.text, self._choices(question)) for question in own]
                values.append(self._weigh(self._read(image, [text for text, _ in asked]), asked) if asked else [])
        return values

    def replies(self, images: Sequence[Image], question: str) -> list[Reply]:
        """The judge's own short answers, each with the value that a measure of that answer would give."""
        self._speller.require_plain(question)
        with self._running():
            return [self._reply(self._read(image, [question]), question) for image in images]

    @contextmanager
    def _running(self) -> Iterator[None]:
        with torch.inference_mode(), fast_products(onednn_helps(self._model.device, self._model.dtype)):
            yield
        if path := self.changed_file():
            raise PadtoneError(f"{path} changed while the judge was running, so its answers were dropped. Try again.")

    def _choices(self, question: Question) -> Choices:
        self._speller.require_plain(question.text)
        return self._speller.choices(question.answer, tuple(question.against))

    def _read(self, image: Image, questions: Sequence[str]) -> PlainReading:
        if self.shares_images:
            return SharedReading(self._model, self._prompter, image, list(dict.fromkeys(questions)))
        return PlainReading(self._model, self._prompter, image)

    def _weigh(self, reading: PlainReading, asked: Sequence[tuple[str, Choices]]) -> list[float]:
        following: dict[Row, set[int]] = {}
        for text, choices in asked:
            for tokens in choices.spellings:
                for length, token in enumerate(tokens):
                    following.setdefault(Row(text, tokens[:length]), set()).add(token)
        # A row also gives the logits after each of its starts, so those need no rows of their own.
        longest = following.keys() - {Row(row.question, row.said[:-1]) for row in following if row.said}
        rows = sorted(longest, key=lambda row: (len(row.question), row))  # like lengths need the least padding
        steps: dict[str, dict[Tokens, float]] = {text: {} for text, _ in asked}
        for row, logits in zip(rows, reading.logits(rows), strict=True):
            for length in range(len(row.said) + 1):
                if next_tokens := following.pop(Row(row.question, row.said[:length]), None):
                    logs = self._log_probabilities(logits[length])
                    steps[row.question] |= {(*row.said[:length], token): float(logs[token]) for token in next_tokens}
        values = [choices.probability(steps[text]) for text, choices in asked]
        if any(map(math.isnan, values)):
            raise PadtoneError(f"The judge {self._label} gives no probability at all to any of a question's answers.")
        return values

    def _reply(self, reading: PlainReading, question: str) -> Reply:
        said: Tokens = ()
        while len(said) < _REPLY_TOKENS:
            (logits,) = reading.logits([Row(question, said)])
            top, token = (value.item() for value in self._log_probabilities(logits[-1]).max(-1))
            if token in self._files.end_tokens or "\n" in self._speller.text((*said, int(token))).lstrip():
                if not said:
                    return Reply("", math.exp(top))
                break
            said += (int(token),)
        text = self._speller.text(said).strip().removesuffix(".").rstrip()
        # Its own tokens are not always those that the tokenizer would choose.
        while len(said) > 1 and text in self._speller.text(said[:-1]):
            said = said[:-1]
        return Reply(text, self._weigh(reading, [(question, Choices(self._speller.spellings(text) | {said}))])[0])

    def _log_probabilities(self, logits: Tensor) -> Tensor:
        logs = logits.cpu().double().log_softmax(-1)
        if logs.isnan().any():
            raise PadtoneError(f"The judge {self._label} gave NaN or infinite values. Its weights may be damaged.")
        return logs


def _dtype(device: torch.device) -> torch.dtype:
    return torch.bfloat16 if device.type == "cuda" else torch.float32
