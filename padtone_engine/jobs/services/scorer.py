"""Keeps one scorer loaded for the grid's images."""

from collections.abc import Sequence
from pathlib import Path

import torch

from padtone_engine.core.result import OnProgress, Result
from padtone_engine.jobs.replies import Scored
from padtone_engine.measures.scorer import Scorer, image_scorer, score_results
from padtone_engine.workspace.store import Workspace


class ImageScorer:
    def __init__(self) -> None:
        torch.set_num_threads(max(1, torch.get_num_threads() // 2))
        self._scorer: Scorer | None = None

    def score(
        self, workspace: Path, name: str, pairs: Sequence[tuple[Result, Result | None]], on_progress: OnProgress
    ) -> Scored:
        if self._scorer is None or self._scorer.choice.clip != name or self._scorer.changed_file():
            self._scorer = image_scorer("", name, on_progress)
        return Scored(self._scorer.sources, score_results(self._scorer, Workspace(workspace), pairs))
