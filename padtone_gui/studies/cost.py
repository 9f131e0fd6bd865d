"""Says what starting a study will take."""

from collections import Counter
from typing import TYPE_CHECKING

from padtone_engine.core.scorers import choose_judge
from padtone_engine.planning.study import Study
from padtone_engine.wording.names import model_label
from padtone_engine.wording.phrases import counted

if TYPE_CHECKING:
    from padtone_engine.studies.preview import Preview


def cost_in_words(study: Study, preview: "Preview") -> str:
    sentences = [f"{preview.cost}."]
    images = Counter[str]()
    for model in study.model:
        for judge in {choose_judge(model, one.judge) for one in study.measures if one.question}:
            images[judge] += preview.images // len(study.model)
    for judge, count in sorted(images.items()):
        sentences.append(f"The judge {model_label(judge)} will be asked about each of {counted(count, 'image')}.")
    if images and preview.seconds is not None:
        sentences.append("The time leaves out the judging.")
    if preview.downloads:
        sentences.append(f"Starting downloads {', '.join(preview.downloads)} if not here.")
    return " ".join(sentences)
