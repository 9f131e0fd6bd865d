"""The small world that the built-in models learn: one or two objects, a ground and a sky."""

from dataclasses import dataclass, replace
from random import Random
from typing import Literal

SHAPES = ("house", "boat", "car", "tree", "balloon", "rocket")
COLOURS = ("red", "orange", "yellow", "green", "blue", "purple")
GROUNDS = ("grass", "sand", "snow")
SKIES = ("noon", "sunset", "night")

Place = Literal["left", "right", "middle"]
LAYOUTS: tuple[tuple[Place, ...], ...] = (("middle",), ("left", "right"))


@dataclass(frozen=True)
class Thing:
    place: Place
    colour: str
    shape: str


@dataclass(frozen=True)
class Scene:
    things: tuple[Thing, ...]
    ground: str
    sky: str

    @property
    def held_out(self) -> bool:
        """Whether this pair of objects is among the seventh that no training stage sees."""
        if len(self.things) == 1:
            return False
        left, right = ((COLOURS.index(t.colour), SHAPES.index(t.shape)) for t in self.things)
        return (left[0] + 2 * left[1] + 3 * right[0] + 5 * right[1]) % 7 == 0

    def near_misses(self) -> list["Scene"]:
        """Every scene that differs from this one in one attribute."""
        others = [*(replace(self, ground=ground) for ground in GROUNDS), *(replace(self, sky=sky) for sky in SKIES)]
        for index, thing in enumerate(self.things):
            changed = [
                *(replace(thing, colour=colour) for colour in COLOURS),
                *(replace(thing, shape=shape) for shape in SHAPES),
            ]
            others += [replace(self, things=(*self.things[:index], new, *self.things[index + 1 :])) for new in changed]
        return [other for other in others if other != self]


def random_scene(rng: Random, *, held_out: bool = False) -> Scene:
    while True:
        places = rng.choices(LAYOUTS, weights=(1, 3))[0]
        things = tuple(Thing(place, rng.choice(COLOURS), rng.choice(SHAPES)) for place in places)
        scene = Scene(things, rng.choice(GROUNDS), rng.choice(SKIES))
        if scene.held_out == held_out:
            return scene
