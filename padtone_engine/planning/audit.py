"""The pad audit's design: its conditions, its threshold and when it looks at the data."""

from collections.abc import Sequence
from pathlib import Path

from padtone_engine.core.levels import PAPER_LEVELS, Level
from padtone_engine.core.options import Options
from padtone_engine.core.scorers import NONE
from padtone_engine.planning.study import NamedCondition, Study
from padtone_engine.wording.names import model_label

LEVELS: tuple[Level, ...] = PAPER_LEVELS
LOOKS = (10, 20, 40, 80)  # prompts
# Between the most that the paper calls ignored (0.35, SDXL's encoder) and the least it calls used (0.54, FLUX).
THRESHOLD = 0.4
# Split over every look at both levels, so stopping at the first clear one cannot raise the total above 5%.
ERROR_RATE = 0.05 / (len(LOOKS) * len(LEVELS))
FIFTHS = tuple(f"pads[{start}%:{start + 20}%]" for start in range(0, 100, 20))


def audit_name(options: Options) -> str:
    return f"audit of {' + '.join([model_label(options.model), *(Path(lora).name for lora in options.lora)])}"[:200]


def audit_study(
    options: Options, prompts: str | None, scorer: str | None, count: int, with_fifths: Sequence[Level] = ()
) -> Study:
    conditions = [NamedCondition(name="full"), NamedCondition(name="clean", keep="none")]
    for level in LEVELS:
        spans = ("pads", *FIFTHS) if level in with_fifths else ("pads",)
        conditions += [NamedCondition(name=f"keep {span}, {level}", keep=span, level=level) for span in spans]
        conditions.append(NamedCondition(name=f"replace pads, {level}", replace="pads", level=level))
    design = {"seeds": 1, "seed": options.seed, "first": count, "conditions": conditions, "kid_features": NONE}
    return Study.like(options, name=audit_name(options), prompts=prompts, scorer=scorer, **design)
