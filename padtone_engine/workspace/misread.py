"""Files that Padtone 0.2.1 and earlier loaded wrongly without a word, known by their tensors.

Their hashes carry a mark, so that only the images made from them lose their keys, and a workspace withdraws those.
"""

import json
import re
from collections import Counter
from collections.abc import Collection, Hashable, Mapping
from pathlib import Path

import numpy as np
from safetensors import SafetensorError, safe_open

from padtone_engine.core.catalogue import single_file_in
from padtone_engine.core.settings import parse_lora

_CLIP_L_PROJECTION = "text_encoders.clip_l.transformer.text_projection.weight"


def checkpoint_was_misread(path: Path) -> bool:
    """A single file's T5 ran with dropout, and SD3's CLIP-L got the identity as its projection."""
    with safe_open(path, "numpy") as file:
        keys = file.keys()
        if _has(keys, r"^text_encoders\.t5xxl\."):
            return True
        if _CLIP_L_PROJECTION not in keys or not _has(keys, "joint_blocks"):
            return False
        if file.get_slice(_CLIP_L_PROJECTION).get_dtype() not in ("F16", "F32"):  # all that numpy reads
            return True
        projection = file.get_tensor(_CLIP_L_PROJECTION)
        return not np.array_equal(projection, np.eye(len(projection)))


def lora_was_misread(keys: Collection[str], alphas: Mapping[str, Hashable]) -> bool:
    """These lost some of their layers or alphas, or gave one layer another's alpha."""
    own = {key: alpha for key, alpha in alphas.items() if not re.match("lora_te|text_encoder", key)}
    usual = Counter(own.values()).most_common(1)[0][0] if own else None
    if _has([key for key, alpha in own.items() if alpha != usual], r"[._]attn[12][._]|^transformer\.proj_out"):
        return True
    has_kohya_matrices = _has(keys, r"\.lora_down\.")
    if _has(keys, r"^(transformer|unet)\..*\.alpha$"):
        return has_kohya_matrices or _has(keys, r"\.attn1\.|\.attn2\.")
    if _has(keys, r"^(transformer\.|lora_transformer_)"):
        return has_kohya_matrices and _has(keys, r"^(?!transformer\.|lora_transformer_|lora_te1_)")
    return has_kohya_matrices and _has(keys, "(double|single)_blocks") and _has(keys, r"^(?!.*_blocks|.*text_model)")


def stored_alphas(path: Path) -> dict[str, bytes]:
    """As bytes, since numpy reads no bfloat16 and the window's process has no torch."""
    with path.open("rb") as file:
        header = json.loads(file.read(int.from_bytes(file.read(8), "little")))
        data, alphas = file.tell(), {}
        for key in (key for key in header if key.endswith(".alpha")):
            start, stop = header[key]["data_offsets"]
            file.seek(data + start)
            alphas[key] = file.read(stop - start)
    return alphas


def peft_scales_file(weights: Path) -> Path | None:
    """PEFT's settings beside a LoRA, which went unread, if they scale it by anything but 1."""
    path = weights.with_name("adapter_config.json")
    if weights.stem != "adapter_model" or not path.exists():
        return None
    config = dict(json.loads(path.read_bytes()))
    is_plain = not any(map(config.get, ("alpha_pattern", "rank_pattern", "use_rslora")))
    return None if is_plain and config.get("lora_alpha") == config.get("r") else path


def was_misread(model: str, loras: str | None) -> bool:
    """For a stored model's name and its JSON list of LoRAs. A file that is no longer there cannot be judged."""
    file = single_file_in(model)
    return bool(file and _file_was_misread(Path(file), is_lora=False)) or any(
        _file_was_misread(Path(parse_lora(lora)[0]), is_lora=True) for lora in json.loads(loras or "[]")
    )


def _file_was_misread(path: Path, *, is_lora: bool) -> bool:
    try:
        if not is_lora:
            return checkpoint_was_misread(path)
        path = next(path.glob("*.safetensors"), path)
        with safe_open(path, "numpy") as file:
            return lora_was_misread(file.keys(), stored_alphas(path)) or peft_scales_file(path) is not None
    except (OSError, SafetensorError, ValueError, TypeError):
        return False


def _has(keys: Collection[str], pattern: str) -> bool:
    return any(map(re.compile(pattern).search, keys))
