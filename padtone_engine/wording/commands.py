"""The command that makes an image again."""

import re
import shlex

from padtone_engine.core.errors import PadtoneError
from padtone_engine.core.option_text import as_options
from padtone_engine.core.options import Options
from padtone_engine.core.result import Result
from padtone_engine.wording.phrases import CONTROL_CHARACTER


def explicit_options(result: Result) -> Options:
    """The result's options with every default written out."""
    settings = result.request.settings
    return result.options.model_copy(
        update={
            **settings.model_dump(include={"steps", "guidance", "sampler"}),
            **result.request.weights.model_dump(include={"device", "dtype", "alpha"}),
            "size": f"{settings.width}x{settings.height}",
        }
    )


def command(options: Options) -> str:
    """The POSIX shell command that makes this image."""
    fields = {"model": "", "prompt": ""} | options.model_dump(exclude_none=True)
    return " ".join(map(_shell_word, ["padtone", "generate", *as_options(fields), "--out", "image.png"]))


def _shell_word(word: str) -> str:
    """In `$'...'` the shell turns octal escapes into bytes, so no control character is printed."""
    if "\0" in word:
        raise PadtoneError(f"No command can hold {word!r:.80}, since it has a NUL character.")
    if not CONTROL_CHARACTER.search(word):
        return shlex.quote(word)

    def octal(found: re.Match[str]) -> str:
        return "".join(f"\\{byte:03o}" for byte in found[0].encode(errors="surrogateescape"))

    return "$'" + CONTROL_CHARACTER.sub(octal, re.sub(r"[\\']", r"\\\g<0>", word)) + "'"
