"""Padtone's Python API. Names load on first use, so importing the package does not import torch."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from padtone_engine.core.attention import Focus
    from padtone_engine.core.catalogue import list_models
    from padtone_engine.core.errors import PadtoneError
    from padtone_engine.core.measures import Measure
    from padtone_engine.core.options import Options
    from padtone_engine.core.result import Result
    from padtone_engine.core.spans import select
    from padtone_engine.export.image_table import image_table
    from padtone_engine.generation.engine import Engine
    from padtone_engine.models.checkpoints.checkpoint import tokenize
    from padtone_engine.planning.study import Study
    from padtone_engine.planning.study_files import read_study
    from padtone_engine.sites.plugins import edit, load_plugin, measure
    from padtone_engine.sites.site import Site
    from padtone_engine.statistics.report import reports
    from padtone_engine.studies.auditing import audit
    from padtone_engine.studies.check import check
    from padtone_engine.studies.runner import run_study
    from padtone_engine.studies.sweeping import sweep
    from padtone_engine.workspace.store import Workspace

__all__ = [
    "Engine",
    "Focus",
    "Measure",
    "Options",
    "PadtoneError",
    "Result",
    "Site",
    "Study",
    "Workspace",
    "audit",
    "check",
    "edit",
    "image_table",
    "list_models",
    "load_plugin",
    "measure",
    "read_study",
    "reports",
    "run_study",
    "select",
    "sweep",
    "tokenize",
]

_HOMES = {
    "Engine": "generation.engine",
    "Focus": "core.attention",
    "Measure": "core.measures",
    "Options": "core.options",
    "PadtoneError": "core.errors",
    "Result": "core.result",
    "Site": "sites.site",
    "Study": "planning.study",
    "Workspace": "workspace.store",
    "audit": "studies.auditing",
    "check": "studies.check",
    "edit": "sites.plugins",
    "image_table": "export.image_table",
    "list_models": "core.catalogue",
    "load_plugin": "sites.plugins",
    "measure": "sites.plugins",
    "read_study": "planning.study_files",
    "reports": "statistics.report",
    "run_study": "studies.runner",
    "select": "core.spans",
    "sweep": "studies.sweeping",
    "tokenize": "models.checkpoints.checkpoint",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
