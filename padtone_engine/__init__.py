"""Padtone's Python API. Names load on first use, so importing the package does not import torch."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from padtone_engine.generation.engine import Engine
    from padtone_engine.models.checkpoint import tokenize
    from padtone_engine.spec.catalogue import list_models
    from padtone_engine.spec.errors import PadtoneError
    from padtone_engine.spec.options import Options
    from padtone_engine.spec.result import Result
    from padtone_engine.spec.spans import select
    from padtone_engine.studies.check import check
    from padtone_engine.workspace.store import Workspace

__all__ = ["Engine", "Options", "PadtoneError", "Result", "Workspace", "check", "list_models", "select", "tokenize"]

_HOMES = {
    "Engine": "generation.engine",
    "Options": "spec.options",
    "PadtoneError": "spec.errors",
    "Result": "spec.result",
    "Workspace": "workspace.store",
    "check": "studies.check",
    "list_models": "spec.catalogue",
    "select": "spec.spans",
    "tokenize": "models.checkpoint",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
