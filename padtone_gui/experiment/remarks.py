"""Says which settings have changed, or are in force, where the user would not otherwise see it."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from padtone_engine.wording.descriptions import label
from padtone_engine.wording.names import model_label
from padtone_gui.experiment.state import MAX_PINNED, Experiment


def settings_in_words(holder: object, names: Iterable[str]) -> str:
    """Those of the named settings that are set, as in "steps 4, size 128"."""
    words = []
    for name in names:
        value = getattr(holder, name)
        if name == "lora":
            words += [f"LoRA {Path(lora).name}" for lora in value]
        elif value is not None:
            words.append(f"{name} {value}")
    return ", ".join(words)


def cleared_remark(experiment: Experiment, changes: Mapping[str, Any]) -> str:
    if cleared := settings_in_words(experiment, experiment.cleared_by(changes)):
        return f"Changing the model cleared your settings for {model_label(experiment.model)}: {cleared}."
    return ""


def unpinned_remark(before: Experiment, after: Experiment) -> str:
    if lost := [label(pin) for pin in before.pinned if pin not in after.pinned]:
        return f"The grid holds {MAX_PINNED} pinned columns, so this one made room: {', '.join(lost)}."
    return ""
