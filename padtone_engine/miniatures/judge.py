"""Reads a picture back into a scene by finding the drawing that fits it best. It has no weights to trust."""

from functools import cache
from itertools import product

import numpy as np
from numpy.typing import NDArray
from PIL.Image import Image

from padtone_engine.miniatures.drawing import HORIZON, MAX_SHIFT, SCALES, draw_backdrop, draw_sprite
from padtone_engine.miniatures.scenes import COLOURS, GROUNDS, LAYOUTS, SHAPES, SKIES, Place, Scene, Thing

_Array = NDArray[np.float32]
_POSES = tuple(product(np.linspace(-MAX_SHIFT, MAX_SHIFT, 5), np.linspace(*SCALES, 3)))


def read_scene(image: Image) -> Scene:
    """The nearest scene. Any picture gets one, so this measures attributes and not quality."""
    pixels = _array(image)

    def backdrop_error(ground: str, sky: str) -> NDArray[np.floating]:
        errors: _Array = np.square(pixels - _array(draw_backdrop(ground, sky))).sum(-1)
        return errors

    def typical_error(ground_and_sky: tuple[str, str]) -> float:
        errors = backdrop_error(*ground_and_sky)
        return float(np.median(errors[:HORIZON]) + np.median(errors[HORIZON:]))

    ground, sky = min(product(GROUNDS, SKIES), key=typical_error)
    colour_gain = np.square(pixels).sum(-1) - backdrop_error(ground, sky)

    def best_thing(place: Place) -> tuple[float, Thing]:
        # How much drawing each sprite over the backdrop changes the squared error.
        things, alphas, paints, energies = _sprites(place)
        changes = energies - 2 * paints @ pixels.ravel() + alphas @ colour_gain.ravel()
        return float(changes.min()), things[changes.argmin()]

    fits = min(
        ([best_thing(place) for place in layout] for layout in LAYOUTS), key=lambda fits: sum(e for e, _ in fits)
    )
    return Scene(tuple(thing for _, thing in fits), ground, sky)


def attributes_right(expected: Scene, image: Image) -> dict[str, float]:
    """The share of each kind of attribute that the picture has as expected. An object in the wrong place is wrong."""
    seen = read_scene(image)
    at = {thing.place: thing for thing in seen.things}
    return {
        kind: sum(getattr(at.get(t.place), kind, None) == getattr(t, kind) for t in expected.things)
        / len(expected.things)
        for kind in ("shape", "colour")
    } | {"ground": float(seen.ground == expected.ground), "sky": float(seen.sky == expected.sky)}


@cache
def _sprites(place: Place) -> tuple[list[Thing], _Array, _Array, _Array]:
    drawings = [(Thing(place, colour, shape), pose) for colour, shape, pose in product(COLOURS, SHAPES, _POSES)]
    sprites = np.stack([_array(draw_sprite(thing, *pose)) for thing, pose in drawings]).reshape(len(drawings), -1, 4)
    colours, alphas = sprites[..., :3], sprites[..., 3:]
    paints = alphas * colours
    energies = (paints * colours).sum((1, 2))
    return [thing for thing, _ in drawings], alphas[..., 0].copy(), paints.reshape(len(drawings), -1), energies


def _array(image: Image) -> _Array:
    return np.asarray(image, np.float32) / np.float32(255)
