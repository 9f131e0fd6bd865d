"""Reads lists of prompts as benchmarks publish them and as spreadsheets save them."""

from padtone_engine.spec.prompt_files.limits import MAX_FILE_BYTES, MAX_PROMPTS
from padtone_engine.spec.prompt_files.names import AmbiguousColumnError
from padtone_engine.spec.prompt_files.reader import SUFFIXES, Prompt, read_prompts

__all__ = ["MAX_FILE_BYTES", "MAX_PROMPTS", "SUFFIXES", "AmbiguousColumnError", "Prompt", "read_prompts"]
