"""Says what a measure is, and who takes it, the same way in the window, tables and figures."""

from padtone_engine.core.measures import Measure, Region

SCORE_NAMES = {
    "clip_image": "CLIP similarity to the full image",
    "clip_text": "CLIP score against the prompt",
    "pixels": "pixel distance from the full image",
}
_DISTANCES = {"pixels": "pixel distance", "lpips": "LPIPS distance", "dinov2": "cosine distance"}
_HALVES = {
    (0, 0, 0.5, 1): "the left half",
    (0.5, 0, 1, 1): "the right half",
    (0, 0, 1, 0.5): "the top half",
    (0, 0.5, 1, 1): "the bottom half",
}


def describe_measure(measure: Measure, instrument: str) -> str:
    """`instrument` is the label of its judge, scorer, network or function."""
    against = f" against {', '.join(f'“{other}”' for other in measure.against)}" if measure.against else ""
    if measure.question:
        said = f"{instrument}'s probability of “{measure.wanted_answer}”{against} for “{measure.question}”"
    elif measure.text:
        said = f"{instrument}'s cosine to “{measure.text}”{against.replace(' against', ' minus that to', 1)}"
    elif measure.distance:
        network = "" if measure.distance == "pixels" else f" ({instrument})"
        said = f"{_DISTANCES[measure.distance]} from the full image{network}"
    else:
        said = instrument
    return f"{said}, in {describe_region(measure.region)}" if measure.region else said


def describe_region(region: Region) -> str:
    return _HALVES.get(region) or f"the region [{', '.join(f'{share:.3g}' for share in region)}]"
