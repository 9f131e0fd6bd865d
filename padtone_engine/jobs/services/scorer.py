"""Keeps one scorer and one judge loaded for the grid's images."""

import gc
from collections.abc import Iterator, Sequence
from pathlib import Path

import torch

from padtone_engine.core.result import OnProgress, Result
from padtone_engine.jobs.asking import Answered, Inquiry
from padtone_engine.jobs.replies import Scored
from padtone_engine.measures.replies import Replier
from padtone_engine.measures.scorer import Scorer, image_scorer, score_results
from padtone_engine.workspace.store import Workspace


class ImageScorer:
    def __init__(self) -> None:
        torch.set_num_threads(max(1, torch.get_num_threads() // 2))
        self._scorer: Scorer | None = None
        self._replier: Replier | None = None

    def score(
        self, workspace: Path, name: str, pairs: Sequence[tuple[Result, Result | None]], on_progress: OnProgress
    ) -> Scored:
        if self._scorer is None or self._scorer.choice.clip != name or self._scorer.changed_file():
            self._scorer = image_scorer("", name, on_progress)
        return Scored(self._scorer.sources, score_results(self._scorer, Workspace(workspace), pairs))

    def ask(
        self, inquiry: Inquiry, keys: Sequence[str], device: str | None, on_progress: OnProgress
    ) -> Iterator[Answered]:
        workspace, name, question, region = inquiry
        if self._replier is None or self._replier.judge.name != name or self._replier.is_spoilt:
            self.free_judge()
            self._replier = Replier(name, on_progress)
        source = self._replier.source(on_progress)
        for replies in self._replier.replies(Workspace(workspace), keys, question, region, device, on_progress):
            yield Answered(inquiry, source, replies)

    def free_judge(self) -> None:
        if self._replier:
            self._replier.close()
            self._replier = None
            gc.collect()
            torch.cuda.empty_cache()
