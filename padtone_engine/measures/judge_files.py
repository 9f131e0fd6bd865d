"""A judge's folder or hub repository: first its processor, and its weights only when they are needed."""

from pathlib import Path
from typing import Any

import torch

from padtone_engine.core.errors import PadtoneError
from padtone_engine.core.result import OnProgress, ignore
from padtone_engine.core.scorers import SMALL_JUDGE
from padtone_engine.measures.judge_reading import PROBE_QUESTIONS, Prompter, probe_image
from padtone_engine.models.checkpoints import hub
from padtone_engine.models.checkpoints.config import Config
from padtone_engine.models.checkpoints.fingerprint import FileStamp, changed_file, stamp
from padtone_engine.models.checkpoints.networks import from_folder
from padtone_engine.models.checkpoints.parts import Part
from padtone_engine.models.library_errors import library_errors


class JudgeFiles:
    def __init__(self, name: str) -> None:
        self.label = (Path(name).absolute() if Path(name).is_dir() else Path(name)).name
        self.stamps: list[FileStamp] = []
        self.end_tokens: set[int] = set()  # after `load`
        try:
            self._part = _find(name)
            self.processor = self._open()
        except PadtoneError as error:
            raise PadtoneError(f"Cannot use {self.label} as a judge: {str(error).rstrip('.'):.400}.") from error

    def fetch(self, on_progress: OnProgress) -> int:
        """Gives the size of the weights' files."""
        part = self._part
        if part.repo.hub_id and not part.has_weights:
            hub.download(part.to_download(hub.list_files(part.repo)), on_progress)
        if (weights := part.weights()) is None:
            raise PadtoneError(f"Cannot use {self.label} as a judge: {part.path} has no complete set of weight files.")
        if path := changed_file(self.stamps):
            raise PadtoneError(f"{path} changed while the judge was being opened. Try again.")
        self._stamp()
        return sum(file.size for file in self.stamps if file.path.name in weights.names)

    def load(self, dtype: torch.dtype) -> Any:
        from transformers import GenerationConfig

        try:
            model = from_folder(self._part, dtype)
        except PadtoneError as error:
            raise PadtoneError(f"Cannot load the judge {self.label}: {str(error).rstrip('.'):.400}.") from error
        own = model.generation_config
        ends = own.eos_token_id if isinstance(own.eos_token_id, list) else [own.eos_token_id]
        self.end_tokens = {*ends, self.processor.tokenizer.eos_token_id} - {None}
        # Without the repository's sampling, beams and penalties, or any token that would end a forced reply.
        model.generation_config = GenerationConfig(
            do_sample=False, bos_token_id=own.bos_token_id, decoder_start_token_id=own.decoder_start_token_id
        )
        return model

    def _open(self) -> Any:
        part = self._part
        if part.repo.hub_id and part.has_weights:
            try:
                return self._read_processor()  # a whole copy needs no connection
            except PadtoneError:
                pass  # another program may have cached only the network
        if part.repo.hub_id:
            listing = hub.list_files(part.repo)
            weights = part.weights(file.path for file in listing)
            small = [file for file in part.to_download(listing) if not (weights and file.path in weights.names)]
            hub.download(small, ignore)
        return self._read_processor()

    def _stamp(self) -> None:
        self.stamps = [stamp(self._part.path / name) for name in self._part.files()]

    def _read_processor(self) -> Any:
        from transformers import AutoProcessor

        self._stamp()
        with library_errors("its processor cannot be read: "):
            processor = AutoProcessor.from_pretrained(self._part.path, trust_remote_code=False)
        if not (hasattr(processor, "tokenizer") and hasattr(processor, "image_processor")):
            raise PadtoneError("it lacks the files of its tokenizer or of its image processor")
        if len(processor.tokenizer) <= len(processor.tokenizer.added_tokens_decoder):
            raise PadtoneError("it lacks its tokenizer's files")  # transformers would read every word as unknown
        if not processor.chat_template:
            raise PadtoneError("it has no chat template, which says how to ask it. Choose an instruction-tuned model")
        prompter = Prompter(self.label, processor)
        with library_errors("its chat template fails: "):
            prompt = prompter.text(PROBE_QUESTIONS[0])
        if PROBE_QUESTIONS[0] not in prompt:
            raise PadtoneError("its chat template leaves the question out")
        if prompt.rstrip().endswith("<think>"):
            raise PadtoneError(
                "it reasons before it answers, so its first words are no answer. Choose its Instruct model"
            )
        prompter.inputs(probe_image(), PROBE_QUESTIONS[0])
        return processor


def _find(name: str) -> Part:
    from transformers.models.auto.modeling_auto import MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES as CLASSES

    if Path(name).is_dir():
        repo = hub.Repo(Path(name).absolute())
    elif hub.HUB_ID.fullmatch(name):
        repo = hub.open_hub_repo(name, "config.json", [], refresh=False)
    else:
        raise PadtoneError(f"it is no folder, and no hub id such as {SMALL_JUDGE}")
    if (repo.root / "adapter_config.json").exists():  # transformers would load weights that the id does not cover
        raise PadtoneError("its folder has an adapter. Merge that into the weights")
    config = Config(repo.root / "config.json")
    kind = config["model_type"]
    if kind not in CLASSES and "auto_map" in config:
        raise PadtoneError(f"it is a {kind} model, which needs its repository's own code, and Padtone never runs that")
    if kind not in CLASSES:
        raise PadtoneError(
            f"it is a {kind} model, which cannot see images and answer questions about them. "
            f"Choose one of transformers' image-text-to-text models, such as {SMALL_JUDGE}"
        )
    return Part("it", repo, "", "transformers", CLASSES[kind])
