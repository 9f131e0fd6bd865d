"""Reads an audit's study: whether the prompt is recoverable from the pads alone, at each level."""

from typing import Literal

import numpy as np

from padtone_engine.core.frozen import Frozen
from padtone_engine.core.levels import DIFFUSION, ENCODER, PAPER_LEVELS, Level
from padtone_engine.planning.audit import ERROR_RATE, FIFTHS, THRESHOLD
from padtone_engine.statistics.estimates import Estimate, share_of_gap
from padtone_engine.statistics.report import scores_by_prompt
from padtone_engine.workspace.ledger import Ledger

Verdict = Literal["used", "ignored", "unclear"]


class Finding(Frozen):
    """Shares of the gap in CLIP score between the clean and the full run."""

    recovered: Estimate  # by the pads alone
    lost: Estimate  # when the pads are replaced
    fifths: tuple[Estimate, ...]  # recovered by each fifth of the pads; measured only where they are used

    @property
    def verdict(self) -> Verdict:
        low, high = self.recovered.low, self.recovered.high
        if low is None or high is None or low <= THRESHOLD <= high:
            return "unclear"
        return "used" if low > THRESHOLD else "ignored"

    @property
    def reach(self) -> int | None:
        """The percentage of the pads at which the last fifth ends that clearly recovers anything."""
        ends = [20 * place for place, fifth in enumerate(self.fifths, 1) if (fifth.low or 0) > 0]
        return max(ends, default=0) if self.fifths else None


class Audit(Frozen):
    name: str
    model: str
    scorer: str
    prompts: int
    prompt_set: str
    findings: dict[Level, Finding]

    @property
    def verdicts(self) -> dict[Level, Verdict]:
        return {level: finding.verdict for level, finding in self.findings.items()}

    @property
    def conclusion(self) -> str:
        match self.verdicts[ENCODER], self.verdicts[DIFFUSION]:
            case "used", _:
                return "The encoder writes the prompt into the pads."
            case "ignored", "used":
                return "The pads are used as registers in diffusion."
            case "ignored", "ignored":
                return "The pads are ignored."
        if all(finding.recovered.value is None for finding in self.findings.values()):
            return "Unclear: these prompts barely move the score. Try prompts that the model can draw."
        return "Unclear: the data do not decide."


def read_audit(ledger: Ledger) -> Audit:
    variant = ledger.record.variants[0]
    scores = dict(zip((arm.label for arm in ledger.record.study.arms), scores_by_prompt(ledger, 0), strict=True))

    def share(higher: str, lower: str) -> Estimate:
        names = higher, lower, "full", "clean"
        prompts = [prompt for prompt in scores["full"] if all(prompt in scores[name] for name in names)]
        first, second, full, clean = (np.array([scores[name][prompt] for prompt in prompts]) for name in names)
        return share_of_gap(first - second, full - clean, ERROR_RATE)

    findings = {
        level: Finding(
            recovered=share(f"keep pads, {level}", "clean"),
            lost=share("full", f"replace pads, {level}"),
            fifths=tuple(share(name, "clean") for span in FIFTHS if (name := f"keep {span}, {level}") in scores),
        )
        for level in PAPER_LEVELS
    }
    return Audit(
        name=ledger.name,
        model=variant.label,
        scorer=variant.sources.clip_scale,
        prompts=len(scores["full"]),
        prompt_set=ledger.record.prompt_set,
        findings=findings,
    )
