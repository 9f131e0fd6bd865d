"""A judge's accuracy on mini-flux's pictures of two objects, and its speed: `python -m tests.benchmarks.judge`.

A picture is used only if the scene reader, which has no weights, finds in it exactly what its prompt asks for.
"""

import time
from collections import defaultdict
from itertools import count, islice
from random import Random
from statistics import fmean
from tempfile import TemporaryDirectory

import torch
import typer

from padtone_engine import Engine, Options
from padtone_engine.core.result import ignore
from padtone_engine.core.scorers import SMALL_JUDGE
from padtone_engine.measures.judge import Judge, Question
from padtone_engine.miniatures.judge import read_scene
from padtone_engine.miniatures.scenes import COLOURS, GROUNDS, SHAPES, SKIES, random_scene

COLOUR = "What color is the {thing}? Answer with one word."
TIMES = dict(zip(SKIES, ("day", "sunset", "night"), strict=True))


def pictures(engine):
    """Each with its seed. The objects differ in both colour and shape, so a question can name either."""
    rng = Random("judge")
    for seed in count():
        scene = random_scene(rng)
        while len({thing.colour for thing in scene.things}) < 2 or len({thing.shape for thing in scene.things}) < 2:
            scene = random_scene(rng)
        left, right = (f"a {thing.colour} {thing.shape}" for thing in scene.things)
        prompt = f"{left} left of {right} on {scene.ground} at {scene.sky}"
        image = engine.generate(Options(model="mini-flux", prompt=prompt, seed=seed, device="cpu"), store=False).image
        if read_scene(image) == scene:
            yield seed, scene, image


def trials(scene):
    """The half that is shown, if any, a row's name, and its questions. The first of them should score highest."""

    def choice(wording, right, among, **fields):
        ordered = [right, *(one for one in among if one != right)]
        return [Question(wording.format(**fields), answer, ()) for answer in ordered]

    for wording in ("What is the ground covered with? Answer with one word.", "Is the ground grass, sand or snow?"):
        yield None, f"{wording} | 3 grounds", choice(wording, scene.ground, GROUNDS)
    for wording in ("What time of day is it? Answer with one word.", "Is it day, sunset or night?"):
        yield None, f"{wording} | 3 skies", choice(wording, TIMES[scene.sky], TIMES.values())
    for thing, other in (scene.things, scene.things[::-1]):
        fields = {"thing": thing.shape, "side": thing.place}
        for half, wording in (
            (None, COLOUR),
            (None, "What color is the {thing}?"),
            (None, "What color is the object on the {side}? Answer with one word."),
            (thing.place, COLOUR),
        ):
            yield half, f"{wording} | 6 colours", choice(wording, thing.colour, COLOURS, **fields)
            yield half, f"{wording} | the other's colour", choice(wording, thing.colour, [other.colour], **fields)
        for half, wording in (
            (None, "What is the object on the {side}? Answer with one word."),
            (thing.place, "What is the object? Answer with one word."),
        ):
            yield half, f"{wording} | 6 shapes", choice(wording, thing.shape, SHAPES, **fields)
        absent = Random(repr((scene, thing))).choice([one for one in SHAPES if one not in (thing.shape, other.shape)])
        for wording, name, untrue in (
            ("Is there a {thing}? Answer yes or no.", "an absent shape", {"thing": absent}),
            ("Is the {thing} {colour}? Answer yes or no.", "the other's colour", {"colour": other.colour}),
        ):
            true = {"thing": thing.shape, "colour": thing.colour}
            pair = [Question(wording.format(**one), "Yes", ("No",)) for one in (true, true | untrue)]
            for half in (None, thing.place):
                yield half, f"{wording} | {name}", pair


def cropped(image, half):
    left, right = {None: (0, 2), "left": (0, 1), "right": (1, 2)}[half]
    return image.crop((left * image.width // 2, 0, right * image.width // 2, image.height))


def print_accuracy(judge, cases):
    rows, verdicts = defaultdict(list), defaultdict(list)
    for _, scene, image in cases:
        for half in (None, "left", "right"):
            shown = [(name, questions) for own, name, questions in trials(scene) if own == half]
            asked = [question for _, questions in shown for question in questions]
            value = dict(zip(asked, judge.probabilities([cropped(image, half)], [asked])[0], strict=True))
            for name, questions in shown:
                key, values = f"{name} | {'half' if half else 'whole'}", [value[one] for one in questions]
                rows[key].append(values)
                if questions[0].against:
                    verdicts[key].append((values[0] > 0.5, values[1] < 0.5))
    print("Question | Among | Image | Right | Mean share of the right answer, or mean Yes when true and when false")
    for key, found in sorted(rows.items()):
        right = f"{sum(values[0] > max(values[1:]) for values in found)}/{len(found)}"
        if key in verdicts:
            (true, false), (yes, no) = map(fmean, zip(*found, strict=True)), map(sum, zip(*verdicts[key], strict=True))
            print(f"{key} | {right} | {true:.2f}, {false:.2f} | Yes when true {yes}, No when false {no}")
        else:
            print(f"{key} | {right} | {fmean(values[0] / sum(values) for values in found):.2f}")


def print_speed(judge, scene, image):
    questions = [
        Question(COLOUR.format(thing=thing.shape), thing.colour, tuple(one for one in COLOURS if one != thing.colour))
        for thing in scene.things
    ]
    found = []
    for shared in sorted({False, judge.shares_images}):
        judge.shares_images, start = shared, time.perf_counter()
        found += judge.probabilities([image], [questions])
        print(f"Two questions of 6 colours, {shared=}: {time.perf_counter() - start:.1f} s")
    print(f"Largest difference: {max(abs(a - b) for a, b in zip(found[0], found[-1], strict=True)):.1g}")


def main(judge: str = SMALL_JUDGE, images: int = 60, device: str = "cpu"):
    with TemporaryDirectory() as folder:
        cases = list(islice(pictures(Engine(folder)), images))
    print(f"{images} of {cases[-1][0] + 1} pictures show what their prompts ask for")
    opened = Judge(judge)
    opened.fetch(ignore)
    opened.load(torch.device(device))
    print_accuracy(opened, cases)
    print_speed(opened, *cases[0][1:])


if __name__ == "__main__":
    typer.run(main)
