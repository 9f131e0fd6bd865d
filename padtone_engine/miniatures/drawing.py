"""Draws scenes. What a caption leaves open (exact place, size, the sun) is drawn at random."""

from functools import cache
from random import Random

import numpy as np
from PIL import Image, ImageDraw

from padtone_engine.miniatures.scenes import Place, Scene, Thing

SIZE = 64
HORIZON = 45
BASELINE = 55
CENTRES: dict[Place, int] = {"left": 16, "middle": 32, "right": 48}
MAX_SHIFT = 2.0
SCALES = (0.92, 1.08)
_OVERSAMPLE = 4

Rgb = tuple[int, int, int]
_PAINTS: dict[str, Rgb] = {
    "red": (226, 48, 52),
    "orange": (248, 134, 28),
    "yellow": (252, 214, 36),
    "green": (26, 152, 70),
    "blue": (38, 104, 232),
    "purple": (150, 66, 208),
}
_TRIM: dict[str, Rgb] = {"light": (250, 248, 238), "dark": (44, 44, 56), "wood": (124, 80, 48)}
_SKY_GRADIENTS: dict[str, tuple[Rgb, Rgb]] = {
    "noon": ((122, 192, 246), (206, 234, 252)),
    "sunset": ((196, 122, 158), (255, 208, 168)),
    "night": ((14, 18, 52), (46, 58, 112)),
}
_GROUND_GRADIENTS: dict[str, tuple[Rgb, Rgb]] = {
    "grass": ((158, 206, 112), (124, 182, 92)),
    "sand": ((232, 206, 158), (210, 178, 126)),
    "snow": ((214, 226, 242), (242, 246, 252)),
}
_SUNS: dict[str, Rgb] = {"noon": (255, 250, 214), "sunset": (255, 226, 170), "night": (232, 234, 226)}

# Each part is (figure, paint, x, y, x, y, ...), in pixels right of and above the object's foot.
_PARTS: dict[str, tuple[tuple[str, str, tuple[float, ...]], ...]] = {
    "house": (
        ("polygon", "main", (-10, 0, 10, 0, 10, 16, -10, 16)),
        ("polygon", "shade", (-13, 15, 13, 15, 0, 28)),
        ("polygon", "dark", (-7, 0, -2, 0, -2, 10, -7, 10)),
        ("polygon", "light", (2, 6, 7, 6, 7, 11, 2, 11)),
    ),
    "boat": (
        ("polygon", "main", (-9, 0, 9, 0, 13, 7, -13, 7)),
        ("polygon", "main", (1, 9, 12, 9, 1, 29)),
        ("polygon", "light", (-1, 9, -10, 9, -1, 24)),
        ("polygon", "wood", (-1, 7, 1, 7, 1, 29, -1, 29)),
    ),
    "car": (
        ("polygon", "main", (-13, 3, 13, 3, 13, 10, 8, 12, 5, 19, -7, 19, -10, 12, -13, 11)),
        ("polygon", "light", (-7, 12, 5, 12, 3, 17, -5.5, 17)),
        ("ellipse", "dark", (-10.5, 7, -3.5, 0)),
        ("ellipse", "dark", (3.5, 7, 10.5, 0)),
    ),
    "tree": (
        ("polygon", "wood", (-2, 0, 2, 0, 2, 7, -2, 7)),
        ("polygon", "shade", (-12, 6, 12, 6, 0, 23)),
        ("polygon", "main", (-10, 13, 10, 13, 0, 28)),
        ("polygon", "main", (-7, 21, 7, 21, 0, 33)),
    ),
    "balloon": (
        ("polygon", "shade", (-8, 20, 8, 20, 2, 10, -2, 10)),
        ("ellipse", "main", (-11, 37, 11, 15)),
        ("ellipse", "light", (-2.5, 36, 2.5, 16)),
        ("polygon", "wood", (-3, 4, 3, 4, 3.5, 9, -3.5, 9)),
    ),
    "rocket": (
        ("polygon", "shade", (-11, 0, -4, 5, 4, 5, 11, 0, 10, 9, 0, 19, -10, 9)),
        ("polygon", "main", (-4.5, 4, 4.5, 4, 6, 15, 5.5, 24, 3, 30, 0, 34, -3, 30, -5.5, 24, -6, 15)),
        ("ellipse", "light", (-3, 24, 3, 18)),
    ),
}


def draw_scene(scene: Scene, rng: Random) -> Image.Image:
    canvas = _backdrop(scene.ground, scene.sky).copy()
    pen = ImageDraw.Draw(canvas)
    sun_x = rng.uniform(10, SIZE - 10)
    pen.ellipse([v * _OVERSAMPLE for v in (sun_x - 4, 4, sun_x + 4, 12)], fill=_SUNS[scene.sky])
    for thing in scene.things:
        _draw_thing(pen, thing, rng.uniform(-MAX_SHIFT, MAX_SHIFT), rng.uniform(*SCALES))
    return canvas.reduce(_OVERSAMPLE)


def draw_backdrop(ground: str, sky: str) -> Image.Image:
    return _backdrop(ground, sky).reduce(_OVERSAMPLE)


def draw_sprite(thing: Thing, shift: float, scale: float) -> Image.Image:
    """One object on a transparent picture."""
    canvas = Image.new("RGBA", (SIZE * _OVERSAMPLE,) * 2)
    _draw_thing(ImageDraw.Draw(canvas), thing, shift, scale)
    return canvas.reduce(_OVERSAMPLE)


@cache
def _backdrop(ground: str, sky: str) -> Image.Image:
    column = np.concatenate(
        [
            np.linspace(*_SKY_GRADIENTS[sky], HORIZON * _OVERSAMPLE),
            np.linspace(*_GROUND_GRADIENTS[ground], (SIZE - HORIZON) * _OVERSAMPLE),
        ]
    )
    return Image.fromarray(np.repeat(column[:, None], len(column), axis=1).round().astype(np.uint8))


def _draw_thing(pen: ImageDraw.ImageDraw, thing: Thing, shift: float, scale: float) -> None:
    main = _PAINTS[thing.colour]
    paints = {"main": main, "shade": tuple(round(0.76 * value) for value in main), **_TRIM}
    for figure, paint, outline in _PARTS[thing.shape]:
        points = [
            ((CENTRES[thing.place] + shift + x * scale) * _OVERSAMPLE, (BASELINE - y * scale) * _OVERSAMPLE)
            for x, y in zip(outline[::2], outline[1::2], strict=True)
        ]
        getattr(pen, figure)(points, fill=paints[paint])
