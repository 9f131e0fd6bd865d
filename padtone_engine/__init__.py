"""Padtone's Python API. Names load on first use, so importing the package does not import torch."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from padtone_engine.generation.engine import Engine
    from padtone_engine.models.checkpoint import tokenize
    from padtone_engine.spec.attention import Focus
    from padtone_engine.spec.catalogue import list_models
    from padtone_engine.spec.errors import PadtoneError
    from padtone_engine.spec.options import Options
    from padtone_engine.spec.result import Result
    from padtone_engine.spec.spans import select
    from padtone_engine.spec.study import Study
    from padtone_engine.spec.study_files import read_study
    from padtone_engine.statistics.report import reports
    from padtone_engine.studies.auditing import audit
    from padtone_engine.studies.check import check
    from padtone_engine.studies.runner import run_study
    from padtone_engine.workspace.store import Workspace

__all__ = [
    "Engine",
    "Focus",
    "Options",
    "PadtoneError",
    "Result",
    "Study",
    "Workspace",
    "audit",
    "check",
    "list_models",
    "read_study",
    "reports",
    "run_study",
    "select",
    "tokenize",
]

_HOMES = {
    "Engine": "generation.engine",
    "Focus": "spec.attention",
    "Options": "spec.options",
    "PadtoneError": "spec.errors",
    "Result": "spec.result",
    "Study": "spec.study",
    "Workspace": "workspace.store",
    "audit": "studies.auditing",
    "check": "studies.check",
    "list_models": "spec.catalogue",
    "read_study": "spec.study_files",
    "reports": "statistics.report",
    "run_study": "studies.runner",
    "select": "spec.spans",
    "tokenize": "models.checkpoint",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
