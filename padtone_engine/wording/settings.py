"""An image's settings in words."""

from pathlib import Path

from padtone_engine.core.options import Options
from padtone_engine.core.request import Settings, Weights
from padtone_engine.core.result import Result
from padtone_engine.core.settings import parse_lora
from padtone_engine.wording.names import file_name

_ROUNDINGS = {"onednn": "oneDNN products", "compiled": "compiled blocks"}


def settings_summary(result: Result) -> list[str]:
    return describe_settings(result.options, result.request.settings, result.request.weights, result.tokens.rows)


def describe_settings(options: Options, settings: Settings, weights: Weights, rows: int | None = None) -> list[str]:
    """The settings besides the prompt, seed and intervention. No folder's name is among them."""
    loras = [f"LoRA {Path(file_name(path)).stem} × {scale:g}" for path, scale in map(parse_lora, options.lora)]
    length = f"length {options.length}" if options.length else ""
    facts = [
        f"{settings.width}×{settings.height}",
        f"{settings.steps} steps",
        f"{rows} rows" if rows else length,
        settings.guidance is not None and f"guidance {settings.guidance:g}",
        settings.sampler,
        settings.negative and f"negative “{settings.negative}”",
        weights.alpha is not None and f"α {weights.alpha:g}",
        *loras,
        weights.quantize,
        f"decoded in {weights.decode_tile}-pixel tiles" if weights.decode_tile else "",
        weights.rounding and _ROUNDINGS[weights.rounding],
    ]
    return [fact for fact in facts if fact]
