"""How large a prompt file may be."""

from padtone_engine.spec.errors import PadtoneError

MAX_FILE_BYTES = 32_000_000
MAX_PROMPTS = 100_000
MAX_UNPACKED_BYTES = 128_000_000
# Cells of a workbook or values of a JSON file, each of which takes far more memory than its bytes.
MAX_VALUES = 2_000_000
MAX_DEPTH = 32


def over_limit(limit: int, things: str) -> PadtoneError:
    return PadtoneError(f"The file is over the limit of {limit:,} {things}. Save a part of it as a new file.")
