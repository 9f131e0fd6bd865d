"""Reads lists of prompts as benchmarks publish them and as spreadsheets save them."""

from padtone_engine.prompts.files.limits import MAX_FILE_BYTES, MAX_PROMPTS
from padtone_engine.prompts.files.names import AmbiguousColumnError
from padtone_engine.prompts.files.reader import SUFFIXES, read_prompts
from padtone_engine.prompts.prompt import Prompt

__all__ = ["MAX_FILE_BYTES", "MAX_PROMPTS", "SUFFIXES", "AmbiguousColumnError", "Prompt", "read_prompts"]
