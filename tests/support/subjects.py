"""A model, run both by Padtone and by the reference with the same settings."""

from padtone_engine import Engine, Options
from tests.support.pipelines import MINI_FLUX
from tests.support.reference import LENGTH, Reference

PROMPT = "a red house left of a red boat"
STEPS = 3
ONE_OF_EACH = ["flux-dev", "klein-base", "sd1", "sdxl", "sd3.5", "ldm", "lavi-llama", "pixart"]


class Subject:
    def __init__(self, model, workspace, guidance=2.3, **reference_options):
        self.model, self.engine = model, Engine(workspace)
        width, height = (64, 56) if model == MINI_FLUX else (32, 16)
        stock = {"seed": 7, "num_inference_steps": STEPS, "width": width, "height": height, "guidance_scale": guidance}
        self.reference = Reference(model, **stock, **reference_options)
        self.settings = {"model": str(model), "prompt": PROMPT, "seed": 7, "steps": STEPS, "size": f"{width}x{height}"}
        self.settings |= {
            "guidance": guidance,
            "device": "cpu",
            "length": LENGTH if self.reference.takes_length else None,
        }

    def options(self, **changes):
        return Options(**self.settings | changes)

    def image(self, **changes):
        return self.engine.generate(self.options(**changes)).image


def subject_named(name, tiny, workspace):
    subject = Subject(MINI_FLUX if name == "mini-flux" else tiny(name), workspace)
    subject.name = name
    return subject


def is_pad(lane, row, token, is_prompt):
    return not is_prompt


def is_red(lane, row, token, is_prompt):
    return token == "red"
