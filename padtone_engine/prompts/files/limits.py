"""How large a prompt file may be."""

from padtone_engine.core.errors import PadtoneError

MAX_FILE_BYTES = 32_000_000
MAX_PROMPTS = 100_000
MAX_UNPACKED_BYTES = 128_000_000
# Cells of a workbook or values of a JSON file, each of which takes far more memory than its bytes.
MAX_VALUES = 2_000_000
MAX_DEPTH = 32
MAX_NAME_CHARACTERS = 100  # of a field
HEAD_ROWS, FOOT_ROWS = 30, 3  # how many rows that are not blank are searched for a header and for a foot


def require_within(count: int, limit: int, things: str) -> None:
    if count > limit:
        raise PadtoneError(f"The file is over the limit of {limit:,} {things}. Save a part of it as a new file.")
