"""For Padtone's own programs, which report progress and errors themselves."""

import os
import sys
import warnings


def quieten_libraries() -> None:
    """Call it before they are imported. The user's own settings win."""
    for library in ("TRANSFORMERS", "DIFFUSERS", "HF_HUB"):
        os.environ.setdefault(f"{library}_VERBOSITY", "critical")
    if not sys.warnoptions:
        warnings.simplefilter("ignore")
