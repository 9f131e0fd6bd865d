"""Two ways to get a judge's next-token probabilities for one image: the plain one, and a faster one."""

import copy
import inspect
import logging
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import PIL.Image
import torch
from PIL.Image import Image
from torch import Tensor
from torch.nn.functional import linear

from padtone_engine.core.errors import PadtoneError
from padtone_engine.measures.judge_answers import Tokens
from padtone_engine.models.library_errors import is_out_of_memory, library_errors

_log = logging.getLogger(__name__)
_TILING_OPTIONS = ("do_image_splitting", "crop_to_patches", "do_pan_and_scan")
_MOST_ROWS, _MOST_CACHED_TOKENS = 32, 8192  # in one call, since each row has its own copy of the keys and values
_WORDS_AT_ONCE = 2**14  # so that the whole vocabulary is never in float32
PROBE_QUESTIONS = ("What is this?", "Is there a red house on the left of this picture? Answer yes or no.")


class Row(NamedTuple):
    question: str
    said: Tokens  # the reply so far


class Prompter:
    """Puts an image and a question into the judge's own chat template."""

    def __init__(self, label: str, processor: Any) -> None:
        self._processor, self._problem = processor, f"The judge {label} cannot read this image and question: "
        self._whole = {name: False for name in _TILING_OPTIONS if hasattr(processor.image_processor, name)}
        self.most_tokens: int | None = None
        self.tokens = lru_cache(maxsize=1024)(self._tokens)

    def text(self, question: str) -> str:
        return str(self._apply({"type": "image"}, question, tokenize=False))

    def inputs(self, image: Image, question: str) -> Any:
        options = {"tokenize": True, "return_dict": True, "return_tensors": "pt", "processor_kwargs": {**self._whole}}
        shown = self._uncroppable(image.convert("RGB"))
        with library_errors(self._problem):
            inputs = self._apply({"type": "image", "image": shown}, question, **options)
        if self.most_tokens and (count := inputs["input_ids"].shape[1]) > self.most_tokens:
            raise PadtoneError(f"{self._problem}they make {count} tokens, and it reads at most {self.most_tokens}.")
        return inputs

    def _uncroppable(self, image: Image) -> Image:
        """LLaVA would see only the middle square. Most other judges stretch the image, so it gets that too."""
        images = self._processor.image_processor
        if getattr(images, "do_center_crop", False) and not getattr(images, "image_grid_pinpoints", None):
            return image.resize((max(image.size),) * 2, PIL.Image.Resampling.BICUBIC)
        return image

    def _tokens(self, size: tuple[int, int], question: str) -> Tokens:
        """An image's placeholders depend only on its size."""
        return tuple(self.inputs(PIL.Image.new("RGB", size), question)["input_ids"][0].tolist())

    def _apply(self, image: dict[str, Any], question: str, **options: Any) -> Any:
        chat = [{"role": "user", "content": [image, {"type": "text", "text": question.strip()}]}]
        if "enable_thinking" in str(self._processor.chat_template):
            options["enable_thinking"] = False
        return self._processor.apply_chat_template(chat, add_generation_prompt=True, **options)


class PlainReading:
    """transformers' own `generate`, forced to say each row. It holds for any model, and encodes the image each time."""

    def __init__(self, model: Any, prompter: Prompter, image: Image) -> None:
        self._model, self._prompter, self._image = model, prompter, image

    def logits(self, rows: Sequence[Row]) -> Iterator[Tensor]:
        """For each row, those that precede each token said, and then those for the next one."""
        return map(self._forced, rows)

    def _inputs(self, question: str) -> Any:
        return self._prompter.inputs(self._image, question).to(device=self._model.device, dtype=self._model.dtype)

    def _forced(self, row: Row) -> Tensor:
        to_say = iter(row.said)

        def force(_: Tensor, scores: Tensor) -> Tensor:
            forced = torch.full_like(scores, -torch.inf)
            forced[:, next(to_say, 0)] = 0
            return forced

        output = self._model.generate(
            **self._inputs(row.question),
            max_new_tokens=len(row.said) + 1,
            logits_processor=[force],
            output_logits=True,
            return_dict_in_generate=True,
        )
        return torch.cat(output.logits)


class SharedReading(PlainReading):
    """Runs the start that all the questions share, which has the image, once. Rows go on from its keys and values."""

    def __init__(self, model: Any, prompter: Prompter, image: Image, questions: Sequence[str]) -> None:
        from transformers import Cache

        super().__init__(model, prompter, image)
        inputs = self._inputs(questions[0])
        prompts = {question: prompter.tokens(image.size, question) for question in questions[1:]}
        prompts[questions[0]] = first = tuple(inputs["input_ids"][0].tolist())
        last = min(map(len, prompts.values())) - 1
        self._shared = next((at for at in range(last) if any(one[at] != first[at] for one in prompts.values())), last)
        self._rests = {question: tokens[self._shared :] for question, tokens in prompts.items()}
        start = {
            name: value[:, : self._shared] if torch.is_tensor(value) and value.shape == (1, len(first)) else value
            for name, value in inputs.items()
        }
        output = model(**start, use_cache=True, **self._keeping(1))
        # Its name differs between versions of transformers.
        self._cache_name, self._cache = next(item for item in output.items() if isinstance(item[1], Cache))

    def logits(self, rows: Sequence[Row]) -> Iterator[Tensor]:
        count = max(1, min(_MOST_ROWS, _MOST_CACHED_TOKENS // (self._shared + max(map(len, self._rests.values())))))
        for start in range(0, len(rows), count):
            yield from self._batch(rows[start : start + count])

    def _batch(self, rows: Sequence[Row]) -> Iterator[Tensor]:
        texts = [self._rests[row.question] + row.said for row in rows]
        width, device = max(map(len, texts)), self._model.device
        # No token reads those after it, so padding on the right needs no mask and moves no position.
        ids = torch.tensor([text + text[-1:] * (width - len(text)) for text in texts], device=device)
        cache = copy.deepcopy(self._cache)
        cache.reorder_cache(torch.zeros(len(rows), dtype=torch.long, device=device))
        needed = width - min(len(self._rests[row.question]) for row in rows) + 1
        output = self._model(input_ids=ids, use_cache=True, **{self._cache_name: cache}, **self._keeping(needed))
        for row, text, logits in zip(rows, texts, output.logits, strict=True):
            end = len(logits) - (width - len(text))
            yield logits[end - len(row.said) - 1 : end]

    def _keeping(self, count: int) -> dict[str, int]:
        can = "logits_to_keep" in inspect.signature(self._model.forward).parameters
        return {"logits_to_keep": count} if can else {}


def unround_logits(model: Any) -> None:
    """bfloat16 has steps of 1/8 between 16 and 32, which would move a probability near a half by 0.03 at a time."""
    head = model.get_output_embeddings()

    def in_float32(_: Any, inputs: tuple[Tensor], __: Tensor) -> Tensor:
        parts = [linear(inputs[0].float(), weight.float()) for weight in head.weight.split(_WORDS_AT_ONCE)]
        return torch.cat(parts, -1) if head.bias is None else torch.cat(parts, -1) + head.bias

    if type(head) is torch.nn.Linear and head.weight.dtype == torch.bfloat16:
        head.register_forward_hook(in_float32)


def probe_image() -> Image:
    ramp = PIL.Image.linear_gradient("L")
    return PIL.Image.merge("RGB", (ramp, ramp.rotate(90), PIL.Image.radial_gradient("L"))).resize((256, 192))


def sharing_holds(model: Any, prompter: Prompter) -> bool:
    """Whether both ways agree. They would not if, say, the image could read the question."""
    image, question = probe_image(), PROBE_QUESTIONS[0]
    said = prompter.tokens(image.size, question)[-2:]
    rows = [Row(PROBE_QUESTIONS[1], said), Row(question, said)]
    try:
        _, shared = SharedReading(model, prompter, image, PROBE_QUESTIONS).logits(rows)
    except Exception as error:  # an architecture that needs more than its cache to go on may raise anything
        if is_out_of_memory(error):
            raise
        _log.info("The judge cannot share an image between questions", exc_info=error)
        return False
    with library_errors():
        (plain,) = PlainReading(model, prompter, image).logits(rows[1:])
    likely = plain.float().log_softmax(-1).topk(min(20, plain.shape[-1]))
    gap = float((shared.float().log_softmax(-1).gather(-1, likely.indices) - likely.values).abs().mean(-1).max())
    _log.info("The judge's two ways differ by %.2g in log probability", gap)
    # In bfloat16, rounding alone gives SmolVLM a gap of 0.1, and positions that are off by 40 give it 1.3.
    return gap < (1e-3 if model.dtype == torch.float32 else 0.3)
